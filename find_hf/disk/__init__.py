"""Writing to disk safely while other processes do, and while this one may be killed."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
