"""Solve a dual problem exactly on the variables near the margin, again and again.

With a large C or a small nu, SMO spends millions of steps on a few hundred free variables. A round
takes those and the ones nearest to moving, holds the rest, and solves that part on its own block of
K by an interior-point method. The objective falls with each round (Osuna, Freund and Girosi 1997).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from svmcore._typing import Array
from svmcore.kernels import KernelOperator
from svmcore.solvers.dual import DualProblems, Outcome, Start
from svmcore.solvers.interior import CALL_COST, MOST_STEPS, TYPICAL_STEPS, Pairs
from svmcore.solvers.linear_problem import Watch, inner
from svmcore.solvers.newton_system import cholesky, solve_factored
from svmcore.solvers.stages import EPSILON

#: A round takes this many variables for each free one, and so many more.
PER_FREE, SPARE = 1.3, 200
#: Two matrices of this order take 200 MB.
LARGEST_ROUND = 3500
#: A round starts this share of a typical variable inside the bounds.
INSET = 0.2
#: A round is solved to this share of the tolerance, and the last leaves at most this share.
PRECISION, LAST_VIOLATION = 0.01, 0.3
#: Added to K's diagonal, as a share of it, so that a singular block has a factor.
DAMPING = 1e-12


def _round_cost(count: int) -> float:
    return TYPICAL_STEPS * (CALL_COST + count**3 / 5) if count <= LARGEST_ROUND else math.inf


def first_round_cost(problem: DualProblems, beta: Array) -> float:
    """Estimate the multiplications at BLAS speed in a round from this β."""
    return _round_cost(_Box.of(problem, beta, np.zeros(len(beta))).round_size())


class _Box(NamedTuple):
    """Variables without a kink: `pull` is minus the objective's derivative at `beta`."""

    owner: Array  # the problem's variable that each is a part of
    beta: Array
    low: Array
    high: Array
    pull: Array

    @classmethod
    def of(cls, problem: DualProblems, beta: Array, residual: Array) -> _Box:
        """Split each variable at the kink, if there is one. Hold those with next to no room."""
        held = problem.high - problem.low < EPSILON * np.abs(beta).max()
        low, high = np.where(held, beta, problem.low), np.where(held, beta, problem.high)
        owner, epsilon = np.arange(len(beta)), problem.epsilon[0]
        if not epsilon:
            return cls(owner, beta, low, high, residual)
        above = owner, *np.maximum([beta, low, high], 0), residual - epsilon
        below = owner, *np.minimum([beta, low, high], 0), residual + epsilon
        return cls(*map(np.concatenate, zip(above, below, strict=True)))

    @property
    def free(self) -> Array:
        return (self.low < self.beta) & (self.beta < self.high)

    def round_size(self) -> int:
        n_free, n_movable = self.free.sum(), (self.low < self.high).sum()
        near = max(n_free, min(PER_FREE * n_free, LARGEST_ROUND - SPARE))
        return int(min(near + SPARE, n_movable))

    def violations(self) -> Array:
        """Return how hard each variable pulls in a direction that is open to it."""
        up = np.where(self.beta < self.high, self.pull, -np.inf)
        return np.maximum(up, np.where(self.beta > self.low, -self.pull, -np.inf))

    def take(self, chosen: Array) -> _Box:
        return _Box(*(values[chosen] for values in self))


class _Newton:
    """The system (K + diagonal) step + groupsᵀ shifts = right, with groups·step = missing."""

    def __init__(self, factor: Array, groups: Array, pull: Array, missing: Array) -> None:
        self._factor, self._groups, self._pull, self._missing = factor, groups, pull, missing
        self._responses = solve_factored(factor, groups.T)

    def slack_move(self, pushes: Array) -> Array:
        upward, downward = np.split(pushes, 2)
        step, groups = solve_factored(self._factor, self._pull + upward - downward), self._groups
        self.shifts = np.linalg.solve(groups @ self._responses, groups @ step - self._missing)
        step -= self._responses @ self.shifts
        return np.concatenate([step, -step])


def _solve_box(
    K: Array, box: _Box, groups: Array, aim: float, watch: Watch
) -> tuple[Array, Array] | None:
    """Return the optimal β with the same sum over each row of `groups`, and those sums' levels.

    Returns None if K has no reliable factor, as when it is indefinite.
    """
    room, diagonal = box.high - box.low, np.tile(K.diagonal(), 2)
    typical = np.abs(box.beta).mean() or room.min()
    inset = INSET * np.minimum(room, typical)
    beta, levels = np.clip(box.beta, box.low + inset, box.high - inset), np.zeros(len(groups))
    slack = np.concatenate([beta - box.low, box.high - beta])
    at, mismatch = Pairs(slack, np.abs(box.pull).mean() * typical / slack), math.inf
    matrix = np.empty_like(K, order="F")
    for _ in range(MOST_STEPS):
        pull = box.pull - blas.dsymv(1.0, K, beta - box.beta) - levels @ groups
        lower, upper = np.split(at.multiplier, 2)
        mismatch, before = np.abs(pull + lower - upper).max(), mismatch
        # Of each pair one must vanish: the slack in its effect on the outputs, or the multiplier.
        unsure = np.minimum(at.slack * diagonal, at.multiplier).max()
        if not unsure > aim and not aim < mismatch < before / 2:
            break
        watch(max(unsure, mismatch) / aim)
        matrix[:] = K
        stiffness = (at.multiplier / at.slack + DAMPING * diagonal).reshape(2, -1).sum(axis=0)
        if (factor := cholesky(matrix, stiffness)) is None:
            return None
        system = _Newton(factor, groups, pull, groups @ (box.beta - beta))
        move, share = at.next_move(system.slack_move)
        length = min(at.lengths(move, share))
        at = at.after(move, length, length)
        beta += length * move.slack[: len(beta)]
        levels += length * system.shifts
    at_low, at_high = np.split(at.slack * diagonal < at.multiplier, 2)
    return np.where(at_low, box.low, np.where(at_high, box.high, beta)), levels


def solve_near_margin(
    operator: KernelOperator,
    problem: DualProblems,
    beta: Array,
    multipliers: Array,
    budget: float,
    watch: Watch,
) -> tuple[Start, Outcome | None]:
    """Improve one problem's feasible β, for at most `budget` multiplications at BLAS speed.

    The outcome is STEP_LIMIT if those did not suffice, STALLED if a margin has vanished, and
    otherwise None: the rounds have done what they can.
    """
    index, group = problem.index, (np.arange(len(beta)) >= problem.split[0]).astype(int)
    outputs, levels = operator.apply(beta[beta != 0], index, index[beta != 0]), multipliers.copy()
    resolution, outcome = -1.0, None
    while True:
        box = _Box.of(problem, beta, problem.target - outputs - levels[group])
        violations, count = box.violations(), box.round_size()
        tol = problem.gap_to_reach(levels)
        if problem.relative_tol and tol <= resolution:
            outcome = Outcome.STALLED
            break
        if not violations.max() > LAST_VIOLATION * max(tol, resolution):
            break
        if (budget := budget - _round_cost(count)) < 0:
            outcome = Outcome.STEP_LIMIT
            break
        chosen = np.argpartition(np.where(box.free, -np.inf, -violations), count - 1)[:count]
        part = box.take(chosen)
        points, present = index[part.owner], np.unique(group[part.owner])
        K, groups = operator.symmetric_block(points), 1.0 * (present[:, None] == group[part.owner])
        resolution = EPSILON * np.abs(K.diagonal()).max() * math.sqrt(inner(beta, beta))
        found = _solve_box(K, part, groups, max(PRECISION * tol, resolution), watch)
        if found is None:
            break
        step = found[0] - part.beta
        if not step @ (part.pull - blas.dsymv(0.5, K, step)) > 0:
            break
        parts = box.beta.copy()
        parts[chosen], levels[present] = found[0], levels[present] + found[1]
        beta = np.bincount(box.owner, parts)
        outputs += operator.apply(step[step != 0], index, points[step != 0])
    return Start(beta, outputs, np.zeros(1)), outcome
