import random

import pytest
import timm
import torch
from helpers import picture
from timm.scheduler import create_scheduler_v2

from find_hf import FindConfig
from find_hf.errors import UsageError
from find_hf.images.augment import degrade
from find_hf.methods import get_method
from find_hf.recipes import parse_overrides
from find_hf.recipes.backbone_names import BACKBONES, short_name
from find_hf.recipes.base import PhotometricSettings
from find_hf.training.finetune.optim import lr_factor

FIND = get_method("find")
MINE = 'extends = "quick"\nepochs = 7  # sept époques\n[noise]\nepsilon = 2e1\n'


def test_papers_schedule_is_timms():
    settings = FIND.recipe("paper", {"optimizer.warmup": 1 / 6}).optimizer
    optimizer = torch.optim.SGD([torch.zeros(1)], settings.lr)
    timms, _ = create_scheduler_v2(optimizer, "cosine", 30, warmup_epochs=5, step_on_epochs=False, updates_per_epoch=4)
    for step in range(120):
        timms.step_update(step)
        assert settings.lr * lr_factor(settings, step, 120) == pytest.approx(optimizer.param_groups[0]["lr"])


def test_the_table_of_backbones_is_timms():
    assert BACKBONES["clip-vit-b16"].timm == FindConfig().backbone
    for short, row in BACKBONES.items():
        assert timm.get_pretrained_cfg(row.timm).hf_hub_id == row.repo
        assert {short_name(name) for name in (short, row.timm, row.repo, f"hf-hub:{row.repo}")} == {short}
    assert short_name("resnet50") == "resnet50"


@pytest.mark.parametrize("step", ["blur", "greyscale", "grain", "jpeg", "webp"])
@pytest.mark.parametrize("name", ["paper", "robust"])
def test_both_trainers_have_each_photometric_step(name, step):
    values = PhotometricSettings(blur_sigma=(1, 2)).model_dump() | {step: 1}
    settings, image = FIND.recipe(name, {"augment": values}).augment, picture()
    first, again = (degrade(image, settings, random.Random(0)) for _ in range(2))
    assert first.tobytes() == again.tobytes() != image.tobytes() and (first.size, first.mode) == (image.size, "RGB")
    assert first.tobytes() == degrade(image, PhotometricSettings(**values), random.Random(0)).tobytes()


def test_paper_is_the_papers():
    paper = FIND.recipe("paper")
    assert (paper.optimizer.name, paper.optimizer.lr, paper.batch_size, paper.epochs) == ("sgd", 1e-4, 96, 30)
    assert (paper.noise.epsilon, paper.noise.kinds, paper.model["freeze"]) == (50, ("real",), 0)
    assert paper.augment.crop == "resized" and paper.augment.erase > 0
    assert [lr_factor(paper.optimizer, step, 30) for step in (0, 15, 30)] == pytest.approx([0.1, 0.5, 0])


@pytest.mark.parametrize("data", [MINE.encode(), MINE.encode("utf-8-sig"), MINE.replace("\n", "\r\n").encode()])
def test_a_recipe_as_editors_save_it(tmp_path, data):
    (tmp_path / "mine.toml").write_bytes(data)
    recipe = FIND.recipe(str(tmp_path / "mine.toml"), parse_overrides(["noise.kinds=[]", "model.backbone = resnet18"]))
    assert (recipe.name, recipe.epochs, recipe.noise.epsilon, recipe.noise.kinds) == ("mine.toml", 7, 20, ())
    assert (recipe.optimizer.name, recipe.model["backbone"]) == ("adamw", "resnet18")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (MINE.replace("epochs", "epoch").encode(), "epoch: unknown key"),
        (MINE.replace("epsilon", "sigma").encode(), "noise.sigma: unknown key"),
        (f"{MINE}[model]\nbakbone = 'x'".encode(), "model.bakbone: unknown key"),
        (MINE.replace("7", "0").encode(), "epochs: Input should be greater than 0"),
        (MINE.replace("2e1", "nan").encode(), "finite"),
        (MINE.replace("2e1", "0,5").encode(), "line 4"),
        (MINE.encode("utf-16"), "saved as UTF-8"),
        (b'extends = "mine.toml"', "extends itself"),
        (b'extends = "robust"\nepochs = 2', "epochs: unknown key.*`draws`"),
        (b'extends = "fast"', "paper, quick, robust"),
        (b'extends = "robust"\n[optimizer]\nlr = 0.1', "optimizer: unknown key"),
        (f"{MINE}[augment]\noff_grid = 0.5".encode(), "off_grid: unknown key"),
    ],
)
def test_a_wrong_recipe_names_the_cause(tmp_path, data, message):
    (tmp_path / "mine.toml").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        FIND.recipe(str(tmp_path / "mine.toml"))
