"""From a Pillow image of any mode to the pixels that are scored. It is copied into saved models."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_INVISIBLE = "wholly transparent"
# A greyscale or CMYK profile describes the values that were stored, so those are kept beside their plain conversion.
_PROFILE, _STORED = "icc_profile", "profile and stored values"
# Pillow stretches 2-bit and 4-bit greyscale to 8 bits, but before 13.1 not the value that a PNG declares transparent.
_STRETCH = {"L;2": 85, "L;4": 17}


def to_rgb(image: Image.Image) -> Image.Image:
    """The picture upright, flattened onto white, in 8-bit RGB. Its colour profile is left for `to_srgb` to apply."""
    alpha = _load_with_alpha(image)
    turn, info = _turn(image), colour_info(image)
    if image.mode == "RGB" and alpha is None and turn is None:
        return image
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.mode in ("P", "La", "RGBa"):
        image = _with_plain_alpha(image)
    if image.mode in ("L", "CMYK") and _PROFILE in info:
        info = {_STORED: (info[_PROFILE], image.copy() if turn is None else image.transpose(turn))}
    image = image.convert("RGB")
    if alpha is not None and alpha.getextrema()[0] != 255:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    if turn is not None:
        image = image.transpose(turn)
    image.info = {_INVISIBLE: True} if alpha is not None and alpha.getbbox() is None else info
    return image


def colour_info(image: Image.Image) -> dict[Any, Any]:
    """The part of `info` that `to_srgb` reads."""
    kinds = {_PROFILE: bytes, _STORED: tuple}
    return {key: image.info[key] for key, kind in kinds.items() if isinstance(image.info.get(key), kind)}


def to_srgb(image: Image.Image) -> Image.Image:
    """A result of `to_rgb`, converted through its colour profile. One that is damaged or does not fit is ignored."""
    info = colour_info(image)
    profile, stored = info.get(_STORED, (info.get(_PROFILE), image))
    if not profile or not (transform := _transform(profile, stored.mode)):
        return image
    # Pillow hands `info` on to crops and edited copies, of which the stored values are not true.
    if stored is not image and (stored.size != image.size or stored.convert("RGB").tobytes() != image.tobytes()):
        return image
    converted = transform.apply(stored)
    converted.info = {}
    return converted


@lru_cache(16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where it would change nothing, as for any maker's sRGB profile."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    colours = Image.fromarray(np.mgrid[0:256:17, 0:256:17, 0:256:17].reshape(3, 64, 64).T.astype(np.uint8)).convert(
        mode
    )
    change = np.asarray(transform.apply(colours), np.int16) - np.asarray(colours.convert("RGB"))
    return transform if np.abs(change).mean() > 0.5 else None


def was_wholly_transparent(image: Image.Image) -> bool:
    """Whether this result of `to_rgb` is white only because none of its pixels could be seen."""
    return image.info.get(_INVISIBLE) is True


def from_array(array: Any) -> Image.Image:
    """An array or a tensor as an image. Its 1 to 4 channels, if it has any, come last or first."""
    is_tensor = hasattr(array, "detach")
    if is_tensor:
        array = array.detach().cpu()
        array = (array.float() if array.is_floating_point() else array).numpy()
    if array.ndim == 3 and array.shape[0] <= 4 and (is_tensor or array.shape[2] > 4):
        array = np.moveaxis(array, 0, -1)
    if not array.size or array.ndim not in (2, 3) or np.atleast_3d(array).shape[2] > 4:
        raise ValueError(f"an array of shape {array.shape} is not one image")
    values = _as_bytes(array)
    return Image.fromarray(values[..., 0] if values.shape[2:] == (1,) else values)


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Not `ImageOps.exif_transpose`: it writes the other tags back, which fails on some cameras' files."""
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except MemoryError:
        raise
    except Exception:  # Malformed EXIF raises anything. Viewers then show the picture as it is stored.
        return None


def _load_with_alpha(image: Image.Image) -> Image.Image | None:
    """Decodes the image. Returns its opacity, whether that is a channel, a palette's or one transparent colour."""
    tiles = getattr(image, "tile", None)  # Loading forgets how the pixels were stored.
    stored_as = tiles[0].args if tiles and image.format == "PNG" else None
    has_key = isinstance(image.info.get("transparency"), int | tuple)
    if has_key and stored_as == "RGB;16B":
        _apply_deep_key(image)
    if has_key and stored_as in _STRETCH and image.info["transparency"] < _STRETCH[stored_as]:
        image.info["transparency"] *= _STRETCH[stored_as]
    image.load()
    if isinstance(image.info.get("transparency"), str):  # A PNG's text entry of that name.
        del image.info["transparency"]
    if not image.has_transparency_data:
        return None
    if image.mode in ("P", "PA", "LA", "La", "RGBA", "RGBa"):
        return _with_plain_alpha(image).getchannel("A")
    values = np.atleast_3d(np.asarray(image.convert("L") if image.mode == "1" else image))
    return Image.fromarray((values != image.info["transparency"]).any(-1)).convert("L")


def _apply_deep_key(image: Any) -> None:
    """Pillow keeps the upper bytes of 16-bit colour, and it takes both to tell the transparent colour from others."""
    image.fp.seek(0)
    lower = type(image)(image.fp)
    lower.tile = [tile._replace(args="RGB;16L") for tile in lower.tile]
    lower_bytes = np.asarray(lower)
    values = np.asarray(image).astype(np.uint16) << 8 | lower_bytes
    image.putalpha(Image.fromarray((values != image.info.pop("transparency")).any(-1)).convert("L"))


def _with_plain_alpha(image: Image.Image) -> Image.Image:
    return image if image.mode in ("LA", "RGBA") else image.convert("LA" if image.mode == "La" else "RGBA")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip deep greyscale to white."""
    values = np.asarray(image)
    if image.mode.startswith("I;16") and getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample) == (12,):
        values = values << 4
    return Image.fromarray(_as_bytes(values))


def _as_bytes(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    low, high, kind = values.min(), values.max(), values.dtype.kind
    if (kind, values.itemsize) == ("u", 2) or (kind in "iu" and low >= 0 and 255 < high <= 65535):
        return (values >> 8).astype(np.uint8)
    if not (low >= 0 and high <= 255):
        raise ValueError(f"pixel values from {low} to {high} have no agreed scale; use 8 or 16 bits, or 0 to 1")
    return np.rint(values * (255 if kind in "fb" and high <= 1 else 1)).astype(np.uint8)
