#!/usr/bin/env bash
# Trains each method on the same 4,000 images, and tests them on the blind split beside the shipped detectors.
# Run it from the repository's root. Arguments choose steps, and it resumes if it is stopped.
set -euo pipefail
runs=${RUNS:-runs}/same-data
data=$runs/corpus.csv
mkdir -p "$runs"
[ -f "$data" ] || python benchmark/results/experiment_data.py "${CORPUS:-data/corpus}" same-data > "$data"
source benchmark/results/recipe.sh

train() { find-hf train --data "$data" --output "$runs/$1" "${@:2}"; }
# A method's own augmentation and optimiser, with small batches and a schedule that ends within our budget.
rival() { train "$1" --method "$1" --recipe paper --set={batch_size=16,optimizer.{schedule=cosine,stop_lr=0}} "${@:2}"; }
from_scratch() { rival "$@" --set optimizer.lr=1e-3 --epochs 6 --channels-last; }
frozen() { rival "$@" --backbone clip-vit-b16 --set feature_draws=1; }

cnnspot() { rival cnnspot --epochs 3 --channels-last; }
npr() { from_scratch npr; }
ferretnet() { from_scratch ferretnet --set model.width=32; }
univfd() { frozen univfd --set optimizer.lr=1e-3 --epochs 30; }
rine() { frozen rine --set batch_size=128 --epochs 10; }
paper() { train paper --recipe quick --set batch_size=16 --epochs 2; }
ours() { recipe_of default && train ours "${recipe[@]}" --precision auto; }

score() { find-bench run --data "${TEST:-data/test/corpus}/labels.csv" --output "$runs/board" "$@"; }
tested() { # On the tracks in TRACKS. Jobs with different tracks can run side by side.
    local trained_on=()
    for _ in {1..7}; do trained_on+=(--trained-on "the same 4,000 corpus images"); done
    score --track ${TRACKS:-raw resaved distorted} --precision bf16 \
        --model "$runs"/{npr,ferretnet,cnnspot,univfd,rine,paper,ours} \
        --name NPR FerretNet-S CNNSpot UnivFD RINE "FIND, the paper's method" "find-hf's recipe" "${trained_on[@]}"
}
stored() {
    find-bench pack "$runs/board" --output benchmark/results/corpus.parquet
    python benchmark/results/curves.py "$runs"
}
for step in ${@:-npr ferretnet cnnspot univfd rine paper ours tested stored}; do $step; done
