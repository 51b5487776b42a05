"""Intact pixels are scored whatever surrounds them, missing ones never are, and a refusal names its cause."""

import errno
import io
import os
import struct
import sys
import threading
import tomllib
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import picture, python
from hypothesis import given, strategies as st
from packaging.requirements import Requirement
from PIL import Image, ImageFile, PngImagePlugin

from find_hf.errors import ImageError
from find_hf.images import FORMATS, encode, open_image, peek
from find_hf.images.chunks import jpeg_chunks
from find_hf.sources.walking import walk_images

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NOISY = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), dtype=np.uint8))
EXIF = Image.Exif()
EXIF.update({274: 6, 270: "a description that is too long to lie in its entry"})
PNG, JPEG, WEBP, TIFF, AVIF, HEIF = (
    encode(NOISY, format, exif=EXIF.tobytes()) for format in ("PNG", "JPEG", "WEBP", "TIFF", "AVIF", "HEIF")
)
JPEGS = {
    "baseline": JPEG,
    "progressive": encode(NOISY, "JPEG", progressive=True),
    "restarts": encode(NOISY, "JPEG", restart_marker_blocks=1),
    "cmyk": encode(NOISY.convert("CMYK"), "JPEG"),
    "grey": encode(NOISY.convert("L"), "JPEG", optimize=True),
}
HUGE = zlib.compress(bytes(3_000_000))


def with_chunk(kind, body, at=33, checksum=None):
    checksum = zlib.crc32(kind + body) if checksum is None else checksum
    return PNG[:at] + struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum) + PNG[at:]


def with_segment(kind, body):
    return JPEG[:2] + bytes([255, kind]) + struct.pack(">H", len(body) + 2) + body + JPEG[2:]


def with_entry(data, tag, *entry):
    """A little-endian TIFF in which one tag's entry is replaced."""
    (start,) = struct.unpack_from("<I", data, 4)
    at = next(at for at in range(start + 2, len(data), 12) if data[at : at + 2] == struct.pack("<H", tag))
    return data[:at] + struct.pack("<HHII", *entry) + data[at + 12 :]


def headless_exif(format):
    exif = Image.Exif()
    exif[270] = "text"
    data = encode(NOISY, format, exif=exif.tobytes())
    return data.replace(b"MM\0*", b"????"), data


DAMAGED = {
    "huge text": (with_chunk(b"zTXt", b"notes\0\0" + HUGE), PNG),
    "huge text at the end": (with_chunk(b"iTXt", b"notes\0\1\0\0\0" + HUGE, at=-12), PNG),
    "huge profile": (with_chunk(b"iCCP", b"icc\0\0" + HUGE), PNG),
    "wrong checksum": (with_chunk(b"tEXt", b"a\0b", checksum=1), PNG),
    "short resolution": (with_chunk(b"pHYs", b"\0"), PNG),
    "png without end": (PNG[:-12], PNG),
    "png cut in its last text": (with_chunk(b"tEXt", b"a\0" + b"b" * 99, at=-12)[:-50], PNG),
    "short jfif": (with_segment(0xE0, b"JFIF\0"), JPEG),
    "short adobe": (with_segment(0xEE, b"Adobe"), JPEG),
    "short profile": (with_segment(0xE2, b"ICC_PROFILE\0"), JPEG),
    "broken picture list": (with_segment(0xE2, b"MPF\0II*\0\x08\0\0\0\0\0"), JPEG),
    "trailer in place of the end": (JPEG[:-2] + b"\0\0SEFH\xff\xc4\0\x03junk\xff\x02", JPEG),
    "zeros in place of the end": (JPEG[:-2] + bytes(999), JPEG),
    "half an end": (JPEG[:-1], JPEG),
    **{f"{name} without end": (data[:-2], data) for name, data in JPEGS.items()},
    "webp cut in its xmp": (encode(NOISY, "WEBP", exif=EXIF.tobytes(), xmp=b"x" * 99)[:-50], WEBP),
    "tiff text past the end": (with_entry(TIFF, 270, 270, 2, 50, 10**8), TIFF),
    "tiff exif past the end": (with_entry(TIFF, 284, 34665, 4, 1, 10**8), TIFF),
    "gif without end": (encode(NOISY, "GIF")[:-1], encode(NOISY, "GIF")),
    **{f"{format} exif": headless_exif(format) for format in ("JPEG", "PNG", "WEBP", "AVIF", "HEIF")},
}


@pytest.mark.parametrize("name", DAMAGED)
def test_intact_pixels_are_read_whatever_surrounds_them(name):
    damaged, control = DAMAGED[name]
    assert damaged != control and np.array_equal(open_image(damaged), open_image(control))


@pytest.mark.parametrize("name", JPEGS)
@given(share=st.floats(0.05, 0.99), padding=st.sampled_from([0, 9999]))
def test_a_jpeg_that_lacks_pixels_is_an_error(name, share, padding):
    with pytest.raises(ImageError):
        open_image(JPEGS[name][: int(share * len(JPEGS[name]))] + bytes(padding))


def test_a_jpeg_cut_between_scans_or_given_a_false_end_is_an_error():
    progressive, restarts = JPEGS["progressive"], JPEGS["restarts"]
    cuts = [progressive[: progressive.rindex(b"\xff\xc4")], restarts[: restarts.rindex(b"\xff\xd2")]]
    for data in (*cuts, *(JPEGS[name][:-900] + b"\xff\xd9" for name in ("baseline", "grey", "cmyk"))):
        with pytest.raises(ImageError, match="truncated"):
            open_image(data)
    grey = encode(Image.new("RGB", (400, 400), (128,) * 3), "JPEG", optimize=True)
    assert open_image(grey + bytes(99)).getcolors() == [(160_000, (128,) * 3)]


def cropped_avif(*terms, **options):
    """The colour profile's box, of the same length, becomes the crop box, which must be marked essential."""
    data = bytearray(encode(NOISY, "AVIF", icc_profile=bytes(28), **options))
    at = data.index(b"colrprof")
    data[at : at + 36] = b"clap" + struct.pack(">IIIIiIiI", *terms)
    table = data.index(b"ipma") + 15
    for place in range(table, table + data[table - 1]):
        data[place] |= 0x80
    return bytes(data)


def test_an_avif_is_cropped_and_then_turned_as_in_a_viewer():
    stored = open_image(encode(NOISY, "AVIF"))
    terms, shown = (21, 1, 40, 2, 7, 2, -10, 1), stored.crop((25, 4, 46, 24))
    assert np.array_equal(open_image(cropped_avif(*terms)), shown)
    assert np.array_equal(open_image(cropped_avif(*terms, exif=EXIF.tobytes())), shown.rotate(-90, expand=True))
    for senseless in ((99, 1, 20, 1, 0, 1, 0, 1), (20, 0, 20, 1, 0, 1, 0, 1)):
        assert np.array_equal(open_image(cropped_avif(*senseless)), stored)


def test_jpeg_xl():
    pylibjxl = pytest.importorskip("pylibjxl", reason="it has no wheel for this platform")
    assert np.array_equal(open_image(pylibjxl.encode(np.array(NOISY), lossless=True)), NOISY)
    assert open_image(pylibjxl.jpeg_to_jxl(JPEG)).size == (48, 64)
    hidden = np.dstack([NOISY, np.zeros((48, 64), np.uint8)])
    data = pylibjxl.encode(hidden, lossless=True)
    assert open_image(data).getcolors() == [(48 * 64, (255,) * 3)]
    with pytest.raises(ImageError, match="JXL"):
        open_image(data[:-900])


def test_without_its_decoder_only_jpeg_xl_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "pylibjxl", None)
    with pytest.raises(ImageError, match="JPEG XL needs the package pylibjxl"):
        open_image(b"\xff\x0a" + bytes(99))
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (marker,) = (one.marker for one in map(Requirement, project["dependencies"]) if one.name == "pylibjxl")
    for system, machine in (("linux", "aarch64"), ("linux", "x86_64"), ("darwin", "arm64"), ("win32", "AMD64")):
        assert marker.evaluate({"sys_platform": system, "platform_machine": machine}) == (machine != "aarch64")


def test_reading_images_needs_neither_pytorch_nor_the_jpeg_xl_decoder():
    python(
        "-c",
        "import pickle, sys; sys.modules.update(torch=None, pylibjxl=None)\n"
        "from find_hf.images import open_image; from find_hf.images.provenance import ProvenanceReader\n"
        f"data = {PNG!r}; assert pickle.loads(pickle.dumps(ProvenanceReader())).read(data, open_image(data)) is None",
    )


@pytest.mark.parametrize("at", [33, -12])
@pytest.mark.parametrize(("kind", "head"), [(b"iCCP", b"icc\0\0"), (b"zTXt", b"\0\0"), (b"iTXt", b"a\0\1\0\0\0")])
def test_pillow_is_not_given_many_compressed_chunks(kind, head, at, monkeypatch):
    """It counts none of these against its own limit on text."""
    one = with_chunk(kind, head + zlib.compress(b"\xff" * 10**6))[33 : 33 - len(PNG)]
    data, inflated = PNG[:at] + one * 200 + PNG[at:], []
    monkeypatch.setattr(PngImagePlugin, "_safe_zlib_decompress", lambda body: inflated.append(body) or b"")
    assert np.array_equal(open_image(data), open_image(PNG))
    with pytest.raises(ImageError, match="200 blocks of metadata"):
        open_image(b"\0\0\1\0\1\0" + struct.pack("<4B2H2I", 64, 48, 0, 0, 1, 32, len(data), 22) + data)
    assert not inflated


@pytest.mark.parametrize("before", [b"", b"\xff\xf0\x7f\x7f", b"\xff" * 2047])
def test_pillow_is_not_given_many_exif_chunks_to_join(before):
    at = 4 + int.from_bytes(JPEG[4:6])
    at += 2 + int.from_bytes(JPEG[at + 2 : at + 4])  # After JFIF and EXIF.
    with peek(JPEG[:at] + before + b"\xff\xe1\0\x09Exif\0\0x" * 999 + JPEG[at:]) as image:
        assert len(image.applist) == 1 and image.getexif()[274] == 6


@given(padding=st.integers(0, 2100))
def test_a_jpegs_chunks_are_found_after_any_padding(padding):
    def kinds(data):
        return [(chunk.kind, chunk.size) for chunk in jpeg_chunks(io.BytesIO(data))]

    assert kinds(JPEG[:2] + bytes(padding) + JPEG[2:]) == kinds(JPEG) and kinds(JPEG)[-1] == (b"\xd9", 0)


def deep_lab():
    data = encode(NOISY.convert("LAB"), "TIFF")
    return data.replace(struct.pack("<3H", 8, 8, 8), struct.pack("<3H", 16, 16, 16), 1)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (deep_lab(), "16-bit Lab TIFF"),
        (with_entry(TIFF, 259, 259, 3, 1, 34712), "compression number 34712"),
        (JPEG.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc0\0\x11\x0c"), "12-bit"),
        (b"RIFF\0\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0" + b"\xff\xff\0" * 2, "256 megapixels"),
        (b"%PDF-1.7", "PDF"),
        (b"\n<!DOCTYPE html><title>404</title>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"\0\0\0\x18ftypmp42", "video"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_real_cause(data, message):
    with pytest.raises(ImageError, match=message):
        open_image(data)


@pytest.mark.parametrize("format", sorted(set(FORMATS) - {"JXL", "ICO"}))
def test_our_limit_on_pixels_does_not_depend_on_pillows(format, monkeypatch):
    data = encode(NOISY, format, **({"compression": "tiff_lzw"} if format == "TIFF" else {}))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with warnings.catch_warnings(action="error"):
        assert open_image(data).size == NOISY.size


def test_importing_us_leaves_pillows_settings_alone():
    python(
        "-c",
        "import warnings, numpy; from PIL import Image, ImageFile, PngImagePlugin as P\n"
        "state = lambda: (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, P.MAX_TEXT_CHUNK, "
        "P.MAX_TEXT_MEMORY, list(warnings.filters))\n"
        "before = state(); import find_hf.images; assert state() == before",
    )


@pytest.mark.parametrize("fault", [MemoryError(), OSError(errno.EIO, "I/O error"), OSError(errno.ESTALE, "Stale")])
def test_the_machines_troubles_are_not_the_files(fault, monkeypatch):
    def fail(self):
        raise fault

    monkeypatch.setattr(ImageFile.ImageFile, "load", fail)
    with pytest.raises(type(fault)):
        open_image(PNG)


def test_an_error_in_the_callers_block_stays_what_it_is():
    with pytest.raises(KeyError), peek(PNG):
        raise KeyError


def test_arrays_tensors_and_open_files(tmp_path):
    array = np.array(NOISY)
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    NOISY.save(written := io.BytesIO(), "PNG")
    NOISY.save(tmp_path / "a.png")
    with open(tmp_path / "a.png", "rb") as file:
        arrays = (array, array / 255, array.astype(np.uint16) * 257, array.astype(int), tensor.numpy())
        tensors = (tensor, (tensor / 255).requires_grad_())
        for source in (*arrays, *tensors, file, file, written, written.getbuffer()):
            assert np.array_equal(open_image(source), NOISY)
    for source, message in ((tensor / 127 - 1, "no agreed scale"), (np.stack([array] * 2), "not one image")):
        with pytest.raises(ImageError, match=message):
            open_image(source)


def test_a_pipe_is_read_if_something_writes_to_it(tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe.png")
    threading.Thread(target=pipe.write_bytes, args=[PNG], daemon=True).start()
    assert open_image(pipe).size == (48, 64)
    monkeypatch.setattr("find_hf.images.inputs.PIPE_PATIENCE", 0)
    for path, message in ((pipe, "a pipe"), (os.devnull, "a device")):
        with pytest.raises(ImageError, match=message):
            open_image(path)


def test_folders_that_link_to_each_other_give_each_file_once(tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
        picture().save(tmp_path / name / "x.png")
        for other in "abc":
            (tmp_path / name / f"to-{other}").symlink_to(tmp_path / other)
    assert list(walk_images(str(tmp_path), once=True)) == [str(tmp_path / name / "x.png") for name in "abc"]
    assert len(list(walk_images(str(tmp_path / "a"), once=True))) == 3
    assert len(list(walk_images(str(tmp_path / "a")))) == 5
