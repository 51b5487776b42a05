import numpy as np
import pytest
import torch
from datasets import Dataset
from helpers import picture, tiny_find
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments

from find_hf import FindImageProcessor, NoiseAugmentingCollator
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
    batches = [
        NoiseAugmentingCollator(processor, seed=3)([row]) for row in (processed, {"image": picture(), "label": "real"})
    ]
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
        # With ε = 0 the copies are there, and are the same in both runs.
        collator = NoiseAugmentingCollator(processor, epsilon=0)
        Trainer(model, arguments, collator, data, processing_class=processor).train()
        return model.state_dict()

    whole = step(6)
    assert not torch.allclose(whole["head.weight"], tiny_find()[0].head.weight, atol=1e-3)
    torch.testing.assert_close(step(1), whole, atol=1e-5, rtol=0)
    assert (tmp_path / "checkpoint-1/modeling_find.py").exists()
