"""`detect --output`: each image exactly once, one model to a file, and no file replaced."""

import csv
import io
import json
import os
import shutil
import tracemalloc
from dataclasses import fields
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import json_lines, python
from scans import IMAGES, parquet, table_of, tarred, write_files, zipped

from find_hf import Detector
from find_hf.errors import ImageError, UsageError
from find_hf.images.provenance import Provenance
from find_hf.scoring.assessment import Assessment, Part
from find_hf.scoring.output import OutputFile
from find_hf.scoring.output.parquet import SCHEMA
from find_hf.scoring.output.record import Record
from find_hf.scoring.rows import present, unescaped
from find_hf.sources.items import Item
from find_hf.sources.scan import Scan

PNG = IMAGES["set/00.png"]
ODD_NAMES = ['new\nline,"q".png', "\x1b.png", "\\x1b.png", os.fsdecode(b"\xff.png"), "=1.png"]
FILES = {
    "a.zip": zipped(IMAGES),
    "b.parquet": parquet(table_of(IMAGES)),
    "bad.png": b"",
    "c.tar": tarred(IMAGES),
    **dict.fromkeys(ODD_NAMES, PNG),
}
SUFFIXES = pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
RESULTS = {
    "/a.png": Assessment(1.0, 0.75, 0.5, region=(1, 2, 30, 40)),
    "/b.zip::c.jpg": Assessment(-1.0, basis="metadata", provenance=Provenance("generated", "IPTC", by="Tool\udcff")),
    "/d.png": ImageError("the file is empty"),
}
PARTS = (Part(0.0, "real", (1, 2, 3, 4)), Part(0.0, "real", time=0.0), Part(0.0, "real", page=2))
WITH_PARTS = {"/f.gif": Assessment(0.0, parts=PARTS)}


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    write_files(tmp_path / "in", FILES)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def detect(cli, tiny_model):
    options = ("--model", tiny_model, "--precision=fp32", "--runtime=torch", "--batch-size=2")
    return lambda *arguments: cli("find-hf", "detect", *options, *arguments)


def stored(path):
    if path.endswith(".jsonl"):
        return json_lines(Path(path).read_text())
    text = None if path.endswith(".parquet") else io.StringIO(Path(path).read_bytes().decode(), newline="")
    rows = csv.DictReader(text) if text else pq.read_table(path).to_pylist()
    return [row | {"path": unescaped(row["path"])} for row in rows]


def scores(rows):
    return [row["path"] for row in rows], pytest.approx([float(row.get("score") or -1) for row in rows], abs=1e-5)


def everything(folder="."):
    return {path: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@SUFFIXES
def test_a_stopped_scan_ends_with_each_image_once(detect, suffix, monkeypatch):
    expected, output, taken = json_lines(detect("in", "--format=jsonl").out), f"in/out.{suffix}", []
    examine = Detector.examine

    def seven_at_most(*arguments, **options):
        for result in examine(*arguments, **options):
            taken.extend([result] * (result[0].address != "in/bad.png"))  # Its error is tried again in each run.
            yield result
            if taken and result is taken[-1] and len(taken) % 7 == 0:
                raise MemoryError

    monkeypatch.setattr(Detector, "examine", seven_at_most)
    runs = [detect("in", "--output", output) for _ in range(5)]
    assert [run.code for run in runs] == [2, 2, 2, 1, 1] and len(taken) + 1 == len(expected) == 24
    assert not runs[-1].out and "1 without a score" in runs[-1].err and "passed over" not in runs[-1].err
    paths, values = scores(stored(output))
    assert paths == [row["path"] for row in expected] and [row.get("score", -1) for row in expected] == values
    Path("in/later.png").write_bytes(PNG)
    assert detect("./in/", Path("in").absolute(), "in/later.png", "--output", output).code == 1
    assert [os.path.normpath(row["path"]) for row in stored(output)] == [*paths, "in/later.png"]
    assert set(os.listdir("in")) - set(FILES) <= {
        "later.png",
        f"out.{suffix}",
        f"out.{suffix}.scan.json",
        f".out.{suffix}.states",
    }


def write(path, results=RESULTS, fingerprint="f"):
    file = OutputFile(Path(path))
    with file.writing(Record("tiny", fingerprint, [], {})):
        for name, result in results.items():
            file.add(Item(name, b"", "as drawn"), result)
    return file


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_a_file_cut_anywhere_is_continued(suffix):
    results, path = dict.fromkeys(ODD_NAMES, Assessment(1.0)) | RESULTS, Path(f"out.{suffix}")
    write(path, results)
    whole = path.read_bytes()
    for end in range(0, len(whole), 7):
        path.write_bytes(whole[:end] + bytes(9 * (end > 99 and end % 2)))
        write(path, results)
        assert path.read_bytes() == whole


def test_a_killed_process_is_continued(detect, tiny_model):
    kill = (
        "import os; from find_hf.cli import main\n"
        "from find_hf.scoring.output import OutputFile as F; add = F.add\n"
        "F.add = lambda s, *r: add(s, *r) if s.rows.counts().total() < 9 else os.kill(os.getpid(), 9); main()"
    )
    arguments = ["in", "--output=out.parquet", "--runtime=openvino"]
    detect("in/a.zip", "--runtime=openvino")  # With the conversion cached, the process starts without PyTorch.
    killed = python("-c", kill, "detect", f"--model={tiny_model}", "--precision=fp32", *arguments, check=False)
    assert killed.returncode == -9 and not Path("out.parquet").exists()
    assert "which has 9 rows" in detect(*arguments).err
    assert len({row["path"] for row in stored("out.parquet")}) == len(stored("out.parquet")) == 24


@SUFFIXES
def test_one_file_holds_one_model(detect, suffix, stack_model, tiny_model):
    arguments = ("in/a.zip", f"--output=out.{suffix}")
    assert detect(*arguments).code == 0
    before = everything()
    for change in (f"--model={stack_model}", "--pixels-only"):
        done = detect(*arguments, change)
        assert done.code == 2 and "another model (tiny)" in done.err and everything() == before
    assert detect(*arguments, "--model", shutil.copytree(tiny_model, "moved")).code == 0
    os.remove(f"out.{suffix}")
    assert detect(*arguments, f"--model={stack_model}").code == 0


@SUFFIXES
@pytest.mark.parametrize(
    "content", [b"my notes", b'{"path": "a.png", "score": 0.5, "label": "real"}\n', FILES["b.parquet"]], ids=len
)
def test_someone_elses_file_is_left_alone(suffix, content):
    for was_ours in (False, True):
        path = Path(f"{was_ours}.{suffix}")
        if was_ours:
            write(path)
        path.write_bytes(content)
        before = everything()
        with pytest.raises(UsageError, match="Choose another --output"):
            write(path)
        assert everything() == before


def test_rows_that_could_stand_for_other_images_are_not_trusted(detect, hub, monkeypatch):
    hub.add("dataset", "user/set", {"a.png": PNG})
    commit = hub.repos["dataset", "user/set"].head
    output = f"--output={Path('out.jsonl').absolute()}"
    assert detect("in/a.zip", "hf://datasets/user/set", output).code == 0
    another = tarred(IMAGES | {"set/00.png": IMAGES["set/01.png"]})
    for data, code in ((tarred({"set/00.png": PNG}), 0), (another, 2), (PNG + b"other", 2), (FILES["c.tar"], 0)):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert detect("-", output).code == code
    hub.repos["dataset", "user/set"].commit({"a.png": IMAGES["set/01.png"]})
    assert f"hf://datasets/user/set@{commit}" in detect("hf://datasets/user/set", output).err
    assert detect(f"hf://datasets/user/set@{commit}", output).code == 0
    monkeypatch.chdir(write_files(Path("elsewhere"), {"in/a.zip": FILES["a.zip"]}))
    assert "start from another folder" in detect("in/a.zip", output).err
    assert len(stored("../out.jsonl")) == 13


@SUFFIXES
def test_a_continued_scan_ends_as_a_new_one_would(detect, suffix, monkeypatch):
    other, named = IMAGES["set/01.png"], parquet(pa.table({"image": [{"bytes": None, "path": ".named"}]}))
    before = {"same.png": PNG, "swapped.png": PNG, "partial.png": PNG[:99], "named.parquet": named, ".named": PNG}
    before |= {"less.zip": zipped(IMAGES), "partial.tar": FILES["c.tar"][:9000], "same.zip": zipped(IMAGES)}
    after = {"swapped.png": other, "partial.png": PNG, ".named": other, "partial.tar": FILES["c.tar"]}
    after["less.zip"] = zipped({"set/00.png": other})
    assert detect(write_files(Path("live"), before), f"--output=out.{suffix}").code == 1
    then = os.stat("live/swapped.png")
    write_files(Path("live"), after)
    os.utime("live/swapped.png", ns=(then.st_atime_ns, then.st_mtime_ns))
    prepared, prepare = [], Detector.prepare
    monkeypatch.setattr(Detector, "prepare", lambda *a, **k: prepared.append(a[1].address) or prepare(*a, **k))
    assert detect("live", f"--output=out.{suffix}").code == 0 and prepared
    assert not [address for address in prepared if "same" in address]
    detect("live", f"--output=new.{suffix}")
    resumed, new = (sorted(stored(f"{name}.{suffix}"), key=lambda row: row["path"]) for name in ("out", "new"))
    assert ([row["path"] for row in resumed], [float(row["score"]) for row in resumed]) == scores(new)


def test_a_stream_that_changed_or_was_finished_is_scored_again(detect, monkeypatch):
    def piped(data, output):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        return detect("-", "--output", output).code, stored(output)

    assert piped(FILES["c.tar"][:9000], "out.jsonl")[0] == piped(PNG[:99], "one.jsonl")[0] == 1
    for name in ("set/02.png", "set/01.png", "set/02.png"):
        data = tarred(IMAGES | {"set/01.png": IMAGES[name]})
        code, rows = piped(data, "out.jsonl")
        assert code == 0 and len(rows) == 6
        assert (rows[1]["score"] == pytest.approx(rows[2]["score"], abs=1e-5)) == (name == "set/02.png")
    assert piped(PNG, "one.jsonl")[0] == 0


def test_rows_of_another_release_or_without_their_states_are_scored_again(detect, monkeypatch):
    def rescored():
        Path("out.jsonl").write_text(Path("out.jsonl").read_text().replace("pixels", "marked"))
        assert detect("in/a.zip", "--output=out.jsonl").code == 0 and len(stored("out.jsonl")) == 6
        return "marked" not in Path("out.jsonl").read_text()

    detect("in/a.zip", "--output=out.jsonl")
    assert not rescored()
    os.remove(".out.jsonl.states")
    assert rescored()
    monkeypatch.setattr("find_hf.scoring.output.ledger.version", lambda _: "99")
    assert rescored()


@SUFFIXES
def test_a_private_output_stays_private_and_names_no_folder(detect, suffix, tmp_path):
    os.mkdir("results")
    detect("in", f"--output=results/out.{suffix}")
    for path in everything("results"):
        path.chmod(0o600)
    Path("in/bad.png").write_bytes(PNG)
    assert detect("in", f"--output=results/out.{suffix}").code == 0
    assert {path.stat().st_mode & 0o777 for path in everything("results")} == {0o600}
    record = pq.read_schema("results/out.parquet").metadata[b"find-hf"] if suffix == "parquet" else b""
    assert tmp_path.name.encode() not in record + b"".join(everything("results").values())


def test_a_scan_of_version_1_goes_on_in_its_folder_alone(detect, tmp_path, monkeypatch):
    detect("in/a.zip", "--output=out.csv")
    record = json.loads(Path("out.csv.scan.json").read_text()) | {"format_version": 1, "folder": [str(tmp_path), "."]}
    Path("out.csv.scan.json").write_text(json.dumps(record))
    with monkeypatch.context() as patch:
        patch.chdir("in")
        assert detect("a.zip", "--output=../out.csv").code == 2
    assert detect("in/c.tar", "--output=out.csv").code == 0 and len(stored("out.csv")) == 12


def test_a_report_replaces_only_a_report(detect):
    Path("index.html").write_text("<h1>My site</h1>")
    done = detect("in/a.zip", "--report=index.html")
    assert done.code == 2 and "not a report" in done.err and Path("index.html").read_text() == "<h1>My site</h1>"
    assert detect("in/a.zip", "--report=ours.html").code == detect("in/c.tar", "--report=ours.html").code == 0
    assert "c.tar" in Path("ours.html").read_text()


def test_the_report_of_a_continued_scan_shows_every_image(detect):
    detect("in/a.zip", "--output=out.csv")
    assert detect("in/a.zip", "in/c.tar", "--output=out.csv", "--report=out.html").code == 0
    assert len(stored("out.csv")) == 12 and all(
        row["path"] in Path("out.html").read_text() for row in stored("out.csv")
    )


def test_two_runs_do_not_share_a_file_and_other_names_are_refused():
    with (
        OutputFile(Path("out.csv")).writing(Record("tiny", "f", [], {})),
        pytest.raises(UsageError, match="Another run"),
    ):
        write("out.csv")
    with pytest.raises(UsageError, match=r"\.jsonl, \.csv or \.parquet"):
        write("in/bad.png")


@SUFFIXES
@pytest.mark.parametrize("specimens", ["v2", "v4"])
def test_each_version_is_continued_and_a_later_one_refused(suffix, specimens):
    shutil.copytree(Path(__file__).parents[1] / "formats" / specimens / "scans", "old")
    later = {"/e.png": Assessment(1.0)} | (WITH_PARTS if specimens == "v2" else {})
    assert write(f"old/rows.{suffix}", later).rows.counts() == {"generated": 3, "real": 1, None: 1}
    write(f"new.{suffix}", RESULTS | ({} if specimens == "v2" else WITH_PARTS) | later)
    assert stored(f"old/rows.{suffix}") == stored(f"new.{suffix}")
    Path(f"new.{suffix}.scan.json").write_text(json.dumps({"format": "find-hf scan", "format_version": 3}))
    with pytest.raises(UsageError, match="format version 3"):
        write(f"new.{suffix}")


def test_parquet_has_every_field_of_a_row():
    write("out.parquet", RESULTS | WITH_PARTS)
    first, second, _, last = stored("out.parquet")
    places = [{"region": [1, 2, 3, 4]}, {"time": 0}, {"page": 2}]
    assert list(map(present, last["parts"])) == [{"score": 0.5, "label": "real", **place} for place in places]
    assert first["region"] == [1, 2, 30, 40] and second["provenance"]["by"] == "Tool\\udcff"
    assert SCHEMA.field("provenance").type.names == [field.name for field in fields(Provenance)]


def test_memory_does_not_grow_with_the_rows():
    Path("many.tar").write_bytes(tarred({f"{number}.png": b"" for number in range(2200)}))
    file, items, used = OutputFile(Path("out.jsonl")), Scan(["many.tar"]).items(), []
    with file.writing(Record("tiny", "f", [], {})):
        tracemalloc.start()
        for count in (200, 1999):
            for item in islice(items, count):
                file.add(item, Assessment(1.0))
            used.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert used[1] - used[0] < 20 * 2000  # A set of these names alone would take 100 bytes for each.
