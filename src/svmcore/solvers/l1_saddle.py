"""The penalty ‖w‖₁ with a squared hinge, as the saddle point of

    ‖w‖₁ + βᵀ(t − Z w) − ½ softness Σ βᵢ²/weightᵢ   over  low ≤ β ≤ high.

Separable data and a large C make that nearly a linear program, so the method is one for those:
primal-dual steps with diagonal scaling (Pock and Chambolle 2011), reflected and drawn back to the
start of their round (Lu and Yang 2024). A round works on the rows and features near their bounds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from svmcore._native import core
from svmcore._typing import Array
from svmcore.solvers.design import Design
from svmcore.solvers.l1_point import Point, duality_gap
from svmcore.solvers.linear_problem import Goal, LinearProblem, inner

#: A round takes the rows this near the margin, and the features whose |Zᵀβ| is this near 1.
NEAR = 0.1
#: The iterations of the first round, the least and the most.
FIRST_ROUND, SHORTEST_ROUND, LONGEST_ROUND = 100, 20, 1000
#: Rounds grow by this factor, or halve if a row or feature left out ends this far past its bound.
GROWTH, OVERSHOOT = 1.3, 0.2
#: After so many power iterations, an estimate of a norm is seldom short by this factor.
POWER_ITERATIONS, NORM_MARGIN = 15, 1.07
#: A row or feature takes the step of one with at least this share of the mean absolute sum.
LEAST_SUM = 1e-6
#: The rounds must have halved their duality gap by each of these deadlines, in iterations.
FIRST_DEADLINE, DEADLINE_GROWTH = 1000, 4
#: Below this share of the objective, what is left is for Newton's method.
LEAST_GAP = 1e-7
#: They aim below the goal's violation, so that the duality gap is met too.
AIM = 0.5


def _step_lengths(columns: Design) -> tuple[Array, Array]:
    """Return step lengths τ and σ for which diag(√τ) Zᵀ diag(√σ) has a norm just below 1."""
    sizes = abs(columns.X)
    by_feature, by_row = sizes @ np.ones(columns.width), np.ones(columns.size) @ sizes
    tau, sigma = (1 / np.maximum(sums, LEAST_SUM * sums.mean()) for sums in (by_feature, by_row))
    norm = 1.0  # That is a bound, and exact unless signs cancel.
    if columns.X.min() < 0:
        x, root = np.random.default_rng(0).normal(size=columns.width), np.sqrt(sigma)
        for _ in range(POWER_ITERATIONS):
            x = root * columns.sum_rows(tau * columns.product(root * x / math.sqrt(inner(x, x))))
        norm = min(NORM_MARGIN * inner(x, x) ** 0.25, norm)
    return 0.99 * tau / norm, sigma / norm


def _iterate(
    problem: LinearProblem,
    held_features: Array,
    held_rows: Array,
    coef: Array,
    beta: Array,
    count: int,
    watch: Callable[[], None],
) -> bool:
    """Move the held entries of w and β by `count` iterations, unless there is nothing to move."""
    features, rows = np.flatnonzero(held_features), np.flatnonzero(held_rows)
    w, b = coef[features], beta[rows]
    if not (w.any() and b.any()):
        return False
    columns = Design(problem.design.take_columns(rows, np.ones(len(rows)), features))
    if not columns.norms.any():
        return False
    tau, sigma = _step_lengths(columns)
    # Both sides get the same length in the norm of their steps.
    balance = math.sqrt(inner(b, b / sigma) / inner(w, w / tau))
    part, steps = problem.restrict(rows), (tau / balance, sigma * balance)
    core.seek_saddle(columns.native, part.loss(), part.target, *steps, w, b, count, watch)
    coef[features], beta[rows] = w, b
    return True


class Round(NamedTuple):
    """Where a round ends, after so many `iterations` in all. `pull` is Zᵀβ."""

    iterations: int
    coef: Array
    residual: Array
    beta: Array
    pull: Array


def saddle_rounds(
    problem: LinearProblem, coef: Array, beta: Array, watch: Callable[[], None]
) -> Iterator[Round]:
    """Take rounds from (w, β) for as long as they are asked for and neither is zero."""
    design, count, pull = problem.design, FIRST_ROUND, problem.design.sum_rows(beta)
    scale = max(np.abs(pull).max(), 1.0)
    at = Round(0, coef, problem.target - design.product(coef), beta / scale, pull / scale)
    held_features, held_rows = np.ones(design.width, bool), np.ones(design.size, bool)
    while True:
        feature_excess, row_excess = np.abs(at.pull) - 1, problem.target * at.residual
        if at.iterations:
            left_out = np.append(feature_excess[~held_features], row_excess[~held_rows])
            factor = 0.5 if (left_out > OVERSHOOT).any() else GROWTH
            count = int(min(max(count * factor, SHORTEST_ROUND), LONGEST_ROUND))
        held_features = (at.coef != 0) | (feature_excess > -NEAR)
        held_rows = (at.beta != 0) | (row_excess > -NEAR)
        coef, beta = at.coef.copy(), at.beta.copy()
        if not _iterate(problem, held_features, held_rows, coef, beta, count, watch):
            return
        residual = problem.target - design.product(coef)
        yield (at := Round(at.iterations + count, coef, residual, beta, design.sum_rows(beta)))


def solve_saddle(
    problem: LinearProblem, best: Point, goal: Goal, budget: float, watch: Callable[[], None]
) -> Point:
    """Return the point at which the rounds meet the goal, or the lowest in `budget` iterations."""
    aim, least_gap, gap_to_beat, deadline = AIM * goal.violation, 1.0, 0.5, FIRST_DEADLINE
    for at in saddle_rounds(problem, best.coef, best.rows.beta, watch):
        point = Point(problem, at.coef, at.residual)
        gap = duality_gap(problem, at.coef, at.residual, at.beta, at.pull) / point.objective
        if gap <= goal.relative_gap and point.pull_and_violations()[1].max() <= aim:
            return point
        best, least_gap = point if point.objective < best.objective else best, min(least_gap, gap)
        if at.iterations >= deadline and least_gap < gap_to_beat:
            gap_to_beat, deadline = least_gap / 2, DEADLINE_GROWTH * deadline
        if at.iterations >= min(budget, deadline) or gap < LEAST_GAP:
            break
        watch()
    return best
