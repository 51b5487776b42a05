"""FIND's image processor. This file is copied into saved models, so it imports only its siblings."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import BaseImageProcessor, BatchFeature
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD, make_flat_list_of_images

from .pixels_find import from_array, to_rgb
from .views_find import CENTRE, Position, Views


class FindImageProcessor(BaseImageProcessor):
    """Turns images of any mode and size into the model's input.

    Args:
        do_resize: Scale the shorter side to `size["shortest_edge"]` before cropping. Otherwise the crop is taken at
            native resolution.
        crop_size: `height` and `width` of a crop.
        crops: With more than one, `pixel_values` holds a stack of that many for each image, taken where it has the
            most detail.
        whole_view: Put the picture's central square, resized to `crop_size`, first in the stack.
        find_picture: Where a picture lies inside a page, frame or border, look at that picture alone.
        views_version: 2 converts colours to sRGB through the file's profile, and finds pictures as `pages_find` does.
            1, which a model has unless it says otherwise, ignores profiles and finds them as `regions_find` does.
        resample: The Pillow filter that resizes.
        image_mean, image_std: Per channel, on the 0 to 1 scale.
    """

    model_input_names = ["pixel_values"]

    def __init__(
        self,
        do_resize: bool = True,
        size: dict[str, int] | None = None,
        crop_size: dict[str, int] | None = None,
        resample: int = Image.Resampling.BICUBIC,
        image_mean: Sequence[float] = tuple(OPENAI_CLIP_MEAN),
        image_std: Sequence[float] = tuple(OPENAI_CLIP_STD),
        crops: int = 1,
        whole_view: bool = False,
        find_picture: bool = False,
        views_version: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.do_resize = do_resize
        self.size = size or {"shortest_edge": 248}
        self.crop_size = crop_size or {"height": 224, "width": 224}
        self.crops = crops
        self.whole_view = whole_view
        self.find_picture = find_picture
        self.views_version = views_version
        self.resample = int(resample)
        self.image_mean = list(image_mean)
        self.image_std = list(image_std)

    @property
    def views(self) -> Views:
        return Views(**vars(self))

    def view(self, image: Image.Image, position: Position = CENTRE) -> Image.Image:
        """One crop. `position` runs from (0, 0), top left, to (1, 1)."""
        image = self.views.coloured(to_rgb(image))
        return self.views.cut(image, self.views.box(image.size, position))

    def pixels(self, image: Image.Image) -> np.ndarray:
        """All that the model sees of an image, as bytes with the channels last."""
        return np.array(self.view(image)) if self.views.count == 1 else self.views.stack(to_rgb(image))

    def normalize_pixels(self, pixels: torch.Tensor) -> torch.Tensor:
        """From channels-first values of 0 to 255 to the model's input, on the device where they are."""
        mean, std = (
            255 * torch.tensor(values).view(-1, 1, 1).to(pixels.device, non_blocking=True)
            for values in (self.image_mean, self.image_std)
        )
        return (pixels - mean) / std

    def preprocess(self, images: Any, return_tensors: str | None = None) -> BatchFeature:
        """Takes Pillow images, arrays, tensors or paths, one or a list."""
        listed = images if isinstance(images, list | tuple) else [images]
        opened = [Image.open(image) if isinstance(image, str | PathLike) else image for image in listed]
        images = make_flat_list_of_images(opened)
        views = np.stack([self.pixels(one if isinstance(one, Image.Image) else from_array(one)) for one in images])
        pixel_values = self.normalize_pixels(torch.from_numpy(views).movedim(-1, -3)).contiguous()
        return BatchFeature({"pixel_values": pixel_values.numpy()}, tensor_type=return_tensors)


FindImageProcessor.register_for_auto_class()
