"""Recipes: TOML files that say how a method is trained. Each trainer has its own type."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
