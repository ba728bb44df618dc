"""The thesis made runnable: its stand-in site, its Monte Carlo study, and a study of criteria."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
