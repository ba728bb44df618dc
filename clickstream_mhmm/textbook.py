"""Forward-backward, EM and entropy for a mixture of hidden Markov models, in plain NumPy.

Read this first. It follows the equations of Urso's thesis, one session and one click at a time,
and the fast engine is tested against it. A session ``y`` is a list of T symbols from 0 to R − 1,
with ``None`` for a click that was not observed. A cluster has S states, initial probabilities
π (S,), transitions A (S, S) whose rows are "from", and emissions B (S, R).

A mixture of Markov chains is the special case in which every B is the identity matrix.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Session: TypeAlias = Sequence[int | None]


class Parameters(NamedTuple):
    """A mixture's probabilities, or their expected counts. ``MHMM(*parameters)`` is that model."""

    initial: Sequence[Array]  # π of each cluster
    transition: Sequence[Array]  # A of each cluster
    emission: Sequence[Array]  # B of each cluster
    cluster_weights: Array  # ω, (K,)


def forward(y: Session, initial: Array, transition: Array, emission: Array) -> tuple[Array, Array]:
    """The forward pass, scaled at each click so that long sessions do not underflow.

        α_1(s) ∝ π(s) B(s, y_1),    α_t(s) ∝ Σ_h α_t−1(h) A(h, s) B(s, y_t)

    Returns α (T, S), where α_t(s) = P(u_t = s | y_1..t), and the divisors c (T,), where
    c_t = P(y_t | y_1..t−1). The session's log-likelihood is Σ_t log c_t.
    """
    alpha = np.zeros((len(y), len(initial)))
    scale = np.zeros(len(y))
    predicted = initial
    for t, symbol in enumerate(y):
        joint = predicted * _emitted(emission, symbol)
        scale[t] = joint.sum()
        alpha[t] = _ratio(joint, scale[t])
        predicted = alpha[t] @ transition
    return alpha, scale


def backward(y: Session, transition: Array, emission: Array, scale: Array) -> Array:
    """The backward pass, with the divisors c of the forward one.

        β_T(h) = 1,    β_t(h) = Σ_s A(h, s) B(s, y_t+1) β_t+1(s) / c_t+1

    Returns β (T, S), so that α_t(s) β_t(s) = P(u_t = s | y).
    """
    beta = np.ones((len(y), len(transition)))
    for t in reversed(range(len(y) - 1)):
        beta[t] = _ratio(transition @ (_emitted(emission, y[t + 1]) * beta[t + 1]), scale[t + 1])
    return beta


def posteriors(y: Session, model: Parameters) -> tuple[float, Array, list[Array], list[Array]]:
    """Forward-backward in every cluster: log P(y) (eq. 3.3), τ (K,), and each cluster's γ and ξ.

    τ(k) = P(k | y) ∝ ω(k) P(y | k)
    γ_t(s) = P(u_t = s | y, k) = α_t(s) β_t(s)                                      (T, S)
    ξ_t(h, s) = P(u_t = h, u_t+1 = s | y, k) = α_t(h) A(h, s) B(s, y_t+1) β_t+1(s) / c_t+1
    """
    log_joint = _log(model.cluster_weights)
    gammas = []
    xis = []
    for k in range(len(log_joint)):
        pi = model.initial[k]
        A = model.transition[k]
        B = model.emission[k]
        alpha, scale = forward(y, pi, A, B)
        beta = backward(y, A, B, scale)
        xi = np.zeros((len(y) - 1, *A.shape))
        for t in range(len(y) - 1):
            future = _emitted(B, y[t + 1]) * beta[t + 1]
            xi[t] = _ratio(np.outer(alpha[t], future) * A, scale[t + 1])
        log_joint[k] += _log(scale).sum()
        gammas.append(alpha * beta)
        xis.append(xi)
    log_likelihood = float(np.logaddexp.reduce(log_joint))
    return log_likelihood, np.exp(log_joint - log_likelihood), gammas, xis


def e_step(sessions: Sequence[Session], model: Parameters) -> tuple[Parameters, float]:
    """The expected counts, shaped like the parameters, and the log-likelihood of all sessions.

    Each session adds τ(k) to cluster k's sessions, τ(k) γ_1 to its starts, τ(k) Σ_t ξ_t to its
    moves, and τ(k) γ_t to its emissions of y_t.
    """
    starts, moves, emissions = (
        [np.zeros(array.shape) for array in part]
        for part in (model.initial, model.transition, model.emission)
    )
    sizes = np.zeros(len(model.cluster_weights))
    total = 0.0
    for y in sessions:
        log_likelihood, tau, gamma, xi = posteriors(y, model)
        total += log_likelihood
        sizes += tau
        for k in range(len(tau)):
            starts[k] += tau[k] * gamma[k][0]
            moves[k] += tau[k] * xi[k].sum(axis=0)
            for t, symbol in enumerate(y):
                if symbol is not None:
                    emissions[k][:, symbol] += tau[k] * gamma[k][t]
    return Parameters(starts, moves, emissions, sizes), total


def m_step(counts: Parameters) -> Parameters:
    """The likeliest parameters for these counts: each row over its sum (eqs. 3.11 to 3.13)."""
    return Parameters(
        [_shares(starts) for starts in counts.initial],
        [_shares(moves) for moves in counts.transition],
        [_shares(emissions) for emissions in counts.emission],
        _shares(counts.cluster_weights),
    )


def em(
    sessions: Sequence[Session], start: Parameters, max_iter: int = 100, tol: float = 1e-6
) -> tuple[Parameters, list[float]]:
    """Alternate the two steps from ``start`` until one gains less than ``tol`` nats.

    Returns the last parameters, and the log-likelihood at the start and after each iteration.
    """
    model = start
    counts, log_likelihood = e_step(sessions, model)
    history = [log_likelihood]
    for _ in range(max_iter):
        model = m_step(counts)
        counts, log_likelihood = e_step(sessions, model)
        history.append(log_likelihood)
        if history[-1] - history[-2] < tol:
            break
    return model, history


def entropy(sessions: Sequence[Session], model: Parameters) -> tuple[float, float]:
    """How unsure the clusters (eq. 4.4) and the hidden paths (eq. 4.5) remain, in nats.

    H(C | y) = −Σ_i Σ_k τ_i(k) log τ_i(k)
    H(U | C, y) = Σ_i Σ_k τ_i(k) [H(u_1 | y_i, k) + Σ_t H(u_t+1 | u_t, y_i, k)]

    Given y, the path is a Markov chain that moves from h to s with chance ξ_t(h, s) / γ_t(h).
    """
    of_clusters = of_states = 0.0
    for y in sessions:
        _, tau, gamma, xi = posteriors(y, model)
        of_clusters += _surprise(tau, tau)
        for k in range(len(tau)):
            first = _surprise(gamma[k][0], gamma[k][0])
            later = _surprise(xi[k], _ratio(xi[k], gamma[k][:-1, :, None]))
            of_states += float(tau[k]) * (first + later)
    return of_clusters, of_states


def _emitted(emission: Array, symbol: int | None) -> Array:
    """B(s, y_t) for every state; a click that was not observed fits them all."""
    return np.ones(len(emission)) if symbol is None else emission[:, symbol]


def _surprise(weights: Array, chances: Array) -> float:
    """−Σ weights × log chances, where what never happens adds nothing."""
    return -float(weights[weights > 0] @ np.log(chances[weights > 0]))


def _shares(counts: Array) -> Array:
    """Each row over its sum; a row with no count says nothing, and becomes uniform."""
    counts = np.where(counts.any(axis=-1, keepdims=True), counts, 1.0)
    return counts / counts.sum(axis=-1, keepdims=True)


def _ratio(above: Array, below: Array) -> Array:
    """0 / 0 is 0, for a cluster or a state that the session rules out."""
    return above / np.where(below > 1e-300, below, 1.0)  # a smaller divisor can overflow


def _log(chances: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(chances)
