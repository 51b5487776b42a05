"""What `detect` reads: archives, shards, the Hub and standard input."""

import gzip
import io
import os
import re
import tarfile
import threading
import zipfile
from pathlib import Path
from types import SimpleNamespace

import datasets
import pyarrow as pa
import pytest
from helpers import json_lines, picture
from hypothesis import given, strategies as st
from scans import IMAGES, arrow, parquet, table_of, tarred, write_files, zipped

from find_hf import Detector
from find_hf.errors import ImageError, UsageError
from find_hf.images import encode
from find_hf.images.provenance import Provenance
from find_hf.scoring.assessment import Assessment
from find_hf.scoring.rows import ROW_FORMATS, escaped, unescaped
from find_hf.sources.scan import Scan

PNG = IMAGES["set/00.png"]
ROWS = [str(row) for row in range(len(IMAGES))]
CONTAINERS = {
    "a.zip": (zipped(IMAGES), list(IMAGES)),
    "a.tar": (tarred(IMAGES), list(IMAGES)),
    **{f"a.tar.{kind}": (tarred(IMAGES, kind), list(IMAGES)) for kind in ("gz", "bz2", "xz")},
    "a.parquet": (parquet(table_of(IMAGES)), ROWS),
    "a.arrow": (arrow(table_of(IMAGES)), ROWS),
    "a.feather": (arrow(table_of(IMAGES), pa.ipc.new_file), ROWS),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def detect(cli, tiny_model):
    options = ("--model", tiny_model, "--precision=fp32", "--runtime=torch", "--format=jsonl")
    return lambda *arguments: cli("find-hf", "detect", *options, *arguments)


def found(*paths):
    """Each path's bytes or error message, and what was passed over."""
    scan, contents = Scan(paths), {}
    for item in scan.items():
        assert item.address not in contents
        try:
            contents[item.address] = item()
        except ImageError as error:
            contents[item.address] = str(error)
    return contents, dict(scan.passed_over)


def pipe_in(data, monkeypatch):
    reader, writer = os.pipe()

    def write():
        with open(writer, "wb") as file:
            file.write(data)

    threading.Thread(target=write, daemon=True).start()
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=os.fdopen(reader, "rb"), isatty=lambda: False))


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_container_gives_its_images_from_wherever_it_comes(name, tmp_path, hub, monkeypatch):
    data, members = CONTAINERS[name]
    write_files(tmp_path, {f"in/{name}": data, "no-extension": data})
    hub.add("dataset", "user/set", {f"data/{name}": data})
    pipe_in(data, monkeypatch)
    on_hub = f"hf://datasets/user/set/data/{name}"
    places = {"in": f"in/{name}", "no-extension": "no-extension", "-": "stdin", "hf://datasets/user/set": on_hub}
    for path, shown in (places | {on_hub: on_hub, "hf://datasets/user/set@main/data/": on_hub}).items():
        expected = {f"{shown}::{member}": data for member, data in zip(members, IMAGES.values(), strict=True)}
        assert found(path) == (expected, {})


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_container_that_was_cut_off_is_never_a_success(name):
    data = CONTAINERS[name][0]
    for end in (0, 100, len(data) // 2, *([data.index(b"set/03.png") + 20] if name == "a.tar" else [])):
        Path(name).write_bytes(data[:end])
        assert isinstance(found(".")[0][f"./{name}"], str)


def test_rows_are_the_same_as_for_files_and_the_report_has_them(detect, tmp_path, hub, monkeypatch):
    others = {"a.pdf": b"%PDF", "b.PDF": b"%PDF", "c.m4a": b"\0\0\0\x18ftypmp42", "inner.zip": b"PK\3\4"}
    files = {"b.zip": zipped(IMAGES | others | {"__MACOSX/._00.png": b"?"}), "c.parquet": CONTAINERS["a.parquet"][0]}
    write_files(tmp_path / "in", IMAGES | files | {"d.pdf": b"%PDF", "e.parquet": parquet(pa.table({"n": [1]}))})
    hub.add("dataset", "user/set", IMAGES | {"README.md": b"#"})
    pipe_in(PNG, monkeypatch)
    done = detect("in", "hf://datasets/user/set", "-", "--report=report.html")
    rows = json_lines(done.out)
    scores = [row["score"] for row in rows]
    assert done.code == 0 and rows[-1]["path"] == "-" and len(set(scores[:6])) == 6
    assert scores == pytest.approx(scores[:6] * 4 + scores[:1], abs=1e-5)
    assert "7 passed over (3 .pdf, 1 .m4a, 1 .zip, 1 .parquet, 1 .md)" in done.err
    assert all(row["path"] in Path("report.html").read_text() for row in rows)
    assert sorted(os.listdir()) == ["in", "report.html"]


def members_and_errors(name, data):
    Path(name).write_bytes(data)
    contents = found(name)[0]
    return sum(content in IMAGES.values() for content in contents.values()), contents.get(name)


@given(st.data())
def test_a_tar_that_is_cut_or_holed_between_files_loses_none_in_silence(draw):
    data = CONTAINERS["a.tar"][0]
    starts = [data.index(name.encode()) for name in IMAGES]
    start, end = sorted(draw.draw(st.lists(st.sampled_from([*starts, len(data)]), min_size=2, max_size=2, unique=True)))
    pack = draw.draw(st.sampled_from([bytes, gzip.compress]))
    assert members_and_errors("a.tar", pack(data[:start]))[1]
    assert "hole" in members_and_errors("a.tar", pack(data[:start] + bytes(end - start + 2**14) + data[end:]))[1]
    # A short hole that ends with a record is what two joined archives have between them.
    if end < len(data) and (start == 0 or end % tarfile.RECORDSIZE):
        assert "hole" in members_and_errors("a.tar", pack(data[:start] + bytes(end - start) + data[end:]))[1]


def test_whole_tars_of_any_writer_have_no_error():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", pax_headers={"comment": "git"}) as archive:
        archive.addfile(tarfile.TarInfo("é" * 200))
    data = CONTAINERS["a.tar"][0]
    bare = data[: -(-len(data.rstrip(b"\0")) // 512) * 512] + bytes(1024)
    assert members_and_errors("a.tar", bare + data + buffer.getvalue() + bare) == (18, None)
    assert members_and_errors("a.tar", bare.ljust(2**20, b"\0")) == (6, None)


def test_a_zip_that_does_not_list_all_of_its_files():
    data = bytearray(zipped(IMAGES))
    assert "joined" in members_and_errors("a.zip", data * 2)[1]
    for at in [match.start() for match in re.finditer(b"PK\1\2", data)][:-1]:
        assert "directory is damaged" in members_and_errors("a.zip", data[: at + 33] + b"\x40" + data[at + 34 :])[1]


def test_names_in_a_zip_without_the_flag_for_utf8():
    data = zipped({"XXXXXX.png": PNG, "YY.png": PNG}).replace(b"XXXXXX", "写真".encode())
    Path("a.zip").write_bytes(data.replace(b"YY.png", "éa.png".encode("cp437")))
    assert list(found("a.zip")[0]) == ["a.zip::写真.png", "a.zip::éa.png"]


def test_arrow_streams_that_were_joined_or_cut_between_batches(monkeypatch):
    data = CONTAINERS["a.arrow"][0]
    assert members_and_errors("a.arrow", data * 2) == (12, None) and "a.arrow::11" in found("a.arrow")[0]
    assert "cut off" in members_and_errors("a.arrow", data[:-8])[1]
    assert members_and_errors("a.arrow", data + bytes(99) + data)[1]
    pipe_in(data * 2, monkeypatch)
    assert list(found("-")[0]) == [f"stdin::{row}" for row in range(12)]


def test_images_in_further_columns():
    columns = {"image": [PNG], "edited": [PNG], "md5": [bytes(16)], "pair": [{"left": PNG, "n": 1, "all": [[PNG]]}]}
    Path("a.parquet").write_bytes(parquet(pa.table(columns | {"sound": [{"bytes": bytes(99), "path": "a.wav"}]})))
    members = ("0", "0/edited", "0/pair/left", "0/pair/all/0/0")
    assert found("a.parquet") == ({f"a.parquet::{member}": PNG for member in members}, {".wav": 1})


def test_a_table_names_no_file_outside_the_folder_that_was_given():
    write_files(Path(), {"private/a.png": PNG, "set/images/.b": PNG, "set2/a.png": PNG})
    Path("set/.link").symlink_to("../private/a.png")
    outside = ["../../private/a.png", os.path.abspath("private/a.png"), "../.link", "../../set2/a.png"]
    cells = [{"bytes": None, "path": path} for path in ["../images/.b", *outside]]
    write_files(Path(), {"set/tables/a.parquet": parquet(pa.table({"image": cells}))})
    inside, *rest = (content for address, content in found("set")[0].items() if "::" in address)
    assert os.path.samefile(inside, "set/images/.b") and all("outside the folder" in error for error in rest)
    assert all("outside the folder" in error for error in found("set/tables/a.parquet")[0].values())


@pytest.mark.parametrize("busy", ["revision", "paths-info", "tree", "resolve"])
def test_the_hub_may_say_to_wait(hub, busy, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    hub.add("dataset", "user/set", {"data/a.zip": zipped(IMAGES)})
    hub.busy.add(busy)
    assert list(found("hf://datasets/user/set/data")[0].values()) == list(IMAGES.values()) and not hub.busy


def test_links_twins_and_joined_archives():
    with tarfile.open("a.tar", "w") as archive:
        link = tarfile.TarInfo("link.png")
        link.type, link.linkname = tarfile.SYMTYPE, "elsewhere.png"
        archive.addfile(link)
    with open("a.tar", "ab") as file:
        file.write(tarred({"../x.png": PNG, "0.json": b"{}", "bare": PNG}) + tarred({"../x.png": b"other"}))
    expected = {"a.tar::../x.png": PNG, "a.tar::bare": PNG, "a.tar::../x.png#4": b"other"}
    assert found("a.tar") == (expected, {"link": 1, ".json": 1})


def test_the_limits_of_archives(monkeypatch):
    files = {"big.png": bytes(2**21), "small.png": PNG}
    write_files(
        Path(), {"a.zip": zipped(files), "a.tgz": tarred(files, "gz"), "b.zip": zipped(files, zipfile.ZIP_LZMA)}
    )
    Path("long.tar").write_bytes(tarred({"n" * 2**21: PNG}))
    assert "above the limit of 1 MiB" in found("long.tar")[0]["long.tar"]
    assert "other than deflate" in found("b.zip")[0]["b.zip::small.png"]
    with monkeypatch.context() as patch:
        patch.setattr("find_hf.images.inputs.MAX_BYTES", 2**20)
        for name in ("a.zip", "a.tgz"):
            big, small = found(name)[0].values()
            assert "above the limit of 1 MiB" in big and small == PNG
    monkeypatch.setattr("find_hf.sources.archives.ALLOWANCE", 0)
    for name in ("a.zip", "a.tgz"):
        assert "100 times its own size" in found(name)[0][name]


def test_a_damaged_member_costs_only_its_own_row():
    Path("a.zip").write_bytes(zipped(IMAGES, zipfile.ZIP_STORED).replace(PNG, PNG[:-1] + b"?"))
    first, *rest = found("a.zip")[0].values()
    assert "CRC" in first and rest == list(IMAGES.values())[1:]


def test_columns_as_data_sets_have_them(hub):
    Path("beside.png").write_bytes(PNG)
    cells = [None, {"bytes": None, "path": "beside.png"}, {"bytes": None, "path": f"{hub.url}/x.png"}]
    shards = {
        "plain.parquet": pa.table({"jpg": [PNG], "md5": [b"12"]}),
        "unnamed.parquet": pa.table({"content": [PNG, b"text"]}),
        "pairs.parquet": pa.table({"image_a": [PNG], "images": [[PNG, PNG]]}),
        "paths.parquet": pa.table({"image": cells}),
        "text.parquet": pa.table({"caption": ["a cat"]}),
    }
    write_files(Path(), {name: parquet(table) for name, table in shards.items()})
    contents, passed_over = found(*shards)
    images = [
        "plain.parquet::0",
        "unnamed.parquet::0",
        *(f"pairs.parquet::0/{c}" for c in ("image_a", "images/0", "images/1")),
    ]
    assert [path for path, content in contents.items() if content == PNG] == images and passed_over == {"other": 1}
    assert "no image" in contents["paths.parquet::0"] and contents["paths.parquet::1"] == "beside.png"
    assert "never fetched" in contents["paths.parquet::2"] and hub.requests == []
    assert "its columns are caption" in contents["text.parquet"]
    hub.add("dataset", "user/set", {"a.parquet": parquet(pa.table({"image": cells[1:2]}))})
    assert "not at hand" in found("hf://datasets/user/set")[0]["hf://datasets/user/set/a.parquet::0"]


def test_a_folder_that_datasets_saved():
    features = datasets.Features({"x": datasets.Image(), "image_hash": datasets.Value("binary")})
    datasets.Dataset.from_dict({"x": [{"bytes": PNG}], "image_hash": [b"1"]}, features).save_to_disk("saved")
    assert found("saved") == ({"saved/data-00000-of-00001.arrow::0": PNG}, {".json": 2})


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.parquet", "a.png"])
def test_a_failed_download_is_not_the_files_fault(name, hub):
    hub.add("dataset", "user/set", {name: CONTAINERS.get(name, [PNG])[0]})
    hub.plain_files[f"/datasets/user/set/resolve/{hub.repos['dataset', 'user/set'].head}/{name}"] = b"short"
    with pytest.raises(UsageError, match="cannot be fetched"):
        found("hf://datasets/user/set")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["hf://datasets/nobody/nothing"], "cannot be fetched"),
        (["hf://user/model"], "hf://datasets/OWNER/NAME"),
        (["hf://datasets/user/set/missing"], "no such file"),
        (["hf://datasets/user/set"], "no images in hf://datasets/user/set: 1 passed over (1 .csv)"),
        (["-", "-"], "once"),
        (["https://a.example/b.jpg?c&d"], "not fetched. Pipe it in: curl -fsSL 'https://a.example/b.jpg?c&d' | find"),
        (["-", "--engine=ray"], "cannot read standard input"),
        (["-", "--engine=ray", "--report=a.html"], "--engine local"),
    ],
)
def test_wrong_calls(detect, hub, arguments, message, monkeypatch):
    hub.add("dataset", "user/set", {"urls.csv": b"url"})
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(PNG)))
    done = detect(*arguments)
    assert (done.code, done.out) == (2, "") and message in done.err


def test_pipes_among_the_arguments(monkeypatch):
    os.mkfifo("pipe")
    monkeypatch.setattr("find_hf.images.inputs.PIPE_PATIENCE", 0.01)
    assert "a pipe" in found("pipe")[0]["pipe"]
    monkeypatch.setattr("find_hf.images.inputs.PIPE_PATIENCE", 600)
    threading.Thread(target=Path("pipe").write_bytes, args=[PNG], daemon=True).start()
    assert found("pipe")[0] == {"pipe": PNG}


def test_arguments_that_link_to_each_other_give_each_file_once():
    write_files(Path(), {"a/x.png": PNG, "b/y.png": PNG})
    Path("a/b").symlink_to("../b")
    Path("b/a").symlink_to("../a")
    assert list(found("a", "b", "a")[0]) == ["a/x.png", "b/y.png"]


def test_what_a_file_in_an_archive_declares(detect):
    xmp = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    xmp += b'<rdf:Description xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" Iptc4xmpExt:DigitalSource'
    xmp += b'Type="http://cv.iptc.org/newscodes/digitalsourcetype/trainedAlgorithmicMedia"/></rdf:RDF></x:xmpmeta>'
    Path("a.zip").write_bytes(zipped({"x.jpg": encode(picture(), "JPEG", xmp=xmp)}))
    (declared,), (plain,) = (json_lines(detect("a.zip", *options).out) for options in ([], ["--pixels-only"]))
    assert (declared["label"], declared["basis"], declared["provenance"]["source"]) == ("generated", "metadata", "IPTC")
    assert plain["basis"] == "pixels" and "provenance" not in plain and plain["score"] == declared["score"]


def test_the_table_says_what_decided_and_what_was_scored():
    provenance = Provenance("generated", "IPTC", by="Tool\x1b[2J")
    line = ROW_FORMATS["table"].row(
        "a.png", Assessment(-2, basis="metadata", provenance=provenance, region=(5, 6, 15, 26))
    )
    assert re.fullmatch(r"0.1192  generated  by metadata  a.png: declared generated by Tool\\x1b.*forged\); .*", line)
    assert line.endswith("scored only the 10 x 20 pixels from left 5, top 6")


@given(st.lists(st.sampled_from([*"\\a\x1b\x9b\r\n\x07\udcff\u202eé", "x1b", "u202e"])).map("".join))
def test_csv_carries_no_terminal_escapes_and_loses_nothing(name):
    line = ROW_FORMATS["csv"].row(name, ImageError(name))
    assert all(char.isprintable() for char in line.replace("\r\n", "").replace("\n", ""))
    assert unescaped(escaped(name)) == name


def test_the_page_on_filtering_a_data_set_runs(tiny_model, monkeypatch):
    sources = [*IMAGES.values(), b"no image"]
    for seed, data in enumerate(sources):
        write_files(Path("my-images"), {f"{seed}.png": data})
    detector = Detector.load(tiny_model, precision="fp32", runtime="torch")
    # Shifted so that half of the images fall on each side.
    middle = sum(sorted(detector.assess(data).margin for data in sources[:-1])[2:4]) / 2
    margin = detector.margin
    monkeypatch.setattr(detector, "margin", lambda output: margin(output) - middle)
    monkeypatch.setattr(Detector, "load", lambda: detector)
    page = (Path(__file__).parents[2] / "docs/scanning.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    wanted = [f"{seed}.png" for seed, data in enumerate(sources[:-1]) if detector.assess(data).label == "real"]
    kept = names["kept"]
    assert [Path(image.filename).name for image in kept["image"]] == wanted and len(wanted) == 3
