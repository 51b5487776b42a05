"""Sampling the frames of videos and animations."""

import io
import struct

import numpy as np
import pytest
from clips import CODECS, animation, video
from helpers import picture
from hypothesis import given, strategies as st
from PIL import Image
from signing import action, sign

from find_hf.errors import ImageError
from find_hf.images import encode, frames as animations, peek, video as videos
from find_hf.images.frames import MAX_FRAMES, has_later_frames, later_frames
from find_hf.images.provenance import ProvenanceReader

PICTURES = [picture(seed, (64, 48)) for seed in range(100)]
CLIPS = {format: video(PICTURES[:40], format, rate=4) for format in CODECS}
ANIMATIONS = {
    format: animation([one.copy() for one in PICTURES[:5]], format)
    for format in ("GIF", "WEBP", "PNG", "AVIF", "TIFF", "HEIF")
}


def sampled(data):
    """The frames, and the error that ended them."""
    frames = []
    try:
        with videos.open_video(io.BytesIO(data)) as clip:
            frames.extend(clip.frames())
    except ImageError as error:
        return frames, str(error)
    return frames, None


def is_like(image, expected):
    return image.size == expected.size and np.abs(np.asarray(image, int) - expected).mean() < 6


@pytest.mark.parametrize("keys", [1, 12, 1000])
@pytest.mark.parametrize("format", CODECS)
def test_frames_are_spread_over_a_video_and_have_their_own_times(format, keys):
    frames, error = sampled(video(PICTURES, format, rate=5, keys=keys))
    times = [frame.time for frame in frames]
    assert error is None and len(times) == 20 and times[0] == 0 and times[-1] > 19 and np.diff(times).max() < 1.7
    assert all(is_like(frame.image, PICTURES[round(5 * frame.time)]) for frame in frames)


@pytest.mark.parametrize(
    "options",
    [
        {"format": "webm", "live": "1"},  # As a browser records it, with no length and no index.
        {"format": "matroska", "sound": 30},
        {"format": "mp4", "sound": 30},
        {"format": "mp4", "movflags": "frag_keyframe+empty_moov"},
        {"format": "matroska", "output_ts_offset": "100"},
        {"format": "mp4", "output_ts_offset": "100"},
    ],
    ids=str,
)
def test_a_length_that_is_missing_or_the_sounds_is_no_damage(options):
    frames, error = sampled(video(PICTURES[:40], rate=4, **options))
    assert error is None and len(frames) >= 9 and is_like(frames[0].image, PICTURES[0]) and 9 <= frames[-1].time < 10


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_frames_are_each_taken_once(count):
    frames, error = sampled(video(PICTURES[:count], rate=25))
    assert error is None and [frame.time for frame in frames] == [number / 25 for number in range(count)]


@pytest.fixture
def decoded(monkeypatch):
    times, end_of = [], videos.Video._end_of
    monkeypatch.setattr(videos.Video, "_end_of", lambda self, frame: times.append(frame.time) or end_of(self, frame))
    return times


@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_two_hours_take_no_more_decoding_than_a_minute(format, decoded):
    small, counts = [one.resize((16, 16)) for one in PICTURES[:60]], []
    for minutes in (1, 120):
        frames, error = sampled(video(small * minutes, format))
        assert error is None and len(frames) == MAX_FRAMES and frames[-1].time > 0.98 * 60 * minutes - 1
        counts.append(len(decoded) - sum(counts))
    assert counts[1] == MAX_FRAMES < counts[0]


def test_a_video_without_key_frames_is_decoded_up_to_a_limit(monkeypatch, decoded):
    monkeypatch.setattr(videos, "MAX_DECODED", 30)
    assert sampled(video(PICTURES, keys=1000))[1].startswith("too long: no frame could be read at 22 of 32 places")
    assert len(decoded) == 30


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_are_upright(degrees, flip):
    shown = PICTURES[0].rotate(degrees, expand=True)
    (frame,), _ = sampled(video(PICTURES[:1], turn=(degrees, flip)))
    assert is_like(frame.image, shown.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else shown)


def test_a_damaged_video_says_how_far_it_was_read():
    frames, error = sampled(CLIPS["matroska"][: len(CLIPS["matroska"]) // 2])
    assert 3 < frames[-1].time < 6 and error.startswith("damaged: only the first") and "of 10.0 seconds" in error
    size = len(CLIPS["mp4"])
    frames, error = sampled(CLIPS["mp4"][: size // 3] + bytes(size // 3) + CLIPS["mp4"][size // 3 * 2 :])
    assert frames[0].time == 0 and frames[-1].time >= 9 and error.startswith("damaged: no frame could be read at")
    frames, error = sampled(CLIPS["mp4"][: size // 2])
    assert not frames and error.startswith("cannot read the video")


@given(st.sampled_from(list(CLIPS)), st.floats(0, 1), st.binary(min_size=1, max_size=40), st.booleans())
def test_any_damage_to_a_video_ends_in_frames_or_an_error(format, place, junk, is_cut):
    start = 16 + int(place * (len(data := CLIPS[format]) - 16))
    assert any(sampled(data[:start] + junk + (b"" if is_cut else data[start + len(junk) :])))


def test_sound_alone_and_huge_frames_are_refused(monkeypatch):
    assert sampled(video([], "webm", sound=1)) == ([], "it holds sound, but no picture")
    monkeypatch.setattr(videos.formats, "MAX_PIXELS", 1000)
    frames, error = sampled(CLIPS["webm"])
    assert not frames and "limit" in error


def test_a_videos_declarations_are_read():
    def declared(data):
        with videos.open_video(file := io.BytesIO(data)) as clip:
            return ProvenanceReader().read_video(file, clip.tags)

    created = action("created", "trainedAlgorithmicMedia")
    signed = sign(CLIPS["mp4"], [created], "video/mp4")
    assert (declared(signed).declares, declared(signed).intact) == ("generated", True)
    middle = signed.index(b"mdat") + 2000
    assert declared(signed[:middle] + b"changed" + signed[middle + 7 :]).intact is False
    assert declared(video(PICTURES[:1], "matroska", tags={"AIGC": '{"Label": "1"}'})).declares == "generated"
    in_latin_1 = video(PICTURES[:1], "matroska", tags={"AIGC": '{"Label": "1"}', "title": "QQQ"})
    assert declared(in_latin_1.replace(b"QQQ", "été".encode("latin-1"))).declares == "generated"
    xmp = f'<rdf:Description DigitalSourceType="{created["digitalSourceType"]}"/>'.encode()
    box = struct.pack(">I", 24 + len(xmp)) + b"uuid" + bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + xmp
    assert declared(CLIPS["mp4"] + box).source == "IPTC"
    assert [declared(clip) for clip in CLIPS.values()] == [None] * 4


@pytest.mark.parametrize("format", ANIMATIONS)
def test_each_later_frame_or_page_is_read(format):
    frames = list(later_frames(ANIMATIONS[format]))
    assert all(is_like(frame.image, expected) for frame, expected in zip(frames, PICTURES[1:5], strict=True))
    is_paged = format in ("TIFF", "HEIF")
    assert [frame[1:] for frame in frames] == [(None, n + 1) if is_paged else (n / 10, None) for n in range(1, 5)]


def test_a_long_animation_gives_the_frames_that_are_shown_longest(monkeypatch):
    data = animation(PICTURES, "GIF", duration=[2000 if number % 7 == 6 else 20 for number in range(100)])
    frames = list(later_frames(data))
    assert len(frames) == MAX_FRAMES - 1 and all(any(is_like(f.image, one) for f in frames) for one in PICTURES[6::7])
    monkeypatch.setattr(animations, "MAX_DECODED", 10**6)
    with pytest.raises(ImageError, match=r"too long: only the first 2\.2 seconds"):
        list(later_frames(data))


def test_previews_depth_maps_and_other_sizes_are_no_parts():
    for data in (animation(PICTURES[:2], "MPO"), encode(PICTURES[0], "ICO")):
        with peek(data) as image:
            assert not has_later_frames(image)
    preview, large = PICTURES[0].resize((16, 12)), PICTURES[1].resize((90, 70))
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    (frame,) = later_frames(animation([picture(), preview, large], "TIFF"))
    assert frame.page == 3 and is_like(frame.image, large)


def test_pages_are_counted_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(animations, "MAX_PAGES", 5)
    assert len(list(later_frames(ANIMATIONS["TIFF"]))) == 4
    with pytest.raises(ImageError, match="only the first 5 pages"):
        list(later_frames(animation(list(map(picture, range(6))), "TIFF")))
