"""Visitor profiles from raw web logs, by mixture hidden Markov models.

Names load on first use, so that reading a log never waits for Numba, nor a fit for Polars.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
