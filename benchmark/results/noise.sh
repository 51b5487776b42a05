#!/usr/bin/env bash
# The FIND paper's experiment: train on one family with and without the noised copies, and test on every family.
# Run it from the repository's root. It resumes if it is stopped, and several jobs can share the work.
set -euo pipefail
runs=${RUNS:-runs}/noise families=(sd1 gpt-image nano-banana)
mkdir -p "$runs"
[ -f "$runs/families.csv" ] ||
    python benchmark/results/experiment_data.py "${CORPUS:-data/corpus}" noise "${families[@]}" > "$runs/families.csv"

for seed in ${@:-0 1}; do
    for kinds in '["real"]' '[]'; do
        find-bench run --data "$runs/families.csv" --output "$runs" --train-on "${families[@]}" --seed "$seed" \
            --method find --recipe quick --epochs 2 --backbone clip-rn50 --set "noise.kinds=$kinds" \
            --train-track matched --track matched --precision bf16
    done
done
find-bench pack "$runs" --output benchmark/results/noise.parquet
