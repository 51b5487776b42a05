#!/usr/bin/env bash
# Writes model_cards/ from the stored scores. Run it from the repository's root.
set -euo pipefail
card() { find-bench card benchmark/results/sample --overwrite "$@"; }

card --output model_cards/default --model default --name "The default detector" --sources "GenImage (Stable Diffusion 1.4), ImageNet, PolyU, Kodak and public renders of latent diffusion, Midjourney and DALL-E 2"
card --output model_cards/find-paper --recipe paper
card --output model_cards/find-quick --recipe quick
card --output model_cards/find-quick-rn50 --recipe quick --backbone clip-rn50 --name "find (quick, CLIP RN50)"
