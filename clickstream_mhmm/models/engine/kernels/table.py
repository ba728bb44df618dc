"""Each token's probability from the parameters, and the derivative carried back to them.

A cluster's table has ``n`` values in a row, one per state; ``engine.tokens`` describes the rows.
"""

from typing import Any

from . import helper
from .lanes import Pointer


@helper
def compute_rows(terms: Any, n: int, table: Pointer) -> None:
    """``table[out] += table[left] * table[right]`` for each term."""
    for term in range(len(terms)):
        out = terms[term, 0] * n
        left = terms[term, 1] * n
        right = terms[term, 2] * n
        for i in range(n):
            table[out + i] += table[left + i] * table[right + i]


@helper
def carry_back(terms: Any, n: int, table: Pointer, slope: Pointer) -> None:
    """The chain rule through the same terms, last to first."""
    for term in range(len(terms) - 1, -1, -1):
        out = terms[term, 0] * n
        left = terms[term, 1] * n
        right = terms[term, 2] * n
        for i in range(n):
            slope[left + i] += slope[out + i] * table[right + i]
            slope[right + i] += slope[out + i] * table[left + i]
