import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
import yaml
from drawn_scores import CONTROL, KINDS, draw
from find_benchmark.analysis.boards import measure
from find_benchmark.publish.cards import Card
from find_benchmark.report.left_out import read_record
from find_benchmark.report.reliability import Scored, labels_table, reliability_plot
from find_benchmark.run.results import read_results
from huggingface_hub import ModelCard
from huggingface_hub.utils import validate_repo_id
from hypothesis import example, given, strategies as st
from stored import PAPER, store

from find_hf.storage.loading import load_model
from find_hf.storage.locating import resolve_model

RECORD = {
    **{"method": "find", "recipe": PAPER, "data": "secret set", "data_revision": "r", "generators": ["sd14"]},
    **{"images": {"real": 7, "generated": 9}, "track": "raw", "seed": 0, "precision": "fp32", "selected_on": "val"},
    "started_from": {"model": "default", "data": "corpus", "generators": ["flux"]},
}


@pytest.fixture
def card(cli, tmp_path):
    def write(model):
        weights = resolve_model(model).sha256
        scores = draw(tmp_path, "mine", 2, weights_sha256=weights)
        draw(tmp_path, "mine", 1, weights_sha256=weights, track="resaved")
        for track in ("raw", "resaved"):
            draw(tmp_path, CONTROL, 0.5, track=track)
            draw(tmp_path, "a rival", 3, track=track)
        done = cli("find-bench", "card", tmp_path, "--model", model, "--output", tmp_path / "card", "--overwrite")
        assert done.code == 0, done.err
        return ModelCard.load(tmp_path / "card/README.md"), scores

    return write


def test_the_defaults_card_breaks_its_errors_down(card):
    written, scores = card("default")
    missed = [id for id, score in scores.items() if id.split("/")[0] not in KINDS and score <= 0.5]
    assert f"(files as found) it misses {len(missed)} ({len(missed) / 92:.1%}) of 92 generated" in written.text
    assert f"| dalle | 60 | {sum(id.startswith('dalle') for id in missed)} | " in written.text
    assert written.text.count("| midjourney | 2 |") == 2 and f"| {CONTROL} |" in written.text
    flagged = sum(score > 0.5 for id, score in scores.items() if id.startswith("portrait"))
    assert f"| portrait | 20 | {5 * flagged:.1f} [" in written.text and "Control: Flagged, resaved" in written.text
    stated = {(result.dataset_config, result.metric_type): result.metric_value for result in written.data.eval_results}
    assert stated["finished_raw", "generated_accuracy"] == pytest.approx(100 - 100 * len(missed) / 92, abs=0.01)
    assert "a rival" not in written.text
    assert "\n# default\n" in written.text and "not those of the paper's method" in written.text


def test_the_reliability_plot_follows_the_diagonal_only_for_true_probabilities():
    labels = np.repeat([0, 1], [30_000, 10_000])
    # For two normal classes this far apart, twice the margin is the true log odds.
    scored = {"raw": Scored(labels, np.random.default_rng(0).normal(2 * labels - 1.0))}

    def heights_above_the_diagonal(slope, intercept):
        plot = ElementTree.fromstring(reliability_plot(scored, {"slope": slope, "intercept": intercept}, None))
        return [(220 - int(dot.get("cy")) - int(dot.get("cx"))) / 220 for dot in plot.findall(".//{*}circle")]

    assert heights_above_the_diagonal(2, 0) == pytest.approx([0] * 5, abs=0.03)
    assert min(heights_above_the_diagonal(2, -1)[1:4]) > 0.1


@pytest.mark.parametrize(("stored", "shares"), [({}, [50, 25, 25, 0]), ({"real_below": 0.4}, [25, 50, 25, 25])])
def test_weak_evidence_counts_as_uncertain_and_a_stored_model_keeps_its_labels(stored, shares):
    scored = Scored(np.repeat([1, 0], 4), np.array([-3, -1.2, -0.5, 1, -3, -1.5, -1.2, 2]))
    (row,) = labels_table({"raw": scored}, {"slope": 1, "intercept": 1, "prior": 0.5} | stored).rows
    assert [value.number for value in row[1:]] == shares


def test_a_card_claims_no_record_of_other_weights(card, tiny_model, tmp_path):
    first = shutil.copytree(tiny_model, tmp_path / "first")
    records = {"provenance": RECORD, "calibration": {"false_alarms": 0.03, "photographs": 77}}
    (first / "config.json").write_text(json.dumps(json.loads((first / "config.json").read_text()) | records))
    claims = ("secret set", "77 real pictures", "the model default, trained on corpus (flux)")
    text = card(first)[0].text
    assert all(claim in text for claim in claims) and "88.35" not in text

    model, processor = load_model(first)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.01
    for part in (model, processor):
        part.save_pretrained(tmp_path / "further")
    text = card(tmp_path / "further")[0].text
    assert not any(claim in text for claim in claims) and "no training record" in text


@pytest.mark.parametrize(("recipe", "measured"), [("paper", True), ("quick", False)])
def test_a_recipes_card_has_only_its_own_results(cli, tmp_path, recipe, measured):
    draw(tmp_path, "find", 2, kind="method", train_subset="flux", training_record=RECORD)
    assert cli("find-bench", "card", tmp_path, "--recipe", recipe, "--output", tmp_path).code == 0
    text = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert ("Measured on corpus" in text, "88.35" in text) == (measured, measured)


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="/"), min_size=1))
@example("my images")
@example("me@home")
@example("图片")
@example("a--b..c.git")
@example("x" * 97)
def test_any_folders_name_gives_ids_that_the_hub_takes(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("scores")
    for data in (name, f"{name}?"):
        store(folder, "mine", 10, train=name, test=name, data=data)
    files = Card("mine", {}, measure(read_results(folder))).files()
    results = ModelCard(files.pop("README.md")).data.eval_results
    sets = [row["dataset"] for text in files.values() for row in yaml.safe_load(text)]
    ids = {result.dataset_type for result in results}
    assert len(ids) == 2 and {one["id"] for one in sets} == ids and len(sets) == len(results)
    for id in ids:
        validate_repo_id(id)
    names = [*ids, *(result.dataset_config for result in results), *(one["task_id"] for one in sets)]
    assert all(re.fullmatch(r"[\w.-]+", one, re.ASCII) for one in names)
    assert not any(result.dataset_revision for result in results) and not any("revision" in one for one in sets)


def test_a_hub_data_set_keeps_its_id_and_a_licence_must_be_one(cli, tmp_path):
    draw(tmp_path, "find", 2, kind="method", train_subset="flux", training_record=RECORD, data="a/B.c@" + "0f" * 20)
    call = ["find-bench", "card", tmp_path, "--recipe=paper", "--output", tmp_path]
    assert cli(*call, "--license=MIT License").code == 2 and cli(*call, "--license=MIT").code == 0
    data = ModelCard.load(tmp_path / "README.md").data
    assert {(one.dataset_type, one.dataset_revision) for one in data.eval_results} == {("a/B.c", "0f" * 20)}
    assert data.license == "mit"


@pytest.mark.parametrize("by_folds", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_the_estimates_are_described_as_they_were_made(tmp_path, by_folds, version):
    rows = [
        {"variant": "whole", "track": track, "label": label, "source": source, "margins": [-1, label, 2 * label - 1, 3]}
        for track in ("raw", "jpeg" if by_folds else "jpeg96")
        for label, source in enumerate(["phone", "flux"])
    ]
    record = {"format_version": version, "rows": rows} | ({"by_folds": by_folds} if version > 1 else {})
    (tmp_path / "leave-out.json").write_text(json.dumps(record))
    text = Card("mine", {}, [], left_out=read_record(tmp_path)).files()["README.md"]
    of_sources = [
        "unseen sources",
        "fitted anew without each generator",
        "left out",
        "| Real pictures flagged, raw | 25.0",
    ]
    of_folds = ["unseen publishers", "--by-folds", "fitted on these same scores", "true by construction"]
    assert [words in text for words in of_sources + of_folds] == [not by_folds] * 4 + [by_folds] * 4


def test_the_specimen_of_estimates_opens():
    record = read_record(Path(__file__).parents[1] / "formats/v2")
    assert record["by_folds"] and "| flux | 4 | 75.0 [" in Card("mine", {}, [], left_out=record).files()["README.md"]
