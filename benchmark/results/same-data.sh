#!/usr/bin/env bash
# Trains each method on the same 4,000 images, and tests them on the blind split beside the shipped detectors.
# Run it from the repository's root. Arguments choose steps, and it resumes if it is stopped.
set -euo pipefail
runs=${RUNS:-runs}/same-data
data=$runs/corpus.csv
mkdir -p "$runs"
[ -f "$data" ] || python benchmark/results/experiment_data.py "${CORPUS:-data/corpus}" same-data > "$data"
source benchmark/results/recipe.sh

train() { [ -f "$runs/$1/config.json" ] || find-hf train --data "$data" --output "$runs/$1" "${@:2}"; }
# A method's own augmentation and optimiser, with small batches and a schedule that ends within our budget.
rival() { train "$1" --method "$1" --recipe paper --set={batch_size=16,optimizer.{schedule=cosine,stop_lr=0}} "${@:2}"; }
from_scratch() { rival "$@" --set optimizer.lr=1e-3 --channels-last; }
frozen() { rival "$@" --backbone clip-vit-b16 --set feature_draws=1; }

cnnspot() { rival cnnspot --epochs 3 --channels-last; }
npr() { from_scratch npr --epochs 6; }
ferretnet() { from_scratch ferretnet --set model.width=32 --epochs 5 --precision fp32; } # In bf16 its loss became NaN.
univfd() { frozen univfd --set optimizer.lr=1e-3 --epochs 30; }
rine() { frozen rine --set batch_size=128 --epochs 10; }
paper() { train paper --recipe quick --set batch_size=16 --epochs 2; }
ours() { recipe_of default && train ours "${recipe[@]}" --precision auto; }

tested() { # Jobs with different TRACKS can run side by side.
    local models=() pair
    for pair in npr=NPR cnnspot=CNNSpot univfd=UnivFD rine=RINE "paper=FIND, the paper's method" \
        "ours=find-hf's recipe" ferretnet=FerretNet-S; do
        models+=(--model "$runs/${pair%%=*}" --name "${pair#*=}" --trained-on "the same 4,000 corpus images")
    done
    find-bench run --data "${TEST:-data/test/corpus}/labels.csv" --output "$runs/board" \
        --track ${TRACKS:-raw resaved distorted} --precision bf16 "${models[@]}"
}
stored() {
    find-bench pack "$runs/board" --output benchmark/results/corpus.parquet
    python benchmark/results/curves.py "$runs"
}
for step in ${@:-npr ferretnet cnnspot univfd rine paper ours tested stored}; do $step; done
