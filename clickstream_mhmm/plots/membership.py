"""Pictures of how the covariates bear on cluster membership."""

import numpy as np
from matplotlib.figure import Figure

from ..models.fit.results import Fit
from .rows import draw_intervals, row_panels, stacked_bars
from .style import (
    MUTED,
    add_keys,
    cluster_titles,
    new_figure,
    shortened,
    styled,
    symbol_colours,
)


@styled
def coefficients(fit: Fit, level: float = 0.95) -> Figure:
    """Each term's log-odds of each cluster against the first, with its interval."""
    model = fit.model
    terms = model.coefficients.index[1:]
    if model.n_clusters < 2 or terms.empty:
        raise ValueError("Coefficients need two clusters or more, and a fit with covariates=[...].")
    table = fit.coefficient_table(level)
    first, *titles = map(model.cluster_name, model.clusters)
    figure, panels = row_panels(terms, titles, abreast=3, margin=0.5)
    for axes, label in zip(panels, model.cluster_labels[1:], strict=True):
        own = table.loc[label].loc[terms].reset_index()
        # An estimate without a bound is arbitrary, and would crush the scale.
        is_bounded = np.isfinite(own["standard_error"])
        for row in own.index[~is_bounded]:
            place = axes.get_yaxis_transform()
            axes.text(0.02, row, "no bound", transform=place, va="center", color=MUTED)
        own = own[is_bounded]
        draw_intervals(axes, own["estimate"], own["lower"], own["upper"], 0)
    against = shortened(first, 48)
    figure.supxlabel(f"Log-odds against {against}, with {100 * level:g}% intervals", size=9)
    return figure


@styled
def predicted_shares(fit: Fit, covariate: str) -> Figure:
    """The clusters' shares over a covariate, from ``fit.predicted_shares``."""
    shares = fit.predicted_shares(covariate).set_axis(cluster_titles(fit.model), axis="columns")
    if fit.model.design.levels[str(covariate)] is not None:
        return stacked_bars(shares, f"Predicted shares, by {covariate}")
    import seaborn as sns  # slow to load, and no other picture needs it

    figure, axes = new_figure()
    colours = symbol_colours(shares)
    sns.lineplot(shares, palette=colours, dashes=False, legend=False, ax=axes)
    axes.set(ylabel="Predicted share", ylim=(0, 1))
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.grid(axis="y")
    add_keys(figure, {"": colours.items()})
    return figure
