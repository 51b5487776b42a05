"""Training any registered method on accelerate."""

from .job import Hardware, Job, train

__all__ = ["Hardware", "Job", "train"]
