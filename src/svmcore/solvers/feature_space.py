"""The dual problem of the kernel SVMs, solved as a linear model where K = FFᵀ and F is at hand."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from svmcore._typing import Array, Matrix
from svmcore.solvers.design import Design
from svmcore.solvers.linear import solve_linear
from svmcore.solvers.linear_problem import Goal, LinearProblem


def solve_low_rank(
    features: Matrix,
    target: Array,
    low: Array,
    high: Array,
    epsilon: float,
    split: int,
    sums: Sequence[float],
    tol: float = 1e-6,
) -> Array:
    """Return the β that solves the problem to a KKT gap of `tol`, or as near as rounding allows."""
    movable = np.flatnonzero(low < high)
    n_groups = 1 if split == len(target) else 2
    design = Design(features).select(movable)
    scale = math.sqrt(design.norms.mean()) or 1.0
    design = design.select(movable, n_groups, scale, int(np.searchsorted(movable, split)))
    low, high = low[movable], high[movable]
    problem = LinearProblem(
        design, target[movable], high - low, low, high, epsilon, 0.0, tuple(sums[:n_groups])
    )
    beta = np.zeros(len(target))
    beta[movable] = solve_linear([problem], Goal(tol / 4), [None])[0].beta
    return beta
