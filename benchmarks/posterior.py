"""Effective draws per CPU second of the worst parameter, on the case study's model.

    python benchmarks/posterior.py [SAMPLER ...]

The sessions are the full-size stand-in's, and the model has states (3, 2, 4) and three covariates.
All samplers have the same priors, and the rivals run one chain from the fit. Compiling is not
counted. Ours is charged with its warm-up throughout; a rival's rate is given with and without.

numpyro   NUTS with its default settings, on the marginalised model in JAX
nutpie    NUTS with a low-rank metric on the engine's gradient, of which it can use one lane
gibbs     forward filtering and backward sampling, with the coefficients held at the fit
"""

import os
import sys
import time

import numba
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.linalg import block_diag

import clickstream_mhmm as cm
from clickstream_mhmm.models.uncertainty.posterior.density import Density
from clickstream_mhmm.thesis import load_site

PARTS = "initial", "transition", "emission"
N_WARM_UP = 500
N_DRAWS = 500  # of a rival; ours has its default


def ours(fit):
    start = time.process_time()
    draws = cm.sample_posterior(fit, progress=False).draws
    seconds = time.process_time() - start
    draws = draws[[*PARTS, "coefficient", "weight"]]
    return draws.to_numpy().T.reshape(draws.shape[1], 8, -1), 0, seconds


def one_chain(*arrays):
    """(parameters, 1, draws) from arrays whose first axis is the draws."""
    return np.hstack([np.reshape(array, (len(array), -1)) for array in arrays]).T[:, None]


def numpyro_nuts(fit):
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"  # threads cost CPU time here
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions, infer

    numpyro.enable_x64()
    model = fit.model
    sessions = fit.sessions
    corpus = fit.training.corpus
    # It gets each distinct session once, the longest first, so that it works on no padding.
    lists = [tuple(own) for own in np.split(sessions.codes, sessions.offsets[1:-1])]
    distinct = sorted(set(lists), key=lambda own: (-len(own), own))
    rank = {own: i for i, own in enumerate(distinct)}
    cases, weights = np.unique(
        [[rank[own] for own in lists], corpus.pattern], axis=1, return_counts=True
    )
    clicks = [np.array([y[t] for y in distinct if len(y) > t]) for t in range(len(distinct[0]))]
    to_cluster = np.eye(model.n_clusters).repeat(model.n_states, axis=0)
    start = {f"{part}{k}": own for part in PARTS for k, own in enumerate(getattr(model, part))}
    start = {
        name: (own + 1e-3) / (own + 1e-3).sum(-1, keepdims=True) for name, own in start.items()
    }
    batch, point = fit.in_engine()
    gamma = batch.gamma(point) - batch.gamma(point)[0]
    start |= {"weights": np.exp(gamma[:, 0]) / np.exp(gamma[:, 0]).sum(), "slopes": gamma[1:, 1:].T}

    def flat(name):
        prior = distributions.Dirichlet(np.ones(start[name].shape))
        return numpyro.sample(name, prior.to_event(start[name].ndim - 1))

    def marginalised():
        initial, transition, emission = (
            [flat(f"{part}{k}") for k in model.clusters] for part in PARTS
        )
        covariance = 2.5**2 * (1 + np.eye(model.n_clusters - 1)) / 2
        prior = distributions.MultivariateNormal(np.zeros_like(start["slopes"]), covariance)
        slopes = jnp.pad(numpyro.sample("slopes", prior.to_event(1)), [(0, 0), (1, 0)])
        shares = jax.nn.softmax(corpus.matrix @ jnp.vstack([jnp.log(flat("weights")), slopes]))
        moves = jax.scipy.linalg.block_diag(*transition)
        shown = jnp.vstack(emission).T
        alpha = jnp.concatenate(initial) * shown[clicks[0]]
        ended = []
        for pages in clicks[1:]:  # twenty clicks need no rescaling
            ended.append(alpha[len(pages) :])
            alpha = alpha[: len(pages)] @ moves * shown[pages]
        by_cluster = jnp.vstack([alpha, *ended[::-1]]) @ to_cluster
        numpyro.factor("y", weights @ jnp.log((by_cluster[cases[0]] * shares[cases[1]]).sum(1)))

    kernel = infer.NUTS(marginalised)
    given = infer.util.unconstrain_fn(marginalised, (), {}, start)
    state = kernel.init(jax.random.key(0), N_WARM_UP, given, (), {})
    step = jax.jit(lambda state: kernel.sample(state, (), {}))
    step(step(state)).i.block_until_ready()
    seconds = []
    for n in N_WARM_UP, N_DRAWS:
        begun = time.process_time()
        states = [(state := jax.block_until_ready(step(state))).z for _ in range(n)]
        seconds.append(time.process_time() - begun)
    stacked = jax.tree.map(lambda *values: np.array(values), *states)
    draws = jax.vmap(kernel.postprocess_fn((), {}))(stacked)
    return one_chain(*(draws[name] for name in start)), *seconds


def nutpie_nuts(fit):
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    batch, point = fit.in_engine()
    density = Density(batch, point, dict.fromkeys([*PARTS, "cluster_weights"], 1.0))
    start = density.coordinates(point[None] + 1e-3 * batch.is_count)[0]
    times = []

    def height(x):
        value, gradient = density(np.tile(x, (8, 1)))
        return value[0], gradient[0].copy()

    def record(x):
        times.append(time.process_time())
        return {"x": x.copy()}

    compiled = from_pyfunc(
        density.size,
        lambda: height,
        lambda *_: record,
        [np.dtype(float)],
        [(density.size,)],
        ["x"],
        make_initial_point_fn=lambda _: start,
    )
    options = {"chains": 1, "seed": 0, "progress_bar": False, "low_rank_modified_mass_matrix": True}
    trace = nutpie.sample(compiled, draws=N_DRAWS, tune=N_WARM_UP, **options)
    points = density.points(trace.posterior["x"].to_numpy()[0])[:, density.is_drawn]
    return one_chain(points), times[-N_DRAWS] - times[0], times[-1] - times[-N_DRAWS]


@numba.njit(fastmath=True)
def _pick(chances):
    left = np.random.random() * chances.sum()  # noqa: NPY002, as Numba's own is the fast one
    for i in range(len(chances) - 1):
        left -= chances[i]
        if left < 0:
            return i
    return len(chances) - 1


@numba.njit(fastmath=True)
def _sampled_counts(codes, offsets, starts, moves, shown, first, last):
    """Draw every path through all clusters' states; a state's cluster has ``first:last``."""
    n = len(moves)
    counts = np.zeros(n), np.zeros((n, n)), np.zeros(shown.shape)
    alpha = np.empty((np.diff(offsets).max(), n))
    for i in range(len(starts)):
        y = codes[offsets[i] : offsets[i + 1]]
        for s in range(n):
            alpha[0, s] = starts[i, s] * shown[s, y[0]]
        for t in range(1, len(y)):
            for s in range(n):
                total = 0.0
                for h in range(first[s], last[s]):
                    total += alpha[t - 1, h] * moves[h, s]
                alpha[t, s] = total * shown[s, y[t]]
        s = _pick(alpha[len(y) - 1])
        for t in range(len(y) - 1, 0, -1):
            counts[2][s, y[t]] += 1
            for h in range(first[s], last[s]):
                alpha[t - 1, h] *= moves[h, s]
            h = first[s] + _pick(alpha[t - 1, first[s] : last[s]])
            counts[1][h, s] += 1
            s = h
        counts[2][s, y[0]] += 1
        counts[0][s] += 1
    return counts


def gibbs(fit):
    rng = np.random.default_rng(0)
    model = fit.model
    sessions = fit.sessions
    pattern, log_prior = model.pattern_log_priors(sessions.covariates)
    shares = np.exp(log_prior)[pattern].repeat(model.n_states, axis=1)
    last = np.cumsum(model.n_states).repeat(model.n_states)
    first = last - np.repeat(model.n_states, model.n_states)
    together = np.equal.outer(first, first)
    initial = np.concatenate(model.initial)
    moves = block_diag(*model.transition)
    shown = np.vstack(model.emission)
    draws, times = [], []
    for _ in range(N_WARM_UP + 20 * N_DRAWS):
        given = shares * initial, moves, shown, first, last
        counts = _sampled_counts(sessions.codes, sessions.offsets, *given)
        initial, moves, shown = (rng.gamma(own + 1) for own in counts)
        initial /= together @ initial
        moves *= together / (moves * together).sum(axis=1, keepdims=True)
        shown /= shown.sum(axis=1, keepdims=True)
        draws.append(np.concatenate([initial, moves[together], shown.ravel()]))
        times.append(time.process_time())
    return one_chain(draws[N_WARM_UP:]), times[N_WARM_UP] - times[0], times[-1] - times[N_WARM_UP]


RIVALS = {"numpyro": numpyro_nuts, "nutpie": nutpie_nuts, "gibbs": gibbs}

if __name__ == "__main__":
    site = load_site(scale=1.0, seed=2023)
    fit = cm.fit_mhmm(site.modelled, (3, 2, 4), covariates=site.covariates)
    rows = {}
    for name in ["ours", *(sys.argv[1:] or RIVALS)]:
        draws, warm_up, sampling = RIVALS.get(name, ours)(fit)
        least = array_stats.ess(draws).min()
        # The first state's start, in percent, shows that all sample the same posterior.
        rows[name] = {"mean": 100 * draws[0].mean(), "sd": 100 * draws[0].std()}
        rows[name] |= {"seconds": warm_up + sampling, "least ESS": least}
        rows[name] |= {
            "per second": least / (warm_up + sampling),
            "after warm-up": least / sampling,
        }
        print(f"{name}: {least:.0f} in {warm_up + sampling:.0f} s", file=sys.stderr)
    table = pd.DataFrame(rows).T
    table["ours is faster by"] = table.loc["ours", "per second"] / table["per second"]
    print(table.to_string(float_format="{:.2f}".format))
