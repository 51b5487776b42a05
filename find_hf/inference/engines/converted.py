"""What the conversion for OpenVINO and the engine that runs its result agree on."""

GRAPH_FILE, HEAD_FILE, SETTINGS_FILE = "graph.xml", "head.safetensors", "settings.json"
# A change to any of these could change the converted model.
SOURCES = (
    "model/*.py",
    "storage/tracing.py",
    "inference/optimising.py",
    "inference/engines/conversion.py",
    "inference/engines/quantising.py",
)
