"""Videos, animations and grids, drawn for tests."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from find_hf.images import encode

CODECS = {"mp4": "libx264", "mov": "mpeg4", "webm": "libvpx", "matroska": "libx264"}


def video(frames, format="mp4", rate=1, keys=12, turn=None, tags=None, sound=0, **options):
    """`keys` is the distance between key frames, `turn` the display's rotation and flip, and `sound` in seconds."""
    with av.open(file := io.BytesIO(), "w", format, options) as container:
        container.metadata.update(tags or {})
        audio = sound and container.add_stream("libopus", 8000, layout="mono")
        if frames:
            stream = container.add_stream(CODECS[format], Fraction(rate), {"sc_threshold": "0", "crf": "12"})
            codec = stream.codec_context
            (codec.width, codec.height), codec.gop_size, codec.bit_rate = frames[0].size, keys, 10**6
            if turn:
                stream.set_display_rotation(turn[0], hflip=turn[1])
            for frame in [*map(av.VideoFrame.from_image, frames), None]:
                container.mux(stream.encode(frame))
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.int16), layout="mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(audio.encode(silence) + audio.encode())
    return file.getvalue()


def animation(frames, format="WEBP", **options):
    return encode(frames[0], format, save_all=True, append_images=frames[1:], **{"duration": 100, **options})


def grid(pictures, columns=2, gutter=16):
    """White, with the pictures' regions."""
    width, height = (side + gutter for side in pictures[0].size)
    page = Image.new("RGB", (width * columns + gutter, height * -(-len(pictures) // columns) + gutter), "white")
    corners = [(gutter + width * (n % columns), gutter + height * (n // columns)) for n in range(len(pictures))]
    for picture, corner in zip(pictures, corners, strict=True):
        page.paste(picture, corner)
    return page, [(left, top, left + width - gutter, top + height - gutter) for left, top in corners]
