"""Tables as LaTeX that needs only ``graphicx``, and fits the page of a plain article."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

import pandas as pd

from .frames import column_text, flattened

Lines = list[str]

_PAGE_LINES = 40  # in small type
_CELL_WIDTH = 44  # in characters
_NARROW_LABEL = 16
_WIDE_LABEL = 26  # for each of several
_COLUMN_GAP = 3
# The widths of cells and of the page that are tried in turn. Broken lines, and then smaller type,
# are better than a table in parts; if it must be parted, it gets the first widths again.
_WIDTHS = (44, 96), (24, 96), (12, 96), (6, 96), (6, 116), (44, 96)
_LEAST_ROOM = 70  # beside wide row labels: smaller type is better than a split row of estimates
_WAITING_FLOATS = 12  # LaTeX fails when too many wait for a page

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma"
_GREEK += " tau upsilon phi chi psi omega"
_MATH = dict(zip("αβγδεζηθικλμνξπρστυφχψω", _GREEK.split(), strict=True))
_MATH |= {"→": "to", "≤": "le", "≥": "ge", "ℓ": "ell", "∞": "infty"}
_SPELLINGS = (
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"−": "$-$", '"': r"\texttt{\char34}"}
    | {symbol: f"$\\{name}$" for symbol, name in _MATH.items()}
)
_ONLY_IN_T1 = "ĄąĘęĮįŲųǪǫÐðÞþĐđŊŋ«»‹›„‚˛"
# The first argument if this engine and preamble can set it, and otherwise the second.
_IF_KNOWN = r"""\DeclareRobustCommand\charor[2]{\ifdefined\Umathcode\iffontchar\font`#1#1\else#2\fi
\else\ifcsname u8:\detokenize{#1}\endcsname#1\else#2\fi\fi}
"""
_FLOAT = r"""\begin{table}[htbp]
\centering
%s\smallskip
\small
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
\begin{tabular}{%s}
\hline
%s\hline
%s\hline
\end{tabular}}
\end{table}
"""


def latex_tables(tables: dict[str, pd.DataFrame], label: str = "", lead: Iterable[str] = ()) -> str:
    """Tables by caption, for ``\\input``, after some lines. The first has the ``label``."""
    text = "".join(f"{{\\raggedright {_prose(line)}\\par}}\n" for line in lead)
    text += "\\medskip\n" if lead else ""
    label = label and f"\\label{{{re.sub(r'[^A-Za-z0-9_:.-]', '-', label)}}}"
    n_floats = 0
    for caption, frame in tables.items():
        heading = f"\\caption{{{_prose(caption)}}}{'' if n_floats else label}"
        for tabular in _tabulars(frame, _PAGE_LINES - len(caption) // 60):
            n_floats += 1
            text += _FLOAT % (heading, *tabular)
            text += "" if n_floats % _WAITING_FLOATS else "\\clearpage\n"
            heading = r"\tablename~\thetable, continued\par"
    return _IF_KNOWN + text if r"\charor" in text else text


class _Column:
    """The lines of a column's ``cells``, the header first, its ``width`` and its ``side``."""

    def __init__(self, values: pd.Series, width: int):
        texts = column_text(values)
        self.side = "r" if values.dtype.kind in "iuf" else "l"
        if self.side == "r":
            texts = [re.sub("^-", "−", text).replace("inf", "∞") for text in texts]
        cells = [_wrapped(text, width) for text in texts]
        self.cells = [_wrapped(str(values.name), max(_widest(*cells), min(12, width))), *cells]
        self.width = _widest(*self.cells) + _COLUMN_GAP


def _widest(*cells: Lines) -> int:
    return max(map(len, chain(*cells)), default=0)


def _wrapped(text: str, width: int) -> Lines:
    """A word is broken only if it is wider than any cell may be."""
    return textwrap.wrap(text, min(_CELL_WIDTH, max(width, _widest(text.split()))))


def _parts(frame: pd.DataFrame) -> list[list[_Column]]:
    """The columns of a table, in as few parts as fit the page. Each has the row labels."""
    flat = flattened(frame)
    n_labels = flat.shape[1] - frame.shape[1] or 1  # without an index, the first column
    columns = [values for _, values in flat.items()]
    for width, page in _WIDTHS:
        label_width = max(_NARROW_LABEL, width if n_labels == 1 else min(width, _WIDE_LABEL))
        labels = [_Column(one, label_width) for one in columns[:n_labels]]
        room = max(_LEAST_ROOM, page - sum(one.width for one in labels))
        parts: list[list[_Column]] = [[]]
        for column in (_Column(one, width) for one in columns[n_labels:]):
            if sum(one.width for one in [*parts[-1], column]) > room:
                parts.append([])
            parts[-1].append(column)
        if len(parts) == 1:
            break
    return [labels + part for part in parts]


def _tabulars(frame: pd.DataFrame, n_lines: int) -> Iterator[tuple[str, str, str]]:
    """The sides, head and body of one float, or of several for a long or wide table."""
    for part in filter(None, _parts(frame)):
        head, *rows = (
            [
                " & ".join(map(_escaped, line)) + " \\\\\n"
                for line in zip_longest(*row, fillvalue="")
            ]
            for row in zip(*(column.cells for column in part), strict=True)
        )
        body = list(chain(*rows))
        room = max(10, n_lines - len(head))
        for start in range(0, len(body) or 1, room):
            yield "".join(one.side for one in part), "".join(head), "".join(body[start:][:room])


def _prose(text: str) -> str:
    """Text as LaTeX, in which a line may break inside a very long word, such as a path."""
    pieces = re.split(r"(\S{25})(?=\S)", text)
    return r"\allowbreak{}".join(map(_escaped, pieces))


def _escaped(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", re.sub(r"\s+", " ", text))))


def _character(character: str) -> str:
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if character in _ONLY_IN_T1:
        return rf"{{\ifdefined\Umathcode\else\fontencoding{{T1}}\selectfont\fi {character}}}"
    if not character.isprintable():
        return ""
    if character <= "ÿ":
        return character
    bare = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    code = rf"[U+{ord(character):04X}]\allowbreak"
    return rf"\charor{{{character}}}{{{bare if bare.isalnum() else code}}}"
