"""The data of the notebooks: the stand-in site, or a user's own logs, through one cleaning."""

from __future__ import annotations

import hashlib
import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..sequences import Sequences
from ..weblog.areas import AreaMap, Areas
from ..weblog.files import Paths
from ..weblog.loading import load_sessions, log_sessions, usable_covariates
from .standin import FOLDER, MODELLED_CLICKS, Visits, plant_visits, profile_names, true_model
from .standin_log import write_log

if TYPE_CHECKING:
    from ..models import MHMM

STAND_IN = "simulated stand-in"


@dataclass(frozen=True, eq=False)
class Truth:
    """The stand-in's model, the cluster of each modelled session, and each cluster's name."""

    model: MHMM
    cluster: pd.Series
    names: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Site:
    """All ``sessions``, and those of 2 to 20 clicks that the thesis has ``modelled``.

    The other fields are those of ``load_sessions``. Only the stand-in has a ``truth``.
    """

    sessions: Sequences
    modelled: Sequences
    source: str
    covariates: list[str]
    notes: list[str]
    funnel: pd.DataFrame | None
    area_map: AreaMap | None
    truth: Truth | None

    def __repr__(self) -> str:
        return (
            f"Site({self.source}: {len(self.sessions):,} sessions, {len(self.modelled):,} modelled)"
        )


def load_site(
    logs: Paths | None = None,
    areas: Areas = None,
    *,
    scale: float = 1.0,
    seed: int = 2023,
    timeout: float = 600,
    cache_dir: str | os.PathLike[str] | None = None,
) -> Site:
    """Clean ``logs``, or without them the stand-in's log, which is kept in ``cache_dir``."""
    visits = None if logs else plant_visits(scale, seed)
    if visits is None:
        loaded = load_sessions(logs or [], areas=areas, timeout=timeout)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            folder = cached_log(visits, Path(cache_dir or scratch))
            rules = areas or FOLDER / "areas.toml"
            loaded = log_sessions(folder, areas=rules, timeout=timeout, identifiers=True)
    sessions = loaded.sessions
    modelled = sessions.with_length(*MODELLED_CLICKS)
    if not len(modelled):
        raise ValueError(
            f"{loaded.source} has no session of 2 to 20 clicks. Give more data or a longer timeout."
        )
    truth = None
    if visits is not None:
        cluster_of = visits.sessions.covariates.groupby("client")["cluster"].first()
        cluster = modelled.covariates["client"].map(cluster_of).astype(np.int64).rename("cluster")
        truth = Truth(true_model(), cluster, profile_names())
        sessions = sessions.with_covariates(sessions.covariates.drop(columns="client"))
        modelled = sessions.with_length(*MODELLED_CLICKS)
    covariates, notes = usable_covariates(modelled, loaded.covariates)
    source = STAND_IN if truth else loaded.source
    notes = loaded.notes + notes
    return Site(
        sessions, modelled, source, covariates, notes, loaded.funnel, loaded.area_map, truth
    )


def cached_log(visits: Visits, cache_dir: Path) -> Path:
    """The folder of the raw log of some visits, written unless it is already there."""
    digest = hashlib.sha256(Path(__file__).with_name("standin_log.py").read_bytes())
    digest.update(b"".join(file.read_bytes() for file in sorted(FOLDER.glob("*.toml"))))
    digest.update(visits.times.tobytes() + visits.sessions.codes.tobytes())
    digest.update(visits.sessions.covariates.to_csv().encode())
    folder = cache_dir / f"standin-{visits.scale:g}-{visits.seed}-{digest.hexdigest()[:10]}"
    if not folder.is_dir():
        cache_dir.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_dir) as scratch:
            write_log(visits, Path(scratch) / "log")
            # Another notebook may have finished the same log first.
            with suppress(OSError):
                (Path(scratch) / "log").rename(folder)
    return folder
