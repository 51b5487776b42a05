import json
import shutil

import pytest
import torch
from drawn_scores import CONTROL, KINDS, draw
from huggingface_hub import ModelCard
from stored import PAPER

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
