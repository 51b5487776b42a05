#!/usr/bin/env bash
# The headline leaderboard, the cost of each precision, and the test of the noised copies.
# Run it from the repository's root. RIVALS holds univfd/, rine/ and ferretnet/, as `find-hf convert` writes them.
set -euo pipefail
runs=${RUNS:-runs} rivals=${RIVALS:-models}
run() { find-bench run --data "${CORPUS:-data/corpus}/labels.csv" --output "$runs/$1" "${@:2}"; }
pack() { find-bench pack "$runs/$1" --output "benchmark/results/$1.parquet"; }

corpus() {
    run corpus --track raw matched resaved --precision bf16 --model default
    pack corpus
}
rivals() {
    run rivals --track raw matched resaved --precision bf16 --test-part 240 \
        --model default "$rivals"/{univfd,rine,ferretnet} --name default UnivFD RINE FerretNet
    pack rivals
}
older() {
    find-bench run --data "${SAMPLE:-data}/sample" --output "$runs/older" --track raw jpeg96 resaved grain10 \
        --precision bf16 --model default
    pack older
}
precision() {
    for precision in fp32 int8; do run precision --track raw --precision $precision --model default; done
    pack precision
}
noise() {
    for seed in ${SEEDS:-0}; do
        for kinds in '["real"]' '[]'; do
            run noise --method find --recipe quick --protocol pooled --max-samples 2224 --epochs 1 --seed "$seed" \
                --set "noise.kinds=$kinds" --train-track matched --track matched --test-part 400
        done
    done
    pack noise
}
for experiment in ${@:-corpus rivals older precision noise}; do $experiment; done
