"""CNNSpot (Wang et al., 2020): a ResNet-50 on the image, trained with blur and JPEG."""

from find_hf.storage import Released, renamed

from .base import BaselineConfig, BaselineModel, BaselineOptions, feature_width, one_logit, register
from .processing import IMAGENET, BaselineImageProcessor, square_view

# From torchvision's ResNet with one output.
RESNET_NAMES = {"^": "backbone.", r"^backbone\.fc\.": "head."}


class CnnSpotConfig(BaselineConfig):
    model_type = "cnnspot"


class CnnSpotForImageClassification(BaselineModel):
    config_class = CnnSpotConfig

    def assemble(self) -> None:
        self.head = one_logit(feature_width(self.backbone))


class Options(BaselineOptions):
    backbone: str = "resnet50.tv_in1k"


def build(options: Options) -> tuple[BaselineModel, BaselineImageProcessor]:
    backbone, fields = options.load()
    model = CnnSpotForImageClassification(CnnSpotConfig(**fields), backbone)
    return model, square_view(options.image_size, padding="constant", **IMAGENET)


def convert(released: Released) -> tuple[BaselineModel, BaselineImageProcessor]:
    model, processor = build(Options(pretrained=False))
    released.load_into(model, renamed(released.weights, RESNET_NAMES))
    return model, processor


METHOD = register(CnnSpotForImageClassification, Options, build, convert)
