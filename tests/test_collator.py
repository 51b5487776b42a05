import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from datasets import Dataset
from helpers import picture, python, tiny_find, write_classes
from hypothesis import given, strategies as st
from PIL import Image
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments

from find_hf import Detector, FindImageProcessor, NoiseAugmentingCollator
from find_hf.noise import KINDS, add_noised_copies

# With this processor, pixel_values are the values of 0 to 255 themselves.
PLAIN = FindImageProcessor(
    do_resize=False, crop_size={"height": 64, "width": 64}, image_mean=[0] * 3, image_std=[1 / 255] * 3
)


def grey(level=128, label=0):
    return {"image": Image.new("RGB", (64, 64), (level,) * 3), "label": label}


def test_each_real_gets_a_copy_with_noise_of_fifty():
    batch = NoiseAugmentingCollator(PLAIN, seed=0)([grey(), grey(30, label=1), grey(250)])
    real, fake, bright, copy, bright_copy = batch["pixel_values"]
    assert batch["labels"].tolist() == [0, 1, 0, 1, 1]
    assert [image.unique().tolist() for image in (real, fake, bright)] == [[128], [30], [250]]
    assert float(copy.mean()) == pytest.approx(128, abs=1.5) and float(copy.std()) == pytest.approx(49.5, abs=1)
    assert bright_copy.max() == 255 and float((bright_copy == 255).float().mean()) == pytest.approx(0.46, abs=0.02)
    assert abs(np.corrcoef(copy[0].flatten(), copy[1].flatten())[0, 1]) < 0.05


@given(st.lists(st.integers(0, 1), min_size=1, max_size=6), st.sets(st.sampled_from(KINDS)), st.floats(0, 300))
def test_any_combination_of_kinds(labels, kinds, epsilon):
    images = torch.randint(256, (len(labels), 3, 4, 4), generator=torch.Generator().manual_seed(0))
    batch, new_labels, _ = add_noised_copies(images, labels, range(len(labels)), epsilon, kinds)
    copies = labels.count(0) * len(kinds & {"real", "pure"}) + labels.count(1) * ("fake" in kinds)
    assert new_labels == labels + [1] * copies and len(batch) == len(new_labels)
    assert torch.equal(batch[: len(labels)], images.float()) and 0 <= batch.min() <= batch.max() <= 255


def test_pure_noise_holds_no_picture_and_noised_fakes_do():
    batch = NoiseAugmentingCollator(PLAIN, 5, ("pure", "fake"), seed=0)([grey(20), grey(200, label=1)])
    assert batch["pixel_values"][2:].mean((1, 2, 3)).tolist() == pytest.approx([127.5, 200], abs=0.5)


def noises(seed, workers=0):
    loader = DataLoader([grey()] * 4, collate_fn=NoiseAugmentingCollator(PLAIN, seed=seed), num_workers=workers)
    return [batch["pixel_values"][1].numpy().tobytes() for _ in range(2) for batch in loader]


@pytest.mark.parametrize("workers", [0, 2])
def test_noise_is_fresh_over_steps_epochs_and_workers_and_repeats_for_a_seed(workers):
    first = noises(1, workers)
    assert len(set(first)) == 8 and first == noises(1, workers) and not set(first) & set(noises(2, workers))


def test_noise_differs_across_ranks(monkeypatch):
    first = noises(1)
    monkeypatch.setenv("RANK", "1")
    assert not set(first) & set(noises(1))


def test_erasing_comes_after_the_copy():
    real, copy = NoiseAugmentingCollator(PLAIN, 0, erase=1, seed=0)([grey()])["pixel_values"]
    assert (real != 128).any() and (copy != 128).any() and not torch.equal(real != 128, copy != 128)


def test_processed_examples_get_the_same_noise_as_images():
    processor = FindImageProcessor()
    processed = {"pixel_values": processor(picture()).pixel_values[0], "labels": 0}
    rows = processed, {"image": picture(), "label": "real"}
    batches = [NoiseAugmentingCollator(processor, augment=processor.view, seed=3)([row]) for row in rows]
    torch.testing.assert_close(*batches, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("example", "message"), [({"label": 0}, "remove_unused_columns"), (grey(label=2), "0 \\(real\\) or 1")]
)
def test_wrong_examples_are_explained(example, message):
    with pytest.raises(ValueError, match=message):
        NoiseAugmentingCollator(PLAIN)([example])


def test_stock_trainer_weighs_accumulated_batches_by_their_images(tmp_path):
    data = Dataset.from_dict({"image": [picture(seed) for seed in range(6)], "label": [0, 0, 0, 1, 1, 1]})

    def step(batch_size):
        model, processor = tiny_find()
        arguments = TrainingArguments(
            tmp_path,
            per_device_train_batch_size=batch_size,
            gradient_accumulation_steps=6 // batch_size,
            max_steps=1,
            optim="sgd",
            learning_rate=0.1,
            max_grad_norm=0,
            remove_unused_columns=False,
            report_to=[],
            use_cpu=True,
        )
        # With ε = 0 and a fixed crop the copies are there, and are the same in both runs.
        collator = NoiseAugmentingCollator(processor, epsilon=0, augment=processor.view)
        Trainer(model, arguments, collator, data, processing_class=processor).train()
        return model.state_dict()

    whole = step(6)
    assert not torch.allclose(whole["head.weight"], tiny_find()[0].head.weight, atol=1e-3)
    torch.testing.assert_close(step(1), whole, atol=1e-5, rtol=0)
    assert (tmp_path / "checkpoint-1/modeling_find.py").exists()


def examples(count=8):
    return [{"image": picture(seed, (90, 70)), "label": seed % 2} for seed in range(count)]


def record_inputs(model):
    """The batches that the model gets from now on, under `True` in training and `False` in evaluation."""
    seen = {True: [], False: []}
    model.register_forward_pre_hook(
        lambda module, _, inputs: seen[module.training].append(inputs["pixel_values"].clone()), with_kwargs=True
    )
    return seen


def stock_trainer(folder, model, collator, **options):
    options = {"num_train_epochs": 3, "per_device_eval_batch_size": 3, "save_strategy": "no"} | options
    arguments = TrainingArguments(folder, remove_unused_columns=False, report_to=[], use_cpu=True, **options)
    return Trainer(model, arguments, collator, examples(), eval_dataset=examples())


@pytest.mark.parametrize(
    ("built", "collating", "options"),
    [
        ({}, {}, {}),
        ({}, {"kinds": ()}, {}),
        ({"crops": 3, "native_crop": True}, {"erase": 1}, {"label_smoothing_factor": 0.1}),
        ({"cascade": True, "native_crop": True}, {}, {"dataloader_num_workers": 2}),
        ({}, {}, {"dataloader_num_workers": 1, "dataloader_persistent_workers": True}),
    ],
)
def test_a_stock_trainer_trains_on_random_crops_and_copies_and_evaluates_on_its_own_images(
    tmp_path, built, collating, options
):
    model, processor = tiny_find(**built)
    collator, seen = NoiseAugmentingCollator(processor, seed=0, **collating), record_inputs(model)
    trainer = stock_trainer(tmp_path, model, collator, eval_strategy="steps", eval_steps=1, **options)
    trainer.train()
    scoring = processor([row["image"] for row in examples()], return_tensors="pt").pixel_values
    torch.testing.assert_close(torch.cat(seen[False]), torch.cat([scoring] * 3))
    assert [len(batch) for batch in seen[True]] == [8 + 4 * len(collator.kinds)] * 3
    assert len({image.numpy().tobytes() for batch in seen[True] for image in batch[:8]}) > 20

    found, unlabelled = trainer.predict(examples()), trainer.predict([{"image": row["image"]} for row in examples()])
    assert found.label_ids.tolist() == [0, 1] * 4 and trainer.data_collator is collator
    for logits in (found.predictions, unlabelled.predictions):
        np.testing.assert_allclose(logits, model(pixel_values=scoring).logits.detach(), atol=1e-4)


def test_evaluating_does_not_change_what_is_trained_on(tmp_path):
    found = []
    for strategy in ("no", "epoch"):
        model, processor = tiny_find()
        found.append(record_inputs(model)[True])
        stock_trainer(tmp_path, model, NoiseAugmentingCollator(processor, seed=0), eval_strategy=strategy).train()
    torch.testing.assert_close(*found)


def test_a_collator_without_kinds_still_serves_a_test_loader():
    processor = tiny_find()[1]
    (batch,) = DataLoader(examples(), 8, collate_fn=NoiseAugmentingCollator(processor, kinds=()))
    expected = processor([row["image"] for row in examples()], return_tensors="pt").pixel_values
    torch.testing.assert_close(batch["pixel_values"], expected)


def test_a_collator_from_another_process_serves_spawned_workers(tmp_path):
    (tmp_path / "pickled").write_bytes(pickle.dumps((NoiseAugmentingCollator(PLAIN), examples())))
    code = """
import pickle, torch, transformers as t
stock = t.Trainer.get_test_dataloader
import find_hf.collator
assert t.Trainer.get_test_dataloader is stock
collator, rows = pickle.load(open("pickled", "rb"))
workers = {"dataloader_num_workers": 1, "dataloader_multiprocessing_context": "spawn"}
trainer = t.Trainer(torch.nn.Linear(1, 1), t.TrainingArguments(remove_unused_columns=False, **workers), collator)
for get in (trainer.get_test_dataloader, stock.__get__(trainer)):
    print(*(len(batch["labels"]) for batch in get(rows)))
    trainer.args.dataloader_num_workers, trainer.args.dataloader_multiprocessing_context = 0, None
trainer.data_collator = list
print(trainer.get_test_dataloader(rows).collate_fn is list)
"""
    # The 12 shows that `Trainer` still needs the patch.
    assert python("-c", code, cwd=tmp_path).stdout.split() == ["8", "12", "True"]


def test_the_documented_example(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/training.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    for seed, split in enumerate(("train", "val")):
        write_classes(tmp_path / "data/sample/sd14" / split, 4, 4, seed)
    model, processor = tiny_find()
    seen, names = record_inputs(model), {}
    monkeypatch.setattr("find_hf.backbones.build_find", lambda _: (model, processor))
    monkeypatch.chdir(tmp_path)
    exec(code, names)
    assert {len(batch) for batch in seen[True]} == {12} and {len(batch) for batch in seen[False]} == {8}
    tests = names["trainer"].eval_dataset
    scores = torch.tensor(names["trainer"].predict(tests).predictions).softmax(1)[:, 1].tolist()
    detector = Detector.load("runs/trainer", precision="fp32")
    assert scores == pytest.approx(list(detector.score_many(row["image"] for row in tests)), abs=1e-4)
