#!/usr/bin/env bash
# Trains the shipped detectors anew, or those that are named. Run it from the repository's root, and then corpus.sh.
# On two cores without VNNI it takes about three hours, and it resumes if it is stopped.
set -euo pipefail
corpus=${CORPUS:-data/corpus} sample=${SAMPLE:-data} runs=${RUNS:-runs}
[ -f "$corpus/labels.csv" ] || find-bench corpus "$corpus"
[ -d "$sample/sample" ] || find-bench sample "$sample"
mkdir -p "$runs"
source benchmark/results/recipe.sh

for name in ${@:-fast default large estimates}; do
    most=30 data=$runs/corpus-and-sample.csv
    [ "$name" != large ] || most=9 data=$runs/corpus-and-sample-part.csv # Its features take twice as long.
    python benchmark/results/training_data.py "$corpus" "$sample" $most > "$data"
    if [ "$name" = estimates ]; then # The default detector's folds, with its ablation.
        recipe_of default
        find-bench leave-out --by-folds --data "$data" "${recipe[@]}" --output benchmark/results
        continue
    fi
    recipe_of "$name"
    find-hf train --data "$data" "${recipe[@]}" --output "$runs/$name" --overwrite
    find-hf export "$runs/$name" --format head --output "$runs/$name-head" --overwrite
    cp "$runs/$name-head"/{config.json,preprocessor_config.json,head.safetensors} "find_hf/shipped/$name/"
done
