"""From a fit to its pictures and tables, at two sizes and beside the fit itself.

    python benchmarks/results.py

The sessions are simulated. Times are CPU seconds, after a first call has loaded and compiled what
it needs. A picture's time includes saving it as PNG, and a table's includes its standard errors.
"""

import io
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import clickstream_mhmm as cm

SIZES = (1_000, 100_000)
JOBS: dict[str, Callable[[cm.Fit], object]] = {
    "index_plot": lambda fit: cm.plots.index_plot(fit.sessions, fit.model),
    "index_plot, hidden": lambda fit: cm.plots.index_plot(fit.sessions, fit.model, hidden=True),
    "distribution_plot": lambda fit: cm.plots.distribution_plot(fit.sessions, fit.model),
    "state_graphs": lambda fit: cm.plots.state_graphs(fit.model),
    "plots.coefficients": cm.plots.coefficients,
    "plots.predicted_shares": lambda fit: cm.plots.predicted_shares(fit, "age"),
    "time_in_states": lambda fit: cm.time_in_states(fit.model, fit.sessions),
    "time_in_states, hidden": lambda fit: cm.time_in_states(fit.model, fit.sessions, hidden=True),
    "representative_sessions": lambda fit: cm.representative_sessions(fit.model, fit.sessions),
    "coefficient_table": cm.Fit.coefficient_table,
    "odds_ratios": cm.Fit.odds_ratios,
    "covariate_tests": cm.Fit.covariate_tests,
    "marginal_effects": cm.Fit.marginal_effects,
    "predicted_shares": lambda fit: fit.predicted_shares("age"),
    "outcome_by_profile": lambda fit: cm.outcome_by_profile(fit, "bought"),
    "renamed": lambda fit: fit.renamed(clusters=["a", "b", "c"]),
    "to_latex of summary": lambda fit: cm.to_latex(fit.summary()),
}


def simulated(n: int) -> cm.Sequences:
    """Three clusters of three states over ten pages, with ten clicks per session on average."""
    rng = np.random.default_rng(0)
    moves = 0.7 * np.eye(3) + 0.3 * rng.dirichlet([1] * 3, (3, 3))
    emissions = rng.dirichlet([0.3] * 10, (3, 3))
    coefficients = rng.normal(0, 0.5, (3, 3))
    table = pd.DataFrame({"age": rng.normal(size=n), "device": rng.choice(["PC", "mobile"], n)})
    model = cm.MHMM(np.full((3, 3), 1 / 3), moves, emissions, None, None, coefficients, table)
    sessions = model.sample(rng.geometric(0.1, n), 0, table)
    bought = rng.random(n) < 0.1 * (1 + sessions.covariates["cluster"])
    return sessions.with_covariates(table.assign(bought=bought))


def seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    if isinstance(result := job(), Figure):
        result.savefig(io.BytesIO())
    return time.process_time() - start


def times(n: int) -> dict[str, float]:
    sessions = simulated(n)
    start = time.process_time()
    fit = cm.fit_mhmm(sessions, (3, 3, 3), covariates="~ age * device", random_state=0)
    found = {"fit_mhmm": time.process_time() - start}
    # A copy of the fit has none of the results that an earlier job left in it.
    return found | {name: seconds(partial(job, replace(fit))) for name, job in JOBS.items()}


if __name__ == "__main__":
    times(300)
    table = pd.DataFrame({f"{n:,} sessions": times(n) for n in SIZES})
    table["share of the larger fit"] = table.iloc[:, -1] / table.iloc[0, -1]
    print(table.to_string(float_format="{:.3f}".format))
