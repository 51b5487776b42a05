"""OpenVINO, and the one `Core` that this package uses.

On Linux each `Core` gives its thread a new stack for signal handlers, and puts the earlier stack back when it is freed.
If two are freed in the order they were made, that leaves a freed stack in place, and the next signal, such as Ctrl-C
or the end of a loader's worker, crashes the process. So there is one `Core`, which is never freed.
"""

import ctypes

from .no_telemetry import import_quietly

ov = import_quietly("openvino")
core = ov.Core()


def never_free(thing: object) -> None:
    """Not even at exit, where a forked child would try to join threads that stayed in its parent."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


never_free(core)
