"""Titled tables that print as text in a terminal, as HTML in Jupyter, and as LaTeX."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from .atomic import replacing
from .frames import p_value, rounded
from .latex import latex_tables

_SHOWN: dict[str, Any] = {"float_format": rounded, "formatters": {"p_value": p_value}}
_SHOWN |= {"max_rows": 60, "max_cols": 60, "na_rep": ""}


@dataclass(frozen=True, eq=False)
class Summary:
    """What a result shows: some opening ``lines``, and then ``tables`` under their titles."""

    lines: tuple[str, ...]
    tables: dict[str, pd.DataFrame]

    def __repr__(self) -> str:
        tables = [f"{title}\n{table.to_string(**_SHOWN)}" for title, table in self.tables.items()]
        return "\n\n".join(["\n".join(self.lines), *tables])

    def _repr_html_(self) -> str:
        from .templating import part  # only Jupyter should wait for Jinja2

        tables = {title: table.to_html(**_SHOWN, border=0) for title, table in self.tables.items()}
        return part("summary", self.lines, tables)


class Summarised:
    """A result that shows as its ``_summary``."""

    def _summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()


def to_latex(
    result: pd.DataFrame | pd.Series | Summary | Summarised,
    path: str | Path | None = None,
    caption: str = "",
    label: str = "",
) -> str:
    """A table, or all that a result shows, as LaTeX to input; also written to any ``path``.

    The ``caption`` stands before the titles of a result's tables, and the first has the ``label``.

    Examples
    --------
    >>> import pandas as pd
    >>> import clickstream_mhmm as cm
    >>> table = pd.DataFrame({"share": [0.25, 0.75]}, ["blog", "shop"])
    >>> "shop & 0.750" in cm.to_latex(table, "shares.tex", "Shares of the clicks", "tab:shares")
    True
    """
    if isinstance(result, pd.DataFrame | pd.Series):
        result = Summary((), {"": pd.DataFrame(result)})
    if isinstance(result, Summarised):
        result = result._summary()
    if not isinstance(result, Summary):
        raise TypeError(f"Expected a table or a result with tables; got {type(result).__name__}.")
    tables = {f"{caption} {title}".strip(): table for title, table in result.tables.items()}
    text = latex_tables(tables, label, result.lines)
    if path is not None:
        with replacing(path) as partial:
            partial.write_text(text, encoding="utf-8")
    return text
