"""The machine's rate on large matrix products: the best that any library at hand reaches."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from .timing import Task, measure, repeat


def matrix_rate(device: torch.device, precision: str, seconds: float) -> float:
    """Operations per second in a product of two square matrices."""
    side = 2048 if device.type == "cpu" else 8192
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}[precision]
    left, right = (torch.randn(side, side, device=device).mul(8).to(dtype) for _ in range(2))
    products: list[Callable[[], object]] = [partial(torch._int_mm if precision == "int8" else torch.mm, left, right.T)]
    # PyTorch's own fp32 is slow on AMD's processors, and so is its int8 on any without VNNI.
    if device.type == "cpu" and precision == "fp32" and torch.backends.mkldnn.is_available():
        products.append(partial(torch.nn.functional.linear, left.to_mkldnn(), right.to_mkldnn()))
    if device.type == "cpu":
        products.append(_in_openvino(left.float().numpy(), right.float().numpy(), precision))
    tasks = [Task(partial(repeat, product, 1), 1) for product in products]
    measure(tasks, seconds / 4, 1)
    fastest = max(tasks, key=lambda task: task.rate)
    # A limit is the best moment. Among many short repeats, some escape a shared machine's other work.
    measure([fastest], seconds / 4, 24)
    return 2 * side**3 * max(fastest.rates)


def _in_openvino(left: np.ndarray, right: np.ndarray, precision: str) -> Callable[[], object]:
    from find_hf.storage import core, ov

    ops = ov.opset13
    parameter = ops.parameter(left.shape, np.float32)
    if precision == "int8":  # Without VNNI, only a convolution has a fast kernel.
        rounded = ops.fake_quantize(ops.unsqueeze(parameter, [0, 1]), *map(np.float32, (0, 255, 0, 255)), 256)
        kernel = ops.fake_quantize(right[..., None, None], *map(np.float32, (-127, 127, -127, 127)), 255)
        maps = ops.convolution(ops.transpose(rounded, [0, 3, 1, 2]), kernel, [1, 1], [0, 0], [0, 0], [1, 1])
        product = ops.squeeze(ops.transpose(maps, [0, 2, 3, 1]), [0, 1])
    else:
        product = ops.matmul(parameter, right, False, True)
    graph = ov.Model([product], [parameter])
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return partial(request.infer, [left], share_inputs=True, share_outputs=True)
