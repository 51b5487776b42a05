"""Tests that download real weights. Each runs in a process of its own, since the others never leave loopback."""

import json
from pathlib import Path

import pytest
from helpers import python

pytestmark = pytest.mark.real_weights

EQUALS_OPEN_CLIP = """
import open_clip, torch
from find_hf.backbones import build_find, download_weights
from find_hf.images.photographs import photograph
from find_hf.images import open_image

for ours, theirs in [("clip-vit-b16", "ViT-B-16-quickgelu"), ("clip-rn50", "RN50-quickgelu")]:
    model, processor = build_find(ours)
    path = download_weights(model.config.backbone_source["repo"], "open_clip_model.safetensors")
    reference = open_clip.create_model(theirs, pretrained=str(path)).eval()
    pixels = processor(open_image(photograph("china")), return_tensors="pt").pixel_values
    with torch.no_grad():
        features, visual = model.eval().features(pixels), reference.visual
        projected = features @ visual.proj if "vit" in ours else visual.attnpool.c_proj(features)
        torch.testing.assert_close(projected, reference.encode_image(pixels), atol=1e-4, rtol=1e-4)
    print(ours)
"""
DEFAULT = """
import sys, pytest
from pathlib import Path
from find_hf import Detector, pretrained
from find_hf.images.augment import add_grain
from find_hf.cli import app
from find_hf.images import open_image
from transformers import pipeline

folder = Path(sys.argv[1])
app(["examples", str(folder / "examples")], standalone_mode=False)
names = ("china.jpg", "flower.jpg", "china-redrawn-by-diffusion-decoder.png", "flower-redrawn-by-diffusion-decoder.png")
paths = [str(folder / "examples" / name) for name in names]
scores = list(Detector.load(precision="fp32").score_many(paths))
assert max(scores[:2]) < 0.5 < min(scores[2:]), scores
piped = pipeline("image-classification", model=pretrained("default"), device="cpu")(paths)
assert [{r["label"]: r["score"] for r in rows}["generated"] for rows in piped] == pytest.approx(scores, abs=1e-4)
fast = Detector.load(device="cpu")
assert fast.runtime.name == "openvino" and list(fast.score_many(paths)) == pytest.approx(scores, abs=0.03)
margins = [[found.margin for found in Detector.load(precision=p).assess_many(paths)] for p in ("int8", "fp32")]
assert margins[0] == pytest.approx(margins[1], abs=0.15), margins
grainy = [add_grain(open_image(path), sigma, 0) for path in paths[:2] for sigma in (10, 20)]
exact = list(Detector.load(precision="fp32").score_many(grainy))
assert max(exact) < 0.5 and list(fast.score_many(grainy)) == pytest.approx(exact, abs=0.03), exact
print("same")
"""
OTHER_SHIPPED = """
import sys, pytest
from find_hf import Detector, pretrained
from find_hf.images import open_image
from find_hf.images.photographs import example_files
from transformers import pipeline

images = [open_image(data) for name, data in example_files().items() if not name.endswith(".txt")]
scores = list(Detector.load(sys.argv[1], precision="fp32", runtime=sys.argv[2]).score_many(images))
assert max(scores[::2]) < 0.5 and all(photo < redrawn for photo, redrawn in zip(scores[::2], scores[1::2])), scores
piped = pipeline("image-classification", model=pretrained(sys.argv[1]), device="cpu")(images)
assert [{r["label"]: r["score"] for r in rows}["generated"] for rows in piped] == pytest.approx(scores, abs=1e-4)
print("same")
"""
STORED_HEAD = """
import sys, numpy as np
from find_hf import Detector
from find_hf.images import open_image
from find_hf.images.photographs import photograph

def example(name):
    pixels = np.asarray(open_image(photograph(name.partition(".")[0].removesuffix("-noised"))))
    noise = np.random.default_rng(0).normal(0, 50, pixels.shape) * ("noised" in name)
    return (pixels + noise).round().clip(0, 255).astype(np.uint8)

detector = Detector.load(sys.argv[1], precision="fp32", runtime="torch")
print(*(detector.assess(example(name)).margin for name in sys.argv[2:]))
"""
REAL_DIFFUSION = """
import shutil, sys, torch
from pathlib import Path
from diffusers import DDIMScheduler
from huggingface_hub import hf_hub_download
from find_baselines import dire, lare2
from find_baselines.diffusion_files import load_diffusion
from find_hf.images.photographs import photograph
from find_hf.images import open_image

torch.set_grad_enabled(False)
small = {"backbone": "test_resnet", "pretrained": False, "cache": False}
photos = [open_image(photograph(name)) for name in ("china", "flower")]

model, processor = dire.build(dire.Options(**small, reconstruction_model="google/ddpm-cifar10-32"))
ddpm = load_diffusion("google/ddpm-cifar10-32", model.config.reconstruction_revision, "")
scheduler, samples = DDIMScheduler(), torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
scheduler.set_timesteps(20)
for timestep in scheduler.timesteps:
    noise = ddpm.unet(samples, timestep).sample
    samples = scheduler.step(noise, timestep, samples, use_clipped_model_output=True).prev_sample
for images in (samples, processor(photos, return_tensors="pt").pixel_values):
    print(model.error_maps(images).float().mean().item())

folder = Path(shutil.copytree(sys.argv[1], sys.argv[2]))
for name in ("config.json", "diffusion_pytorch_model.safetensors"):
    shutil.copyfile(hf_hub_download("stabilityai/sd-vae-ft-mse", name), folder / "vae" / name)
latent = load_diffusion(str(folder), None, "")
model, processor = dire.build(dire.Options(**small, reconstruction_model=str(folder), image_size=56, steps=2))
images = processor(photos, return_tensors="pt").pixel_values
states = latent.encode(images)
assert states.shape == (2, 4, 8, 8) and 0.5 < states.std() < 1.5, states.std()
assert (latent.decode(states) - images).abs().mean() < 0.15
assert model.error_maps(images).shape == (2, 3, 64, 64)
model, processor = lare2.build(lare2.Options(**small, reconstruction_model=str(folder), image_size=56))
assert model(**processor(photos, return_tensors="pt")).logits.isfinite().all()
"""


def test_the_real_ddpm_prefers_its_own_samples_and_the_real_vae_fits(real_hub, latent_model, tmp_path):
    own, photographs = map(
        float, python("-c", REAL_DIFFUSION, latent_model, tmp_path / "sd", env=real_hub).stdout.split()
    )
    assert own < photographs


def test_a_stored_head_gives_the_margins_stored_with_it(real_hub):
    folder = Path(__file__).parent / "formats/v1/head"
    expected = json.loads((folder / "expected.json").read_text())
    found = python("-c", STORED_HEAD, folder, *expected, env=real_hub).stdout.split()
    assert list(map(float, found)) == pytest.approx(list(expected.values()), abs=1e-2) and len(found) == 4


def test_features_equal_open_clips(real_hub):
    assert python("-c", EQUALS_OPEN_CLIP, env=real_hub).stdout.split() == ["clip-vit-b16", "clip-rn50"]


def test_default_detector_scores_the_examples_alike_in_every_interface(real_hub, tmp_path):
    assert python("-c", DEFAULT, tmp_path, env=real_hub).stdout.split()[-1] == "same"


@pytest.mark.parametrize(("name", "runtime"), [("fast", "auto"), ("large", "torch")])
def test_the_other_detectors_score_the_examples_alike_in_every_interface(real_hub, name, runtime):
    assert python("-c", OTHER_SHIPPED, name, runtime, env=real_hub).stdout.split()[-1] == "same"
