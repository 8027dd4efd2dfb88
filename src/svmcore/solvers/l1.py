"""The penalty ‖w‖₁ with a squared loss, by proximal Newton steps (Lee, Sun and Saunders 2014).

A step minimises the loss's quadratic model plus the penalty, over a working set of features:

    ½ vᵀHv − (Zᵀβ + Hw)ᵀv + ‖v‖₁

With H = AAᵀ that is the dual of a `LinearProblem` whose design is A, so the same two methods solve
it. The true dual asks for ‖Zᵀβ‖∞ ≤ 1, which scaling β achieves; that gives the duality gap.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from svmcore._native import core
from svmcore._progress import Report
from svmcore._typing import Array
from svmcore.solvers.design import Design
from svmcore.solvers.linear import descend, newton_passes, side_by_side
from svmcore.solvers.linear_problem import Goal, LinearProblem, LinearSolution, Watch, inner
from svmcore.solvers.newton import EPSILON, ROUNDING, Headway, solve_newton
from svmcore.solvers.newton_system import Gram

#: The working set takes in the worst violators: this many, or as many as it holds.
LEAST_NEWCOMERS = 300
#: Added to H, as a share of its diagonal over all rows, so that each step has one solution.
DAMPING = 1e-13
#: A step is solved until its violation is this share of the present one.
STEP_PRECISION = 0.1
#: A full step keeps exact zeros, so it is taken if it gains this share of what the model promised.
ENOUGH_GAIN = 0.01


class _Steps:
    """The subproblems of one problem."""

    def __init__(self, problem: LinearProblem) -> None:
        self.design, self.softness = problem.design, problem.softness
        design = problem.design
        self.diagonal = design.native.sum_squares(problem.weight) / problem.softness
        # A root of the Gram matrix stands in for the columns of Z if it has fewer entries.
        tall = design.width**2 <= design.size * design.row_entries
        self.gram = Gram(design) if tall else None

    def _root(self, curvature: Array, features: Array) -> Design:
        """Return A, which has a row for each of the features."""
        if self.gram is not None:
            unit = np.sqrt(self.diagonal[features])
            matrix = self.gram.update(curvature, EPSILON * self.diagonal)[features][:, features]
            matrix /= self.softness * unit[:, None] * unit
            factor, order, rank, _ = lapack.dpstrf(matrix, tol=DAMPING / 10, lower=True)
            root = np.zeros((len(features), max(rank, 1)))
            root[order - 1, :rank] = np.tril(factor[:, :rank])
            return Design(root * unit[:, None])
        rows = np.flatnonzero(curvature != 0) if curvature.any() else np.zeros(1, dtype=int)
        scale = np.sqrt(curvature[rows] / self.softness)
        if self.design.is_sparse:
            return Design(self.design.take_sparse(rows, scale)[:, features].T.tocsr())
        return Design(self.design.take(rows, scale).T[features])

    def solve(
        self, curvature: Array, features: Array, coef: Array, pull: Array, goal: Goal, watch: Watch
    ) -> Array:
        """Return the new values of the features' coefficients, which are `coef` now."""
        root, diagonal = self._root(curvature, features), self.diagonal[features]
        start = LinearSolution(root.sum_rows(coef), coef)
        target = pull + root.product(start.coef) + DAMPING * diagonal * coef
        high = np.full(len(features), np.inf)
        step = LinearProblem(root, target, 1 / diagonal, -high, high, 1.0, DAMPING)
        start = descend([step], goal, [start], [newton_passes(root, smooth=False)], None)[0]
        return start.beta if start.converged else solve_newton(step, goal, start, watch).beta


def _working_set(coef: Array, violations: Array) -> Array:
    held = coef != 0
    newcomers = np.flatnonzero(~held & (violations > 0))
    room = max(int(held.sum()), LEAST_NEWCOMERS)
    if len(newcomers) > room:
        newcomers = newcomers[np.argpartition(-violations[newcomers], room)[:room]]
    held[newcomers] = True
    return np.flatnonzero(held)


def solve_l1(
    problem: LinearProblem, goal: Goal, start: LinearSolution | None, watch: Watch
) -> LinearSolution:
    """Solve the problem with the penalty ‖w‖₁. The goal's violation applies to the gradient."""
    design, loss, subproblems = problem.design, problem.loss(), _Steps(problem)
    coef = np.zeros(design.width) if start is None else start.coef * (subproblems.diagonal > 0)
    steps, distance, headway = 0, math.inf, Headway()
    while True:
        rows = core.LossRows(loss, problem.target - design.product(coef))
        pull = design.sum_rows(rows.beta)
        violations = np.where(coef != 0, np.abs(pull - np.sign(coef)), np.abs(pull) - 1)
        violation, scale = violations.max(), 1 / max(np.abs(pull).max(), 1.0)
        losses, row_gap, _ = loss.measure(rows.residual, scale * rows.beta)
        penalty = np.abs(coef).sum()
        objective, gap = penalty + losses, row_gap + penalty - scale * inner(pull, coef)
        closed = gap <= (goal.relative_gap + ROUNDING) * objective
        headway.note(violation, objective)
        reached = violation <= 0 or (closed and violation <= goal.violation)
        if reached or headway.stalled or steps == goal.max_steps:
            converged = reached or (closed and headway.stalled)
            return LinearSolution(coef, rows.beta, objective, gap, steps, bool(converged))
        watch(distance := violation / goal.violation)
        steps += 1

        features = _working_set(coef, violations)
        old, precision = coef[features], Goal(STEP_PRECISION * violation)
        new = subproblems.solve(
            rows.curvature, features, old, pull[features], precision, lambda _: watch(distance)
        )
        direction = np.zeros(design.width)
        direction[features] = new - old
        slope, dearer = design.product(direction), (np.abs(new) - np.abs(old)).sum()
        promise = dearer - inner(pull, direction)
        gain = losses - loss.measure(rows.residual - slope, rows.beta)[0] - dearer
        if gain >= ENOUGH_GAIN * max(-promise, 0) - ROUNDING * objective:
            coef[features] = new
        elif promise < 0:
            coef += min(rows.search(slope, promise, 0.0), 1.0) * direction


def solve_all_l1(
    problems: Sequence[LinearProblem],
    goal: Goal,
    starts: Sequence[LinearSolution | None],
    report: Report | None = None,
) -> list[LinearSolution]:
    """As `solve_linear`, with the penalty ‖w‖₁."""
    return side_by_side(
        lambda k, watch: solve_l1(problems[k], goal, starts[k], watch),
        [problem.design for problem in problems],
        report,
    )
