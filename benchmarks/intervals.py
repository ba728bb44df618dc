"""Whether intervals and outcomes are right, on simulated sessions.

    python benchmarks/intervals.py errors [N]     95% intervals under survey weights, and by visitor
    python benchmarks/intervals.py outcomes [N]   BCH beside grouping by predict, and beside StepMix

N is the number of data sets.
"""

import sys

import numpy as np
import pandas as pd

import clickstream_mhmm as cm

SLOPE = 1.0
RATES = np.array([0.2, 0.6])
TRUTH = cm.MMM(
    initial=[[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]],
    transition=[np.eye(3) * 0.55 + 0.15, [[0.3, 0.3, 0.4]] * 3],
    coefficients=[[0, -0.5], [0, SLOPE]],
    covariates={"x": None},
)


def survey(rng: np.random.Generator) -> cm.Sequences:
    """About 1,000 of 4,000 sessions, drawn with chances that depend on cluster and covariate."""
    everyone = TRUTH.sample([8] * 4000, rng, {"x": rng.normal(size=4000)})
    x = everyone.covariates
    chance = np.where((x.cluster == 1) & (x.x > 0), 0.47, 0.17)
    return everyone.with_weights(1 / chance)[rng.random(4000) < chance]


def returning(rng: np.random.Generator) -> cm.Sequences:
    """300 visitors with 1 to 7 sessions each, who keep their covariate and their cluster."""
    people = TRUTH.sample([1] * 300, rng, {"x": rng.normal(size=300)}).covariates
    rows = people.loc[people.index.repeat(rng.integers(1, 8, 300))].reset_index(names="visitor")
    certain = TRUTH.changed(coefficients=[[0, -50], [0, 100]], covariates={"cluster": None})
    return certain.sample([8] * len(rows), rng, rows)


def errors(n: int = 1000) -> None:
    for draw in survey, returning:
        covered = []
        for number in range(n):
            fit = cm.fit_mmm(draw(np.random.default_rng([1, number])), init=TRUTH)
            slope = fit.coefficient_table().iloc[-1]
            # Whole weights and no visitors make every session count as independent.
            data = fit.sessions
            weights = (100 * data.weights / data.weights.mean()).round()
            plain = data.with_weights(weights).with_covariates(data.covariates[["x"]])
            naive = (
                10 * cm.fit_mmm(plain, init=fit.model).coefficient_table().standard_error.iloc[-1]
            )
            covered.append(
                abs(slope.estimate - SLOPE) < 1.96 * np.array([slope.standard_error, naive])
            )
        ours, naive = np.mean(covered, axis=0)
        print(
            f"{draw.__name__}: {ours:.1%} of {n:,} intervals cover; as if independent, {naive:.1%}"
        )


def outcomes(n: int = 500) -> None:
    from stepmix.stepmix import StepMix

    tables = []
    for number in range(n):
        rng = np.random.default_rng([2, number])
        sessions = TRUTH.without_covariates().sample([8] * 2000, rng)
        bought = rng.random(2000) < RATES[sessions.covariates.cluster]
        sessions = sessions.with_covariates({"bought": bought})
        fit = cm.fit_mmm(sessions, init=TRUTH.without_covariates())
        tables.append(cm.outcome_by_profile(fit, "bought").table.assign(truth=RATES))
    table = pd.concat(tables).assign(covers=lambda t: t.truth.between(t.lower, t.upper))
    print(table.groupby("cluster")[["truth", "estimate", "by_predict", "covers"]].mean().round(3))

    # A latent class model of five yes/no items is a mixture of one click with four more channels.
    cluster = 1 * (rng.random(2000) < 0.35)
    items = 1 * (rng.random((2000, 5)) < np.array([0.3, 0.7])[cluster, None])
    bought = rng.random(2000) < RATES[cluster]
    channels = {f"item {j}": items[:, [j]] for j in range(1, 5)}
    sessions = cm.Sequences.from_lists(items[:, [0]], None, {"bought": bought}, None, channels)
    ours = cm.outcome_by_profile(cm.fit_mhmm(sessions, (1, 1), channels=list(channels)), "bought")
    options = {
        "measurement": "binary",
        "structural": "binary",
        "abs_tol": 1e-14,
        "max_iter": 10_000,
    }
    peer = StepMix(2, n_steps=3, correction="BCH", random_state=0, progress_bar=0, **options)
    theirs = peer.fit(items, 1 * bought[:, None]).get_parameters()["structural"]["pis"].ravel()
    print(f"Here {np.sort(ours.table.estimate).round(5)}, StepMix {np.sort(theirs).round(5)}")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (errors, outcomes)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](*map(int, sys.argv[2:]))
