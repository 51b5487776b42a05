#!/usr/bin/env bash
# Rebuilds the shipped detector and its estimates. It is a long job on a CPU.
# Run it from the repository's root, on Debian 12.
set -euo pipefail
data=${DATA:-data}
[ -d "$data/sample" ] || find-bench sample "$data"
[ -d "$data/open" ] || benchmark/results/open-photos.sh "$data/open"
images=(--data "$data/sample" --extra-real "$data/photos" --extra-real "$data/open")

find-hf train "${images[@]}" --output runs/default --overwrite
find-hf export runs/default --format head --output find_hf/default --overwrite
find-bench leave-out "${images[@]}" --output benchmark/results/sample
