"""FIND's configuration. This file is copied into saved models, so it imports nothing from the package."""

from typing import Any, ClassVar

from transformers import PreTrainedConfig

FORMAT_VERSION = 4
DEFAULT_BACKBONE = "vit_base_patch16_clip_quickgelu_224.openai"


class FindConfig(PreTrainedConfig):
    """A timm backbone under a linear head with two classes: 0 is real and 1 is generated.

    Args:
        backbone: A timm model name. OpenAI's CLIP ViTs need the `quickgelu` variants.
        backbone_args: Further arguments of `timm.create_model`.
        backbone_source: Repository, file and revision of the weights that the backbone started from.
        feature_blocks: For a ViT, the blocks (counted from 1) whose class token and mean patch token feed the head.
            Later blocks are dropped. By default the head reads the backbone's pooled output.
        cascade: For a ViT, the fields of a `Cascade`: a head that reads two views and may stop early.
        calibration: How the operating point was set, and the curve from logits to a probability.
        provenance: The training record: data, recipe, seed and the choice of checkpoint. It is dropped, like
            `calibration`, once the weights change: see `records_find`.
        format_version: The version of the saved format.
    """

    model_type = "find"
    # What scoring and exporting ask of a model. The first: pixel values go straight into a timm backbone, whose
    # features feed a linear head. The second: its scores in bf16 have been measured against those in fp32.
    is_plain_classifier: ClassVar[bool] = True
    agrees_in_bf16: ClassVar[bool] = True

    def __init__(
        self,
        backbone: str = DEFAULT_BACKBONE,
        backbone_args: dict[str, Any] | None = None,
        backbone_source: dict[str, str] | None = None,
        feature_blocks: list[int] | None = None,
        calibration: dict[str, Any] | None = None,
        provenance: dict[str, Any] | None = None,
        format_version: int = FORMAT_VERSION,
        cascade: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise ValueError(f"This model has format version {format_version}. Upgrade find-hf to open it.")
        kwargs.setdefault("id2label", {0: "real", 1: "generated"})
        kwargs.setdefault("label2id", {name: int(index) for index, name in kwargs["id2label"].items()})
        super().__init__(**kwargs)
        self.backbone = backbone
        self.backbone_args = backbone_args or {}
        self.backbone_source = backbone_source
        self.feature_blocks = feature_blocks
        self.cascade = cascade
        self.calibration = calibration
        self.provenance = provenance
        self.format_version = format_version

    @property
    def exits_early(self) -> bool:
        """Whether the work that an image takes depends on the image."""
        return bool(self.cascade)

    @property
    def has_memory(self) -> bool:
        """Whether the head holds a summary of its training examples, with which it can be taught more."""
        return bool(self.cascade and self.cascade.get("sizes"))

    @property
    def blocks_read(self) -> list[list[int] | None]:
        """The blocks whose tokens feed the head: of each crop, of a cascade's whole view, and of a cascade's crop."""
        return [self.feature_blocks, *((self.cascade or {}).get(f"{view}_blocks") for view in ("whole", "crop"))]


FindConfig.register_for_auto_class()
