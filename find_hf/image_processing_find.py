"""FIND's image processor. This file is copied into saved models, so it imports nothing from the package."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import torch
from PIL import ExifTags, Image
from transformers import BaseImageProcessor, BatchFeature
from transformers.image_transforms import to_pil_image
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD, make_flat_list_of_images

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def to_rgb(image: Image.Image) -> Image.Image:
    """The stored pixel values, upright and as 8-bit RGB. Alpha and colour profiles are ignored."""
    image.load()
    # Not `ImageOps.exif_transpose`: it writes the other tags back, which fails on some cameras' files.
    turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if image.mode == "RGB" and turn is None:
        return image
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.mode == "P":
        image = image.convert("RGBA")
    if image.mode != "RGB":
        image = image.convert("RGB")
    if turn is not None:
        image = image.transpose(turn)
    image.info = {}
    return image


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip deep greyscale to white."""
    values = np.asarray(image)
    low, high = values.min(), values.max()
    if image.mode.startswith("I;16") or (image.mode == "I" and low >= 0 and 255 < high <= 65535):
        twelve_bits = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample) == (12,)
        return Image.fromarray((values >> (4 if twelve_bits else 8)).astype(np.uint8))
    if not (low >= 0 and high <= 255):
        raise ValueError(f"32-bit pixel values from {low} to {high} have no agreed scale; save it in 8 or 16 bits")
    scale = 255 if image.mode == "F" and high <= 1 else 1
    return Image.fromarray(np.rint(values * scale).astype(np.uint8))


def crop_or_mirror(image: Image.Image, left: int, top: int, width: int, height: int) -> Image.Image:
    """A crop at native resolution. An image smaller than the crop is continued by mirroring."""
    image = image.crop((left, top, min(left + width, image.width), min(top + height, image.height)))
    if image.size == (width, height):
        return image
    padding = ((0, height - image.height), (0, width - image.width), (0, 0))
    return Image.fromarray(np.pad(np.asarray(image), padding, mode="symmetric"))


class FindImageProcessor(BaseImageProcessor):
    """Turns images of any mode and size into the model's input.

    Args:
        do_resize: Scale the shorter side to `size["shortest_edge"]` before cropping. Otherwise the crop is taken at
            native resolution.
        crop_size: `height` and `width` of the centre crop.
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
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.do_resize = do_resize
        self.size = size or {"shortest_edge": 248}
        self.crop_size = crop_size or {"height": 224, "width": 224}
        self.resample = int(resample)
        self.image_mean = list(image_mean)
        self.image_std = list(image_std)

    def view(self, image: Image.Image, position: tuple[float, float] = (0.5, 0.5)) -> Image.Image:
        """The part of an image that the model sees. `position` runs from (0, 0), top left, to (1, 1)."""
        image = to_rgb(image)
        width, height = self.crop_size["width"], self.crop_size["height"]
        if not self.do_resize:
            left, top = int(max(image.width - width, 0) * position[0]), int(max(image.height - height, 0) * position[1])
            return crop_or_mirror(image, left, top, width, height)
        # Resize and crop in one step, so that a thin strip is never enlarged along its whole length.
        spans = []
        for side, wanted, share in zip(image.size, (width, height), position, strict=True):
            resized = max(self.size["shortest_edge"] * side // min(image.size), wanted)
            start = round((resized - wanted) * share)
            spans.append((start * side / resized, (start + wanted) * side / resized))
        (x0, x1), (y0, y1) = spans
        return image.resize((width, height), self.resample, box=(x0, y0, x1, y1))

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
        views = np.stack([np.asarray(self.view(to_pil_image(image))) for image in images])
        pixel_values = self.normalize_pixels(torch.from_numpy(views).permute(0, 3, 1, 2)).contiguous()
        return BatchFeature({"pixel_values": pixel_values.numpy()}, tensor_type=return_tensors)


FindImageProcessor.register_for_auto_class()
