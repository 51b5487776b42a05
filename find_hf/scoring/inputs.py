"""From an RGB image to a model's inputs. Each function can be pickled, and FIND's own imports no PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from ..errors import ImageError
from ..model.regions_find import Framing
from ..model.views_find import Views

# One image as a batch of one. Under the name `pixels` are bytes, channels last, which the runtime normalises.
Inputs = dict[str, np.ndarray]
# The framing is that of the model's views, or None if it is not known yet.
ToInputs = Callable[[Image.Image, Framing | None], Inputs]

_MAX_ASPECT = 100


def from_views(views: Views, image: Image.Image, framing: Framing | None = None) -> Inputs:
    stack = views.stack(image, framing)
    return {"pixels": stack[None] if views.count > 1 else stack}


def from_pixels(processor: Any, image: Image.Image, framing: Framing | None = None) -> Inputs:
    """For a subclass of FIND's processor, which cuts its own view."""
    return {"pixels": processor.pixels(image)[None]}


def from_processor(processor: Any, image: Image.Image, framing: Framing | None = None) -> Inputs:
    if max(image.size) > _MAX_ASPECT * min(image.size):
        raise ImageError(f"{image.width} x {image.height} pixels is too thin for this model's processor")
    return {name: tensor.numpy() for name, tensor in processor(images=image, return_tensors="pt").items()}
