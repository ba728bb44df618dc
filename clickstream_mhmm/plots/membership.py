"""Pictures of how the covariates bear on cluster membership."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..models.fit.results import Fit
from .style import (
    ACCENT,
    MUTED,
    PALETTE,
    add_keys,
    cluster_titles,
    draw_intervals,
    even_columns,
    name_rows,
    new_figure,
    new_panels,
    stacked_bars,
    styled,
)


@styled
def coefficients(fit: Fit, level: float = 0.95) -> Figure:
    """Each term's log-odds of each cluster against the first, with its interval."""
    model = fit.model
    terms = model.coefficients.index[1:]
    if model.n_clusters < 2 or terms.empty:
        raise ValueError("Coefficients need two clusters or more, and a fit with covariates=[...].")
    table = fit.coefficient_table(level)
    rows = np.arange(len(terms))
    n = model.n_clusters - 1
    columns = even_columns(n, 3)
    figure, panels = new_panels(n, columns, 0.6 + 0.22 * len(terms), 0.3, sharey=True)
    titles = cluster_titles(model, 48 // columns)
    for k, axes in enumerate(panels, 1):
        own = table.loc[model.cluster_labels[k]].loc[terms]
        bounded = np.isfinite(own["standard_error"].to_numpy())
        own = own[bounded]
        draw_intervals(axes, rows[bounded], own["lower"], own["upper"], 0)
        axes.plot(own["estimate"], rows[bounded], "o", color=ACCENT, markersize=4)
        for row in rows[~bounded]:  # such an estimate is arbitrary, and would crush the scale
            axes.text(
                0.02,
                row,
                "no bound",
                transform=axes.get_yaxis_transform(),
                va="center",
                size=8,
                color=MUTED,
            )
        axes.set(title=titles[k], ylim=(len(terms) - 0.5, -0.5))
    name_rows(panels[0], terms)
    against = f"Log-odds against {titles[0]}".replace("\n", " ")
    figure.supxlabel(f"{against}, with {100 * level:g}% intervals", size=9)
    return figure


@styled
def predicted_shares(fit: Fit, covariate: str) -> Figure:
    """The clusters' shares over a covariate, from ``fit.predicted_shares``."""
    names = cluster_titles(fit.model, 24)
    shares = fit.predicted_shares(covariate).set_axis(names, axis="columns")
    colours = [PALETTE[k % len(PALETTE)] for k in fit.model.clusters]
    if fit.model.design.levels[str(covariate)] is not None:
        return stacked_bars(shares, colours, f"Predicted shares, by {covariate}")
    import seaborn as sns  # slow to load, and no other picture needs it

    figure, axes = new_figure()
    sns.lineplot(shares, palette=colours, dashes=False, legend=False, ax=axes)
    axes.set(ylabel="Predicted share", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    add_keys(figure, {"": zip(names, colours, strict=True)})
    return figure
