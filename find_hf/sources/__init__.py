"""Where bytes come from: folders, archives, tables and the Hub. Scans and data sets share this one reader."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
