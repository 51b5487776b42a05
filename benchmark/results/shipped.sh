#!/usr/bin/env bash
# Trains the shipped detectors anew, or those that are named. Run it from the repository's root, and then corpus.sh.
# On two cores without VNNI it takes about two hours, and it resumes if it is stopped.
set -euo pipefail
corpus=${CORPUS:-data/corpus} sample=${SAMPLE:-data} runs=${RUNS:-runs}
[ -f "$corpus/labels.csv" ] || find-bench corpus "$corpus"
[ -d "$sample/sample" ] || find-bench sample "$sample"
mkdir -p "$runs"
python benchmark/results/training_data.py "$corpus" "$sample" > "$runs/corpus-and-sample.csv"
source benchmark/results/recipe.sh

for name in ${@:-fast default estimates}; do
    if [ "$name" = estimates ]; then # The default detector's folds, with its ablation.
        recipe_of default
        find-bench leave-out --by-folds --data "$runs/corpus-and-sample.csv" "${recipe[@]}" --output benchmark/results
        continue
    fi
    recipe_of "$name"
    find-hf train --data "$runs/corpus-and-sample.csv" "${recipe[@]}" --output "$runs/$name" --overwrite
    find-hf export "$runs/$name" --format head --output "$runs/$name-head" --overwrite
    cp "$runs/$name-head"/{config.json,preprocessor_config.json,head.safetensors} "find_hf/shipped/$name/"
done
