"""Pictures of people: types of visitor, and the moves in which known groups differ."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..explore.groups import GroupComparison
from ..models.profiles.types import VisitorTypes
from ..sequences import Sequences
from .graphs import Link, draw_ring
from .paths import index_plot
from .rows import stacked_bars
from .style import (
    FAINT,
    add_keys,
    cluster_titles,
    new_panels,
    styled,
)

_MORE = "#0072B2"
_LESS = "#D55E00"
_MOST_GROUPS = 6
_MOST_MOVES = 10  # in one panel


@styled
def type_mixes(types: VisitorTypes) -> Figure:
    """How the sessions of each type of visitor divide among the clusters."""
    mix = types.mix.set_axis(cluster_titles(types.model), axis="columns")
    mix.index = [f"Type {t} ({share:.0%} of visitors)" for t, share in types.shares.items()]
    return stacked_bars(mix, "Each type's sessions, by cluster")


def type_histories(types: VisitorTypes) -> Figure:
    """Each returning visitor as a line of their sessions over time, in the panel of their type.

    A session has the colour of its likeliest cluster, judged alone so that no type is flattered.
    Without a covariate ``start``, the sessions count as being in order.
    """
    sessions = types.sessions
    owner = pd.Series(sessions.visitors)
    order = np.lexsort([sessions.covariates.get("start", owner).rank(), owner])
    offsets = np.append(0, np.bincount(owner).cumsum())
    clusters = types.model.predict_proba(sessions).to_numpy().argmax(axis=1)
    covariates = {"Type": types.posterior[order[offsets[:-1]]].argmax(axis=1)}
    visitors = Sequences(clusters[order], offsets, cluster_titles(types.model), None, covariates)
    returning = visitors.with_length(min(2, visitors.lengths.max()))
    figure = index_plot(returning, by="Type", sort="length")
    for axes in filter(Axes.get_xlabel, figure.axes):
        axes.set_xlabel("The visitor's sessions")
    return figure


@styled
def difference_graph(result: GroupComparison, alpha: float = 0.05) -> Figure:
    """The moves whose adjusted p-value is under ``alpha``, with their differences in points.

    A panel shows one group against the others, and all panels share one layout. The number in a
    node is the difference in staying there. Up to six groups are drawn, each with its ten
    clearest moves.
    """
    clear = result.differences[result.differences["p_value"] < alpha]
    clearest = list(clear["group"].unique()[:_MOST_GROUPS])
    drawn = clear[clear["group"].isin(clearest)].groupby("group", sort=False).head(_MOST_MOVES)
    groups = [group for group in result.sizes.index if group in clearest]
    shown = result.differences if result.differences["from"].nunique() <= 8 else drawn
    pages = sorted({*shown["from"], *shown["to"]}, key=str)
    abreast = 2 if len(groups) > 1 and len(pages) <= 8 else 1
    titles = [f"{result.sizes.index.name}: {group}" for group in groups]
    nothing = f"No single move differs clearly (overall p = {result.p_value:.2g})"
    figure, panels = new_panels(titles or [nothing], 5.5 - 1.4 * abreast, abreast)
    panels[0].axis("off")
    widest = drawn["difference"].abs().max()
    for axes, group in zip(panels, groups, strict=False):
        own = drawn[drawn["group"] == group]
        links = []
        stays = [""] * len(pages)
        for *move, gap in own[["from", "to", "difference"]].itertuples(index=False):
            source, target = map(pages.index, move)
            label = f"{100 * gap:+.{int(abs(gap) < 0.0095)}f}"
            if source == target:
                stays[source] = label
            else:
                width = 0.6 + 3 * abs(gap) / widest
                links.append(Link(source, target, width, _MORE if gap > 0 else _LESS, label=label))
        draw_ring(axes, pages, links, dict.fromkeys(pages, FAINT), stays)
        counts = f"{len(own)} of {(clear['group'] == group).sum()} clear differences"
        axes.set_title(f"{axes.get_title('left')}\n{counts}")
    keys = [("likelier than in the other groups", _MORE), ("less likely", _LESS)]
    add_keys(figure, {"Percentage points; in a node, of staying": keys})
    return figure
