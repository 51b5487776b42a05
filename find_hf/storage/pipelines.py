"""Importing this module makes transformers' `pipeline` open files as `detect` does, for our models alone.

It would drop transparency and clip 16-bit greyscale before the image processor sees a file. A model can name a pipeline
of its own, but then loads only with `trust_remote_code`. So the stock classes are replaced by subclasses.
"""

import os
from typing import Any

from PIL import Image
from transformers import pipelines

from ..images import open_image


class _OpensFiles:
    image_processor: Any

    def preprocess(self, image: Any, **options: Any) -> Any:
        # By name, since `trust_remote_code` loads a model's own copy of the class.
        is_ours = any(kind.__name__ == "FindImageProcessor" for kind in type(self.image_processor).__mro__)
        if is_ours and (isinstance(image, Image.Image) or (isinstance(image, str) and os.path.isfile(image))):
            image = open_image(image).copy()  # A copy has no file whose tags could turn it a second time.
            image.info = {}
        return super().preprocess(image, **options)  # type: ignore[misc]


class ImageClassificationPipeline(_OpensFiles, pipelines.ImageClassificationPipeline):
    pass


class ImageFeatureExtractionPipeline(_OpensFiles, pipelines.ImageFeatureExtractionPipeline):
    pass


# Not by `register_pipeline`, which would write this code into every model that such a pipeline saves.
pipelines.SUPPORTED_TASKS["image-classification"]["impl"] = ImageClassificationPipeline
pipelines.SUPPORTED_TASKS["image-feature-extraction"]["impl"] = ImageFeatureExtractionPipeline
