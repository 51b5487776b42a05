"""Community Forensics (Park and Owens, 2025): a small ViT, fine-tuned on the images of thousands of generators."""

from PIL import Image
from pydantic import PositiveInt

from find_hf.methods import Release
from find_hf.storage import Released, renamed

from .base import BaselineConfig, BaselineModel, BaselineOptions, feature_width, one_logit, register
from .processing import IMAGENET, BaselineImageProcessor, square_view

_RELEASES = [
    Release(
        "commfor",
        "OwensLab/commfor-model-384",
        "6076002bf0d9dd37537f965ee2f06f826c333b61",
        "model.safetensors",
        "b89f36275f3bf5e2b040eee36597a8f19db051bff9a473a9cf7b2466284fb387",
        generator="",
        data="Community Forensics: thousands of generators",
    )
]


class CommForConfig(BaselineConfig):
    model_type = "commfor"


class CommForForImageClassification(BaselineModel):
    config_class = CommForConfig

    def assemble(self) -> None:
        self.head = one_logit(feature_width(self.backbone))


class Options(BaselineOptions):
    backbone: str = "vit_small_patch16_384.augreg_in21k_ft_in1k"
    image_size: PositiveInt = 384


def build(options: Options) -> tuple[BaselineModel, BaselineImageProcessor]:
    """The authors scale the shorter side to 440 px for their crop of 384, and to 256 for 224."""
    backbone, fields = options.load(img_size=options.image_size)
    resizing = {"size": {"shortest_edge": options.image_size * 440 // 384}, "resample": Image.Resampling.BILINEAR}
    processor = square_view(options.image_size, do_resize=True, resize_whole=True, **resizing, **IMAGENET)
    return CommForForImageClassification(CommForConfig(**fields), backbone), processor


def convert(released: Released) -> tuple[BaselineModel, BaselineImageProcessor]:
    patches = released.shape("vit.pos_embed", 3)[1] - 1
    released.identify(_RELEASES)
    model, processor = build(Options(pretrained=False, image_size=224 if patches == 14**2 else 384))
    released.load_into(model, renamed(released.weights, {r"^vit\.head": "head", r"^vit": "backbone"}))
    return model, processor


METHOD = register(CommForForImageClassification, Options, build, convert, _RELEASES)
