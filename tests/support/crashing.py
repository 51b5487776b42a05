"""Work for a worker process, which imports this module by name."""

import os
import signal
import sys


def crash_on_red(image):
    if image.getpixel((0, 0)) == (255, 0, 0):
        os.kill(os.getpid(), signal.SIGKILL)
    print("A decoder may print.")
    return os.getpid(), "torch" in sys.modules


def inputs_unless_red(to_inputs, image, framing):
    crash_on_red(image)
    if image.getpixel((0, 0)) == (0, 0, 255):
        raise KeyError("a caption from the file")
    return to_inputs(image, framing)
