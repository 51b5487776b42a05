"""Every change that this package makes to another library, where that library has no public switch for it.

Each has a test in `tests/test_patches.py` that fails when the library changes, and an upper bound in `pyproject.toml`.
"""

import os
import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any


@cache
def open_files_in_pipelines() -> None:
    """Make transformers' `pipeline` open files as `detect` does, for our models alone.

    It would drop transparency and clip 16-bit greyscale before the image processor sees a file. Neither public way
    serves: a model that names a pipeline of its own loads only with `trust_remote_code`, and `register_pipeline` writes
    its code into every model that the task's pipeline saves, other people's too.
    """
    from transformers import ImageClassificationPipeline, ImageFeatureExtractionPipeline

    for pipeline in (ImageClassificationPipeline, ImageFeatureExtractionPipeline):
        pipeline.preprocess = _opening_files(pipeline.preprocess)


def _opening_files(stock: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(stock)
    def preprocess(self: Any, image: Any, *arguments: Any, **options: Any) -> Any:
        from PIL import Image

        from .images import open_image
        from .model.pixels_find import colour_info

        # By name, since `trust_remote_code` loads a model's own copy of the class.
        is_ours = any(kind.__name__ == "FindImageProcessor" for kind in type(self.image_processor).__mro__)
        if is_ours and (isinstance(image, Image.Image) or (isinstance(image, str) and os.path.isfile(image))):
            image = open_image(image).copy()  # A copy has no file whose tags could turn it a second time.
            image.info = colour_info(image)
        return stock(self, image, *arguments, **options)

    return preprocess


@cache
def tell_collators_their_purpose() -> None:
    """Make transformers' `Trainer` tell our collator whether a loader is for training. Other collators are left alone.

    It hands one collator to all its loaders, and neither that nor a callback is told which is being built.
    """
    from transformers import Trainer

    for name in ("get_train_dataloader", "get_eval_dataloader", "get_test_dataloader"):
        setattr(Trainer, name, _telling_collator(getattr(Trainer, name), training="train" in name))


def _telling_collator(stock: Callable[..., Any], training: bool) -> Callable[..., Any]:
    @wraps(stock)
    def get_dataloader(self: Any, *arguments: Any, **options: Any) -> Any:
        collator = self.data_collator
        if any(kind.__name__ == "NoiseAugmentingCollator" for kind in type(collator).__mro__):
            self.data_collator = collator.for_training() if training else collator.for_evaluation()
        try:
            return stock(self, *arguments, **options)
        finally:
            self.data_collator = collator

    return get_dataloader


def start_ray(address: str, **options: Any) -> None:
    """`ray.init`, without the API server of a new cluster.

    Even with the dashboard and usage reports off, that server asks cloud providers' metadata addresses where it is.
    """
    import ray
    from ray._private.node import Node

    stock = Node.start_api_server
    Node.start_api_server = lambda *_, **__: None
    try:
        ray.init(address, include_dashboard=False, **options)
    finally:
        Node.start_api_server = stock


def import_openvino() -> Any:
    """It reports to Google Analytics as it is imported, unless the package that does the sending seems missing.

    Its own way to opt out is a file in the user's home folder, which is not ours to write.
    """
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def reset_accelerate() -> None:
    """accelerate keeps the first precision of a process for good, and one process may run several jobs."""
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state()
