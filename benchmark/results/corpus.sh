#!/usr/bin/env bash
# The shipped detectors' boards, the cost of each precision, and the test of the noised copies.
# Run it from the repository's root. TEST and VAL hold the corpus's splits, each fetched alone with --split.
set -euo pipefail
runs=${RUNS:-runs} test=${TEST:-data/test/corpus} val=${VAL:-data/val/corpus}
run() { find-bench run --output "$runs/$1" --data "${@:2}"; }
pack() { find-bench pack "$runs/$1" --output "benchmark/results/$1.parquet"; }

corpus() {
    run corpus "$test/labels.csv" --track raw distorted --precision fp32 --model default fast
    run corpus "$test/labels.csv" --track raw distorted --precision int8 --model large
    pack corpus
    python benchmark/results/figures.py
}
ours() { # Beside the rivals, whose scores `rivals` adds.
    run rivals "$val/labels.csv" --track raw matched resaved --test-part 240 --precision fp32 --model default fast
    run rivals "$val/labels.csv" --track raw --test-part 240 --precision int8 --model large
    pack rivals
}
rivals() {
    run rivals "$val/labels.csv" --track raw matched resaved --test-part 240 --precision bf16 \
        --model released:{univfd,rine-2,ferretnet-s} --name UnivFD RINE FerretNet
    pack rivals
}
older() {
    run older "${SAMPLE:-data}/sample" --track raw resaved --precision fp32 --model default fast
    pack older
}
precision() {
    for precision in ${PRECISIONS:-fp32 int8}; do
        run precision "$val/labels.csv" --track raw --test-part 240 --precision "$precision" --model default fast
    done
    pack precision
}
noise() { # TRAIN_VAL holds those two splits, and not `test`.
    for seed in ${SEEDS:-0}; do
        for kinds in '["real"]' '[]'; do
            run noise "${TRAIN_VAL:-data/train-val/corpus}/labels.csv" \
                --method find --recipe quick --protocol pooled --max-samples 2224 --epochs 1 --seed "$seed" \
                --set "noise.kinds=$kinds" --train-track matched --track matched --test-part 400
        done
    done
    pack noise
}
for experiment in ${@:-corpus ours rivals older precision noise}; do $experiment; done
