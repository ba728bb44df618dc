"""The steps that held-out prediction adds to a search that BIC has guided."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..refitting import Refits
from .candidates import Candidate
from .finalists import MEMORY, Finalists
from .growth import STEPS_AHEAD, Growth, Step
from .results import Fits


def challenge(growth: Growth, refits: Refits) -> None:
    """Fit further candidates, for as long as one of them could change the choice."""
    while True:
        finalists = Finalists(Fits(growth.fits()), refits, growth.executor, growth.bar)
        steps = [*_more_chains(finalists, growth.is_small), *_more_states(finalists)]
        if not growth.take_new([*steps, *_fewer_clusters(finalists)], must_win=True):
            return


def _more_chains(finalists: Finalists, is_small: bool) -> Iterator[Step]:
    """BIC charges too much for chains, so they go on while the last step clearly gained."""
    chains: list[Any] = [key for key in finalists.ranked if key != MEMORY]
    leader, *others = (c for c in chains if not c.hidden)
    smaller = [c for c in others if c.n_clusters < leader.n_clusters]
    if smaller and (gain := finalists.lead(leader, smaller[0])).is_clear:
        can_win = STEPS_AHEAD * gain.mean > finalists.lead(finalists.top(chains), leader).mean
        # On large data prediction improves without end, long after the clusters have dissolved.
        if can_win and (is_small or finalists.is_firm(leader) or finalists.is_firm(smaller[0])):
            yield leader, leader.long_steps()[0]


def _more_states(finalists: Finalists) -> Iterator[Step]:
    """Before groups are reported, one hidden model grows for as long as it could catch up."""
    choice = finalists.simplest(finalists.ranked)
    if finalists.n_clusters[choice] > 1:
        leader: Any = finalists.hidden_single
        own = (c for c in finalists.fits if c.track == leader.track)
        smaller = (finalists.expected[c] for c in own if c.structure < leader.structure)
        gain = finalists.expected[leader] - max(smaller, default=-np.inf)
        if STEPS_AHEAD * gain > finalists.mean[choice] - finalists.expected[leader]:
            yield leader, leader.long_steps()[-1]


def _fewer_clusters(finalists: Finalists) -> Iterator[Step]:
    """One cluster fewer than the best firm split, and than the next better ones that dissolve."""
    split = finalists.simplest(finalists.splits)
    top = finalists.top(finalists.splits)
    better: list[Any] = finalists.splits[: finalists.splits.index(top) if top else None]
    sizes = {(c.hidden, c.n_clusters) for c in finalists.fits}
    sources: list[Any] = [split] if split else []
    for hidden in False, True:
        own = [c for c in better if c.hidden == hidden]
        sources += sorted(own, key=lambda c: c.n_clusters)[:1]
    for source in sources:
        target: Candidate = source.sized(source.structure[1:])
        if (target.hidden, target.n_clusters) not in sizes:
            yield source, target
