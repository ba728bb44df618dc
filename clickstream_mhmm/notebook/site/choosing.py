"""The fit that a report shows: the search's choice, or the kind that the user asks for."""

from typing import Any

from ...models import Fit, Selection, select_mhmm, select_mmm, select_model
from ...sequences import Sequences
from ...support.checks import check_choice


def choose_fit(
    sessions: Sequences, n_clusters: int | None = None, family: str = "", **options: Any
) -> tuple[Fit, Selection | None]:
    """The fit to show, and the selection if it chose that fit. ``options`` are ``select_model``'s.

    ``family`` is "chain" or "hidden". Whichever of it and ``n_clusters`` is not given is chosen.
    """
    check_choice("family", family, ["", "chain", "hidden"])
    if n_clusters is None and not family:
        choice = select_model(sessions, **options)
        return choice.best, choice
    most_clusters = options.pop("max_clusters", 6)
    options.pop("max_states", None)
    sizes = range(1, min(most_clusters, 6) + 1) if n_clusters is None else n_clusters
    selectors: dict[str, Any] = {"chain": select_mmm, "hidden": select_mhmm}
    fits = [selectors[one](sessions, sizes, **options).best for one in selectors if family in one]
    return min(fits, key=lambda fit: fit.criteria["BIC"]), None
