"""A FIND model as the graph that `OpenVinoRuntime` runs: from an image's views, as bytes, to logits or features."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from ...model.heads_find import doubt
from ...model.image_processing_find import FindImageProcessor
from ...model.tokens_find import embed
from ...storage.openvino_core import ov
from ...storage.tracing import trace
from ..optimising import fold_normalisation, prepare_for_inference

# Images whose doubt is above the floor go on to the next stage, so with this one they all do.
EVERY_STAGE = torch.tensor([-1.0])


class FromBytes:
    """It takes the model over: see `prepare_for_inference`."""

    def __init__(self, model: Any, processor: FindImageProcessor) -> None:
        self.normalise = fold_normalisation(model, processor)
        self.model: Any = prepare_for_inference(model, torch.device("cpu"), "fp32")

    def features(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model.features(self._stack(pixels))

    def graph(self, pixels: torch.Tensor, fixed_shapes: bool) -> Any:
        """Where the head decides which stages run, it is part of the graph, which then also takes a floor."""
        if not self.model.config.exits_early:
            return self._trace(self.features, pixels)
        return self._branching(0, pixels) if fixed_shapes else self._trace(self._logits, pixels, EVERY_STAGE)

    def _stack(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.normalise(pixels.float().permute(0, 3, 1, 2))[None]

    def _logits(self, pixels: torch.Tensor, floor: torch.Tensor) -> Any:
        return self.model.cascade.run(self.model.backbone, self.model.head, self._stack(pixels), floor)

    def _stage(self, stage: int, pixels: torch.Tensor, *carried: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Its logits and, unless it is the last, its doubt and what it carries over to the next."""
        vit, head, cascade = self.model.backbone, self.model.head, self.model.cascade
        tokens, *found = carried or [embed(vit, self._stack(pixels[:1])[0])]
        margin, tokens, features = cascade.step(vit, head, stage, tokens, found, self._stack(pixels[-1:])[0])
        rest = (doubt(margin, head.bounds[stage]), tokens, features) if stage < len(cascade.exits) else ()
        return head.logits(margin), *rest

    def _branching(self, stage: int, pixels: torch.Tensor, *carried: torch.Tensor) -> Any:
        """`Cascade.run` from this stage on. That empties the batch at an exit, where this takes a branch."""
        ops = ov.opset13
        results: list[torch.Tensor] = []
        own = self._trace(partial(self._stage, stage), pixels, *carried, results=results)
        logits, *rest = (result.input_value(0) for result in own.get_results())
        inputs = own.get_parameters()
        inputs.insert(1, floor := ops.parameter([1], ov.Type.f32))
        if not rest:
            return ov.Model([logits, ops.constant([0.0], ov.Type.f32).output(0)], inputs)
        later, (share, *passed) = self._branching(stage + 1, pixels, *results[2:]), rest
        stopping = ov.Model([ops.constant(value, ov.Type.f32) for value in ([[0.0, 0.0]], [1.0])], [])
        branch = ops.if_op(ops.greater(share, floor).output(0))
        branch.set_then_body(later)
        branch.set_else_body(stopping)
        for value, parameter in zip(
            [inputs[0].output(0), floor.output(0), *passed], later.get_parameters(), strict=True
        ):
            branch.set_input(value, parameter, None)
        later_logits, stopped = map(branch.set_output, later.get_results(), stopping.get_results())
        blend = ops.add(logits, ops.multiply(share, ops.subtract(later_logits, logits)))
        return ov.Model([blend.output(0), stopped], inputs)

    def _trace(self, function: Callable[..., Any], *inputs: torch.Tensor, results: list[Any] | None = None) -> Any:
        """`results` receives the function's, which saves running it again."""
        return trace(_Calling(self.model, function, results), inputs, [list(tensor.shape) for tensor in inputs])


class _Calling(nn.Module):
    """A function of a model, in the form that can be traced."""

    def __init__(self, model: nn.Module, function: Callable[..., Any], results: list[Any] | None) -> None:
        super().__init__()
        self.model, self.function, self.results = model, function, results

    def forward(self, *inputs: torch.Tensor) -> Any:
        found = self.function(*inputs)
        if self.results is not None:
            self.results[:] = found
        return found
