"""Tests that download CLIP. Each runs in a process of its own, since the others never leave loopback."""

from helpers import python

EQUALS_OPEN_CLIP = """
import open_clip, torch
from find_hf.backbones import build_find, download_weights
from find_hf.examples import photograph
from find_hf.images import open_image

for ours, theirs in [("clip-vit-b16", "ViT-B-16-quickgelu"), ("clip-rn50", "RN50-quickgelu")]:
    model, processor = build_find(ours)
    path = download_weights(**model.config.backbone_source)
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
from find_hf import Detector
from find_hf.cli import app
from transformers import pipeline

folder = Path(sys.argv[1])
app(["examples", str(folder / "examples")], standalone_mode=False)
app(["export", "default", "--output", str(folder / "model")], standalone_mode=False)
names = ("china.jpg", "flower.jpg", "china-noised.png", "flower-noised.png")
paths = [str(folder / "examples" / name) for name in names]
scores = list(Detector.load(precision="fp32").score_many(paths))
assert max(scores[:2]) < 0.5 < min(scores[2:]), scores
piped = pipeline("image-classification", model=str(folder / "model"), device="cpu")(paths)
assert [{r["label"]: r["score"] for r in rows}["generated"] for rows in piped] == pytest.approx(scores, abs=1e-4)
print("same")
"""


def test_features_equal_open_clips(real_hub):
    assert python("-c", EQUALS_OPEN_CLIP, env=real_hub).stdout.split() == ["clip-vit-b16", "clip-rn50"]


def test_default_detector_scores_the_examples_and_exports(real_hub, tmp_path):
    assert python("-c", DEFAULT, tmp_path, env=real_hub).stdout.split()[-1] == "same"
