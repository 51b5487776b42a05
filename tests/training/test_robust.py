"""The `robust` recipe: its examples, its solver, its operating point, and leaving sources out."""

import csv
import json
import platform
import random
import re
from collections import Counter

import numpy as np
import pytest
import torch
from find_benchmark.report.left_out import left_out_tables
from helpers import TINY, picture, tiny_find, training_record, two_processes, write_classes
from hypothesis import given, settings, strategies as st
from PIL import Image
from sklearn.linear_model import LogisticRegression

from find_hf import Detector
from find_hf.data import open_data
from find_hf.images import encode, open_image
from find_hf.images.distortions import distort, draw_chain
from find_hf.methods import get_method
from find_hf.model.heads_find import FindHead
from find_hf.recipes.probe import ProbeSettings
from find_hf.training import Hardware, Job, create_accelerator, probe
from find_hf.training.probe import features, rendering
from find_hf.training.probe.draws import compress_like, recompress
from find_hf.training.probe.extractor import Extractor
from find_hf.training.probe.fit import deal_folds, fit_heads
from find_hf.training.probe.logistic import solve, standardise
from find_hf.training.probe.planning import Example, Form, draw_counts, plan, sources_of
from find_hf.training.probe.rendering import Renderer
from find_hf.training.probe.twins import Autoencoder
from find_hf.training.probe.weighting import example_weights


@pytest.fixture(autouse=True)
def empty_cache(tmp_path_factory, monkeypatch):
    def empty():
        monkeypatch.setattr(features, "HF_ASSETS_CACHE", tmp_path_factory.mktemp("assets"))

    empty()
    return empty


def table_of(values, image, forms, labels, groups=None):
    names = np.full(len(labels), "") if groups is None else groups
    return features.Features(values, image, forms, labels, names, names)


@pytest.fixture
def options(genimage, latent_model):
    twins = f"--set=probe.twins=['{latent_model / 'vae'}']"
    return ["--data", genimage, "--precision=fp32", "--set=draws=2", twins, *TINY]


def test_it_is_the_default_and_gives_a_calibrated_model(cli, options, genimage, latent_model, tmp_path):
    done = cli("find-hf", "train", *options, "--output", tmp_path)
    text = (tmp_path / "config.json").read_text()
    config = json.loads(text)
    assert config["provenance"]["recipe"]["name"] == "robust" and len(config["provenance"]["twins_sha256"]) == 1
    assert "16 real pictures are too few" in done.err and config["calibration"]["false_alarms"] == 1 / 17
    assert str(latent_model) not in text and not list(tmp_path.glob("checkpoint*"))
    detector = Detector.load(tmp_path)
    reals, fakes = (list(detector.assess_many(genimage.glob(f"ldm/val/{name}/*"))) for name in ("nature", "ai"))
    assert max(real.score for real in reals) < 0.5 < min(fake.score for fake in fakes)
    assert max(real.probability or 0 for real in reals) < 0.5 < max(fake.probability or 0 for fake in fakes)


def test_a_killed_run_and_two_processes_end_with_the_same_model(cli, options, tmp_path, monkeypatch, empty_cache):
    train = ["train", *options, "--output"]
    cli("find-hf", *train, tmp_path / "whole", "--device=cpu")
    calls, extract = [], Extractor.__call__

    def stop_at_the_second(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise SystemExit(9)
        return extract(*arguments)

    empty_cache()
    monkeypatch.setattr(Extractor, "__call__", stop_at_the_second)
    assert cli("find-hf", *train, tmp_path / "killed", "--device=cpu").code == 9
    assert "other settings (seed" in cli("find-hf", *train, tmp_path / "killed", "--seed=1").err
    assert cli("find-hf", *train, tmp_path / "killed", "--device=cpu").code == 0 and len(calls) == 5
    assert cli("find-hf", *train, tmp_path / "refitted", "--set=probe.penalty=1").code == 0 and len(calls) == 5
    two_processes("-m", "find_hf", *train, tmp_path / "shared")
    for name in ("killed", "shared"):
        found, expected = (
            list(Detector.load(tmp_path / own, precision="fp32").score_many(map(picture, range(6))))
            for own in (name, "whole")
        )
        assert found == pytest.approx(expected, abs=1e-3) and np.ptp(found) > 0.01


def test_damaged_files_are_named_and_a_large_set_is_capped(cli, tmp_path):
    data = write_classes(tmp_path / "data", 4, 30)
    (data / "nature/empty.png").touch()
    done = cli("find-hf", "train", "--data", data, "--output", tmp_path / "out", "--set=probe.max_images=20", *TINY)
    assert "Using 15 of 35" in done.err and json.loads(done.out)["val/images"] == 14
    assert list(json.loads((tmp_path / "out/damaged.json").read_text())) == ["nature/empty.png"]


def test_a_recipe_states_the_cascades_blocks(train, tmp_path):
    blocks = {"whole_blocks": [2, 3, 5], "crop_blocks": [1, 4], "exits": [3]}
    options = [f"--set=model.cascade.{key}={value}" for key, value in blocks.items()]
    train(tmp_path, *TINY, "--backbone=vit_tiny_patch16_224", "--set=model.backbone_args.depth=7", *options)
    assert training_record(tmp_path)["recipe"]["model"]["cascade"] == blocks
    model = Detector.load(tmp_path, runtime="torch").runtime.model
    assert model.head.widths == [2 * 32, 5 * 32] and len(model.backbone.blocks) == 5


@pytest.mark.parametrize(
    ("asked", "built"),
    [
        ({"backbone": "test_resnet", "crop_size": 32}, {"cascade": False, "inner_features": False, "crop_size": 32}),
        ({"backbone": "test_vit", "crops": 2, "crop_size": 30}, {"cascade": False, "crop_size": 32}),
    ],
)
def test_what_is_recorded_is_what_was_built_and_the_user_is_told(train, genimage, tmp_path, asked, built):
    asked = {f"model.{key}": value for key, value in asked.items()}
    done = train(tmp_path, "--no-pretrained", *(f"--set={key}={value}" for key, value in asked.items()))
    assert "A cascade needs" in done.err and training_record(tmp_path)["recipe"]["model"].items() >= built.items()
    recipe = get_method("find").recipe("robust", asked | {"model.pretrained": False})
    assert Job("find", recipe, open_data(genimage)).is_answered_by(tmp_path)


def test_both_classes_are_distorted_and_withheld_kinds_are_not_learned(cli, options, tmp_path, monkeypatch):
    seeds, fitted = [], []
    monkeypatch.setattr(rendering, "distort", lambda image, seed: seeds.append(seed) or distort(image, seed))
    monkeypatch.setattr(probe, "fit_heads", lambda *given: fitted.append(given) or fit_heads(*given))
    options += ["--set=probe.twins=[]", "--set=probe.distorted=2", "--output", tmp_path]
    assert "no distortion 'sepa'" in cli("find-hf", "train", *options, "--set=probe.withheld_distortions=['sepa']").err
    assert cli("find-hf", "train", *options, "--set=probe.withheld_distortions=['jpeg']").code == 0
    ((found, _, chosen, (mask,)),) = fitted
    assert list(found.chains.values()) == list(map(draw_chain, seeds)) and len(set(seeds)) == 64
    assert np.bincount(found.labels[found.image[list(found.chains)]]).tolist() == [32, 32]
    weights = example_weights(found, chosen, mask)
    learned = [bool(weights[row]) for row in found.chains]
    assert learned == ["jpeg" not in dict(chain) for chain in found.chains.values()] and 0 < sum(learned) < 64


def test_a_fraction_of_a_distorted_example_is_a_chance():
    def distorted(share):
        recipe = get_method("find").recipe("robust", {"probe.distorted": share})
        return np.array([sum(one.form == Form.DISTORTED for one in plan(1, 1, recipe, False, s)) for s in range(400)])

    few, more = distorted(0.3), distorted(1.5)
    assert (few.mean(), more.mean()) == pytest.approx((0.3, 1.5), abs=0.07) and set(more - few) == {1, 2}


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="Features are rounded only on x86.")
def test_features_in_8_bits_are_close_and_cached_apart():
    model, processor = tiny_find(cascade=True, native_crop=True)
    exact, rounded = (
        Extractor(model, processor, create_accelerator(Hardware("cpu", "fp32")), recipe)
        for recipe in (get_method("find").recipe("robust", {"probe.int8": int8}) for int8 in (False, True))
    )
    images = [*map(picture, range(8)), Image.new("RGB", (64, 64), "white")]
    stacks = [processor.views.stack(image) for image in images]
    expected, found = exact(stacks), rounded(stacks)
    assert 0 < np.std(found - expected) < 0.03 * expected.std(0).mean() and exact.identity != rounded.identity
    np.testing.assert_allclose(rounded(stacks[:1]), found[:1], atol=1e-2)


def test_folds_show_what_each_kind_of_damage_costs(cli, tmp_path):
    data = write_classes(tmp_path / "data", 12, 12)
    with (data / "labels.csv").open("w", newline="") as file:
        rows = [(path, path.parent.name, number % 6) for number, path in enumerate(sorted(data.glob("*/*")))]
        csv.writer(file).writerows([("path", "label", "group"), *rows])
    options = ["--set=probe.distorted=4", "--set=draws=2", "--output", tmp_path / "out", *TINY]
    done = cli("find-bench", "leave-out", "--by-folds", "--data", data / "labels.csv", *options)
    damage = json.loads((tmp_path / "out/leave-out.json").read_text())["damage"]
    assert np.bincount(damage["labels"]).tolist() == [48, 48] and len(set(map(tuple, damage["margins"].values()))) > 2
    jpegs = sum("jpeg" in dict(chain) for chain in damage["chains"])
    assert f"| jpeg | {jpegs} |" in done.out and "AUC | change with no distortions | change with no webp," in done.out


def test_a_twin_gets_its_originals_treatment():
    class Unchanged:
        twin = staticmethod(Image.Image.copy)

    _, processor = tiny_find(cascade=True, native_crop=True)
    render = Renderer(get_method("find").recipe("robust"), processor.views, [Unchanged()])

    def drawn(form):
        return list(render(picture(size=(200, 150)), [Example(form, number) for number in range(12)], 0))

    for twin, original, views in ((Form.TWIN, Form.ORIGINAL, 2), (Form.CROP_TWIN, Form.CROP_ORIGINAL, 1)):
        np.testing.assert_array_equal(drawn(twin), drawn(original))
        assert {len(stack) for stack in drawn(twin)} == {views} and len({own.tobytes() for own in drawn(twin)}) > 6


def test_both_classes_get_the_same_treatments_and_only_real_pictures_get_copies():
    recipe = get_method("find").recipe(
        "robust", {"probe.twin_share": 0.075, "probe.twin_repeats": 3, "probe.distorted": 1}
    )
    copies = {Form.TWIN, Form.ORIGINAL, Form.CROP_TWIN, Form.CROP_ORIGINAL, Form.NOISED}
    real, generated = ([plan(label, 4, recipe, True, seed) for seed in range(200)] for label in (0, 1))
    assert [[one for one in own if one.form not in copies] for own in real] == generated
    assert {one.form for own in real for one in own} == set(Form)
    twins = Counter(sum(one.form in (Form.TWIN, Form.CROP_TWIN) for one in own) for own in real)
    assert set(twins) == {0, 3} and 40 < twins[3] < 80
    assert all(set(own) <= set(plan(0, 4.5, recipe, True, seed)) for seed, own in enumerate(real))


@given(st.integers(1, 90), st.integers(1, 90), st.integers())
@settings(max_examples=30, derandomize=True, deadline=None)
def test_a_recompressed_picture_keeps_its_resolution(width, height, seed):
    stripes = Image.fromarray(np.tile(np.arange(width, dtype=np.uint8) // 8 % 2 * 200, (height, 1))).convert("RGB")
    found = recompress(stripes, random.Random(seed))
    assert found.format == "JPEG" and 0.85 * min(width, height) - 16 < found.width <= min(width, height)
    expected = np.asarray(stripes, int)[: found.height, : found.width][:, ::-1]
    assert np.abs(np.asarray(found) - expected).max() < 40


def test_a_publisher_stays_in_one_fold():
    rng = np.random.default_rng(0)
    labels, groups = rng.integers(0, 2, 500), rng.integers(0, 23, 500).astype(str)
    folds = deal_folds(table_of(None, np.arange(len(labels)), None, labels, groups), 5)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert min(np.bincount(folds[labels == label]).min() for label in (0, 1)) > 30


@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:0"])
def test_a_twin_gets_its_sources_compression(subsampling):
    twin, options = picture(2, (64, 64)), {"quality": 30, "subsampling": subsampling}
    found = compress_like(twin, open_image(encode(picture(), "JPEG", **options)))
    assert found.tobytes() == open_image(encode(twin, "JPEG", **options)).tobytes() != twin.tobytes()
    assert compress_like(twin, open_image(encode(picture(), "PNG"))) is twin


def test_views_are_learned_from():
    """Here the classes differ in their views alone."""
    count = 200
    labels, image = np.arange(count) % 2, np.tile(np.arange(count), 2)
    forms = np.repeat([Form.DEGRADED, Form.AS_FOUND], count)
    values = torch.randn(2 * count, 40, generator=torch.Generator().manual_seed(0))
    values[count:, 0] += torch.from_numpy(6 * labels - 3)
    values[:count, 0] = 0
    table = table_of(values, image, forms, labels)
    heads = [
        fit_heads(table, FindHead(40, 2), ProbeSettings(view_weight=weight), [labels >= 0])[0] for weight in (0, 1)
    ]
    without, learned = (head.operating.metrics["val/balanced_accuracy"] for head in heads)
    assert without < 0.6 and learned > 0.95


def test_sources_are_known_without_reading_the_data_sets_rows(genimage, monkeypatch):
    images = open_data(genimage).load("train", ())
    monkeypatch.setattr(type(images.store), "read", lambda *_: pytest.fail("A row was read."))
    assert Counter(sources_of(images)) == {"photographs": 16, "sd14": 8, "ldm": 8}


def test_a_twin_is_drawn_once(latent_model):
    first, second = (Autoencoder(str(latent_model / "vae"), torch.device("cpu"), "fp32") for _ in range(2))
    image = picture(5, (48, 48))
    assert first.twin(image).tobytes() == second.twin(image).tobytes() != image.tobytes() and second._network is None


def test_small_sources_are_drawn_from_more_often():
    assert draw_counts([(0, "many")] * 16 + [(0, "one"), (1, "other class")], 3)[-3:] == [3, 9, 3]


def test_the_solver_equals_scikit_learns():
    rng = np.random.default_rng(0)
    values = torch.from_numpy(rng.normal(size=(200, 30)) + 3 * rng.normal(size=(200, 1))).float()
    targets, shares = (values[:, 0] - values[:, 1] > 0.5).float(), torch.rand(200, 2, generator=torch.Generator())
    standardise(values)
    slopes, intercepts = solve(values, targets, shares / shares.sum(0), 0.05)
    for column, share in enumerate((shares / shares.sum(0)).T):
        theirs = LogisticRegression(C=1 / 0.05, tol=1e-8).fit(values.double(), targets, share.double())
        np.testing.assert_allclose(
            [*slopes[:, column], intercepts[column]], [*theirs.coef_[0], *theirs.intercept_], atol=5e-3
        )


def test_the_operating_point_holds_on_new_photographs_although_the_head_memorises_its_own():
    """On the training images themselves this head makes no mistake."""
    generator, count = torch.Generator().manual_seed(0), 400
    values, labels = torch.randn(count, 1500, generator=generator), np.arange(count) % 2
    forms, image = np.repeat([Form.DEGRADED, Form.AS_FOUND], count), np.tile(np.arange(count), 2)
    table = table_of(values.repeat(2, 1), image, forms, labels)
    head = FindHead(1500, 2)
    (fit,) = fit_heads(table, head, ProbeSettings(false_alarms=0.05, view_weight=0), [np.ones(count, dtype=bool)])
    head.reset()
    fit.write_to(head)
    flagged = head(torch.randn(4000, 1500, generator=generator)).argmax(1).float().mean()
    assert 0.01 < flagged < 0.12 and fit.operating.metrics["val/generated_accuracy"] < 0.2


def test_the_ablation_is_paired():
    """Ten more of the same 500 photographs are flagged. The two shares' own intervals would overlap."""
    margins = np.linspace(-9, 1, 500)
    rows = [
        {"variant": variant, "track": "raw", "label": label, "source": "one", "margins": list(own)}
        for variant, shift in (("whole", 0), ("less", 0.2))
        for label, own in ((0, margins + shift), (1, margins + 8))
    ]
    _, caught, flagged = next(left_out_tables({"rows": rows})).rows
    assert [value.text for value in caught[2:]] == ["+0.0 [+0.0, +0.0]"]
    assert flagged[1].text == "10.0 [7.7, 12.9]" and re.fullmatch(r"\+2\.0 \[\+[01]\.\d, \+3\.\d\]", flagged[2].text)


def test_a_left_out_source_is_never_trained_on(cli, options, tmp_path, monkeypatch):
    from find_benchmark.run import leave_out

    (tmp_path / "more/film").mkdir(parents=True)
    for seed in range(3):
        picture(seed, tint=(0, 0, 90)).save(tmp_path / f"more/film/{seed}.png")
    trained_on = []

    def noting(table, head, settings, selections):
        trained_on[:] = [set(table.sources[chosen]) for chosen in selections]
        return fit_heads(table, head, settings, selections)

    monkeypatch.setattr(leave_out, "fit_heads", noting)
    done = cli("find-bench", "leave-out", *options, "--extra-real", tmp_path / "more", "--output", tmp_path / "out")
    rows = json.loads((tmp_path / "out/leave-out.json").read_text())["rows"]
    tested = {row["source"]: len(row["margins"]) for row in rows if row["track"] == "raw"}
    assert tested == {"sd14": 5, "ldm": 5, "biggan": 3, "photographs": 15, "more/film": 3}
    assert trained_on == [{"sd14", "ldm", "photographs", "more/film"} - {source} for source in tested]
    assert "| AUC, jpeg96 |" in done.out and "no noised copies" in done.out
