import json
import socket
import subprocess
import sys

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

from find_hf.backbones import build_find

TINY_ARGS = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 2, "num_heads": 2}
TINY_CLIP = {
    "embed_dim": 16,
    "vision_cfg": {"image_size": 32, "layers": 3, "width": 32, "head_width": 16, "patch_size": 8},
    "text_cfg": {"width": 16, "heads": 2, "layers": 1},
}
TINY = ["--no-pretrained", *(f"--set=model.backbone_args.{key}={value}" for key, value in TINY_ARGS.items())]
QUICK = ["--recipe", "quick", "--precision", "fp32", *TINY]


def picture(seed=0, size=(56, 40), tint=(0, 0, 0)):
    """A smooth picture that differs under every flip and turn."""
    coarse = np.random.default_rng(seed).integers(40, 160, (4, 5, 3)) + tint
    return Image.fromarray(coarse.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def write_classes(folder, real, fake, seed=0, names=("nature", "ai"), fake_size=48):
    """Bluish JPEG reals and reddish PNG fakes."""
    for name in names:
        (folder / name).mkdir(parents=True, exist_ok=True)
    for index in range(real):
        picture(1000 * seed + index, tint=(0, 0, 90)).save(folder / names[0] / f"n{index:03}.JPEG")
    for index in range(fake):
        image = picture(1000 * seed + 500 + index, (fake_size, fake_size), tint=(90, 0, 0))
        image.save(folder / names[1] / f"f{index:03}.{'PNG' if index % 2 else 'png'}")
    return folder


def tiny_find(seed=0, **options):
    """CLIP's architecture, tiny, with a head large enough that scores depend on the picture."""
    torch.manual_seed(seed)
    model, processor = build_find(pretrained=False, backbone_args=TINY_ARGS, **options)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim > 1:
                parameter.normal_(std=0.15)
    return model.eval(), processor


def saved(folder, model, processor):
    for part in (model, processor):
        part.save_pretrained(folder)
    return folder


def save_tiny_model(folder, seed=0, **options):
    return saved(folder, *tiny_find(seed, **options))


def stock_vit(*labels):
    torch.manual_seed(0)
    sizes = {"image_size": 32, "patch_size": 16, "hidden_size": 8, "intermediate_size": 8}
    config = ViTConfig(
        **sizes, num_hidden_layers=1, num_attention_heads=1, id2label=dict(enumerate(labels)), initializer_range=0.5
    )
    return ViTForImageClassification(config), ViTImageProcessor(size={"height": 32, "width": 32})


def weights(folder):
    return load_file(folder / "model.safetensors")


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def python(*arguments, env=None, check=True, cwd=None):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], env=env, cwd=cwd, capture_output=True, text=True, timeout=600
    )
    assert not check or done.returncode == 0, done.stderr[-4000:]
    return done


def two_processes(*arguments):
    """`accelerate launch` with two CPU processes on loopback. Without --multi_gpu it would ask for MPI."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = ["--multi_gpu", "--num_processes=2", "--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    return python("-m", "accelerate.commands.launch", *launch, *arguments, "--device=cpu")


def training_record(folder):
    return json.loads((folder / "config.json").read_text())["provenance"]


def history(folder):
    return json_lines((folder / "metrics.jsonl").read_text())
