"""Each patch is still needed, and still fits its library. No test here starts Ray."""

import inspect
import json
import re

import pytest
import transformers
from accelerate import Accelerator
from helpers import picture, python, stock_vit
from transformers import pipeline

from find_hf import patches


def test_importing_the_patches_imports_no_library():
    code = "import sys, find_hf.patches; print({'PIL', 'numpy', 'torch', 'transformers', 'ray'} & {*sys.modules})"
    assert python("-c", code).stdout == "set()\n"


@pytest.mark.parametrize("task", ["image-classification", "image-feature-extraction"])
def test_a_pipeline_keeps_transparency_only_through_the_patch(tiny_model, task):
    from find_hf import pretrained

    ours = pipeline(task, model=pretrained(tiny_model), device="cpu")
    stock, image = type(ours).preprocess.__wrapped__, picture()
    image.putalpha(128)
    opaque = ours.preprocess(image.convert("RGB")).pixel_values
    assert stock(ours, image).pixel_values.equal(opaque) and not ours.preprocess(image).pixel_values.equal(opaque)
    assert not hasattr(stock, "__wrapped__")


def test_another_persons_model_gets_the_stock_class_and_is_saved_without_our_code(tmp_path):
    patches.open_files_in_pipelines()
    model, processor = stock_vit("cat", "dog")
    classify = pipeline("image-classification", model=model, image_processor=processor, device="cpu")
    classify.save_pretrained(tmp_path)
    assert type(classify) is transformers.ImageClassificationPipeline and not list(tmp_path.glob("*.py"))
    assert "custom_pipelines" not in json.loads((tmp_path / "config.json").read_text())


def test_ray_starts_its_api_server_only_through_the_method_that_is_replaced():
    pytest.importorskip("ray")
    from ray._private import node, worker

    def calls(*parts):
        return re.findall(r"^[^#\n]*?([\w.]+)\.start_api_server\(", "".join(map(inspect.getsource, parts)), re.M)

    assert calls(node, worker) == ["ray._private.services", "self"]
    assert calls(node.Node.start_api_server) == ["ray._private.services"]


def test_that_method_is_replaced_only_while_ray_starts(monkeypatch):
    ray = pytest.importorskip("ray")
    from ray._private.node import Node

    stock = Node.start_api_server

    def init(address, **options):
        assert Node.start_api_server is not stock
        raise ConnectionError

    monkeypatch.setattr(ray, "init", init)
    with pytest.raises(ConnectionError):
        patches.start_ray("local")
    assert Node.start_api_server is stock


def test_openvino_takes_its_stub_for_telemetry():
    code = """
import os, sys
sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
from find_hf.patches import import_openvino
import_openvino()
print(sys.modules["openvino.tools.ovc.telemetry_utils"].tm.__name__)
"""
    assert python("-c", code).stdout == "openvino.tools.ovc.telemetry_stub\n"


def test_accelerate_takes_another_precision_only_after_the_reset():
    patches.reset_accelerate()
    Accelerator(cpu=True, mixed_precision="bf16")
    with pytest.raises(ValueError, match="already been initialized"):
        Accelerator(cpu=True, mixed_precision="no")
    patches.reset_accelerate()
    assert Accelerator(cpu=True, mixed_precision="no").mixed_precision == "no"
