#!/usr/bin/env bash
# Trains the default detector without StyleGAN, teaches it 50 such images, and tests both. Run shipped.sh first.
set -euo pipefail
runs=${RUNS:-runs} own=${RUNS:-runs}/teaching
mkdir -p "$own"
python benchmark/results/teaching_data.py "$runs/corpus-and-sample.csv" "${CORPUS:-data/corpus}" "$own"
source benchmark/results/recipe.sh
recipe_of default

find-hf train --data "$own/without.csv" "${recipe[@]}" --output "$own/before" --overwrite
find-hf train --from "$own/before" --data "$own/fifty.csv" --output "$own/after" --overwrite
find-bench run --data "$own/test.csv" --model "$own/before" "$own/after" --track raw --output "$own/board"
find-bench pack "$own/board" --output benchmark/results/teaching.parquet
