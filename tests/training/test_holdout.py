"""An image that is held out has no copy, and no member of its group, among those that are learned."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, TINY, history, picture, training_record, write_classes
from hypothesis import assume, example, given, settings, strategies as st

from find_hf.data import ImageSet, open_data
from find_hf.methods import get_method
from find_hf.recipes.finetune import SelectionSettings
from find_hf.training import Job
from find_hf.training.finetune.holdout import hold_out

FORMATS = Path(__file__).parents[1] / "formats"
FIND = get_method("find")


def image_set(labels, groups):
    unnamed = np.full(len(labels), "", dtype=object)
    return ImageSet(None, np.arange(len(labels)), np.array(labels), unnamed, np.array(groups, dtype=object))


@given(
    st.lists(st.tuples(st.integers(0, 1), st.sampled_from(["", *"abcdefg"]), st.integers(0, 99)), min_size=4),
    st.floats(0.05, 0.5),
    st.integers(0, 9),
)
@example([(0, "", 1), (0, "", 2), (1, "", 0), (1, "a", 1), (1, "a", 2)], 0.5, 0)
@settings(max_examples=200)
def test_relatives_stay_on_one_side_and_each_side_has_both_classes(rows, share, seed):
    labels, groups, contents = map(np.array, zip(*rows, strict=True))
    assume(all(len(set(contents[labels == label])) > 1 for label in (0, 1)))
    copies = np.array([list(contents).index(one) for one in contents])
    rest, held = hold_out(image_set(labels, groups), copies, SelectionSettings(holdout=share), seed)
    assert sorted([*rest.positions, *held.positions]) == list(range(len(rows)))
    assert min(*rest.counts().values(), *held.counts().values()) > 0
    assert not set(contents[rest.positions]) & set(contents[held.positions])

    related = (contents[:, None] == contents) | ((groups[:, None] == groups) & (groups != ""))
    related = np.linalg.matrix_power(related, len(rows))
    if not any(related[np.ix_(labels == label, labels == label)].all() for label in (0, 1)):
        assert not related[np.ix_(rest.positions, held.positions)].any()


def test_the_share_and_the_limit_hold_and_unrelated_images_are_picked_as_before():
    labels, rows = np.arange(2000) % 2, np.arange(2000)
    grouped = image_set(labels, (rows // 20).astype(str))
    held = [hold_out(grouped, rows, SelectionSettings(), seed)[1] for seed in (0, 1)]
    assert held[0].counts() == {"real": 100, "generated": 100} and set(held[0].groups) != set(held[1].groups)
    rest, held = hold_out(grouped, rows, SelectionSettings(max_holdout=6), 0)
    assert (len(rest), len(held)) == (1980, 6) and not set(rest.groups) & set(held.groups)
    for groups in ([""] * 2000, labels.astype(str)):  # A class's only group is split.
        images = image_set(labels, groups)
        found = hold_out(images, rows, SelectionSettings(), 0)[1]
        assert found.positions.tolist() == images.hold_out(0.1, 4000, 0)[1].positions.tolist()


def with_copies(folder, times):
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        for number in range(times):
            shutil.copy(path, path.with_name(f"copy{number}-{path.name}"))
    return folder


@pytest.mark.parametrize("container", ["folder", "parquet"])
def test_fine_tuning_finds_copies_by_their_bytes(tmp_path, container):
    data = with_copies(write_classes(tmp_path / "data", 10, 10), 2)
    if container == "parquet":
        from datasets import Dataset

        files = sorted(data.glob("*/*"))
        images = [{"bytes": path.read_bytes(), "path": path.name} for path in files]
        labels = ["real" if path.parent.name == "nature" else "fake" for path in files]
        Dataset.from_dict({"image": images, "label": labels}).to_parquet(data := tmp_path / "train.parquet")
    for seed in range(4):
        rest, held, _ = Job("find", FIND.recipe("quick"), open_data(data), seed=seed).images
        names = [{name.rpartition("/")[2].rpartition("-")[2] for name in own.ids} for own in (rest, held)]
        assert (len(rest), len(held), len(names[0]), len(names[1])) == (54, 6, 18, 2)


def test_files_that_only_end_alike_are_no_copies(tmp_path):
    write_classes(tmp_path, 2, 2)
    for path in tmp_path.glob("ai/*"):
        path.write_bytes(path.read_bytes().ljust(500_000, b"\0"))
    assert open_data(tmp_path).load("train").first_copies().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("options", [QUICK, TINY])
def test_a_class_of_one_picture_is_refused(train, tmp_path, options):
    data = write_classes(tmp_path / "data", 1, 4)
    with_copies(data / "nature", 3)
    assert "two different" in train(tmp_path / "out", *options, data=data, code=2).err


def test_a_checkpoint_of_release_0_5_goes_on_with_the_hold_out_that_it_began_with(train, tmp_path):
    specimen, recipe = FORMATS / "v3/grouped", FORMATS / "v1/recipe.toml"
    job = Job("find", FIND.recipe(str(recipe)), open_data(specimen / "labels.csv"))
    assert len(job.images.validation) == 4 and not set(job.images.training.groups) & set(job.images.validation.groups)
    shutil.copy(specimen / "checkpoint.safetensors", tmp_path)
    done = train(tmp_path, "--recipe", recipe, "--precision=fp32", data=specimen / "labels.csv")
    assert "Resuming at step 2" in done.err and sum(training_record(tmp_path)["selection_images"].values()) == 2
    assert history(tmp_path) == [pytest.approx(epoch, abs=1e-4) for epoch in history(specimen)]
    assert job.is_answered_by(tmp_path)


def test_copies_do_not_change_what_teaching_reports(train, tmp_path):
    """The new images are like nothing but themselves, so only a copy among the learned ones makes one easy."""
    (tmp_path / "new/fake").mkdir(parents=True)
    for seed in range(6):
        picture(seed + 70, tint=(0, 0, 90)).save(tmp_path / f"new/fake/{seed}.png")
    train(tmp_path / "first", *TINY, data=write_classes(tmp_path / "data", 30, 30))

    def taught(name):
        options = ["--from", tmp_path / "first", "--set=probe.new_weight=1"]
        found = json.loads(train(tmp_path / name, *options, data=tmp_path / "new").out)
        return found["val/images"], found["val/new_accuracy"]

    once = taught("once")
    with_copies(tmp_path / "new", 4)
    assert taught("copied") == once and once[1] < 1
