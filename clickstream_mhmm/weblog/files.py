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

BLOCK_BYTES = 8 << 20
MAX_LINE_BYTES = 1 << 20


def _byte_blocks(path: Path, size: int, advance: Callable[[int], object] = int) -> Iterator[bytes]:
    if not path.is_file():
        raise ValueError(f"{path} is a pipe or a device. Save its output to a file first.")
    try:
        with path.open("rb") as raw:
            stream = gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw  # noqa: SIM115
            done = 0
            while chunk := stream.read(size):
                advance(raw.tell() - done)
                done = raw.tell()
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(
            f"{path} is a broken gzip file ({error}). Copy it again, or leave it out."
        ) from None


def text_blocks(
    path: Path,
    size: int | None = None,
    advance: Callable[[int], object] = int,
    errors: str = "replace",
) -> Iterator[str]:
    """A plain or gzipped file as text; ``advance`` is told the bytes read from disk."""
    chunks = _byte_blocks(path, size or BLOCK_BYTES, advance)
    ends_in_cr = None
    for text in webencodings.iter_decode(chunks, "utf-8", errors)[0]:
        if ends_in_cr is None:
            ends_in_cr = "\n" not in text and "\r" in text[:-1]
        yield text.replace("\r", "\n") if ends_in_cr else text


def read_text(path: Path, errors: str = "strict") -> str:
    """A whole file, with accented letters in one spelling."""
    try:
        return unicodedata.normalize("NFC", "".join(text_blocks(path, errors=errors)))
    except UnicodeDecodeError:
        raise ValueError(
            f"{path} is not UTF-8 text. Save it again with that encoding (in Excel: CSV UTF-8)."
        ) from None


def line_blocks(path: Path, advance: Callable[[int], object] = int) -> Iterator[pl.Series]:
    """The lines of a file, some thousands at a time; none for a block that ends no line.

    Of a line that is past the limit, only enough is held to show that it is.
    """
    unfinished = ""
    for text in text_blocks(path, advance=advance):
        # Rotation can leave any number of NULs before a good line.
        if not (text := text if unfinished else text.lstrip("\0")):
            continue
        lines = split_lines(text)
        lines = pl.concat([unfinished + lines[:1], lines[1:]])
        unfinished = ""
        if not text.endswith("\n"):
            unfinished = lines[-1].lstrip("\0")[: 2 * MAX_LINE_BYTES]
            lines = lines[:-1]
        yield lines
    if unfinished:
        yield pl.Series([unfinished])


def split_lines(text: str) -> pl.Series:
    return pl.read_lines(text.encode()).to_series() if text else pl.Series(dtype=pl.String)
