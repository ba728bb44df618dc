"""What each cluster's sessions are like, in numbers and in plain words."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...sequences import MISSING, Array, Sequences
from ...support.escaping import plain
from ...support.folds import survey_scale
from ...support.words import counted, duration, in_words
from ..mixture.model import Mixture
from .contrasts import Contrast, Habits, area_name, percent, quantiles, tally

_LEAD_INS = {"region": "from", "device": "on", "month": "in"}
_PATH_STEPS = 4
# Two parts of a name that open alike say their opening once.
_SHARED_OPENING = re.compile(
    r"^((?:(?:more|less) often )?(?:views|goes)|avoids|more often) (.*), \1 "
)
_TWO_ENDS = re.compile(r"^(more often (?:starts|ends) at) (.*), \1 ")
_NOTABLE = 0.05  # the least excess over the site's share that is worth a mention


@dataclass(frozen=True, eq=False)
class Profile:
    """One cluster. Each Series holds shares, the largest first.

    Attributes
    ----------
    name, contrasts : what most sets it apart from the other clusters. No two share a name,
        and one given by ``renamed`` is kept.
    share, mean_clicks : of the sessions, and in a session.
    single : the share of its sessions that have one click.
    certainty : the mean probability of this cluster in the sessions where it is the likeliest.
    areas, entries, exits : of its clicks, first clicks and last clicks.
    paths : of its sessions of several clicks, by the areas passed through, repeats merged.
    traits : the covariate levels that it has clearly more of: ``share`` and ``overall``.
    back : the model's chance of the Back button, if it has one.
    stays : the quartiles of its seconds on a page, if the sessions have stays.
    channels : the shares of each channel of the model.
    """

    cluster: int
    name: str
    contrasts: list[Contrast]
    share: float
    mean_clicks: float
    single: float
    certainty: float
    areas: pd.Series
    entries: pd.Series
    exits: pd.Series
    paths: pd.Series
    traits: pd.DataFrame | None
    back: float | None
    stays: pd.Series | None
    channels: dict[str, pd.Series]

    def _repr_markdown_(self) -> str:
        facts = (
            f"- **{plain(label)}:** {plain(words)}." for label, words in self.all_lines.items()
        )
        heading = f"### Cluster {self.cluster}: {plain(self.name)}"
        return f"{heading}\n\n{plain(self.sentence)}\n\n" + "\n".join(facts)

    @property
    def all_lines(self) -> dict[str, str]:
        """The ``lines``, with the size and the areas that a report shows as figures instead."""
        if not self.share:
            return {}
        size = f"{percent(self.share)} of the sessions, {self.mean_clicks:.1f} clicks on average"
        if self.single > 0:
            size += f"; {percent(self.single)} stop at one click"
        lines = {"Size": size, "They view": top_shares(self.areas, " of their clicks")}
        return lines | self.lines | {"They leave from": top_shares(self.exits)}

    @property
    def sentence(self) -> str:
        """What sets the profile apart from the others, in a sentence or two."""
        if not self.share:
            return "No session belongs here."
        if not self.contrasts:
            return (
                "No habit clearly sets it apart, or it is too small to tell."
                if self.share < 1
                else ""
            )
        first, *more = map(str, self.contrasts)
        also = f" Also, {'; '.join(more)}." if more else ""
        return f"Of these sessions, {first} of the others.{also}"

    @property
    def lines(self) -> dict[str, str]:
        """Further facts by their heading."""
        paths = "Commonest paths, from two clicks up" if self.single else "Commonest paths"
        lines = {"They arrive at": top_shares(self.entries), paths: top_paths(self.paths)}
        if self.back is not None and self.back >= 0.005:
            lines["They go back"] = (
                f"the model reads {self.back:.0%} of later clicks as a return to the area of two "
                "clicks before, which may be the same one"
            )
        if self.stays is not None:
            lower, median, upper = map(duration, self.stays)
            lines["Time on a page"] = (
                f"typically {median}; half of the stays last {lower} to {upper}"
            )
        for name, shares in self.channels.items():
            lines[f"Their {name}"] = top_shares(shares, name=level_name)
        if self.traits is not None:
            lines["Who they are"] = who_they_are(self.traits)
        if self.share < 0.995:
            lines["How distinct"] = (
                "no session is more likely to belong here than elsewhere"
                if np.isnan(self.certainty)
                else f"by the model, {percent(self.certainty)} of those placed here belong here"
            )
        return lines


def describe_profiles(
    model: Mixture, sessions: Sequences, covariates: Iterable[str] = ()
) -> list[Profile]:
    """A description of each cluster, shown as text in Jupyter; ``covariates`` say who they are.

    A session counts towards every cluster by its posterior probability.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> model = cm.MMM([[1, 0], [0, 1]], [[[0.5, 0.5]] * 2] * 2, symbols=["home", "shop"])
    >>> rows = [["home", "home", "shop"], ["shop", "shop"]]
    >>> sessions = cm.Sequences.from_lists(rows, weights=[60, 40])
    >>> first, second = cm.describe_profiles(model, sessions)
    >>> print(first.share, first.name)
    0.6 Views home, goes from home to shop
    """
    posterior = model.predict_proba(sessions).to_numpy()
    return profiles_of(model, sessions, posterior, covariates, assigned=False)


def profiles_of(
    model: Mixture, sessions: Sequences, posterior: Array, covariates: Iterable[str], assigned: bool
) -> list[Profile]:
    """Descriptions from a known posterior. ``assigned`` sessions count for one cluster only."""
    placed = sessions.weights_in(np.eye(model.n_clusters)[posterior.argmax(axis=1)])
    weights = placed if assigned else sessions.weights_in(posterior)
    paths = common_paths(sessions, weights * (sessions.lengths > 1)[:, None])
    traits = visitor_traits(sessions, weights, covariates)
    habits = Habits(sessions, weights, model.channels)
    labels = [sessions.channels[name].symbols for name in model.channels]
    labels = [sessions.symbols, *labels, sessions.symbols, sessions.symbols]  # of the first kinds
    profiles = []
    for k, weight in enumerate(weights.T):
        areas, *channels, entries, exits = (
            _shares(pd.Series(uses[:, k], own)).sort_values(ascending=False, kind="stable")
            for (_, _, uses, _), own in zip(habits.by_kind, labels, strict=False)
        )
        name, contrasts = _named(habits.apart(k))
        if model.n_clusters == 1 or not weight.any():
            name = "one population" if weight.any() else "empty"
        profiles.append(
            Profile(
                cluster=k,
                name=name or f"most often {area_name(areas.idxmax())}",
                contrasts=contrasts,
                share=weight.sum() / habits.sizes.sum(),
                mean_clicks=_mean(sessions.lengths, weight),
                single=_mean(sessions.lengths == 1, weight),
                certainty=_mean(posterior[:, k], placed[:, k]),
                areas=areas,
                entries=entries,
                exits=exits,
                paths=paths[k],
                traits=traits[k] if traits else None,
                back=None if model.back is None else model.back[k],
                stays=stay_quartiles(sessions.stays, weight[sessions.session_of_click]),
                channels=dict(zip(model.channels, channels, strict=True)),
            )
        )
    names = model.names.clusters or _distinct_names(profiles, habits)
    return [replace(one, name=name) for one, name in zip(profiles, names, strict=True)]


def _named(contrasts: list[Contrast]) -> tuple[str, list[Contrast]]:
    """A name from the widest difference and any close second, and the differences to tell."""
    gaps = [abs(one.share - one.others) for one in contrasts]
    leading = contrasts[: 2 if len(gaps) > 1 and 2 * gaps[1] >= gaps[0] else 1]
    # A plain part comes first, so that "more often" is never read as covering it.
    leading.sort(key=lambda one: (one.share < one.others, one.name != one.habit.name))
    avoided = [one for one in contrasts if one.share < one.others]
    name = ", ".join(one.name for one in leading)
    name = _SHARED_OPENING.sub(r"\1 \2 and ", _TWO_ENDS.sub(r"\1 \2 or ", name))
    return name, list(dict.fromkeys(leading + contrasts[:2] + avoided[:1]))


def _distinct_names(profiles: list[Profile], habits: Habits) -> list[str]:
    """Names that all differ. Like ones gain a habit, else their length and pace, else a number."""

    def habit(one: Profile, twins: list[int]) -> str | None:
        names = (contrast.name for contrast in habits.apart(one.cluster, twins))
        return next((name for name in names if name not in one.name), None)

    def measures(one: Profile, _twins: list[int]) -> str | None:
        pace = "" if one.stays is None else f" of {duration(one.stays[0.5])}"
        return f"about {counted(round(one.mean_clicks), 'click')}{pace}" if one.share else None

    names = [one.name[0].upper() + one.name[1:] for one in profiles]
    for addition in habit, measures, lambda one, _twins: f"cluster {one.cluster}":
        before = list(names)
        for k, one in enumerate(profiles):
            twins = [j for j, name in enumerate(before) if name == before[k]]
            if len(twins) > 1 and (words := addition(one, twins)):
                names[k] += f", {words}"
    return names


def stay_quartiles(stays: Array | None, weights: Array) -> pd.Series | None:
    """The weighted quartiles of the clicks' seconds on a page, or ``None`` if none is known."""
    return quantiles(stays, weights, [0.25, 0.5, 0.75])


def _level_shares(sessions: Sequences, name: str, weights: Array) -> pd.DataFrame:
    """Each group's mix of a covariate's levels, or of its quartiles if it has many numbers."""
    levels = pd.Categorical(sessions.levels(name))
    return _shares(pd.DataFrame(weights).groupby(levels, observed=True).sum())


def _shares(totals: Any) -> Any:
    return (totals / totals.sum()).fillna(0)


def _mean(values: NDArray[Any], weights: NDArray[np.float64]) -> float:
    return float(values @ weights / weights.sum()) if weights.any() else np.nan


def common_paths(sessions: Sequences, weights: Array, from_end: bool = False) -> list[pd.Series]:
    """Each group's commonest routes, by their first or last few areas, with repeats merged."""
    seen = sessions.codes != MISSING
    clicks = np.array([sessions.session_of_click[seen], sessions.codes[seen]])
    owner, codes = clicks[:, np.diff(clicks, prepend=MISSING).any(axis=0)]
    step = pd.Series(owner).groupby(owner).cumcount(ascending=not from_end).clip(upper=_PATH_STEPS)
    names = [*map(area_name, sessions.symbols), "…"]
    steps = np.full((_PATH_STEPS + 1, len(sessions)), MISSING)
    steps[step, owner] = np.where(step < _PATH_STEPS, codes, len(sessions.symbols))
    totals = pd.DataFrame(weights * (steps[:1].T != MISSING)).groupby(list(steps)).sum()

    def words(route: tuple[int, ...]) -> str:
        areas = [names[code] for code in route if code != MISSING]
        return " → ".join(areas[::-1] if from_end else areas) + " only" * (len(areas) == 1)

    tops = (one[one >= 0.005].nlargest(3) for _, one in _shares(totals).items())
    return [top.set_axis(list(map(words, top.index))) for top in tops]


def visitor_traits(sessions: Sequences, weights: Array, names: Iterable[str]) -> list[pd.DataFrame]:
    """For each of several groups, the covariate levels that it has clearly more of."""
    with_all = np.c_[weights, weights.sum(axis=1)]
    mixes = {name: _level_shares(sessions, name, with_all) for name in names}
    if not mixes or weights.shape[1] == 1:
        return []
    mix = pd.concat(mixes, names=["covariate", "level"])
    overall = mix.iloc[:, -1]
    found = []
    for k, size in enumerate(weights.sum(axis=0) / survey_scale(sessions.weights)):
        excess = mix[k] - overall
        # Three standard errors, so that a small cluster is not described by its noise.
        clear = (excess >= _NOTABLE) & (size * excess**2 > 3**2 * overall * (1 - overall))
        table = pd.DataFrame({"share": mix[k], "overall": overall})
        found.append(table.loc[excess[clear].nlargest(3).index])
    return found


def visitor_findings(sessions: Sequences, covariates: Iterable[str], most: int = 5) -> list[str]:
    """Sentences on the covariate levels that most surely seek or avoid an area."""
    found = []
    for name in covariates:
        codes, levels = pd.factorize(sessions.levels(name))
        members = tally(levels, codes, np.arange(len(codes)), len(codes))
        habits = Habits(sessions, (members * sessions.weights).T, n_kinds=1)
        sizes = pd.Series(habits.sizes).nlargest(50)
        # A majority is the norm, and would only mirror what the others show.
        for k, size in sizes[2 * sizes <= habits.sizes.sum()].items():
            who = f"Of the {counted(size, 'session')} {_trait(name, levels[k])}"
            for one in habits.apart(k)[:1]:
                found.append((one.standard_errors, f"{who}, {one} of the others."))
    return [sentence for _, sentence in sorted(found, reverse=True)[:most]]


def visitor_mix(sessions: Sequences, covariates: Iterable[str]) -> dict[str, str]:
    """The commonest levels of each covariate, as shares of the sessions in which it is known."""
    weights = sessions.weights[:, None]
    return {
        name: top_shares(_level_shares(sessions, name, weights)[0], name=level_name)
        for name in covariates
    }


def who_they_are(traits: pd.DataFrame) -> str:
    if traits.empty:
        return "no large and clear difference from the others"
    return "more often " + in_words(
        f"{_trait(name, level)} ({percent(share)}, against {percent(overall)} overall)"
        for (name, level), share, overall in traits.itertuples()
    )


def _trait(name: str, level: Any) -> str:
    if level == "Unknown":
        return f"with no known {name}"
    lead_in = _LEAD_INS.get(name) if isinstance(level, str) and not level.isdigit() else None
    return f"{lead_in or f'with {name}'} {level_name(level)}"


def level_name(level: Any) -> str:
    """A quartile by its two ends, a whole number without decimals, and any other level as it is."""
    if isinstance(level, pd.Interval):
        return " to ".join(map(_rounded_end, (level.left, level.right)))
    return str(level).removesuffix(".0") if isinstance(level, float) else str(level)


def _rounded_end(end: Any) -> str:
    if isinstance(end, pd.Timestamp):
        return str(end.date())
    return format(end, ",.0f" if abs(end) >= 1000 else "z.4g")


def top_shares(shares: pd.Series, unit: str = "", name: Callable[[Any], str] = area_name) -> str:
    """The largest share and up to two more that are notable, with a ``unit`` after the first."""
    top = shares.nlargest(np.clip(sum(shares >= _NOTABLE), 1, 3))
    return in_words(
        f"{name(label)} ({percent(share)}{'' if i else unit})"
        for i, (label, share) in enumerate(top.items())
    )


def top_paths(paths: pd.Series) -> str:
    words = (f"{path} ({percent(share)})" for path, share in paths.items())
    return "; ".join(words) or "none stands out"
