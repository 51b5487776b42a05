"""The published detectors that FIND is compared with. Importing this package registers them with the Auto classes."""

from find_hf.patches import open_files_in_pipelines

from . import cnnspot, commfor, dire, f3net, fatformer, ferretnet, gramnet, lare2, npr, rine, spec, univfd  # noqa: F401

open_files_in_pipelines()
