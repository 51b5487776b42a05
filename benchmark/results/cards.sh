#!/usr/bin/env bash
# Writes model_cards/ from the stored scores. Run it from the repository's root.
set -euo pipefail
card() { find-bench card benchmark/results/sample --overwrite "$@"; }

card --output model_cards/default --model default --name "The default detector" --notes benchmark/results/default-notes.md
card --output model_cards/find-paper --recipe paper
card --output model_cards/find-quick --recipe quick
card --output model_cards/find-quick-rn50 --recipe quick --backbone clip-rn50 --name "find (quick, CLIP RN50)"
