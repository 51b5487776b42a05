"""Each kind of container, through `detect`, `find-hf data` and `find-bench import`."""

import os
from pathlib import Path

import pyarrow as pa
import pytest
from find_benchmark.run.results import read_results
from helpers import picture
from scans import arrow, parquet, table_of, tarred, write_files, zipped

from find_hf import Detector
from find_hf.data import open_data
from find_hf.errors import UsageError
from find_hf.images import encode

FILES = {f"{('real', 'fake')[seed % 2]}/{seed // 2}.é.png": encode(picture(seed), "PNG") for seed in range(8)}
LABELS = [name.partition("/")[0] for name in FILES]
IMAGES = list(FILES.values())
HALVES = [table_of(dict(list(FILES.items())[half])) for half in (slice(4), slice(4, None))]
CONTAINERS = {
    "a.zip": zipped(FILES),
    "a.tar": tarred({f"./{name}": data for name, data in FILES.items()}),
    **{f"a.tar.{kind}": tarred(FILES, kind) for kind in ("gz", "bz2", "xz")},
    "a.parquet": parquet(table_of(FILES)),
    "jpg.parquet": parquet(pa.table({"jpg": IMAGES, "label": LABELS})),
    "two.parquet": parquet(pa.table({"image": IMAGES, "edited": IMAGES[::-1], "label": LABELS})),
    "a.arrow": arrow(table_of(FILES)),
    "joined.arrow": b"".join(map(arrow, HALVES)),
    "a.feather": arrow(table_of(FILES), pa.ipc.new_file),
    "no-extension": zipped(FILES),
}


@pytest.fixture
def through(cli, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scores = Detector.load(tiny_model, precision="fp32").score_many(IMAGES)
    expected = sorted((int(label == "fake"), score) for label, score in zip(LABELS, scores, strict=True))

    def check(source, output, data=None):
        board, data = f"board-{output}", data or source
        assert (
            cli("find-hf", "detect", source, f"--model={tiny_model}", "--precision=fp32", "--output", output).code == 0
        )
        assert cli("find-hf", "data", data).out.splitlines()[2].split()[-2:] == ["4", "4"]
        assert sorted(
            Path(i["path"]).read_bytes() if (i := row["image"])["path"] else i["bytes"]
            for row in open_data(data).load("test")
        ) == sorted(IMAGES)
        done = cli("find-bench", "import", output, "--data", data, "--name=Ours", "--output", board)
        assert done.code == 0, done.err
        (result,) = (result for result in read_results(Path(board)) if "ours" in str(result.header).lower())
        found = sorted((row.label, row.score) for row in result.rows())
        assert found == [pytest.approx(pair, abs=1e-5) for pair in expected]

    return check


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_container(through, name, hub):
    write_files(Path("set"), {name: CONTAINERS[name]})
    through(f"set/{name}", "named.csv")
    if "." in name:
        through("set", "folder.parquet", os.path.abspath("set"))
    if name in ("a.zip", "two.parquet", "joined.arrow"):
        hub.add("dataset", "user/set", {f"data/{name}": CONTAINERS[name]})
        through("hf://datasets/user/set", "hub.jsonl", "user/set")
        through(f"hf://datasets/user/set/data/{name}", "file.jsonl")


def test_a_folder_with_a_picture_in_no_class(through):
    write_files(Path("set"), FILES | {"cover.png": encode(picture(99), "PNG")})
    through("set", "scores.jsonl")


def test_tables_whose_images_have_the_same_names(through, cli):
    cells = [{"bytes": data, "path": f"{label}/0.png"} for data, label in zip(IMAGES, LABELS, strict=True)]
    write_files(Path("set"), {f"{n}.parquet": parquet(pa.table({"image": cells[n : n + 2]})) for n in range(0, 8, 2)})
    through("set", "scores.csv")
    id = open_data("set").load("test").ids[0]
    Path("by-name.csv").write_text(f"path,score\n{id},0.1\n")
    assert (
        "several images share" in cli("find-bench", "import", "by-name.csv", "--data=set", "--name=A", "--output=b").err
    )


def test_an_archive_means_what_its_folder_does(tmp_path):
    folders = ["set/train/real", "set/train/fake/sd14", "set/train/fake/flux", "set/test/real", "set/test/fake/flux"]
    files = {
        f"{folder}/9.41.{n}.png": encode(picture(9 * at + n), "PNG")
        for at, folder in enumerate(folders)
        for n in (0, 1)
    }
    write_files(tmp_path, files | {"a.zip": zipped(files)})
    for purpose in ("train", "test"):
        unpacked, packed = (
            {name: images.counts() for name, images in open_data(tmp_path / name).subsets(purpose).items()}
            for name in ("set", "a.zip")
        )
        assert packed == unpacked and "flux" in packed


@pytest.mark.parametrize(("name", "end"), [("a.tar", 1536 + -(-len(IMAGES[0]) // 512) * 512), ("a.arrow", -8)])
def test_a_cut_container_is_refused_as_data(tmp_path, name, end):
    (tmp_path / name).write_bytes(CONTAINERS[name][:end])
    with pytest.raises(UsageError, match="cut off"):
        open_data(tmp_path / name).load("test")
