#!/usr/bin/env bash
# The shipped detectors' boards, and the cost of each precision.
# Run it from the repository's root. TEST and VAL hold the corpus's splits, each fetched alone with --split.
set -euo pipefail
runs=${RUNS:-runs} test=${TEST:-data/test/corpus} val=${VAL:-data/val/corpus}
run() { find-bench run --output "$runs/$1" --data "${@:2}"; }
pack() { find-bench pack "$runs/$1" --output "benchmark/results/$1.parquet"; }

corpus() {
    run corpus "$test/labels.csv" --track raw resaved distorted --precision fp32 --model default fast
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
for experiment in ${@:-corpus ours rivals older precision}; do $experiment; done
