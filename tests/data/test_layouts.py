"""Test sets as their publishers lay them out, in miniature."""

import builtins
import io
import json
import os
import shutil
import tarfile
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import picture
from hypothesis import given, strategies as st

from find_hf.data import open_data
from find_hf.data.layout import read_layout
from find_hf.data.schema import Schema
from find_hf.errors import UsageError
from find_hf.images import encode

FILE, SERIAL = encode(picture(size=(8, 8)), "PNG"), count()


def drawn():
    return FILE + b"%08d" % next(SERIAL)


def fill(root, *folders, each=2):
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
        for number in range(each):
            (root / folder / f"{number}.png").write_bytes(drawn())
    return root


def both(*folders):
    return [f"{folder}/{kind}" for folder in folders for kind in ("0_real", "1_fake")]


def counts(data, role="test"):
    return {name: tuple(images.counts().values()) for name, images in data.subsets(role).items()}


FORENSYNTHS = both(
    "biggan", "deepfake", "progan/car", "progan/cat", "progan/train", "cyclegan/apple", "cyclegan/winter"
)


@pytest.mark.parametrize(
    ("folders", "tested", "trained"),
    [
        (FORENSYNTHS, {"biggan": (2, 2), "cyclegan": (4, 4), "deepfake": (2, 2), "progan": (6, 6)}, None),
        (
            both(
                "train/car", "train/train", "val/car", "val/train", "test/progan/bus", "test/progan/train", "test/ADM"
            ),
            {"adm": (2, 2), "progan": (4, 4), "set": (4, 4)},
            {"set": (4, 4)},
        ),
        (both("test"), {"set": (2, 2)}, {}),  # Chameleon
        (
            both("gans/progan/tulips", "gans/progan/roses", "gans/stylegan"),
            {"gans/progan": (4, 4), "gans/stylegan": (2, 2)},
            None,
        ),
        (["real", "fake/sd14", "fake/sdxl"], {"sd14": (2, 2), "sdxl": (2, 2)}, None),
        (["images/real/coco", "images/fake/a", "images/fake/b"], {"a": (2, 2), "b": (2, 2)}, None),
        (["coco/real", "sd14/fake", "sdxl/fake"], {"sd14": (2, 2), "sdxl": (2, 2)}, None),
        (["coco/real", *both("sdxl")], {"coco": (2, 0), "sdxl": (2, 2)}, None),
        (["real/nature", "real/city", "fake/nature", "fake/city"], {"set": (4, 4)}, None),
        (["real", "fake/part1", "fake/part2"], {"set": (2, 4)}, None),
        *(
            (both("train", name), {"set": (2, 2)}, {"set": (2, 2)})
            for name in ("testing", "Eval", "test_set", "val2017")
        ),
        (both("train", "outdoor"), {"set": (2, 2)}, {"set": (2, 2)}),
        (both("train", "unseen"), {"unseen": (2, 2)}, {"set": (2, 2)}),
        (both("train", "test", "eval"), {"eval": (2, 2), "set": (2, 2)}, {"set": (2, 2)}),
        (both("progan_train", "progan_val"), {"progan": (2, 2)}, {"progan": (2, 2)}),
        (["real/train", "real/testing", "fake/train", "fake/testing"], {"set": (2, 2)}, {"set": (2, 2)}),
    ],
)
def test_folders(tmp_path, folders, tested, trained):
    data = open_data(fill(tmp_path / "set", *folders))
    assert counts(data) == tested and counts(data, "train") == (tested if trained is None else trained)


@given(st.text("abdeilstv_12 ", min_size=1, max_size=10), st.sampled_from([(), ("sd14",), ("a", "progan")]))
def test_nothing_beside_train_is_trained_on(name, above):
    tree = [(*above, folder, kind) for folder in ("train", name) for kind in ("real", "fake")]
    places = read_layout(tree, Schema())
    assert [places[folders].split in ("train", "") for folders in tree] == [True, True, False, False]


@pytest.mark.parametrize("root", ["deepfake", "fake", "real", "set/deepfake"])
def test_a_name_above_labels_no_folder(tmp_path, root):
    fill(tmp_path / root, "original", "manipulated")
    top = tmp_path / root.split("/")[0]
    with pytest.raises(UsageError, match=r"manipulated \(2 images\).*--labels"):
        open_data(top)
    images = open_data(top, labels={"original": "real", "Manipulated": "fake"}).load("test")
    assert [("original" in row["id"], row["label"]) for row in images] == [(False, 1)] * 2 + [(True, 0)] * 2


@pytest.mark.parametrize("photographs", ["RAISE", "synthbuster/RAISE"])
def test_synthbuster_with_its_photographs(tmp_path, photographs):
    root = fill(tmp_path / "synthbuster", "dalle3", "midjourney-v5")
    with pytest.raises(UsageError, match="--real-images"):
        open_data(root)
    data = open_data(root, real_images=fill(tmp_path / photographs, ".", each=3))
    assert counts(data) == {"dalle3": (3, 2), "midjourney-v5": (3, 2)}
    assert data.load("train").counts() == {"real": 3, "generated": 4}


def test_drct_2m_with_coco(tmp_path, cli):
    root = fill(
        tmp_path / "DRCT-2M", *(f"{g}/{s}2017" for g in ("stable-diffusion-v1-4", "sd-turbo") for s in ("train", "val"))
    )
    coco = fill(fill(tmp_path / "MSCOCO", "train2017", "test2017", "unlabeled2017", each=5), "val2017", each=3)
    done = cli("find-hf", "data", root, "--real-images", coco)
    assert done.code == 0 and [line.split()[:6] for line in done.out.splitlines()[2:]] == [
        [name, use, split, real, "2", real]
        for use, split, real in (("train", "train", "5"), ("test", "val", "3"))
        for name in ("sd14", "sd-turbo")
    ] + [["DRCT-2M", "unused", "test", "5", "0"], ["DRCT-2M", "unused", "beside", "train", "5", "0"]]


def test_community_forensics(tmp_path):
    def shard(name, split, *rows):
        keys = ("model_name", "label", "real_source")
        same = {"image_name": "0.png", "architecture": "LatDiff", "split": split, "prompt": ""}
        table = pa.Table.from_pylist(
            [dict(zip(keys, row, strict=True)) | same | {"image_data": drawn()} for row in rows]
        )
        pq.write_table(table, tmp_path / name)

    shard("HFCF_small_0.parquet", "train", ("a/b", 1, "coco,laion"), ("c/d", 1, "laion"), ("FFHQ", 0, "FFHQ"))
    shard("CompEval-00000-of-00001.parquet", "test", ("FLUX-dev", 1, "laion"), *[("FLUX-dev", 0, "RAISE")] * 2)
    data = open_data(tmp_path)
    assert counts(data, "train") == {"a/b": (1, 1), "c/d": (1, 1)} and counts(data) == {"FLUX-dev": (2, 1)}
    assert list(data.load("test").kinds) == ["", "RAISE", "RAISE"] and len(set(data.load("test").ids)) == 3


def test_options_map_columns_and_bare_labels(tmp_path, cli):
    table = pa.table(
        {"image_data": [drawn() for _ in range(8)], "label": [0, 1] * 4, "model_name": ["none", "flux"] * 4}
    )
    pq.write_table(table, tmp_path / "part0.parquet")
    for options in ([], ["--column=image=image_data"]):
        refused = cli("find-hf", "data", tmp_path, *options)
        assert refused.code == 2 and "--column" in refused.err and "--labels" in refused.err
    options = ["--column=image=image_data", "--column=generator=model_name", "--labels=0=real,1=generated"]
    assert cli("find-hf", "data", tmp_path, *options).out.split("\n")[2].split()[:7] == [
        "flux",
        "train",
        "or",
        "test",
        "none",
        "4",
        "4",
    ]


def test_shards_beside_train_are_not_trained_on(tmp_path):
    for name in ("train-0", "unseen-0"):
        pq.write_table(pa.table({"image": [drawn(), drawn()], "label": ["real", "fake"]}), tmp_path / f"{name}.parquet")
    data = open_data(tmp_path)
    assert len(data.load("train")) == len(data.load("test")) == 2
    assert not set(data.load("train").ids) & set(data.load("test").ids)


@pytest.mark.parametrize("where", ["local", "hub"])
def test_webdataset(tmp_path, hub, where):
    images = {}
    for split in ("train", "test"):
        with tarfile.open(tmp_path / f"{split}-000.tar", "w") as archive:
            for number, model in enumerate([None, None, "flux", "sdxl"]):
                images[split, number] = drawn()
                files = {
                    "png": images[split, number],
                    "cls": b"%d\n" % (not model),
                    "json": json.dumps({"by": model}).encode(),
                }
                for suffix, content in files.items():
                    member = tarfile.TarInfo(f"{number}.{suffix}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    hub.add("dataset", "someone/tars", {path.name: path.read_bytes() for path in tmp_path.iterdir()})
    source = tmp_path if where == "local" else "someone/tars"
    data = open_data(source, columns={"generator": "by"}, labels={1: "real", 0: "generated"})
    assert counts(data) == {"flux": (2, 1), "sdxl": (2, 1)}
    assert [(row["image"]["bytes"], row["label"]) for row in data.load("train")] == [
        (images["train", n], n > 1) for n in range(4)
    ]


def test_shards_in_class_folders(tmp_path):
    for name in ("real", "fake"):
        (tmp_path / name).mkdir()
        pq.write_table(pa.table({"image": [drawn(), drawn()]}), tmp_path / name / "part0.parquet")
    assert counts(open_data(tmp_path)) == {tmp_path.name: (2, 2)}


def test_archives_beside_their_images_are_passed_over(tmp_path):
    (fill(tmp_path, "real", "fake") / "download.tar").write_bytes(b"")
    assert len(open_data(tmp_path).load("test")) == 4


def test_copies_are_left_out_of_the_test_and_counted(tmp_path, cli):
    root = fill(tmp_path, *both("a/train", "a/test", "b/test"), each=4)
    shutil.copy(root / "a/train/1_fake/0.png", root / "b/test/1_fake/3.png")
    shutil.copy(root / "a/test/0_real/0.png", root / "a/test/1_fake/1.png")
    shutil.copy(root / "a/test/0_real/2.png", root / "b/test/0_real/2.png")  # Subsets may share a photograph.
    for name, start in (("a/train/0_real/3.png", b"1"), ("b/test/0_real/3.png", b"2")):
        (root / name).write_bytes(start + bytes(9000))  # Of one size and end, and not copies.
    data = open_data(root)
    assert counts(data) == {"a": (3, 3), "b": (4, 3)} and counts(data, "train") == {"a": (4, 4)}
    assert data.tests(["b"], 4)["b"].left_out == {"real": 0, "generated": 1}
    assert "b/test/1_fake/3.png" not in data.load("test").ids
    assert cli("find-hf", "data", root).out.endswith("other class: 3.\n")


def test_a_test_split_of_training_images_is_refused(tmp_path):
    shutil.copytree(fill(tmp_path / "train", "real", "fake"), tmp_path / "test")
    with pytest.raises(UsageError, match=r"Every real test image .* is identical to a training image"):
        open_data(tmp_path).subsets("test")


def test_files_are_opened_only_if_their_size_is_suspect_and_only_once(tmp_path, monkeypatch):
    root = fill(tmp_path, *both("train", "test"), each=20)
    for number, path in enumerate(sorted(root.rglob("*.png"))):
        path.write_bytes(path.read_bytes() + bytes(number % 79))
    opened, real_open = [], open
    monkeypatch.setattr(builtins, "open", lambda path, *a, **k: opened.append(path) or real_open(path, *a, **k))

    def images_opened(work):
        opened.clear()
        work(open_data(root))
        return sum(os.fsdecode(path).endswith(".png") for path in opened if not isinstance(path, int))

    assert images_opened(lambda data: data.tests()) == 2
    assert images_opened(lambda data: data.load("train").revision) == 40
    assert images_opened(lambda data: (data.tests(), data.load("train").revision, data.load("train").content_id)) == 0


def test_photographs_that_only_the_test_split_borrows_are_summarised(cli, tmp_path):
    fill(tmp_path, "val/sd14/fake", "val/real", "test/sd14/fake", "test/coco/real")
    done = cli("find-hf", "data", tmp_path)
    rows = [line.split()[:5] for line in done.out.splitlines()[2:]]
    assert rows[:2] == [["sd14", "val", "val", "2", "2"], ["sd14", "test", "test", "2", "2"]], done.err
