#!/usr/bin/env bash
# Trains the shipped detector anew, with its ablation. Run it from the repository's root.
# On two cores with bf16 it takes about two hours, and it resumes if it is stopped.
set -euo pipefail
corpus=${CORPUS:-data/corpus} sample=${SAMPLE:-data} runs=${RUNS:-runs}
[ -f "$corpus/labels.csv" ] || find-bench corpus "$corpus"
[ -d "$sample/sample" ] || find-bench sample "$sample"
mkdir -p "$runs"
python benchmark/results/default_data.py "$corpus" "$sample" > "$runs/corpus-and-sample.csv"
source benchmark/results/default-recipe.sh
# Above the recipe's rate, since the training set is rich in hard real pictures.
recipe+=(--set probe.false_alarms=0.04)

find-hf train --data "$runs/corpus-and-sample.csv" "${recipe[@]}" --output "$runs/default" --overwrite
find-hf export "$runs/default" --format head --output "$runs/head" --overwrite
cp "$runs"/head/{config.json,preprocessor_config.json,head.safetensors} find_hf/shipped/default/
find-bench leave-out --by-folds --data "$runs/corpus-and-sample.csv" "${recipe[@]}" --output benchmark/results
