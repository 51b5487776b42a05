import json
import os
import shutil

import numpy as np
import pytest
import timm
import torch
from helpers import TINY_ARGS, json_lines, picture, python, tiny_find, weights
from loopback_hub import TOKEN
from safetensors.torch import save_file
from timm.models._hub import save_for_hf
from transformers import AutoImageProcessor, AutoModelForImageClassification, pipeline

from find_hf import Detector, FindConfig, FindForImageClassification, FindImageProcessor
from find_hf.backbones import build_find
from find_hf.errors import UsageError
from find_hf.storage.loading import load_model


def score(model, processor, images):
    with torch.no_grad():
        return model(**processor(images, return_tensors="pt")).logits.softmax(-1)[:, 1].tolist()


def test_one_score_alone_in_a_batch_through_the_pipeline_and_the_command(tiny_model, tmp_path, cli):
    paths = [str(tmp_path / f"{index}.png") for index in range(5)]
    for index, path in enumerate(paths):
        picture(index, (40 + 9 * index, 70)).save(path)
    model = AutoModelForImageClassification.from_pretrained(tiny_model)
    processor = AutoImageProcessor.from_pretrained(tiny_model)
    assert type(model) is FindForImageClassification and type(processor) is FindImageProcessor
    alone = [score(model, processor, path)[0] for path in paths]
    assert np.ptp(alone) > 0.01

    piped = pipeline("image-classification", model=str(tiny_model), device="cpu")(paths, batch_size=2)
    command = cli("find-hf", "detect", *paths, "--model", tiny_model, "--format=jsonl", "--precision=fp32")
    assert score(model, processor, paths) == pytest.approx(alone, abs=1e-4)
    assert [next(r["score"] for r in rows if r["label"] == "generated") for rows in piped] == pytest.approx(
        alone, abs=1e-4
    )
    assert [row["score"] for row in json_lines(command.out)] == pytest.approx(alone, abs=1e-4)


def test_the_shortcut_through_the_last_block_keeps_features_and_gradients():
    model, _ = tiny_find()
    pixels = torch.randn(3, 3, 32, 32)
    outputs = model.features(pixels), model.backbone(pixels)
    torch.testing.assert_close(*outputs, atol=1e-5, rtol=1e-5)
    gradients = [torch.autograd.grad(out[:, 0].sum(), list(model.backbone.parameters())) for out in outputs]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_middle_blocks_give_class_token_and_mean_patch():
    model, _ = tiny_find(feature_blocks=[1])
    pixels = torch.randn(2, 3, 32, 32)
    ((patches, token),) = model.backbone.forward_intermediates(
        pixels, [0], return_prefix_tokens=True, output_fmt="NLC", intermediates_only=True
    )
    assert len(model.backbone.blocks) == 1
    torch.testing.assert_close(model.features(pixels), torch.cat([token[:, 0], patches.mean(1)], 1))


def test_pretrained_backbone_survives_initialisation(tmp_path):
    """Pitfall: the parent's initialisation overwrites a loaded backbone."""
    source = timm.create_model("test_resnet", num_classes=0)
    for tensor in source.parameters():
        tensor.data.normal_()
    save_for_hf(source, tmp_path, safe_serialization=True)
    model, _ = build_find(f"local-dir:{tmp_path}")
    model.post_init()
    torch.testing.assert_close(model.backbone.state_dict(), source.state_dict(), atol=0, rtol=0)
    assert all(tensor.isfinite().all() for tensor in model.head.state_dict().values())
    assert str(tmp_path) not in model.config.to_json_string()


def test_pickled_backbone_is_refused(hub):
    hub.add("model", "timm/test_resnet.r160_in1k", {"pytorch_model.bin": b"pickle"})
    with pytest.raises(UsageError, match="no safetensors weights"):
        build_find("test_resnet")
    assert not [path for _, path in hub.requests if path.endswith(".bin")]


def test_openai_weights_always_get_quick_gelu():
    model, _ = build_find("vit_base_patch16_clip_224.openai", pretrained=False, backbone_args=TINY_ARGS)
    assert type(model.backbone.blocks[0].mlp.act).__name__ == "QuickGELU"


BACKBONES = {
    "test_resnet": {},
    "test_convnext": {},
    "test_efficientnet": {},
    "resnet50_clip.openai": {},
    # These two have buffers that timm does not save.
    "swin_tiny_patch4_window7_224": {"embed_dim": 8, "depths": [2, 2], "num_heads": [1, 2], "img_size": 56},
    "eva02_tiny_patch14_224": {"img_size": 56, "depth": 1},
}
RELOAD = """
import sys, warnings, logging, torch
from safetensors.torch import load_file
from find_hf import FindConfig
from transformers import AutoImageProcessor, AutoModelForImageClassification
from transformers.utils.logging import disable_progress_bar
disable_progress_bar()
warnings.simplefilter("error")
for folder in sys.argv[1:]:
    model, report = AutoModelForImageClassification.from_pretrained(folder, output_loading_info=True)
    AutoImageProcessor.from_pretrained(folder)
    assert not any(report.values()), report
    assert not any(tensor.is_meta for tensor in [*model.parameters(), *model.buffers()])
    expected = load_file(folder + ".expected")
    torch.testing.assert_close(model(expected.pop("input")).logits, expected.pop("logits"))
    torch.testing.assert_close(dict(model.named_buffers()), expected, atol=0, rtol=0)
print(len(sys.argv) - 1)
"""


def test_any_backbone_reloads_whole_offline_and_silently_in_a_new_process(tmp_path, hub):
    """Pitfalls: garbage in buffers, meta tensors, a second download, missing keys."""
    for name, args in BACKBONES.items():
        model, processor = build_find(name, pretrained=False, backbone_args=args)
        pixels = processor(picture(), return_tensors="pt").pixel_values
        model.head.weight.data.normal_()
        model.fit_statistics([torch.randn(2, *pixels.shape[1:])])
        model.eval().save_pretrained(tmp_path / name)
        processor.save_pretrained(tmp_path / name)
        expected = {"input": pixels, "logits": model(pixels).logits.detach(), **dict(model.named_buffers())}
        save_file({key: value.contiguous() for key, value in expected.items()}, tmp_path / f"{name}.expected")
    done = python(
        "-c", RELOAD, *(tmp_path / name for name in BACKBONES), env=os.environ | {"HF_HOME": str(tmp_path / "empty")}
    )
    assert (done.stdout.strip(), done.stderr, hub.requests) == (str(len(BACKBONES)), "", [])


WITHOUT_PACKAGE = """
import sys
sys.modules["find_hf"] = None
from transformers import AutoImageProcessor, AutoModelForImageClassification, pipeline
first, second, image = sys.argv[1:]
for loader in (AutoModelForImageClassification, AutoImageProcessor):
    loader.from_pretrained(first, trust_remote_code=True).save_pretrained(second)
for folder in (first, second):
    rows = pipeline("image-classification", model=folder, trust_remote_code=True, device="cpu")(image)
    print({row["label"]: row["score"] for row in rows}["generated"])
"""


def test_resaved_model_loads_where_the_package_is_absent(tiny_model, tmp_path):
    """Pitfall: a re-saved model lacks its code."""
    model, processor = load_model(tiny_model)
    model.save_pretrained(tmp_path / "first")
    processor.save_pretrained(tmp_path / "first")
    picture().save(tmp_path / "a.png")
    done = python("-c", WITHOUT_PACKAGE, tmp_path / "first", tmp_path / "second", tmp_path / "a.png")
    expected = score(model, processor, picture())
    assert list(map(float, done.stdout.split())) == pytest.approx(expected * 2, abs=1e-5)
    assert score(*load_model(tmp_path / "second"), picture()) == pytest.approx(expected)


def test_export_push_and_load_by_hub_id(tiny_model, tmp_path, hub, cli, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert cli("find-hf", "export", tiny_model, "--output", tmp_path / "out").code == 0
    assert cli("find-hf", "export", tiny_model, "--output", tmp_path / "out").code == 2
    for loader in (AutoModelForImageClassification, AutoImageProcessor):
        loader.from_pretrained(tmp_path / "out").push_to_hub("user/find", private=True)
    assert {"modeling_find.py", "image_processing_find.py"} <= set(hub.repos["model", "user/find"].files)

    expected = score(*load_model(tiny_model), picture())
    by_id = (
        AutoModelForImageClassification.from_pretrained("user/find"),
        AutoImageProcessor.from_pretrained("user/find"),
    )
    assert score(*by_id, picture()) == expected
    assert Detector.load("user/find", precision="fp32").score(picture()) == pytest.approx(expected[0], abs=1e-5)


def test_head_format_round_trip(tmp_path, hub, cli):
    source = timm.create_model("test_vit", num_classes=0)
    save_file(source.state_dict(), tmp_path / "backbone")
    hub.add("model", "timm/test_vit.r160_in1k", {"model.safetensors": (tmp_path / "backbone").read_bytes()})
    model, processor = build_find("test_vit", feature_blocks=[1, 2])
    model.head.weight.data.normal_()
    for part in (model.eval(), processor):
        part.save_pretrained(tmp_path / "whole")
    assert cli("find-hf", "export", tmp_path / "whole", "--output", tmp_path / "head", "--format=head").code == 0
    assert score(*load_model(tmp_path / "head"), picture()) == score(model, processor, picture())

    model.backbone.cls_token.data += 1
    model.save_pretrained(tmp_path / "whole")
    refused = cli("find-hf", "export", tmp_path / "whole", "--output", tmp_path / "other", "--format=head")
    assert refused.code == 2 and "changed this model's backbone" in refused.err


def test_missing_weights_are_an_error(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    save_file({k: v for k, v in weights(tiny_model).items() if "blocks.1" not in k}, folder / "model.safetensors")
    with pytest.raises(UsageError, match="lacks 12 of its weights"):
        load_model(folder)


def test_pickled_model_is_refused(tiny_model, tmp_path):
    shutil.copy(tiny_model / "config.json", tmp_path)
    torch.save(weights(tiny_model), tmp_path / "pytorch_model.bin")
    with pytest.raises(UsageError, match="no safetensors"):
        load_model(tmp_path)


def test_a_newer_format_is_refused(tiny_model, tmp_path):
    config = json.loads((tiny_model / "config.json").read_text())
    assert config["format_version"] == 4 and config["id2label"] == {"0": "real", "1": "generated"}
    (tmp_path / "config.json").write_text(json.dumps(config | {"format_version": 5}))
    with pytest.raises(ValueError, match="Upgrade find-hf"):
        FindConfig.from_pretrained(tmp_path)
