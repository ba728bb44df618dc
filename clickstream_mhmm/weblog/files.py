"""Reading files as text a block at a time."""

import gzip
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import polars as pl
import webencodings

from ..support.finding import Paths

Frame: TypeAlias = pd.DataFrame | pl.DataFrame
Source: TypeAlias = Paths | Frame
# It is told how many more bytes were read from the disk.
Advance: TypeAlias = Callable[[int], object]

BLOCK_BYTES = 8 << 20
MAX_LINE_BYTES = 1 << 20


def _byte_blocks(path: Path, size: int, advance: Advance) -> Iterator[bytes]:
    if not path.is_file():
        raise ValueError(f"{path} is a pipe or a device. Save its output to a file first.")
    try:
        with path.open("rb") as raw:
            stream = gzip.open(raw) if raw.peek().startswith(b"\x1f\x8b") else raw  # noqa: SIM115
            done = 0
            while chunk := stream.read(size):
                advance(raw.tell() - done)
                done = raw.tell()
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(
            f"{path} is a broken gzip file ({error}). Copy it again, or leave it out."
        ) from None


def _text_blocks(
    path: Path, size: int, advance: Advance = int, errors: str = "replace"
) -> Iterator[str]:
    """A plain or gzipped file as text."""
    ends_in_cr = None
    for text in webencodings.iter_decode(_byte_blocks(path, size, advance), "utf-8", errors)[0]:
        if ends_in_cr is None:
            ends_in_cr = "\n" not in text and "\r" in text[:-1]
        yield text.replace("\r", "\n") if ends_in_cr else text


def first_text(path: Path, size: int = 1 << 16) -> str:
    """The start of a file, to tell by it what the file holds."""
    return next(_text_blocks(path, size), "")


def read_text(path: Path, errors: str = "strict") -> str:
    """A whole file, with accented letters in one spelling."""
    try:
        return unicodedata.normalize("NFC", "".join(_text_blocks(path, BLOCK_BYTES, int, errors)))
    except UnicodeDecodeError:
        raise ValueError(
            f"{path} is not UTF-8 text. Save it again with the encoding UTF-8 (in Excel, as CSV "
            "UTF-8)."
        ) from None


def line_blocks(path: Path, advance: Advance) -> Iterator[pl.Series]:
    """The lines of a file, some thousands at a time; none for a block that ends no line.

    Of a line that is past the limit, only enough is held to show that it is.
    """
    unfinished = ""
    for text in _text_blocks(path, BLOCK_BYTES, advance):
        lines = split_lines(text)
        lines = pl.concat([unfinished + lines[:1], lines[1:]])
        n_whole = len(lines) if text.endswith("\n") else -1
        # Rotation can leave any number of NULs before a good line.
        unfinished = "".join(lines[n_whole:]).lstrip("\0")[: 2 * MAX_LINE_BYTES]
        yield lines[:n_whole]
    if unfinished:
        yield pl.Series([unfinished])


def split_lines(text: str) -> pl.Series:
    return pl.read_lines(text.encode()).to_series() if text else pl.Series(dtype=pl.String)
