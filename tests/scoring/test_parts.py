"""Files that hold several pictures: one verdict, with no more false alarms than one picture gives."""

import io
import json
import runpy
import sys
from functools import partial
from pathlib import Path

import av
import numpy as np
import pytest
from clips import animation, grid, video
from helpers import json_lines, python
from PIL import Image
from scans import IMAGES, parquet, table_of, tarred, write_files, zipped

from find_hf import Detector
from find_hf.errors import ImageError
from find_hf.images import encode
from find_hf.model.views_find import Views
from find_hf.scoring.inputs import from_views
from find_hf.scoring.parts import is_flagged
from find_hf.scoring.rows import ROW_FORMATS, fields
from find_hf.scoring.runtimes.base import Output
from find_hf.sources.scan import Scan

ROOT = Path(__file__).parents[2]
CURVE = json.loads((ROOT / "find_hf/shipped/default/config.json").read_text())["calibration"]["probability"]


class Redness:
    """A runtime whose margin is red less blue, in tens."""

    device, precision, batch_size, overlaps = "cpu", "fp32", 3, False
    views = Views(False, {"shortest_edge": 32}, {"width": 32, "height": 32}, 3, find_picture=True)
    to_inputs = staticmethod(partial(from_views, views))

    def __init__(self, curve=CURVE):
        self.config = {"id2label": {0: "real", 1: "generated"}, "calibration": {"probability": curve}}
        self.passes = 0

    def submit(self, rows):
        assert len(rows) <= self.batch_size
        self.passes += len(rows)
        colours = [row["pixels"].reshape(-1, 3).mean(0) for row in rows]
        return lambda: [Output(np.array([blue, red]) / 10) for red, _, blue in colours]


def drawn(margin, seed, side=64):
    rng = np.random.default_rng(seed)
    scene = Image.fromarray(rng.integers(60, 190, (6, 6), np.uint8)).resize((side, side), Image.Resampling.BICUBIC)
    grey = np.asarray(scene) + rng.integers(-8, 8, (side, side))
    return Image.fromarray((grey[..., None] + [10 * margin, 0, 0]).clip(0, 255).astype(np.uint8))


def scenes(*margins, side=64):
    return [drawn(margin, seed, side) for seed, margin in enumerate(margins)]


def assess(source, curve=CURVE):
    return Detector(Redness(curve)).assess(source)


def test_a_generated_panel_decides_and_the_score_stays_the_main_pictures():
    page, regions = grid(scenes(-3, -2, -2, 3, side=200))
    detector = Detector(Redness())
    ((_, (found, _, sketches, _)),) = detector.examine([page], sketch=lambda image: image.size)
    assert (found.label, found.basis, found.probability) == ("generated", "part", None)
    parts = sorted(found.parts, key=lambda part: part.region[1::-1])
    assert np.abs(np.subtract([part.region for part in parts], regions)).max() <= 2
    assert [part.label for part in parts] == ["real", "real", "real", "generated"]
    assert sketches == tuple(
        (right - left, bottom - top) for left, top, right, bottom in (p.region for p in found.parts)
    )
    first = Detector(Redness(), first_only=True).assess(page)
    assert found.score == detector.score(page) == first.score and not first.parts
    assert "by part" in (row := ROW_FORMATS["table"].row("a", found)) and "1 of 4 parts flagged" in row


def test_a_single_picture_and_any_images_score_take_one_pass():
    detector = Detector(runtime := Redness())
    assert "parts" not in fields(detector.assess(encode(drawn(1, 0, 200), "GIF")))
    list(detector.score_many([grid(scenes(1, 2, side=200))[0], animation(scenes(1, 2))]))
    assert runtime.passes == 3


@pytest.mark.parametrize(
    ("margins", "label", "basis", "uncalibrated"),
    [
        ((-2, -2, -2, -2), "real", "pixels", "real"),
        ((-2, 3), "generated", "part", "uncertain"),
        ((3, -2), "generated", "pixels", "uncertain"),
        ((-2, 0.5, 0.5, 0.5), "generated", "part", "generated"),
        ((-2, -2, -2, 0.5), "uncertain", "part", "uncertain"),
        ((0.5, -2, -2, -2), "uncertain", "part", "uncertain"),
        ((-2,) * 23 + (0.4,), "real", "pixels", "uncertain"),
        ((-2,) * 23 + (1.5,), "uncertain", "part", "uncertain"),
        ((-2,) * 20 + (0.4,) * 4, "uncertain", "part", "uncertain"),
    ],
)
def test_more_pictures_need_more_evidence(margins, label, basis, uncalibrated):
    found = assess(data := animation(scenes(*margins), "PNG"))
    assert (found.label, found.basis, assess(data, None).label) == (label, basis, uncalibrated)
    assert [part.time for part in found.parts] == [number / 10 for number in range(len(margins))]
    assert found.margin == pytest.approx(margins[0], abs=0.1)
    assert (label == "real") == all(part.label != "generated" for part in found.parts)


def test_frames_that_look_alike_count_once():
    def nearly(image, count):
        return [image.point(lambda value, step=step: value + step % 3) for step in range(count)]

    real, weak, other = scenes(-2, 0.5, -2)
    assert assess(animation([*nearly(real, 20), drawn(1.2, 1)], "PNG")).label == "generated"
    assert assess(animation([real, *nearly(weak, 20), other], "PNG")).label == "uncertain"
    assert assess(animation(nearly(weak, 20), "PNG")).label == "generated"


def test_blank_frames_say_nothing():
    red = Image.new("RGB", (64, 64), "red")
    assert assess(animation([red, drawn(-2, 0)], "PNG")).label == "real"
    assert assess(video([red, red, red, drawn(-2, 0)])).margin == pytest.approx(-2, abs=0.3)
    assert assess(video([red] * 3)).reason.startswith("too flat")


@pytest.mark.parametrize("track", ["raw", "resaved", "distorted"])
def test_held_out_real_pictures_are_flagged_no_more_often_together_than_alone(track):
    rows = json.loads((ROOT / "benchmark/results/leave-out.json").read_text())["rows"]
    wanted = ("whole recipe", track, 0)
    real = np.concatenate([row["margins"] for row in rows if (row["variant"], row["track"], row["label"]) == wanted])
    for count in (2, 3, 4, 5, 6, 8, 16, 32):
        files = np.random.default_rng(count).choice(real, (50_000, count))
        assert is_flagged(files, CURVE).mean() <= (real > 0).mean() >= is_flagged(100 * files, None).mean()


def test_a_clear_clip_stops_early_and_a_generated_stretch_is_found():
    clear = [assess(video(frames)) for frames in (scenes(*[3] * 30), [drawn(-3, 0)] * 30)]
    assert [(one.label, one.basis, len(one.parts)) for one in clear] == [
        ("generated", "pixels", 4),
        ("real", "pixels", 4),
    ]
    assert [one.margin for one in clear] == pytest.approx([3, -3], abs=0.3)
    assert len(assess(video([drawn(-0.7, 0)] * 30)).parts) > 20
    found = assess(video([drawn(-3, 0)] * 130 + [drawn(3, 1)] * 15 + [drawn(-3, 2)] * 155, rate=0.125))
    assert (found.label, found.basis, found.region, found.probability) == ("generated", "part", None, None)
    assert all((part.label == "generated") == (130 <= part.time / 8 < 145) for part in found.parts)


@pytest.mark.parametrize("write", [partial(video, format="matroska"), partial(animation, format="GIF")])
@pytest.mark.parametrize(("margin", "label"), [(-3, "uncertain"), (3, "generated")])
def test_a_cut_off_clip_is_never_real(write, margin, label):
    data = write(scenes(*[margin] * 20))
    row = fields(assess(data[: len(data) // 2]))
    assert row["label"] == label and row["reason"].startswith("damaged: only the first")


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG", "AVIF", "TIFF"])
def test_damage_after_the_first_frame_keeps_the_score(format):
    data, rng = animation(scenes(-2, 1, 1, 1), format), np.random.default_rng(0)
    for start in rng.integers(len(data) // 3, len(data), 12):
        damaged = data[:start] + rng.bytes(30) + data[start + 30 :] * (start % 2)
        detectors = (Detector(Redness(), first_only=first_only) for first_only in (True, False))
        first, whole = (fields(*detector.assess_many([damaged])) for detector in detectors)
        assert first.get("score") == whole.get("score") and first.get("error") == whole.get("error")


def test_the_decoder_follows_no_playlist(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hub.plain_files = {"/other.mp4": (clip := video(scenes(3, 3)))}
    lists = {
        "playlist.mp4": f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{hub.url}/other.mp4\n#EXT-X-ENDLIST\n".encode(),
        "concat.mp4": b"ffconcat version 1.0\nfile other.mp4\n",
    }
    write_files(tmp_path, lists | {"other.mp4": clip})
    for name, text in lists.items():
        for source in (name, clip[:32] + text, b"\x1a\x45\xdf\xa3" + text):
            with pytest.raises(ImageError):
                assess(source)
    assert hub.requests == []
    with av.open("concat.mp4") as unguarded:
        assert len(list(unguarded.decode())) == 2
    with av.open("playlist.mp4", format="hls", options={"protocol_whitelist": "file,http,tcp"}):
        assert hub.requests


def test_an_image_does_not_import_the_video_decoder():
    assert python("-c", "import sys, find_hf.scoring.processes; print('av' in sys.modules)").stdout == "False\n"


def test_the_docs_table_is_that_of_the_stored_results():
    script = runpy.run_path(str(ROOT / "benchmark/results/parts.py"))
    assert script["table"]() in (ROOT / "docs/parts.md").read_text()
    clips = script["read"](ROOT / "benchmark/find_benchmark/corpus/clips.csv")
    scored = [row["name"] for row in script["read"](script["RESULTS"]) if row["kind"] == "clip"]
    assert scored == [row["sha256"][:16] for row in clips if row["split"] == "test"]


def test_videos_are_found_everywhere_but_only_by_detect(cli, tiny_model, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clip, inner = video(scenes(1, 2)), {"a.webm": video(scenes(1, 2), "webm")}
    files = {"a.png": IMAGES["set/00.png"], "b.MP4": clip, "c": clip, "d.m4a": video([], sound=1)}
    files |= {"e.zip": zipped(inner), "f.tar": tarred(inner)}
    files["g.parquet"] = parquet(table_of(inner).rename_columns(["video", "name"]))
    write_files(tmp_path / "in", files)
    hub.add("dataset", "me/clips", {"b.mp4": clip})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(clip))))
    detect = partial(cli, "find-hf", "detect", "--model", tiny_model, "--runtime=torch", "--output=out.jsonl", "in")
    done = detect("hf://datasets/me/clips", "-")
    rows = json_lines(Path("out.jsonl").read_text())
    assert done.code == 0 and "1 passed over (1 .m4a)" in done.err
    assert [row["path"] for row in rows if len(row.get("parts", ())) == 2] == [
        *(f"in/{name}" for name in ("b.MP4", "c", "e.zip::a.webm", "f.tar::a.webm", "g.parquet::0")),
        "hf://datasets/me/clips/b.mp4",
        "-",
    ]
    assert (mixed := detect("--first-only")).code == 2 and "--first-only" in mixed.err
    assert "6 passed over" in detect("--first-only", "--output=first.jsonl").err
    assert [item.address for item in Scan(["in"]).items()] == ["in/a.png"]
    with pytest.raises(ImageError, match="it is video"):
        Detector(Redness(), first_only=True).score(clip)
