"""Turning a PyTorch network into an OpenVINO graph."""

import warnings
from typing import Any

import torch
from torch import nn

from ..errors import ConversionError
from .openvino_core import ov


@torch.no_grad()
def trace(network: nn.Module, example: tuple[torch.Tensor, ...], shapes: list[list[int]]) -> Any:
    """An OpenVINO model whose inputs have these shapes, in which -1 is a free size."""
    try:
        with warnings.catch_warnings(action="ignore"):
            traced = torch.jit.trace(network, example, check_trace=False)
            return ov.convert_model(traced, example_input=example, input=list(map(ov.PartialShape, shapes)))
    except Exception as error:  # OpenVINO's front end has no common base class for its errors.
        raise ConversionError(f"OpenVINO cannot convert this model: {str(error).strip().splitlines()[0]}") from error
