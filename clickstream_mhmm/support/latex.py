"""Tables as LaTeX that needs only ``graphicx``, and fits the page of a plain article."""

import re
import textwrap
import unicodedata
from itertools import starmap, zip_longest

import pandas as pd

from .frames import as_text, flattened

Lines = list[str]

_PAGE_LINES = 40  # in small type
_PAGE_WIDTH = 96  # in characters
_CELL_WIDTH = 44
_LABEL_WIDTH = 26
_NARROW_LABEL = 16
_COLUMN_GAP = 3
# The widths of cells and of the page that are tried, in turn, before a table is parted.
_TIGHTER = (24, _PAGE_WIDTH), (12, _PAGE_WIDTH), (6, _PAGE_WIDTH), (6, 116)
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
%s
\small
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
\begin{tabular}{%s}
\hline
%s\hline
%s\hline
\end{tabular}}
\end{table}
"""


def latex_tables(tables: dict[str, pd.DataFrame], label: str = "", lead: str = "") -> str:
    """Tables by caption, for ``\\input``, after a paragraph. The first has the ``label``."""
    floats: list[str] = []
    for caption, frame in tables.items():
        floats += _floats(frame, caption, "" if floats else label)
    for position in range(_WAITING_FLOATS, len(floats), _WAITING_FLOATS):
        floats[position] = "\\clearpage\n" + floats[position]
    paragraph = "".join(f"{{\\raggedright {_prose(line)}\\par}}\n" for line in lead.splitlines())
    text = paragraph + ("\\medskip\n" if lead else "") + "".join(floats)
    return _IF_KNOWN + text if r"\charor" in text else text


def _floats(frame: pd.DataFrame, caption: str, label: str) -> list[str]:
    """One float, or for a long or wide table several, which repeat its headers and row labels."""
    flat = flattened(frame)
    is_number = [dtype.kind in "iuf" for dtype in flat.dtypes]
    n_labels = flat.shape[1] - frame.shape[1] or min(1, flat.shape[1])  # else the first column
    layouts = (_layout(flat, n_labels, *widths) for widths in _TIGHTER)
    cells, headers, blocks = usual = _layout(flat, n_labels, _CELL_WIDTH, _PAGE_WIDTH)
    if len(blocks) > 1:  # broken lines, and then smaller type, are better than a table in parts
        cells, headers, blocks = next((one for one in layouts if len(one[2]) == 1), usual)

    def lines(row: list[list[str]], block: list[int]) -> list[str]:
        parts = [
            [_escaped(_signed(t) if is_number[c] and row is not headers else t) for t in row[c]]
            for c in block
        ]
        return [" & ".join(line) + " \\\\\n" for line in zip_longest(*parts, fillvalue="")]

    heading = f"\\caption{{{_prose(caption)}}}"
    floats = []
    heading += f"\\label{{{re.sub(r'[^A-Za-z0-9_:.-]', '-', label)}}}" if label else ""
    heading += r"\smallskip"
    for block in blocks:
        head = lines(headers, block) or ["\\\\\n"]
        body = [line for row in cells for line in lines(row, block)]
        sides = "".join("r" if is_number[c] else "l" for c in block) or "l"
        room = max(10, _PAGE_LINES - len(head) - len(caption) // 60)
        for start in range(0, len(body) or 1, room):
            floats.append(_FLOAT % (heading, sides, "".join(head), "".join(body[start:][:room])))
            heading = r"\tablename~\thetable, continued\par\smallskip"
    return floats


def _layout(
    flat: pd.DataFrame, n_labels: int, cell_width: int, page_width: int
) -> tuple[list[list[Lines]], list[Lines], list[list[int]]]:
    """The lines of each cell and of each header, and the columns of each part of the table."""

    def wrap(column: int, text: str) -> Lines:
        is_label = column < n_labels
        most = _LABEL_WIDTH if is_label and n_labels > 1 else _CELL_WIDTH
        least = max([_NARROW_LABEL if is_label else 0, *map(len, text.split())])
        return textwrap.wrap(text, min(most, max(cell_width, least)))

    cells = [list(starmap(wrap, enumerate(row))) for row in as_text(flat).to_numpy()]
    widths = []
    headers = []
    for column, name in enumerate(flat.columns):
        width = max((len(line) for row in cells for line in row[column]), default=0)
        word = max(map(len, name.split()), default=0)
        headers.append(textwrap.wrap(name, max(width, min(12, cell_width), min(word, 20))))
        widths.append(max([width, *map(len, headers[-1])]) + _COLUMN_GAP)
    blocks = [list(range(n_labels))]
    used = 0
    for column in range(n_labels, len(widths)):
        if used and used + widths[column] > max(_LEAST_ROOM, page_width - sum(widths[:n_labels])):
            blocks = [*blocks, list(range(n_labels))]
            used = 0
        blocks[-1].append(column)
        used += widths[column]
    return cells, headers, blocks


def _signed(number: str) -> str:
    return re.sub("^-", "−", number).replace("inf", "∞")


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
