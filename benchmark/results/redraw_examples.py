"""Redraws the two example photographs with Stable Diffusion's autoencoder, into find_hf/images/redrawn/."""

from pathlib import Path

import torch
from PIL import ImageOps

from find_hf.images import NAMES, open_image, photograph
from find_hf.training import Autoencoder

autoencoder = Autoencoder("stabilityai/sd-vae-ft-mse", torch.device("cpu"), "fp32")
for name in NAMES:
    redrawn = autoencoder.twin(ImageOps.fit(open_image(photograph(name)), (384, 256)))
    redrawn.save(Path("find_hf/images/redrawn", f"{name}.png"), optimize=True)
