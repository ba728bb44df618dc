"""Sessions click by click: a panel for each cluster or covariate level, and for each channel."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ..explore.common import row_shares
from ..models.mixture.model import Mixture
from ..models.profiles.tables import evenly_spaced, level_weights, with_weight
from ..sequences import MISSING, Array, Sequences
from ..support.checks import check_choice, check_whole
from ..support.words import counted
from .style import (
    FAINT,
    INK,
    WIDTH,
    add_keys,
    commonest_colours,
    even_grid,
    new_figure,
    styled,
    wrapped,
)

_ROWS = 1000  # of an index plot's panel: more than a printer can show
_MOST_CLICKS = 500
_ENDED = "white"
_UNSEEN = "#A0A0A0"


class _Layer(NamedTuple):
    """One channel. ``cells`` is (sessions, clicks): 1 + a place in the key; 0 after the end."""

    cells: NDArray[np.uint8]
    words: list[str]
    colours: list[str]

    def image(self, rows: NDArray[np.int64]) -> Array:
        """(rows, clicks, 4) the colours of some sessions."""
        return to_rgba_array([_ENDED, *self.colours])[self.cells[rows]]


@styled
def index_plot(
    sessions: Sequences,
    model: Mixture | None = None,
    *,
    by: str | None = None,
    hidden: bool = False,
    channels: Iterable[str] | None = None,
    clicks: int | None = None,
    sort: str = "start",
) -> Figure:
    """Each session as a line of colours, as thick as its weight, with like sessions together.

    Parameters
    ----------
    model, by : a panel for each cluster of the model, or for each level of this covariate.
    hidden : add the model's likeliest hidden paths, and sort by them.
    channels : the further channels to stack; by default the model's or, without one, all.
    clicks : how many to show; by default enough for 95% of the sessions, up to 500.
    sort : by the clicks from the ``"start"`` on or from the ``"end"`` back, or by ``"length"``.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["ABB", "AC", "BCA"]))
    >>> cm.plots.index_plot(sessions).savefig("sessions.png")
    """
    check_choice("sort", sort, ("start", "end", "length"))
    groups, layers = _prepared(sessions, model, by, hidden, channels, clicks)
    lengths = sessions.lengths[sessions.weights > 0]
    cells = np.dstack([layer.cells for layer in layers.values()])
    n_clicks = cells.shape[1]
    if sort == "end":
        backwards = lengths.clip(max=n_clicks)[:, None] - 1 - np.arange(n_clicks)
        cells = np.take_along_axis(cells, backwards[..., None], axis=1)
    keys = cells.reshape(len(cells), -1)
    order = _row_order(np.hstack([cells[..., -1], keys]) if hidden else keys)
    if sort == "length":
        order = order[np.argsort(-lengths[order], kind="stable")]

    def draw(axes: Axes, layer: _Layer, weights: Array) -> None:
        image = layer.image(order[evenly_spaced(weights[order], _ROWS)])
        extent = (0.5, n_clicks + 0.5, 0, 1)
        axes.imshow(image, extent=extent, aspect="auto", interpolation="none")
        axes.set_yticks([])

    return _panels(groups, layers, draw)


def index_image(sessions: Sequences, colours: dict[Any, str], rows: int, most_clicks: int) -> Array:
    """(rows, clicks, 4) one panel of `index_plot` as bare pixels, for a web page.

    Pages without a colour are pale grey. It sorts a sample, so it is quick at any size.
    """
    drawn = sessions[evenly_spaced(sessions.weights, 10 * rows)]
    clicks = min(int(np.quantile(drawn.lengths, 0.95)), most_clicks)
    layer = _layer(drawn, clicks, colours)
    return layer.image(_row_order(layer.cells)[5::10])


def _row_order(cells: NDArray[np.uint8]) -> NDArray[np.int64]:
    """The order of the rows, by their first column, then their second, and so on."""
    return np.argsort(cells.view(f"S{cells.shape[1]}")[:, 0], kind="stable")


@styled
def distribution_plot(
    sessions: Sequences,
    model: Mixture | None = None,
    *,
    by: str | None = None,
    hidden: bool = False,
    channels: Iterable[str] | None = None,
    clicks: int | None = None,
) -> Figure:
    """At each click, the shares of the pages among the sessions that are still going.

    A line gives the share that is still going. The arguments are those of `index_plot`.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["ABB", "AC", "BCA"]))
    >>> cm.plots.distribution_plot(sessions).savefig("sessions.png")
    """
    groups, layers = _prepared(sessions, model, by, hidden, channels, clicks)

    def draw(axes: Axes, layer: _Layer, weights: Array) -> None:
        cells = layer.cells[weights > 0]
        weights = weights[weights > 0]
        counts = np.array(
            [np.bincount(click, weights, len(layer.colours) + 1) for click in cells.T]
        )
        going = counts[:, 1:].sum(axis=1)
        edges = np.arange(len(going) + 1) + 0.5
        shares = np.pad(row_shares(counts[:, 1:]), [(0, 1), (0, 0)]).T
        axes.stackplot(edges, shares, step="post", colors=layer.colours, antialiased=False)
        if not cells.all():
            axes.stairs(going / weights.sum(), edges, baseline=None, color=INK, linewidth=1.2)
        axes.set(xlim=edges[[0, -1]], ylim=(0, 1), yticks=[0, 0.5, 1])
        axes.yaxis.set_major_formatter("{x:.0%}")

    note = "" if layers[""].cells.all() else "Line: the share of sessions still going"
    return _panels(groups, layers, draw, note)


def _prepared(
    sessions: Sequences,
    model: Mixture | None,
    by: str | None,
    hidden: bool,
    channels: Iterable[str] | None,
    clicks: int | None,
) -> tuple[pd.DataFrame, dict[str, _Layer]]:
    """Each session's weight in each panel, and the layers by title."""
    sessions = with_weight(sessions, model)
    if clicks is None:
        usual = np.quantile(sessions.lengths, 0.95, weights=sessions.weights, method="inverted_cdf")
        clicks = min(int(usual), _MOST_CLICKS)
    clicks = min(check_whole("clicks", clicks), int(sessions.lengths.max()))
    names = (model or sessions).channels if channels is None else channels
    shown = sessions if model is None else model.recoded(sessions)
    labels = {"": shown}
    for name in [names] if isinstance(names, str) else names:
        labels[name] = (shown if name in shown.channels else sessions).channel(name)
    if hidden:
        posterior, labels["hidden state"] = _hidden_paths(sessions, model, by is not None)
    layers: dict[str, _Layer] = {}
    for title, values in labels.items():
        used = sum(len(layer.colours) for layer in layers.values())
        layers[title] = _layer(values, clicks, commonest_colours(values.symbol_counts(), used))
    if by is not None:
        groups = level_weights(sessions, by).add_prefix(f"{by}: ")
    elif model is not None:
        weights = sessions.weights_in(posterior if hidden else model.predict_proba(sessions))
        groups = pd.DataFrame(weights, columns=map(model.cluster_name, model.clusters))
    else:
        groups = pd.DataFrame({"All sessions": sessions.weights})
    return groups.loc[:, groups.any()], layers


def _hidden_paths(
    sessions: Sequences, model: Mixture | None, are_mixed: bool
) -> tuple[Array, Sequences]:
    """Viterbi's clusters, as 0 or 1, and states: named with their cluster if panels mix them."""
    if model is None or not model.hidden:
        raise ValueError("Hidden paths need a hidden Markov model, such as fit_mhmm(…).model.")
    form = "{}: {}" if are_mixed and model.n_clusters > 1 else "{1}"
    names = [
        form.format(model.cluster_name(k), state)
        for k in model.clusters
        for state in model.states(k)
    ]
    codes, symbols = pd.factorize(pd.Index(names))
    best = model.viterbi(sessions)
    cluster = model.cluster_labels.get_indexer(best["cluster"])
    path = np.concatenate(best["path"].tolist())
    first = np.cumsum([0, *model.n_states])[cluster][sessions.session_of_click]
    return np.eye(model.n_clusters)[cluster], replace(
        sessions, codes=codes[first + path], symbols=symbols
    )


def _layer(sessions: Sequences, clicks: int, colours: dict[Any, str]) -> _Layer:
    """The first clicks of the sessions. Symbols that have no colour share a pale one."""
    names = wrapped(sessions.symbols)
    words = [names[symbol] for symbol in colours]
    shown = list(colours.values())
    numbers = pd.Index(colours, object).get_indexer([*sessions.symbols, None]) + 1
    if n_rare := sessions.symbol_counts().drop(list(colours)).gt(0).sum():
        words.append(counted(n_rare, "other"))
        shown.append(FAINT)
    numbers[numbers == 0] = len(shown)
    if MISSING in sessions.codes:
        words.append("not observed")
        shown.append(_UNSEEN)
        numbers[MISSING] = len(shown)
    cells = np.zeros((len(sessions), clicks), np.uint8)
    codes = sessions.codes[sessions.position_of_click < clicks]
    cells[np.arange(clicks) < sessions.lengths[:, None]] = numbers[codes]
    return _Layer(cells, words, shown)


def _panels(
    groups: pd.DataFrame,
    layers: dict[str, _Layer],
    draw: Callable[[Axes, _Layer, Array], None],
    note: str = "",
) -> Figure:
    """Groups abreast, in as many bands as they need; a band has a row for each layer."""
    bands, columns = even_grid(groups.shape[1], 4)
    depth = len(layers)
    stack_height = max(1.15 * depth, 2.6 if bands == 1 else 1.5)
    height = 0.4 + bands * (0.45 + stack_height)
    figure, grid = new_figure(bands * depth, columns, WIDTH, height, squeeze=False, sharey=True)
    stacks = np.hstack(np.vsplit(grid, bands)).T
    titles = wrapped(groups, 64 // columns)
    sizes = groups.sum()
    for (name, weights), stack in zip(groups.items(), stacks, strict=False):
        stack[0].set_title(
            f"{titles[name]}\n{sizes[name] / sizes.sum():.0%}, n = {sizes[name]:,.0f}", y=1
        )
        for axes, layer in zip(stack, layers.values(), strict=True):
            draw(axes, layer, weights.to_numpy())
            axes.locator_params("x", nbins=4, integer=True, min_n_ticks=1)
            axes.tick_params(labelsize=8, labelbottom=axes is stack[-1])
    for axes, title in zip(grid[:, 0], cycle(wrapped(layers, 16).values())):
        axes.set_ylabel(title, size=8)
    axes.set_xlabel("Position")
    for axes in stacks[len(sizes) :].flat:
        axes.remove()
    add_keys(
        figure,
        {
            title or note: zip(layer.words, layer.colours, strict=True)
            for title, layer in layers.items()
        },
    )
    return figure
