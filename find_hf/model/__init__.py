"""FIND's configuration, model and processor, which are copied into saved models, and their registration."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
