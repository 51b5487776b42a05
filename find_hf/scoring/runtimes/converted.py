"""What the conversion for OpenVINO and the runtime that runs its result agree on."""

GRAPH_FILE, HEAD_FILE, SETTINGS_FILE = "graph.xml", "head.safetensors", "settings.json"
# For int8: an image's pixels, and PyTorch's logits for them.
CHECK_FILE = "check.safetensors"
# A change to any of these could change the converted model.
SOURCES = (
    "model/*.py",
    "storage/tracing.py",
    "scoring/optimising.py",
    "scoring/rounding.py",
    "scoring/runtimes/conversion.py",
    "scoring/runtimes/networks.py",
)
