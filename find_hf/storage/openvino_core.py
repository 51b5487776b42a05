"""OpenVINO, and the one `Core` that this package uses.

On Linux each `Core` gives its thread a new stack for signal handlers, and puts the earlier stack back when it is freed.
If two are freed in the order they were made, that leaves a freed stack in place, and the next signal, such as Ctrl-C
or the end of a loader's worker, crashes the process. So there is one `Core`, which is never freed.
"""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from ..patches import import_openvino

ov = import_openvino()
core = ov.Core()
_first_inference, _has_inferred = threading.Lock(), threading.Event()


def never_free(thing: object) -> None:
    """Not even at exit, where a forked child would try to join threads that stayed in its parent."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


never_free(core)


@contextmanager
def inferring() -> Iterator[None]:
    """To hold during an inference. A process's first runs alone, since it sets up pybind11's link to NumPy.

    Two threads that do so together can wait for each other for ever, one holding the GIL and the other a guard.
    """
    with nullcontext() if _has_inferred.is_set() else _first_inference:
        yield
        _has_inferred.set()
