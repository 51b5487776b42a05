"""NPR (Tan et al., 2024): half a ResNet-50 on the differences between neighbouring pixels."""

import torch
from PIL import Image
from torch import nn

from find_hf.methods import Release
from find_hf.storage import Released, renamed

from .base import PROGAN_4, BaselineConfig, BaselineModel, BaselineOptions, register, require_resnet
from .processing import IMAGENET, BaselineImageProcessor, square_view

_SOURCE = "chuangchuangtan/NPR-DeepfakeDetection", "73cde1ced21291bfb504a2add2b53fbe99c4f433"
_RELEASES = [
    Release(name, *_SOURCE, path, digest, "progan", PROGAN_4)
    for name, path, digest in [
        ("npr", "NPR.pth", "2430d34a6d6a1143d46d4276a05536770b1a2a97"),
        ("npr-3090", "model_epoch_last_3090.pth", "f3efe21a3cb98da75b50451c3891ad0d2fa9fb2b"),
    ]
]
_NAMES = {
    "^conv1": "backbone.0",
    "^bn1": "backbone.1",
    "^layer1": "backbone.4",
    "^layer2": "backbone.5",
    "^fc1": "head",
}


def neighbour_residual(images: torch.Tensor) -> torch.Tensor:
    """Each pixel minus the top-left pixel of its 2 × 2 cell. A last odd row or column is dropped."""
    images = images[..., : images.shape[-2] // 2 * 2, : images.shape[-1] // 2 * 2]
    return images - images[..., ::2, ::2].repeat_interleave(2, -1).repeat_interleave(2, -2)


class NprConfig(BaselineConfig):
    model_type = "npr"
    residual_scale: float = 2 / 3


class NprForImageClassification(BaselineModel):
    config_class = NprConfig

    def assemble(self) -> None:
        resnet = self.backbone
        require_resnet(resnet, "npr")
        stem = nn.Conv2d(3, resnet.bn1.num_features, 3, stride=2, padding=1, bias=False)
        nn.init.kaiming_normal_(stem.weight, mode="fan_out", nonlinearity="relu")
        self.head = nn.Linear(resnet.feature_info[2]["num_chs"], 1)
        self.backbone = nn.Sequential(stem, resnet.bn1, resnet.act1, resnet.maxpool, resnet.layer1, resnet.layer2)

    def classify(self, pixel_values: torch.Tensor) -> torch.Tensor:
        residual = self.config.residual_scale * neighbour_residual(pixel_values)
        return self.head(self.backbone(residual).mean((2, 3)))


class Options(BaselineOptions):
    backbone: str = "resnet50"
    pretrained: bool = False


def build(options: Options) -> tuple[BaselineModel, BaselineImageProcessor]:
    backbone, fields = options.load(zero_init_last=False)
    model = NprForImageClassification(NprConfig(**fields), backbone)
    return model, square_view(options.image_size, padding="wrap", **IMAGENET)


def convert(released: Released) -> tuple[BaselineModel, BaselineImageProcessor]:
    model, _ = build(Options())
    released.load_into(model, renamed(released.weights, _NAMES))
    generator = released.identify(_RELEASES)
    if generator is None:
        raise released.refusal(
            "the authors resize images for their ProGAN weights and crop them for their GenImage weights, and the two "
            "look alike. Say which these are, with --trained-on progan or a GenImage subset, as in --trained-on sd14"
        )
    if generator == "progan":
        return model, square_view(256, squash=256, resample=Image.Resampling.BILINEAR, **IMAGENET)
    return model, square_view(224, padding="tile", **IMAGENET)


METHOD = register(NprForImageClassification, Options, build, convert, _RELEASES)
