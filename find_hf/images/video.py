"""Sampling the frames of a video with PyAV, which only this module imports."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO, Any

import av
import numpy as np
from PIL import Image

from ..errors import ImageError
from . import formats
from .frames import MAX_FRAMES, Frame
from .inputs import faults_of_the_file

MIN_FRAMES = 8
MAX_PIXELS = 40_000_000
# After this many frames, as many as a minute has, only key frames are taken.
MAX_DECODED = 4000
_INSTANT = 1e-4
_CLOSED = {"protocol_whitelist": "none", "enable_drefs": "0"}
# By the signs of the display matrix.
_UPRIGHT = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
}


@contextmanager
def open_video(file: IO[bytes]) -> Iterator["Video"]:
    """FFmpeg is told the format, so it cannot take the file for a playlist. It gets no name, and may open nothing."""
    file.seek(0)
    format = formats.video_format_of(file.read(formats.HEAD))
    assert format
    file.seek(0)
    options = _CLOSED | {"max_pixels": str(_most_pixels())}
    with _faults():
        container = av.open(file, "r", format, options, io_open=_refuse)
    with container:
        with _faults():
            video = Video(container)
        yield video


class Video:
    """`tags` are the container's texts. Times are in seconds."""

    def __init__(self, container: Any) -> None:
        covers = av.stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & covers]
        if not streams:
            raise ImageError("it holds sound, but no picture" if container.streams.audio else "it holds no picture")
        best = container.streams.best("video")
        self._container, self._stream = container, best if best in streams else streams[0]
        self.tags: dict[str, str] = dict(container.metadata)
        if not (codec := self._stream.codec_context):
            raise ImageError("its video codec is not supported")
        if codec.width * codec.height > (most := _most_pixels()):
            raise ImageError(f"{codec.width} x {codec.height} pixels is above the limit of {most // 10**6} megapixels")
        codec.options = {"max_pixels": str(most)}
        self._start = float((self._stream.start_time or 0) * self._stream.time_base)

    def frames(self) -> Iterator[Frame]:
        """One a second, within the limits. After the last, `ImageError` says what could not be read, if anything."""
        stated = (self._container.duration or 0) / av.time_base
        with _faults():
            last, end = self._ends(stated) or self._ends(0) or (0, 0)
            count = min(max(math.ceil(last), MIN_FRAMES), MAX_FRAMES)
            times, slack = np.linspace(0, last, count).tolist(), last / (count - 1) / 2
            keys = [self._key_before(time) for time in times]
        decoding: Iterator[Any] = iter(())
        reached, decoded, missed = -math.inf, 0, []
        for time, key in zip(times, keys, strict=True):
            if reached > time + _INSTANT:
                continue
            frame, found = None, None
            with suppress(ImageError), _faults():
                if has_moved := key > reached - _INSTANT:
                    self._seek(time)
                    decoding = self._container.decode(self._stream)
                for found in islice(decoding, max(MAX_DECODED - decoded, has_moved)):
                    decoded, reached = decoded + 1, self._end_of(found)
                    if reached > time + _INSTANT or (found.key_frame and reached > time - slack):
                        break
                is_near = reached > time - slack or (has_moved and decoded >= MAX_DECODED)
                if found and is_near and not found.is_corrupt:
                    frame = Frame(_upright(found), round(max(found.time - self._start, 0), 3))
            if frame:
                yield frame
            else:
                missed.append(time)
        if missed:
            cause = "damaged" if decoded < MAX_DECODED else "too long"
            where = f"{len(missed)} of {count} places, the first at {missed[0]:.1f} seconds"
            raise ImageError(f"{cause}: no frame could be read at {where}")
        if stated - end > min(max(0.5, stated / 20), 5):
            raise ImageError(f"damaged: only the first {end:.1f} of {stated:.1f} seconds could be read")

    def _ends(self, after: float) -> tuple[float, float] | None:
        """When the last frame starts, and when the last packet of any stream ends. A header may be wrong or silent."""
        last, end = -1.0, 0.0
        with suppress(av.FFmpegError):
            self._seek(after)
            for packet in self._container.demux():
                if packet.pts is not None and packet.size and not (packet.is_discard or packet.is_corrupt):
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                    if packet.stream is self._stream:
                        last = max(last, float(packet.pts * packet.time_base) - self._start)
        return (last, end) if last >= 0 else None

    def _key_before(self, time: float) -> float:
        with suppress(av.FFmpegError):
            self._seek(time)
            if (pts := next(self._container.demux(self._stream)).pts) is not None:
                return float(pts * self._stream.time_base) - self._start
        return time

    def _seek(self, time: float) -> None:
        self._container.seek(round((self._start + time) / self._stream.time_base), stream=self._stream)

    def _end_of(self, frame: Any) -> float:
        return float(frame.time - self._start + max(frame.duration or 0, 1) * self._stream.time_base)


def _upright(frame: Any) -> Image.Image:
    image: Image.Image = frame.to_image()
    if (side := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    matrix = np.frombuffer(bytes(side), np.int32)[[0, 1, 3, 4]].astype(float)
    signs: Any = tuple(np.sign(matrix) * (abs(matrix) > abs(matrix).max() / 2))
    return image.transpose(_UPRIGHT[signs]) if signs in _UPRIGHT else image


def _most_pixels() -> int:
    """The service lowers the limit for images."""
    return min(MAX_PIXELS, formats.MAX_PIXELS)


def _refuse(*_: object) -> IO[bytes]:
    raise ImageError("it refers to another file, which is never opened")


@contextmanager
def _faults() -> Iterator[None]:
    """FFmpeg gives the operating system's error numbers for faults of the file too."""
    with faults_of_the_file("read the video"):
        try:
            yield
        except av.FFmpegError as error:
            raise ImageError(f"cannot read the video: {error.strerror}") from error
