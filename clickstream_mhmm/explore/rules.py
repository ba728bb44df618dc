"""Rules about pages seen together (thesis 2.2) or one after another (Blanc and Giudici 4)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..sequences import Sequences
from ..support.checks import check_share, check_whole
from .common import presence, total_weight
from .pattern_growth import PATTERN_LIMIT, ROUNDING, Limit, PatternTree, frequent_patterns

# mlxtend tries every split of every frequent set, at up to 1 kB per split.
MAX_SPLITS = 2_000_000
_SPLIT_LIMIT = Limit(f"{MAX_SPLITS:,} candidate rules", lambda n: (2**n - 2) / MAX_SPLITS)
MEASURES = ["support", "confidence", "lift", "leverage", "conviction"]


def association_rules(
    sessions: Sequences,
    min_support: float = 0.05,
    min_confidence: float = 0.3,
    *,
    consequent: Any = None,
    max_length: int | None = None,
) -> pd.DataFrame:
    """Rules X → y: sessions that hold all the pages X, in any order, also hold the page y.

    One row per rule, by falling support: ``antecedent`` (a tuple), ``consequent``, ``count``
    (weighted sessions with X and y), ``support`` (eq. 2.2), ``confidence`` (2.3), ``lift`` (2.4),
    ``leverage`` and ``conviction``. ``consequent`` keeps the rules that end in one page, and
    ``max_length`` caps the pages in a rule, y included. A missing click is no page.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["AB", "BA", "A", "C"]))
    >>> rules = cm.association_rules(sessions, min_support=0.5, consequent="B")
    >>> rules[["antecedent", "consequent", "support", "confidence"]].round(2)
      antecedent consequent  support  confidence
    0       (A,)          B      0.5        0.67
    """
    check_share("min_confidence", min_confidence, zero=True)
    # mlxtend's own searches take no weights.
    found, total = _frequent(sessions, min_support, max_length, shortest=2, ordered=False)
    labels = _objects(sessions.symbols)
    heads = range(len(labels)) if consequent is None else [sessions.code_of(consequent)]
    itemsets = list(map(frozenset, found.spelled(range(len(labels)))))
    rules = pd.DataFrame(columns=["antecedents", "consequents", *MEASURES])
    if itemsets:
        from mlxtend.frequent_patterns import association_rules as split_into_rules

        rules = split_into_rules(
            pd.DataFrame({"support": found.weight / total, "itemsets": itemsets}),
            min_threshold=min_confidence * ROUNDING,
            return_metrics=MEASURES,
        )
    rules = rules[rules["consequents"].isin([frozenset([head]) for head in heads])]
    count_of = dict(zip(itemsets, found.weight, strict=True))
    rows = [
        (tuple(labels[sorted(body)]), labels[min(head)], count_of[body | head], *measures)
        for body, head, *measures in rules.itertuples(index=False)
    ]
    table = pd.DataFrame(rows, None, ["antecedent", "consequent", "count", *MEASURES])
    return _commonest_first(table.astype(dict.fromkeys(MEASURES, float)))


def sequential_patterns(
    sessions: Sequences,
    min_support: float = 0.05,
    max_length: int | None = None,
    *,
    max_gap: int | None = None,
) -> pd.DataFrame:
    """Every ``pattern`` (a tuple of pages, in order) with its ``count`` and ``support``.

    A session counts once, however often it holds a pattern. ``max_gap`` is the most clicks
    from one page of a pattern to the next: any number by default, 1 for neighbours.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["AB", "ACB", "C"]))
    >>> cm.explore.sequential_patterns(sessions, min_support=0.6)["pattern"].tolist()
    [('A',), ('B',), ('C',), ('A', 'B')]
    """
    found, total = _frequent(sessions, min_support, max_length, shortest=1, max_gap=max_gap)
    patterns = _objects(found.spelled(sessions.symbols))
    return _commonest_first(
        pd.DataFrame({"pattern": patterns, "count": found.weight, "support": found.weight / total})
    )


def sequence_rules(
    sessions: Sequences,
    min_support: float = 0.05,
    max_length: int | None = None,
    *,
    min_confidence: float = 0.0,
    max_gap: int | None = None,
) -> pd.DataFrame:
    """Rules A → B → C: sessions that see A and later B go on to see C.

    One row per rule, by falling support: ``antecedent`` (a tuple), ``consequent``, ``count``
    (weighted sessions with the whole pattern), ``support``, ``confidence`` (over the sessions
    with the antecedent) and ``lift`` (confidence over the consequent's support). Rules are
    indirect by default, and direct with ``max_gap=1``. ``max_length`` counts the consequent too.
    A missing click matches no page, but counts towards a gap.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["ABAB", "ACB", "BA", "C"]))
    >>> rules = cm.sequence_rules(sessions, min_support=0.5, max_gap=1)
    >>> rules[["antecedent", "consequent", "count"]]
      antecedent consequent  count
    0       (B,)          A      2
    """
    check_share("min_confidence", min_confidence, zero=True)
    found, total = _frequent(sessions, min_support, max_length, shortest=2, max_gap=max_gap)
    single = found.parent < 0
    page_support = np.bincount(found.last[single], found.weight[single]) / total
    body = found.parent[~single]
    head = found.last[~single]
    count = found.weight[~single]
    confidence = count / found.weight[body]
    table = pd.DataFrame(
        {
            "antecedent": _objects(found.spelled(sessions.symbols))[body],
            "consequent": _objects(sessions.symbols)[head],
            "count": count,
            "support": count / total,
            "confidence": confidence,
            "lift": confidence / page_support[head],
        }
    )
    return _commonest_first(table[confidence >= min_confidence * ROUNDING])


def _frequent(
    sessions: Sequences,
    min_support: float,
    max_length: int | None,
    shortest: int,
    max_gap: int | None = None,
    ordered: bool = True,
) -> tuple[PatternTree, float]:
    """The frequent patterns, or sets if not ``ordered``, and the weight of all sessions."""
    total = total_weight(sessions)
    check_share("min_support", min_support)
    if max_length is not None:
        check_whole("max_length", max_length, shortest)
    if max_gap is not None:
        check_whole("max_gap", max_gap)
    rows = (sessions.codes, sessions.offsets)
    limit = PATTERN_LIMIT
    if not ordered:  # a set is a subsequence of a session's sorted pages
        pages = presence(sessions)
        rows = (pages.indices, pages.indptr)
        limit = _SPLIT_LIMIT
    found = frequent_patterns(*rows, sessions.weights, min_support, max_length, max_gap, limit)
    return found, total


def _objects(values: Sequence) -> NDArray[np.object_]:
    """A flat array, even when the values are tuples of one length."""
    return np.fromiter(values, object)


def _commonest_first(table: pd.DataFrame) -> pd.DataFrame:
    table = table.astype({"count": float})
    if (table["count"] % 1 == 0).all():
        table = table.astype({"count": np.int64})
    return table.sort_values("count", ascending=False, kind="stable", ignore_index=True)
