"""Reading files as text a block at a time."""

import gzip
import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import permutations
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


def without_copies(files: list[Path]) -> tuple[list[Path], list[str]]:
    """The files, less those whose content is all or the start of another's, and a note on those."""
    alike: dict[tuple[bytes, ...], list[Path]] = defaultdict(list)
    for file in files if len(files) > 1 else ():
        start = next(_byte_blocks(file, 1 << 14), b"")
        alike[tuple(re.findall(rb"(?m)^[^#\n].*", start)[:2])].append(file)
    copies: dict[Path, Path] = {}
    for group in (group for rows, group in alike.items() if rows):
        for whole, part in permutations(group, 2):
            if not copies.keys() & {whole, part} and _starts_with(whole, part):
                copies[part] = whole
    notes = [
        f"{part.name} is left out: {whole.name} holds the same lines."
        for part, whole in copies.items()
    ]
    return [file for file in files if file not in copies], notes


def _starts_with(whole: Path, part: Path) -> bool:
    blocks = _byte_blocks(whole, 1 << 16)
    return all(next(blocks, b"").startswith(block) for block in _byte_blocks(part, 1 << 16))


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
    path: Path, size: int | None = None, advance: Callable[[int], object] = int
) -> Iterator[str]:
    """A plain or gzipped file as text; ``advance`` is told the bytes read from disk."""
    chunks = _byte_blocks(path, size or BLOCK_BYTES, advance)
    ends_in_cr = None
    for text in webencodings.iter_decode(chunks, "utf-8")[0]:
        if ends_in_cr is None:
            ends_in_cr = "\n" not in text and "\r" in text[:-1]
        yield text.replace("\r", "\n") if ends_in_cr else text


def read_text(path: Path) -> str:
    """A whole file, with accented letters in one spelling."""
    return unicodedata.normalize("NFC", "".join(text_blocks(path)))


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
            lines, unfinished = lines[:-1], lines[-1].lstrip("\0")[: 2 * MAX_LINE_BYTES]
        yield lines
    if unfinished:
        yield pl.Series([unfinished])


def split_lines(text: str) -> pl.Series:
    return pl.read_lines(text.encode()).to_series() if text else pl.Series(dtype=pl.String)
