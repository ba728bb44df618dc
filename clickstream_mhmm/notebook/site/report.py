"""The sections of the report, as HTML. Every count is of the sessions assigned, by their weight."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ... import plots
from ...explore.rules import association_rules
from ...explore.transitions import exit_probabilities
from ...models.fit.verdict import NO_GROUPS, Selection
from ...models.mixture.model import Mixture
from ...models.placement import EVERYONE, Placement, area_code
from ...models.profiles.contrasts import area_name, percent
from ...models.profiles.describing import (
    Profile,
    bullets,
    common_paths,
    stay_quartiles,
    top_paths,
    top_shares,
    visitor_findings,
    visitor_traits,
    who_they_are,
)
from ...plots.style import FAINT, commonest_colours, is_among_largest
from ...sequences import Sequences, Symbol
from ...support.escaping import plain, plain_html
from ...support.words import counted, duration, in_words
from ...weblog.loading import Loaded
from ..markup import figure_html, prose
from .charts import (
    bar,
    folded,
    grid,
    heatmap,
    index_plot,
    periods,
    share_over_time,
    start_times,
    swatch,
)

_AREAS_ON_CARD = 8
_FEW_CLICKS = 10


def overview(
    data: Loaded, placed: Placement, choice: Selection | None, n_dissolving: int
) -> Iterator[str]:
    sessions = placed.sessions
    sizes = placed.sizes
    n_profiles = int(np.count_nonzero(sizes["sessions"].iloc[:-1]))
    text = f"There are {counted(sizes['sessions'].sum(), 'session')} with "
    text += f"{counted(float(sessions.weights @ sessions.lengths), 'click')}{_dates(sessions)}. "
    if short := sizes["share"].iloc[-1]:
        length = "one click" if placed.min_clicks == 2 else f"under {placed.min_clicks} clicks"
        text += f"Of these, {percent(short)} have {length}, and are described apart. "
    if len(placed.names) > 1:
        text += f"{'The others' if short else 'They'} form **{counted(n_profiles, 'profile')}**."
    elif choice and not choice.has_groups and choice.table["n_clusters"].max() > 1:
        text += f"**{NO_GROUPS}**: one profile describes {'the others' if short else 'them all'}."
    else:
        text += "One profile was asked for."
    if choice and len(plausible := choice.plausible_clusters) > 1:
        more = " or more" if plausible[-1] == choice.table["n_clusters"].max() else ""
        text += f" Anything from {plausible[0]} to {plausible[-1]}{more} is plausible."
    if n_dissolving:
        text += (
            f" But **{n_dissolving} of the {n_profiles} did not come back** in resamples: take "
            "those as one way to cut a continuum, not as kinds of visitor."
        )
    if choice and choice.at_edge:
        text += " Larger models were not tried."
    yield f'<div class="lead">{prose(text)}<small>Source: {plain_html(data.source)}</small></div>'
    rows = (
        [f'<a href="#group-{k}">{plain_html(name)}</a>', f"{n:,.0f}", bar(share)]
        for k in placed.largest_first
        for name, n, share in sizes.iloc[[k]].itertuples()
    )
    yield grid(["Profile", "Sessions", "Share"], rows)
    cautions = list(data.outsize)
    clicks = sessions.symbol_counts()
    if (shown := clicks.nlargest(_AREAS_ON_CARD).sum() / clicks.sum()) < 0.5:
        cautions.append(
            f"Of {len(clicks):,} areas, the {_AREAS_ON_CARD} commonest have only {shown:.0%} of "
            "the clicks, and pictures pool the rest. Group them, as under Areas below, to see more."
        )
    yield from (f'<p class="caution">{plain_html(words)}</p>' for words in cautions)
    if findings := visitor_findings(sessions, data.covariates):
        yield prose("### Visitors who stand out\n\n- " + "\n- ".join(findings))


def _dates(sessions: Sequences) -> str:
    if (start := start_times(sessions)) is None:
        if (month := periods(sessions)) is None or not month.count():
            return ""
        return ", from month {} to {}".format(*map(plain, month.cat.categories[[0, -1]]))
    first, last = (f"{day.day} {day:%B %Y}" for day in (start.min(), start.max()))
    days = f"on {first}" if first == last else f"from {first} to {last}"
    return f", {days} ({plain(start.dt.tz or 'local time')})"


def goal_section(placed: Placement, goal: Symbol) -> Iterator[str]:
    sessions = placed.sessions
    reached = placed.reached(goal)
    rates = placed.goal_rates(goal)
    members = [placed.group == k for k in placed.largest_first]
    weights = sessions.weights_in(np.column_stack([np.ones(len(sessions)), *members]))
    at = np.flatnonzero(sessions.codes == area_code(sessions, goal))
    first = at[np.searchsorted(at, sessions.offsets[:-1][reached])] - sessions.offsets[:-1][reached]
    ways = common_paths(sessions[reached].first_clicks(first + 1), weights[reached], from_end=True)
    last = pd.Categorical.from_codes(
        sessions.codes[sessions.offsets[1:] - 1], pd.Index(sessions.symbols)
    )
    left = pd.DataFrame(weights[~reached]).groupby(last[~reached], observed=True).sum()
    yield prose(
        f"**{percent(rates['rate'][EVERYONE])} of the sessions reach {plain(area_name(goal))}.** "
        "Clicks there shape the profiles too, so a profile's rate says who gets there, not why."
    )
    rows = []
    notes = []
    for i, name in enumerate([EVERYONE, *placed.groups[placed.largest_first]]):
        n, hits, rate, lower, upper = rates.loc[name]
        interval = f"{100 * lower:.1f}–{upper:.1%}"
        rows.append([plain_html(name), f"{hits:,.0f} of&nbsp;{n:,.0f}", interval, bar(rate)])
        routes = ways[i].rename({f"{area_name(goal)} only": "landing there"})
        exits = (left[i] / left[i].sum()).sort_values(ascending=False)
        words = [f"They get there by {top_paths(routes)}"] if hits else ["None get there"]
        if hits < n:
            words.append(f"{'The others' if hits else 'They'} leave from {top_shares(exits)}")
        notes.append(bullets({plain(name): ".<br>".join(words)}))
    yield grid(["Profile", "Reach it", "95% interval", "Rate"], rows)
    yield prose("### The usual ways there, and where the others leave\n\n" + "\n".join(notes))


def cards(placed: Placement, profiles: list[Profile], covariates: list[str]) -> Iterator[str]:
    sessions = placed.sessions
    period = periods(placed.sessions)
    shown = []
    for k in placed.largest_first:
        is_own = placed.group == k
        own = sessions[is_own]
        (n, share) = placed.sizes.iloc[k]
        size = f"{counted(n, 'session')}, {percent(share)} of all"
        if k < len(profiles):
            size += f" · {profiles[k].mean_clicks:.1f} clicks on average · cluster {k}"
            sentence = profiles[k].sentence
            lines = profiles[k].lines
        else:
            split = sessions.weights_in(np.column_stack([is_own, ~is_own]))
            sentence = "These sessions are too short to show a way of browsing."
            traits = visitor_traits(sessions, split, covariates)
            lines = {"Who they are": who_they_are(traits[0])} if traits else {}
        shown.append(
            f'<article id="group-{k}"><h3>{plain_html(placed.groups[k])}</h3><small>{size}</small>'
            f"{prose(sentence)}{_areas(own, sessions)}"
            f"{share_over_time(period, sessions.weights, is_own)}{prose(bullets(lines))}</article>"
        )
    text = (
        "Each session counts for its likeliest profile, as in `sessions.csv`. An area's *exit "
        "rate* is the share of the profile's clicks there that end a session, and its *bounce "
        "rate* the share of all arrivals there that go no further. "
    )
    if sessions.stays is not None:
        text += "*Time* is the median time to the next click. "
    text += f"Under {_FEW_CLICKS} clicks give no figure."
    yield prose(text if period is not None else f"{text} The data has no dates to draw shares by.")
    yield f'<div class="cards">{"".join(shown)}</div>'


def _areas(own: Sequences, everyone: Sequences) -> str:
    """A group's commonest areas, and its index plot in their colours."""
    table = exit_probabilities(own)
    is_single = own.lengths.max() == 1
    clicks = table["clicks"]
    colours = commonest_colours(clicks * is_among_largest(clicks, _AREAS_ON_CARD))
    colours = {area: colours[area] for area in sorted(colours, key=lambda area: -clicks[area])}

    def time_on(area: Symbol) -> str:
        weights = own.weights[own.session_of_click] * (own.codes == area_code(own, area))
        quartiles = stay_quartiles(own.stays, weights)
        return "" if quartiles is None else duration(quartiles[0.5])

    columns = {"Exit rate": table["exit_rate"].map(percent).get}
    if is_single:
        arrivals = everyone.first_clicks(1).symbol_counts()
        columns = {"Bounce rate": (clicks / arrivals).map(percent).get}
    elif own.stays is not None:
        columns["Time"] = time_on
    rows = []
    for area, colour in colours.items():
        figures = [of(area) if clicks[area] >= _FEW_CLICKS else "" for of in columns.values()]
        rows.append(
            [swatch(area_name(area), colour), *figures, bar(clicks[area] / clicks.sum(), colour)]
        )
    if (rare := clicks.drop(list(colours))).any():
        label = swatch(f"{np.count_nonzero(rare)} others", FAINT)
        rows.append([label, *("" for _ in columns), bar(rare.sum() / clicks.sum(), FAINT)])
    picture = "" if is_single else index_plot(own, colours)
    return grid(["Area", *columns, "Clicks"], rows) + picture


def moves(model: Mixture, placed: Placement) -> Iterator[str]:
    yield prose(
        "Read along a row: it says in percent where the next click goes from that area, when there "
        "is one. This table is of all sessions."
    )
    yield heatmap(placed.sessions)
    clusters = [k for k in placed.largest_first if k < model.n_clusters]
    for k in clusters:
        body = heatmap(placed.sessions[placed.group == k]) if len(clusters) > 1 else ""
        if model.hidden and model.n_states[k] > 1:
            body += prose(
                "A ring is a stage of a visit, and its slices are the areas viewed in it. Begin at "
                "the highest *start*; an arrow gives the chance of that move at the next click."
            )
            body += figure_html(plots.state_graphs(model, [k]), "The stages of a visit")
        if body:
            yield folded(placed.names[k], body)


def seen_together(sessions: Sequences) -> Iterator[str]:
    rules = association_rules(
        sessions.with_length(2), min_support=0.05, min_confidence=0.3, max_length=3
    )
    rows = []
    for one in rules[rules["lift"] >= 1.2].nlargest(10, "lift").itertuples():
        words = f"Of those that see {in_words(map(area_name, one.antecedent))}, the share that "
        words += f"also see {area_name(one.consequent)}"
        rows.append([plain_html(words), f"{one.lift:.1f}", bar(one.confidence)])
    if rows:
        yield prose("Among sessions of two clicks or more. A *lift* of 2 is twice the usual share.")
        yield grid(["Sessions", "Lift", "Share"], rows)
    else:
        yield prose("No combination that 5% of the sessions see is much commoner than by chance.")
