"""Sessions as tables: one row per session, and the path matrix."""

import re

import numpy as np
import pandas as pd
import polars as pl

from ..sequences import Channel, Sequences
from .tables.table import ARROW, CHANNEL_COLUMN, COVARIATE_SUFFIX, NOT_OBSERVED

MAX_CELLS = 250_000_000
_BLOCK = 50_000  # sessions whose clicks are held as text at one time
# The columns with a meaning of their own here, and those that an analysis adds.
_RESERVED = re.compile(r"session|clicks|weight|sequence|stays|cluster|profile|probability( \d+)?")


def session_table(sessions: Sequences) -> pd.DataFrame:
    """One row per session, which ``read_events`` reads back.

    After the covariates come ``clicks``, any ``weight``, ``sequence``, a ``sequence: NAME`` for
    each channel, and any ``stays``. A covariate of such a name gets " (covariate)" added.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists([["Home", "Info"], ["Home"]])
    >>> cm.session_table(sessions).to_dict("list")
    {'clicks': [2, 1], 'sequence': ['Home > Info', 'Home']}
    """
    starts = range(0, len(sessions) or 1, _BLOCK)
    paths = pl.concat(_paths(sessions[start : start + _BLOCK]) for start in starts)
    covariates = sessions.covariates

    def heading(name: str) -> str:
        is_length = name == "clicks" and covariates[name].tolist() == sessions.lengths.tolist()
        if is_length or not (_RESERVED.fullmatch(str(name)) or name in paths):
            return name
        while name in covariates:
            name += COVARIATE_SUFFIX
        return name

    table = covariates.rename(columns=heading).assign(clicks=sessions.lengths)
    if (sessions.weights != 1).any():
        table["weight"] = sessions.weights
    return table.assign(**paths.to_pandas().set_axis(table.index)).rename_axis("session")


def _paths(sessions: Sequences) -> pl.DataFrame:
    clicks = {"sequence": _texts(Channel(sessions.codes, sessions.symbols))}
    clicks |= {CHANNEL_COLUMN + name: _texts(one) for name, one in sessions.channels.items()}
    if sessions.stays is not None:
        seconds = pl.Series(sessions.stays, nan_to_null=True).cast(str)
        clicks["stays"] = seconds.str.strip_suffix(".0").fill_null("NA")
    return (
        pl.DataFrame(clicks)
        .group_by(pl.Series("session", sessions.session_of_click), maintain_order=True)
        .agg(pl.all().str.join(ARROW))
        .drop("session")
    )


def _texts(channel: Channel) -> pl.Series:
    # A label must not be taken for the arrow, or for half of one.
    labels = [f" {symbol} ".replace(ARROW, " › ")[1:-1] for symbol in channel.symbols]
    return pl.Series([NOT_OBSERVED, *labels]).gather(channel.codes + 1)


def path_matrix(sessions: Sequences, max_clicks: int | None = None) -> pd.DataFrame:
    """One row per session and one column per click, as in Table 2.3 of the thesis.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists([["Home", "Info"], ["Home"]])
    >>> cm.path_matrix(sessions).to_dict("list")
    {'click 1': ['Home', 'Home'], 'click 2': ['Info', nan]}
    """
    width = min(int(sessions.lengths.max(initial=0)), max_clicks or len(sessions.codes))
    if len(sessions) * width > MAX_CELLS:
        raise ValueError(
            f"A path matrix of {len(sessions):,} × {width:,} is past the limit of {MAX_CELLS:,} "
            "cells. Give max_clicks, or take fewer sessions."
        )
    shown = sessions.first_clicks(width)
    codes = np.full((width, len(sessions)), -1, np.int32)
    codes[shown.position_of_click, shown.session_of_click] = shown.codes
    dtype = pd.CategoricalDtype(list(sessions.symbols))
    columns = (pd.Categorical.from_codes(column, dtype=dtype) for column in codes)
    named = {f"click {number}": column for number, column in enumerate(columns, 1)}
    return pd.DataFrame(named, index=sessions.covariates.index)
