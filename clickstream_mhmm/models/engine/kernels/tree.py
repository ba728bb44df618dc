"""Sessions as prefix trees, so that a beginning that many share is computed once.

Sorted sessions are cut into chunks, each a small tree of its own. A chunk's forward values fit in
the processor's cache, and memory does not grow with the data.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import kernel

# Columns of the forest's arrays. A node's ANCHOR is the nearest node, itself or above it, at which
# the forward values are rescaled; the root, 0, where there is none.
PARENT, TOKEN, ANCHOR = range(3)
FIRST_CASE = 2  # an end has this in place of an anchor
FIRST_NODE, FIRST_END = range(2)

CHUNK_NODES = 512
_SORT_WORDS = 4  # sessions that still tie after so many 64-bit words merely share less


class Forest(NamedTuple):
    """A *node* is a proper prefix, an *end* a distinct session, a *case* an end with covariates.

    Node and end numbers count from the start of their chunk, where node 0 is the empty prefix.
    Within a chunk, nodes come by depth, so that neighbours do not wait for each other.
    """

    chunks: NDArray[np.int64]  # (n_chunks + 1, 2) FIRST_NODE, FIRST_END
    nodes: NDArray[np.uint32]  # (n_nodes, 3) PARENT, TOKEN, ANCHOR
    ends: NDArray[np.uint32]  # (n_ends + 1, 3) PARENT, TOKEN, FIRST_CASE
    case_pattern: NDArray[np.uint32]  # (n_cases,) row of the design matrix
    case_weight: NDArray[np.float64]  # (n_cases,)
    session_case: NDArray[np.int32]  # (n_sessions,) 0 for a session of weight zero
    widest: int  # the most nodes or ends in a chunk
    in_logarithms: bool  # for the slow sweeps that cannot underflow; every node is then an anchor


def build_forest(
    tokens: NDArray[np.int32],
    offsets: NDArray[np.int64],
    patterns: NDArray[np.int64],
    weights: NDArray[np.float64],
    rescale_every: int,
    in_logarithms: bool,
) -> Forest:
    """Index sessions of tokens ≥ 0, given each one's covariate pattern and weight."""
    bits = int(tokens.max() + 1).bit_length()
    n_words = min(_SORT_WORDS, -(-int(np.diff(offsets).max()) // (63 // bits)))
    keys = _sort_keys(tokens, offsets, bits, np.zeros((n_words, len(weights)), np.int64))
    order = np.lexsort([patterns, *keys] if patterns.any() else keys)
    chunks, nodes, depths, ends, *cases = _grow(
        tokens, offsets, patterns, weights, order[weights[order] > 0], rescale_every
    )
    sizes = np.diff(chunks, axis=0)
    _order_by_depth(chunks, nodes, depths, ends)
    return Forest._make([chunks, nodes, ends, *cases, int(sizes.max()), in_logarithms])


@kernel
def _sort_keys(tokens: Any, offsets: Any, bits: int, keys: Any) -> Any:
    """Pack each session's first tokens into words, the most significant word last."""
    per_word = 63 // bits
    n_words = len(keys)
    for session in range(len(offsets) - 1):
        click = offsets[session]
        for word in range(n_words):
            for place in range(min(per_word, offsets[session + 1] - click)):
                shift = bits * (per_word - 1 - place)
                keys[n_words - 1 - word, session] |= (np.int64(tokens[click]) + 1) << shift
                click += 1
    return keys


@kernel
def _grow(
    tokens: Any, offsets: Any, patterns: Any, weights: Any, order: Any, rescale_every: int
) -> Any:
    """Add sorted sessions one by one; each branches off the path of the one before."""
    chunks = np.empty((len(order) + 1, 2), np.int64)
    nodes = np.empty((len(tokens), 3), np.uint32)
    depths = np.empty(len(tokens), np.uint32)
    ends = np.empty((len(order) + 1, 3), np.uint32)
    case_pattern = np.empty(len(order), np.uint32)
    case_weight = np.empty(len(order))
    session_case = np.zeros(len(weights), np.int32)
    path = np.empty(len(tokens), np.uint32)
    n_chunks = n_nodes = n_ends = n_cases = root = first_end = last_start = last_length = 0
    for session in order:
        start = offsets[session]
        length = offsets[session + 1] - offsets[session]
        shared = 0
        while shared < min(length, last_length):
            if tokens[start + shared] != tokens[last_start + shared]:
                break
            shared += 1
        is_new = shared < max(length, last_length)
        if is_new:
            if n_chunks == 0 or max(n_nodes - root, n_ends - first_end) >= CHUNK_NODES:
                root = n_nodes
                first_end = n_ends
                shared = 0
                chunks[n_chunks, FIRST_NODE] = root
                chunks[n_chunks, FIRST_END] = first_end
                nodes[root] = depths[root] = path[0] = 0
                n_chunks = n_chunks + 1
                n_nodes = n_nodes + 1
            for depth in range(max(0, min(shared, last_length - 1)) + 1, length):
                parent = path[depth - 1]
                path[depth] = n_nodes - root
                above = nodes[root + parent, ANCHOR]
                anchor = path[depth] if depth % rescale_every == 0 else above
                nodes[n_nodes, PARENT] = parent
                nodes[n_nodes, ANCHOR] = anchor
                nodes[n_nodes, TOKEN] = tokens[start + depth - 1]
                depths[n_nodes] = depth
                n_nodes += 1
            ends[n_ends, PARENT] = path[length - 1]
            ends[n_ends, FIRST_CASE] = n_cases
            ends[n_ends, TOKEN] = tokens[start + length - 1]
            n_ends += 1
        if is_new or patterns[session] != case_pattern[n_cases - 1]:
            case_pattern[n_cases] = patterns[session]
            case_weight[n_cases] = 0.0
            n_cases += 1
        case_weight[n_cases - 1] += weights[session]
        session_case[session] = n_cases - 1
        last_start = start
        last_length = length
    chunks[n_chunks, FIRST_NODE] = n_nodes
    chunks[n_chunks, FIRST_END] = n_ends
    ends[n_ends, FIRST_CASE] = n_cases
    cases = case_pattern[:n_cases], case_weight[:n_cases], session_case
    return chunks[: n_chunks + 1], nodes[:n_nodes], depths, ends[: n_ends + 1], *cases


@kernel
def _order_by_depth(chunks: Any, nodes: Any, depths: Any, ends: Any) -> None:
    """Renumber each chunk's nodes in place, by a counting sort."""
    for chunk in range(len(chunks) - 1):
        root = chunks[chunk, FIRST_NODE]
        size = chunks[chunk + 1, FIRST_NODE] - root
        free = np.zeros(size + 1, np.int64)
        moved = np.empty(size, np.int64)
        for node in range(size):
            free[depths[root + node] + 1] += 1
        for depth in range(size):
            free[depth + 1] += free[depth]
        old = nodes[root : root + size].copy()
        for node in range(size):
            moved[node] = free[depths[root + node]]
            free[depths[root + node]] += 1
            new = nodes[root + moved[node]]
            new[PARENT] = moved[old[node, PARENT]]
            new[TOKEN] = old[node, TOKEN]
            new[ANCHOR] = moved[old[node, ANCHOR]]
        for end in range(chunks[chunk, FIRST_END], chunks[chunk + 1, FIRST_END]):
            ends[end, PARENT] = moved[ends[end, PARENT]]
