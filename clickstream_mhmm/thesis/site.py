"""The stand-in site, whose simulated log goes through the same cleaning as a real one."""

import hashlib
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..models import MHMM
from ..support.results_folder import sha256
from ..support.words import with_size
from ..weblog.areas import Areas
from ..weblog.loading import Loaded, log_sessions
from ..weblog.recipe import DEFAULT_TIMEOUT
from .standin import FOLDER, PROFILES, Visits, plant_visits, true_model
from .standin_log import write_log

STAND_IN = "simulated stand-in"


@dataclass(frozen=True, eq=False)
class Truth:
    """The stand-in's model, the cluster of each modelled session, and the thesis's name and
    number for each cluster."""

    model: MHMM
    cluster: pd.Series
    names: tuple[str, ...]
    numbers: tuple[int, ...]


def load_site(
    *,
    areas: Areas = None,
    scale: float = 1.0,
    seed: int = 2023,
    timeout: float | None = DEFAULT_TIMEOUT,
    cache_dir: str | os.PathLike[str] | None = None,
) -> Loaded:
    """The stand-in's sessions and their ``truth``. Its log is kept in ``cache_dir``."""
    visits = plant_visits(scale, seed)
    with tempfile.TemporaryDirectory() as scratch:
        files = cached_log(visits, Path(cache_dir or scratch))
        rules = areas or FOLDER / "areas.toml"
        site = log_sessions(files, areas=rules, timeout=timeout, identifiers=True)
    site = replace(site, source=with_size(STAND_IN, scale), paths=[]).with_modelled_covariates()
    cluster_of = visits.sessions.covariates.groupby("client").cluster.first()
    cluster = site.modelled.covariates.client.map(cluster_of).astype(int).rename("cluster")
    sessions = site.sessions.with_covariates(site.sessions.covariates.drop(columns="client"))
    truth = Truth(true_model(), cluster, tuple(PROFILES["name"]), tuple(PROFILES.index + 1))
    return replace(site, sessions=sessions, truth=truth)


def cached_log(visits: Visits, cache_dir: Path) -> list[Path]:
    """The files of the raw log of some visits, written unless they are all there and whole."""
    sources = [*Path(__file__).parent.glob("standin*.py"), *FOLDER.glob("*.toml")]
    text = sha256(*sorted(sources)) + np.__version__ + visits.sessions.covariates.to_csv()
    key = hashlib.sha256(text.encode() + visits.sessions.codes.tobytes()).hexdigest()
    folder = cache_dir / f"standin-{visits.scale:g}-{visits.seed}-{key[:10]}"
    files = sorted(folder.glob("u_ex*.log.gz"))
    checksums = folder / ".checksums"
    if not (files and checksums.is_file() and checksums.read_text() == sha256(*files)):
        folder.mkdir(parents=True, exist_ok=True)
        # Each file arrives whole, since another notebook may be reading the same log.
        with tempfile.TemporaryDirectory(dir=cache_dir) as scratch:
            files = [file.replace(folder / file.name) for file in write_log(visits, Path(scratch))]
        checksums.write_text(sha256(*files))
    return files
