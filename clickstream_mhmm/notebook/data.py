"""The data of a notebook: the user's own, or else the stand-in."""

import warnings
from pathlib import Path
from typing import Any

from ..support.finding import Paths
from ..support.results_folder import outside_draft
from ..weblog.areas import Areas
from ..weblog.loading import Loaded, load_sessions


def load_data(
    logs: Paths | None,
    areas: Areas,
    *,
    scale: float,
    seed: int,
    timeout: float | None,
    cache_dir: str | Path | None,
    reading: dict[str, Any] | None = None,
    goal: str = "",
    any_length: bool = False,
    progress: bool = False,
) -> Loaded:
    """``logs``, with ``reading`` as further arguments of ``load_sessions``, or the stand-in.

    As in a notebook's parameters, ``None`` is "not given", so no limit is ``timeout=math.inf``.
    The covariates suit the sessions of 2 to 20 clicks, unless those of ``any_length`` are wanted.
    """
    given: dict[str, Any] = {"areas": areas} | ({} if timeout is None else {"timeout": timeout})
    reading = reading or {}
    if not logs and not any(reading.values()):
        from ..thesis.site import load_site  # slow to import

        cache_dir = outside_draft(cache_dir) if cache_dir else None
        return load_site(scale=scale, seed=seed, cache_dir=cache_dir, **given)
    loaded = load_sessions(logs or [], goal=goal or None, progress=progress, **given, **reading)
    for note in loaded.notes if progress else ():
        warnings.warn(note, stacklevel=2)
    return loaded if any_length else loaded.with_modelled_covariates()
