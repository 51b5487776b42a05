"""A tiny model with early exits, and the pictures that its exits suit."""

import torch
from helpers import TINY_ARGS, picture

from find_hf.backbones import build_find
from find_hf.model.cascade_find import Hidden

PICTURES = [picture(seed, (70 + 9 * seed, 60)) for seed in range(12)]


def cascade():
    """Four stages, with exits at which a third of `PICTURES` leaves, and then some more."""
    torch.manual_seed(0)
    options = {"cascade": True, "native_crop": True}
    model, processor = build_find(pretrained=False, backbone_args=TINY_ARGS | {"depth": 4}, **options)
    model.config.cascade["sizes"] = {"rank": 4, "units": 8}
    model.head.hidden = Hidden(model.head.widths, 4, 8)
    model.head.hidden.axes.random_(-127, 128)
    with torch.no_grad():
        for parameter in model.eval().parameters():
            if parameter.ndim > 1:
                parameter.normal_(std=0.3)
        features = model.features(processor(PICTURES, return_tensors="pt").pixel_values)
        for stage in range(3):
            model.head.bounds[stage] = model.head.margin(stage, features).quantile(torch.tensor([0.3, 0.7]))
    return model, processor
