"""The problem that the linear solvers share, with Z a `Design`:

    primal   minimise  ½‖w‖² + Σ lossᵢ(tᵢ − zᵢ·w)
    dual     minimise  ½‖Zᵀβ‖² − tᵀβ + ε‖β‖₁ + ½ softness Σ βᵢ²/weightᵢ   over  low ≤ β ≤ high

Each loss is the conjugate of its row's dual terms, and w = Zᵀβ at the optimum. With c = C times
the sample weight as `weight`:

    loss                          t    ε        softness   bounds
    hinge                         ±1   0        0          [0, c] or [−c, 0]
    squared hinge                 ±1   0        ½          [0, ∞) or (−∞, 0]
    ε-insensitive                 y    epsilon  0          [−c, c]
    squared ε-insensitive         y    epsilon  ½          none

If `sums` is given the offsets are free: they have no penalty, and β must add up to sums[g] over
the rows of offset g. That is the dual of the kernel SVMs, with K = XXᵀ.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from svmcore._native import core
from svmcore._typing import Array
from svmcore.solvers.design import Design

#: OpenBLAS takes a dot product of up to 10,000 entries on the calling thread.
UNTHREADED_LENGTH = 8192

#: Hears a solver's distance from its goal, in units of that goal. It may raise to stop the solver.
Watch: TypeAlias = Callable[[float], None]


def unwatched(distance: float) -> None:
    """The `Watch` that does nothing."""


class LinearProblem(NamedTuple):
    """Weights are positive and low ≤ 0 ≤ high; bounds are finite if `softness` is zero."""

    design: Design
    target: Array
    weight: Array
    low: Array
    high: Array
    epsilon: float = 0.0
    softness: float = 0.0
    sums: tuple[float, ...] | None = None

    def loss(self, extra_softness: float = 0.0) -> core.Loss:
        softness = self.softness + extra_softness
        return core.Loss(self.weight, self.low, self.high, self.epsilon, softness)

    def restrict(self, rows: Array) -> LinearProblem:
        """Return the terms of some rows, given in rising order."""
        arrays = {name: getattr(self, name)[rows] for name in ("target", "weight", "low", "high")}
        return self._replace(design=self.design.restrict(rows), **arrays)

    def derivative(self, coef: Array) -> Array:
        """Return the β that is optimal for the residuals of w; `softness` must be positive."""
        return core.LossRows(self.loss(), self.target - self.design.product(coef)).beta


class Goal(NamedTuple):
    """A solver has converged when both measures are within their limits."""

    #: How far any residual may be from the values at which its β is optimal.
    violation: float
    #: The duality gap as a share of the primal objective; it has no meaning with free offsets.
    relative_gap: float = math.inf
    #: For each method: epochs of coordinate descent, or Newton steps.
    max_steps: int = 1000


class LinearSolution(NamedTuple):
    """A primal and a dual point, and what is known of them."""

    coef: Array
    beta: Array
    objective: float = math.inf
    gap: float = math.inf
    steps: int = 0
    converged: bool = False


def inner(a: Array, b: Array) -> float:
    """Return a·b without waking BLAS's threads, which would compete with ours."""
    return float(a.dot(b) if len(a) < UNTHREADED_LENGTH else np.einsum("i,i->", a, b))
