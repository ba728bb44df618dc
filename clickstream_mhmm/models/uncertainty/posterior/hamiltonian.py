"""Hamiltonian Monte Carlo for eight chains in lockstep, one in each of the engine's lanes.

NUTS would give each chain a path of its own length. Here all take the same number of steps, drawn
afresh each time, so that every E-step serves all eight.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ....sequences import Array
from ....support.parallel import stop_if_cancelled
from .density import Height

Target: TypeAlias = Callable[[Array], Height]

_ACCEPTANCE = 0.8
_MOST_STEPS = 128
_STRAY = 6  # deviations of the log-density, which is more than chance puts between chains
_MEMORY = 250  # iterations from which the scale can be learned


class Chains:
    """Chains at ``x`` (8, d). They move as if the target were that of ``z @ scale``, z normal."""

    def __init__(self, x: Array, gradient: Array, rng: np.random.Generator) -> None:
        self.x = x
        self.rng = rng
        self.scale = np.diag((1 + (gradient**2).mean(axis=0)) ** -0.5)
        self.step = 0.1
        self.width = 1.0  # the target's largest deviation, in units of the scale
        self.recent: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)

    @np.errstate(all="ignore")  # a path that diverges ends in NaN, and is refused
    def run(
        self, target: Target, n: int, bar: Any, tune: bool = False, is_inside: Any = None
    ) -> Array:
        """(n, 8, d) draws from the target, or from the part of it where ``is_inside(x)``."""
        rng = self.rng
        value, gradient = target(self.x)
        draws = []
        for iteration in range(n):
            stop_if_cancelled()
            # Half a period of the slowest direction is the furthest that is of any use.
            n_steps = 1 + rng.integers(min(_MOST_STEPS, 1 + int(np.pi * self.width / self.step)))
            step = self.step * rng.uniform(0.5, 1.5, (len(self.x), 1))
            momentum = rng.normal(size=self.x.shape)
            energy = (momentum**2).sum(axis=1) / 2 - value
            x = self.x
            push = step / 2 * gradient @ self.scale.T
            for _ in range(n_steps):
                x = x + step * (momentum + push) @ self.scale
                new_value, new_gradient = target(x)
                momentum += push
                push = step / 2 * new_gradient @ self.scale.T
                momentum += push
            error = (momentum**2).sum(axis=1) / 2 - new_value - energy
            chance = np.nan_to_num(np.exp(-error.clip(0)))
            moves = rng.random(len(x)) < chance
            if is_inside:
                moves &= is_inside(np.where(moves[:, None], x, self.x))
            self.x = np.where(moves[:, None], x, self.x)
            value[moves] = new_value[moves]
            gradient[moves] = new_gradient[moves]
            if tune:
                self.step *= np.exp(2 * (chance.mean() - _ACCEPTANCE) / np.sqrt(1 + iteration))
            self.recent.append((self.x, gradient.copy()))
            draws.append(self.x)
            bar.update()
        return np.array(draws)

    def recall_strays(self, target: Target) -> None:
        """Move to the highest chain any that has fallen into a mode of no account.

        Within one mode the log-density has a deviation of about √(d / 2).
        """
        value = target(self.x)[0]
        is_stray = value < value.max() - _STRAY * np.sqrt(self.x.shape[1] / 2)
        self.x = np.where(is_stray[:, None], self.x[value.argmax()], self.x)

    def learn_scale(self, n: int) -> None:
        """From the last iterations: the covariance Σ for which Σ Cov(gradients) Σ = Cov(draws).

        That is exact for a normal target, even before the chains have crossed it. For any other
        it lies between the widest and the narrowest that the target gets.
        """
        draws, gradients = np.array(self.recent)[-n:].swapaxes(0, 1)
        root = np.linalg.cholesky(_covariance(draws))
        ratios, axes = np.linalg.eigh(root.T @ _covariance(gradients) @ root)
        self.scale = (root @ axes * ratios**-0.25).T
        self.width = ratios.max() ** 0.25


def _covariance(values: Array) -> Array:
    """Within chains, whose labels may differ. The fewer the values, the nearer to a diagonal."""
    centred = np.vstack(values - values.mean(axis=0))
    n, d = centred.shape
    products = centred.T @ centred
    return (products + np.diag(products.diagonal() * d / n + 1e-12)) / (n + d)
