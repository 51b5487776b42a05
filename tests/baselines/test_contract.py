"""What every registered method must do, at a tiny size."""

import pytest
import torch
from helpers import TINY_ARGS, TINY_CLIP, picture
from torch.nn import functional as F
from transformers import AutoImageProcessor, AutoModelForImageClassification, pipeline

from find_hf import Detector
from find_hf.data import open_data
from find_hf.images import encode, open_image
from find_hf.methods import get_method, method_names
from find_hf.training import Hardware, Job, train
from find_hf.training.finetune.optim import create_optimizer
from find_hf.training.finetune.step import set_training_mode

RESNET = {"backbone": "test_resnet", "image_size": 56}
SMALL = {
    "find": {"backbone_args": TINY_ARGS},
    "univfd": {"backbone_args": TINY_ARGS, "image_size": 32},
    "commfor": {"backbone_args": TINY_ARGS, "image_size": 32},
    "fatformer": {"backbone_args": TINY_CLIP},
    "rine": {"backbone_args": TINY_ARGS, "image_size": 32, "width": 16},
    "ferretnet": {"width": 4, "image_size": 32},
    "f3net": {"image_size": 75},
    "dire": RESNET | {"steps": 2},
}
# Every other method trains all of its parameters.
FROZEN_BACKBONE = {"univfd", "fatformer", "rine"}


@pytest.fixture(scope="module", params=method_names())
def name(request):
    return request.param


@pytest.fixture(scope="module")
def overrides(name, pixel_model, latent_model):
    options = SMALL.get(name, RESNET) | {"pretrained": False}
    if diffusion := {"dire": pixel_model, "lare2": latent_model}.get(name):
        options["reconstruction_model"] = str(diffusion)
    return {"model": options}


@pytest.fixture(scope="module")
def trained(name, overrides, genimage, tmp_path_factory):
    folder = tmp_path_factory.mktemp(name)
    recipe = get_method(name).recipe("quick", overrides | {"epochs": 1})
    train(Job(name, recipe, open_data(genimage), max_samples=8), folder, Hardware(workers=0, trackers=()))
    return folder


def build(name, overrides):
    method = get_method(name)
    recipe = method.recipe(None, overrides)
    torch.manual_seed(0)
    return recipe, *method.build(method.options(**recipe.model))


def test_the_default_recipe_lowers_the_loss_and_trains_what_it_should(name, overrides):
    """Pitfall: a published rate that does not converge, or the wrong weights frozen."""
    recipe, model, processor = build(name, overrides)
    images = [picture(seed, tint=(90 * (seed % 2), 0, 0)) for seed in range(4)]
    batch = {"pixel_values": processor(images, return_tensors="pt").pixel_values, "labels": torch.tensor([0, 1, 0, 1])}
    optimizer, losses = create_optimizer(model, recipe.optimizer), []
    set_training_mode(model)
    for _ in range(4):
        torch.manual_seed(0)  # The same dropout and crops, so that only learning changes the loss.
        optimizer.zero_grad()
        losses.append(model(**batch).loss)
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]
    # Several processes also need a gradient for each parameter that is not frozen.
    parameters = dict(model.named_parameters())
    expected = {key for key in parameters if not (name in FROZEN_BACKBONE and key.startswith("backbone."))}
    assert {key for key, p in parameters.items() if p.grad is not None} == expected
    assert {key for key, p in parameters.items() if p.requires_grad} == expected


def test_save_and_load_keep_logits_buffers_and_preprocessing(name, overrides, tmp_path):
    _, model, processor = build(name, overrides)
    model.eval().save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    loaded, report = AutoModelForImageClassification.from_pretrained(tmp_path, output_loading_info=True)
    reloaded = AutoImageProcessor.from_pretrained(tmp_path)
    assert not any(report.values()) and type(reloaded) is type(processor) and reloaded.to_dict() == processor.to_dict()
    assert loaded.config.id2label == {0: "real", 1: "generated"} and loaded.config.format_version >= 1
    torch.testing.assert_close(dict(loaded.named_buffers()), dict(model.named_buffers()), atol=0, rtol=0)
    with torch.no_grad():
        logits = [m(**p(picture(), return_tensors="pt")).logits for m, p in ((model, processor), (loaded, reloaded))]
    assert logits[0].shape == (1, 2)
    torch.testing.assert_close(*logits)


def test_one_score_for_the_same_pixels(trained):
    """Alone, in a batch, through the pipeline, and from a JPEG or a PNG of its pixels."""
    jpeg = encode(picture(size=(90, 70)), "JPEG")
    detector = Detector.load(trained, precision="fp32")
    alone = detector.score(jpeg)
    assert detector.score(encode(open_image(jpeg), "PNG")) == alone
    icon, strip, in_batch = detector.score_many([picture(1, (3, 2)), picture(2, (3000, 2)), jpeg])
    assert in_batch == pytest.approx(alone, abs=1e-4) and 0 <= icon <= 1 and 0 <= strip <= 1
    piped = pipeline("image-classification", model=str(trained), device=detector.runtime.device)(open_image(jpeg))
    assert {row["label"]: row["score"] for row in piped}["generated"] == pytest.approx(alone, abs=1e-4)
    assert Detector.load(trained, precision="bf16").score(jpeg) == pytest.approx(alone, abs=0.1)


def test_one_logit_is_a_sigmoid():
    _, model, _ = build("cnnspot", {"model": RESNET | {"pretrained": False}})
    pixels, labels = torch.randn(3, 3, 56, 56), torch.tensor([0, 1, 1])
    expected = F.binary_cross_entropy_with_logits(model.eval().classify(pixels)[:, 0], labels.float())
    torch.testing.assert_close(model(pixels, labels).loss, expected)
