import os
import shutil
import tracemalloc
from collections import Counter
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pytest
from helpers import QUICK, picture, write_classes
from hypothesis import given, strategies as st
from mirrors import FAKE_FILE, FULL, REAL_FILE, TINY, full_mirror, tiny_mirror

from find_hf.data import FEATURES, ImageSet, open_data
from find_hf.data.leaks import warn_of_leak
from find_hf.data.shards import PINNED, store
from find_hf.errors import UsageError
from find_hf.images import encode, open_image


def assert_labelled_right(images):
    """Fakes are reddish and reals bluish, whichever way they came."""
    rows = list(images)
    colours = [np.mean(open_image(row["image"]), axis=(0, 1)) for row in rows]
    assert rows and [row["label"] for row in rows] == [int(red > blue) for red, _, blue in colours]
    assert all(set(row) == set(FEATURES) for row in rows)


@pytest.mark.parametrize(
    ("folder", "opened", "names", "role"),
    [
        ("stable_diffusion_v_1_4/imagenet_ai_0419_sdv4/train", "", ("nature", "ai"), "train"),
        ("imagenet_ai_0419_sdv4/val", "", ("nature", "ai"), "test"),
        ("stable_diffusion_v_1_4/train", "", ("0_real", "1_fake"), "train"),
        ("Stable Diffusion V1.4/val", "", ("nature", "ai"), "val"),
        ("test/sdv4_imagenet", "", ("nature", "ai"), "test"),
        ("imagenet_ai_0419_sdv4/train", "imagenet_ai_0419_sdv4", ("nature", "ai"), "train"),
        ("sd14", "sd14", ("REAL", "Fake"), "train"),
        ("sd14", "", ("1_real", "0_fake"), "test"),
    ],
)
def test_every_layout(tmp_path, folder, opened, names, role):
    write_classes(tmp_path / folder, 3, 2, names=names)
    subsets = open_data(tmp_path / opened).subsets(role, ["SD 1.4"])
    assert list(subsets) == ["sd14"] and subsets["sd14"].counts() == {"real": 3, "generated": 2}
    assert_labelled_right(subsets["sd14"])


def test_subsets_with_val_alone_are_not_trained_on(genimage):
    data = open_data(genimage)
    assert list(data.subsets("train")) == ["sd14", "ldm"] and list(data.subsets("test")) == ["sd14", "biggan", "ldm"]
    assert all("/train/" in row["id"] for row in data.load("train"))
    with pytest.raises(UsageError, match=r"no train images for biggan\. It has them for: ldm, sd14"):
        data.load("train", ["BigGAN"])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("0", "1"), r"0 \(1 images\), 1 \(1 images\)"),
        (("real", "other"), "other"),
        (("ai/nature", "fake"), "ambiguous"),
    ],
)
def test_unclear_folders_are_named(tmp_path, names, message):
    with pytest.raises(UsageError, match=message):
        open_data(write_classes(tmp_path, 1, 1, names=names))


def test_clutter_odd_names_and_extra_photographs(tmp_path):
    root = write_classes(tmp_path / "set", 2, 2, names=("real", "fake"))
    for name in ("real/._n.JPEG", "real/Thumbs.db", "preview.png", os.fsdecode(b"real/\xe9.jpg"), "../more.jpg"):
        (root / name).write_bytes(REAL_FILE)
    write_classes(tmp_path / "photos", 2, 0, names=("a", "b"))
    images = open_data(root, extra_real=[tmp_path / "photos"]).load("train")
    assert images.counts() == {"real": 5, "generated": 2}
    assert_labelled_right(images.to_dataset())
    assert open_data(root / "real").load("test").counts() == {"real": 3, "generated": 0}


def test_revision_follows_content_and_not_location(tmp_path):
    first, second = (write_classes(tmp_path / name, 2, 2) for name in "ab")
    revision = open_data(first).load("train").revision
    assert open_data(second).load("train").revision == revision
    (second / "ai/f000.png").write_bytes(FAKE_FILE)
    assert open_data(second).load("train").revision != revision


@pytest.fixture(params=["local", "downloaded", "streamed"])
def mirror(request, hub, tmp_path):
    def open_mirror(repo, files):
        if request.param != "local":
            hub.add("dataset", repo, files, PINNED[repo])
            hub.repos["dataset", repo].commit(dict.fromkeys(files, b"a later revision"))
            return open_data(repo, streaming=request.param == "streamed")
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        return open_data(tmp_path)

    return open_mirror


def test_one_generator_of_the_full_mirror(mirror, hub):
    images = mirror(FULL, full_mirror()).load("train", ["sd14"])
    assert images.counts() == {"real": 60, "generated": 60}
    assert_labelled_right(images.shuffled(0))
    sample = list(images.sample(20))
    assert Counter(row["label"] for row in sample) == {0: 10, 1: 10}
    assert len({row["id"].split("/")[-1][:3] for row in sample if row["label"]}) == 10
    assert not [path for _, path in hub.requests if "ADM" in path or "/test/" in path]


def test_tiny_mirrors_reals_are_dealt_to_its_generators(mirror):
    data = mirror(TINY, tiny_mirror())
    subsets = data.subsets("test")
    assert {name: s.counts() for name, s in subsets.items()} == {
        name: {"real": 4, "generated": 4} for name in ("sd15", "adm", "wukong")
    }
    ids = [row["id"] for subset in subsets.values() for row in subset]
    assert len(set(ids)) == 24
    # The deal is part of the benchmark: it must be the same everywhere and in every release.
    assert [row["id"] for row in data.load("test", ["adm"])][:4] == [f"real/real/{n}.png" for n in (4, 6, 7, 10)]
    assert_labelled_right(subsets["adm"])
    with pytest.raises(UsageError, match="no train images for sd14"):
        data.load("train", ["sd14"])


def test_revisions_are_those_of_earlier_releases(hub):
    """Checkpoints and score files store them."""
    hub.add("dataset", FULL, full_mirror(), PINNED[FULL])
    hub.add("dataset", TINY, tiny_mirror(), PINNED[TINY])
    selections = [open_data(FULL).load("train").sample(30, 1), open_data(TINY).subsets("test")["wukong"]]
    assert [images.revision for images in selections] == ["86ac3a46d57bf31f", "e011a8faf002ee45"]


@pytest.mark.parametrize("streaming", [[], ["--streaming"]])
def test_training_begins_with_the_summary_and_fetches_its_sample_once(hub, cli, tmp_path, monkeypatch, streaming):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    hub.add("dataset", FULL, full_mirror(), PINNED[FULL])
    expected = open_data(FULL).load("train", ["adm"]).sample(12).download_size()
    hub.sent.clear()
    options = ["--generator=adm", "--max-samples=12", "--epochs=2", "--workers=0", *streaming, *QUICK]
    done = cli("find-hf", "train", "--data", FULL, "--output", tmp_path / "model", *options)
    assert done.code == 0 and done.err.splitlines()[2].split() == ["adm", "train", "train", "60", "60"]
    assert sum(size for _, size in hub.sent) == expected


def test_class_label_order_does_not_matter(mirror):
    assert_labelled_right(mirror(TINY, tiny_mirror(("fake", "real"))).load("train"))


def test_a_long_sorted_stream_is_mixed_and_complete(hub, monkeypatch):
    monkeypatch.setattr(store, "WINDOW", 30)
    hub.add("dataset", FULL, full_mirror(), PINNED[FULL])
    rows = list(open_data(FULL, streaming=True).load("train", ["adm"]).shuffled(1))
    assert len({row["id"] for row in rows}) == len(rows) == 120
    assert all(13 <= sum(row["label"] for row in rows[start : start + 30]) <= 17 for start in range(0, 120, 30))
    assert_labelled_right(rows)


def test_bare_integer_labels_are_not_guessed(tmp_path):
    datasets.Dataset.from_dict({"image": [REAL_FILE, FAKE_FILE], "label": [1, 0]}).to_parquet(
        tmp_path / "train.parquet"
    )
    with pytest.raises(UsageError, match="it has the label 1 and no class in its path"):
        open_data(tmp_path).load("train")


def test_a_shard_may_name_only_files_in_the_folder_that_was_given(genimage, hub, tmp_path):
    open_data(shutil.copytree(genimage, tmp_path / "images")).load("train").to_dataset().to_parquet(
        table := tmp_path / "tables/train.parquet"
    )
    images = open_data(tmp_path).load("train")
    assert_labelled_right(images)
    Path(next(iter(images))["image"]["path"]).write_bytes(b"another")
    assert open_data(tmp_path).load("train").content_id != images.content_id
    with pytest.raises(UsageError, match="outside the folder"):
        open_data(table.parent).load("train")
    hub.add("dataset", "someone/paths", {"train.parquet": table.read_bytes()})
    assert all(row["image"] == {"bytes": b"", "path": None} for row in open_data("someone/paths").load("train"))


def test_a_saved_dataset_dict_opens(genimage, tmp_path):
    data = open_data(genimage)
    datasets.DatasetDict({role: data.load(role).to_dataset() for role in ("train", "test")}).save_to_disk(tmp_path)
    subsets = open_data(tmp_path).subsets("test")
    assert list(subsets) == ["sd14", "biggan", "ldm"]
    assert_labelled_right(subsets["ldm"])


@given(
    st.lists(st.tuples(st.integers(0, 1), st.sampled_from("abc")), min_size=4, max_size=60),
    st.integers(2, 70),
    st.integers(0, 9),
)
def test_samples_are_balanced_and_hold_outs_disjoint(rows, limit, seed):
    rows += [(0, "a"), (1, "a")] * 2
    labels, generators = zip(*rows, strict=True)
    images = ImageSet(None, np.arange(len(rows)), np.array(labels), np.array(generators, dtype=object))
    sample = images.sample(limit, seed)
    assert set(sample.counts().values()) == {min(limit // 2, *images.counts().values())}
    assert len(set(sample.positions)) == len(sample) and np.array_equal(
        sample.positions, images.sample(limit, seed).positions
    )
    rest, held = images.hold_out(0.1, 100, seed)
    assert sorted([*rest.positions, *held.positions]) == list(range(len(rows)))
    assert min(*rest.counts().values(), *held.counts().values()) >= 1


def test_memory_takes_a_few_numbers_for_each_image(tmp_path, monkeypatch):
    def peak(count):
        paths = (f"{tmp_path}/train/{'ai' if n % 2 else 'nature'}/{n:0100}.png" for n in range(count))
        monkeypatch.setattr("find_hf.data.listing.walk_images", lambda *args, **options: paths)
        tracemalloc.start()
        before = pa.total_allocated_bytes()
        images = open_data(tmp_path).load("train").hold_out(0.1, 100, 0)[0].shuffled(0)
        assert next(iter(images))["id"].startswith("train/")
        used = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - before
        tracemalloc.stop()
        return used

    assert (peak(22_000) - peak(2_000)) / 20_000 < 100  # Less than one file's name.


def test_a_format_leak_is_noticed():
    """Pitfall: classes that differ in format alone."""

    def accuracy(formats):
        rows = [{"seed": seed, "label": label} for seed in range(10) for label in range(2)]
        return warn_of_leak(rows, lambda row: encode(picture(row["seed"]), formats[row["label"]]))

    assert accuracy(["JPEG", "PNG"]) == 1 and accuracy(["PNG", "PNG"]) == 0.5
