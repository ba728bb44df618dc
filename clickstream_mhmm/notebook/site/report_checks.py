"""The report's sections on how far to trust it: checks of the model, and the data's preparation."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from ...models.fit.reliability import held_out_gains, on_sample, one_population
from ...models.fit.results import Fit
from ...models.fit.verdict import Selection, in_plain_words
from ...models.placement import Placement
from ...models.training import Estimate
from ...models.uncertainty.bootstrapping import bootstrap
from ...models.validation import ONE_CHAIN
from ...support.escaping import plain, plain_html
from ...support.words import in_words
from ...weblog.areas import AreaMap
from ...weblog.loading import Loaded
from ..markup import funnel_html, prose, table_html
from .charts import bar, folded, grid

N_RESAMPLES = 10
DISSOLVES, COMES_BACK = 0.6, 0.75  # of the mean Jaccard overlap, as R's fpc::clusterboot advises


def prediction(fit: Fit, choice: Selection | None, seed: int) -> Iterator[str]:
    """The profiles, or else the best split that lost, against one population."""
    groups = fit
    if choice and fit.model.n_clusters == 1:
        splits = (one for one in choice.fits.values() if one.model.n_clusters > 1)
        groups = min(splits, key=lambda one: one.criteria[choice.criterion], default=fit)
    if groups.model.n_clusters == 1:
        yield prose("No split into profiles was tried.")
        return
    sample = on_sample(groups, seed)
    alike = choice.one_population.model if choice else one_population(sample)
    table = held_out_gains(sample, alike, seed)
    gain, error = table.loc["groups", ["gain_over_chain", "chain_standard_error"]]
    mean, lower, upper = np.expm1([gain, gain - 1.96 * error, gain + 1.96 * error])
    best = f"The best split into {groups.model.n_clusters} profiles"
    who = "The split into profiles" if groups is fit else best
    answer = f"predicts {mean:.1%} better" if mean > 0 else "predicts worse"
    if lower <= 0 <= upper or round(mean, 3) == 0:
        answer = "does not predict clearly better"
    yield prose(
        f"**{who} {answer} than “everyone is alike”.** In "
        f"held-out sessions, the chance given to each real click changes by {mean:+.1%} (95% "
        f"interval {lower:+.1%} to {upper:+.1%}). For scale, “everyone is alike” itself gains "
        f"{np.expm1(table.loc[ONE_CHAIN, 'gain']):+.0%} over guessing by the areas' popularity."
    )
    if alike.hidden and alike.n_states[0] > 1:
        over_chain = np.expm1(table.log_likelihood["groups"] - table.log_likelihood["chain"])
        yield prose(
            "That is a hard test, because “everyone is alike” has stages, which can imitate "
            f"profiles. Against guessing from the last area alone, the change is {over_chain:+.1%}."
        )
    method = (
        f"“Everyone is alike” is a model of {in_plain_words(alike)}. Each model was refitted to "
        f"four fifths of {_among(sample, groups)}, and scored on the other fifth. It started from "
        "its fit to all, which flatters the larger model a little. The gain is a geometric mean, "
        "and covers all that the model sees of a click. Its interval takes both models as given: "
        "with another seed the search may find others, and the gain can move by more."
    )
    yield folded("How this was measured", prose(method))


def _among(sample: Estimate, fit: Fit) -> str:
    return "the sessions" if sample is fit else f"a sample of {len(sample.sessions):,} sessions"


class Resampled(NamedTuple):
    sample: Estimate
    overlap: np.ndarray

    @classmethod
    def of(cls, fit: Fit, seed: int) -> Self:
        sample = on_sample(fit, seed)
        result = bootstrap(sample, N_RESAMPLES, random_state=seed, progress=False)
        return cls(sample, result.stability.to_numpy())


def stability(fit: Fit, placed: Placement, resample: Callable[[], Resampled]) -> Iterator[str]:
    sample, overlap = resample()
    order = [k for k in placed.largest_first if k < len(overlap)]
    answers = np.array(["no", "in part", "yes"])[np.digitize(overlap, [DISSOLVES, COMES_BACK])]
    yield prose(
        f"**Profiles that come back in resamples: {(answers[order] == 'yes').sum()} of "
        f"{len(order)}.** The model was refitted to {N_RESAMPLES} resamples of "
        f"{_among(sample, fit)}. *Overlap* is how far a profile keeps the same sessions. Under "
        f"{DISSOLVES:.0%} it dissolves: its figures are true of its sessions, but other data "
        "would draw its borders elsewhere."
        + ("" if sample is fit else " All the sessions would give steadier profiles than a sample.")
    )
    rows = ([plain_html(placed.names[k]), answers[k], bar(overlap[k])] for k in order)
    yield grid(["Profile", "Comes back", "Overlap"], rows)


def verdict(fit: Fit, choice: Selection | None, placed: Placement) -> Iterator[str]:
    model = fit.model
    sizes = placed.totals()
    more = {"time on page": model.stays, "leaving": model.exits}
    shaped_by = [*model.channels, *model.design.levels, *filter(more.get, more)]
    text = choice.verdict if choice else f"The model was picked by hand: {in_plain_words(model)}."
    text += f" The model sees only {plain(in_words(['the areas clicked', *shaped_by]))}."
    if sizes[-1] and fit.sessions.lengths.min() < placed.min_clicks:
        text += " The short visits were fitted and checked too"
        text += ", or the chances of leaving would be too low." if model.exits else "."
    elif sizes[-1] and model.exits:
        text += " The short visits were not fitted, so the model's chances of leaving are too low."
    if empty := np.flatnonzero(sizes[:-1] == 0).tolist():
        text += f" No session is assigned to cluster {in_words(empty, 'or')}."
    yield prose(
        f"{text}\n\nA *cluster* is the model's word for a profile. In a *Markov chain* the next "
        "click depends on the last; a *hidden* model passes through *states*, the stages of a "
        "visit. *BIC* and the more lenient *AIC3* weigh a model's fit against its size. Profiles "
        "summarise how visits differ: they do not prove that there are so many kinds of people."
    )
    if choice:
        best = choice.table.groupby("n_clusters")[sorted({choice.criterion, "AIC3"})].min()
        table = (best - best.min()).round().astype(int).add_suffix(" behind the best")
        table["plausible"] = np.where(best.index.isin(choice.plausible_clusters), "yes", "no")
        yield folded("The best model of each size", table_html(table.rename_axis("clusters")))


def preparation(data: Loaded, area_map: AreaMap | None) -> Iterator[str]:
    # The reader gives options on a command line.
    notes = [re.sub(r" (\w+)=(?=')", r" --\1 ", note) for note in data.notes]
    if data.sessions.visitors is not None and not data.outsize:
        notes.append("No single visitor has an outsize share of the clicks.")
    if data.covariates:
        notes.append(f"Visitors are described by {in_words(data.covariates)}.")
    elif data.rejected is None:  # a table of clicks
        notes.append("To see who the visitors are, name a column with --categorical.")
    yield prose("\n".join(f"- {plain(note)}" for note in notes))
    if data.funnel is not None:
        yield prose("### What was cleaned away\n\nEach line of the input is accounted for.")
        yield funnel_html(data.funnel)
    yield prose("### Areas")
    if area_map:
        yield prose(
            "To name or group them your way, edit `areas_used.toml` and run the command again. "
            'A line such as `"Shop" = ["/cart/*", "17"]` gives those paths or labels that name.'
        )
    table = area_map.table if area_map else data.sessions.symbol_counts().to_frame("page views")
    table = table.drop(columns="share", errors="ignore").rename_axis("area")
    yield table_html(table.sort_values("page views", ascending=False, kind="stable"), 25)
