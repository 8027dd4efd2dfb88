"""The penalty ‖w‖₁ with a squared loss, by proximal Newton steps (Lee, Sun and Saunders 2014).

A step minimises the loss's quadratic model plus the penalty, over a working set of features:

    ½ vᵀHv − (Zᵀβ + Hw)ᵀv + ‖v‖₁

With H = AAᵀ that is the dual of a `LinearProblem` whose design is A, so the same two methods solve
it.

With nearly a weight for each row on the margin, the model is ill-conditioned, and the rows outside
the margin, of which it knows nothing, cut the steps short. Two other methods then get one try each,
once the steps have cost a share of theirs: l1_saddle.py, whose iterations are cheap, and
l1_interior.py, which no conditioning slows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import lapack

from svmcore._native import core
from svmcore._progress import Report
from svmcore._typing import Array
from svmcore.solvers.design import Design
from svmcore.solvers.l1_interior import interior_cost, near_count, solve_near_rows
from svmcore.solvers.l1_point import Point, duality_gap
from svmcore.solvers.l1_saddle import solve_saddle
from svmcore.solvers.linear import DENSE_ENTRY_COST, descend, newton_passes, side_by_side
from svmcore.solvers.linear_problem import Goal, LinearProblem, LinearSolution, Watch, inner
from svmcore.solvers.newton import solve_newton
from svmcore.solvers.newton_system import LARGEST_ORDER, SMALL_ORDER, Gram, NewtonSystem
from svmcore.solvers.stages import EPSILON, ROUNDING, Headway

#: The working set takes in the worst violators: this many, or as many as it holds.
LEAST_NEWCOMERS = 300
#: Squared pivots of H, scaled to a unit diagonal, that are mere rounding and that are surely not.
DEPENDENT_PIVOT, INDEPENDENT_PIVOT = 1e-14, 1e-10
#: If so many steps do not suffice, the Gram matrix may have rounded away part of H.
GRAM_STEPS = 40
#: Guesses at the signs of a step's solution, before the general methods take it on.
SIGN_GUESSES = 6
#: The second round removes the rounding errors of the first.
POLISHING_ROUNDS = 2
#: Descent visits this many entries in the time of Python's calls for a small Newton solve, and
#: may take this many epochs over them.
CALL_ENTRIES, MOST_EPOCHS = 1e5, 5000
#: A step is solved until its violation is this share of the least so far, or of its square.
STEP_PRECISION = 0.1
#: A full step keeps exact zeros, so it is taken if it gains this share of what the model promised.
ENOUGH_GAIN = 0.01
#: Steps are bound to creep if there are this many weights for each row inside the margin.
CROWDED = 0.85
#: The saddle method's try comes after so many passes of descent, and has so many iterations for
#: each pass that a step may take.
SADDLE_PASSES, SADDLE_ITERATIONS = 60, 30
#: Each of its rounds passes once over Z, and so many times over w.
WEIGHT_PASSES = 6
#: The steps must also have cost as much as so many of those rounds.
SADDLE_RENT = 10
#: The interior-point method's try comes once the steps have cost this share of it, or stall.
INTERIOR_RENT = 0.15


class _Steps:
    """The subproblems of one problem."""

    def __init__(self, problem: LinearProblem) -> None:
        self.design, self.softness = problem.design, problem.softness
        design = problem.design
        # The least diagonal of H, for features whose rows are all outside the margin.
        self.floor = EPSILON * design.native.sum_squares(problem.weight) / problem.softness
        # A root of the Gram matrix stands in for the columns of Z if it has fewer entries, or if
        # it is small and spares transposing a sparse Z.
        tall = design.width**2 <= design.size * design.row_entries
        narrow = design.is_sparse and design.width <= SMALL_ORDER
        self.gram = Gram(design) if tall or narrow else None
        # What the general methods have taken, in passes of descent and in multiplications at BLAS
        # speed, and the most passes that a step may take.
        self.passes = self.cost = self.step_passes = 0.0
        self._saddle_left = self._interior_left = True

    def _short_root(self, matrix: Array, features: Array) -> Design | None:
        """Return a Cholesky factor of H; None if rounding blurs the line to dependent features."""
        unit = np.sqrt(np.maximum(matrix.diagonal(), self.floor[features]))
        matrix /= unit[:, None] * unit
        factor, order, rank, _ = lapack.dpstrf(matrix, tol=DEPENDENT_PIVOT, lower=True)
        if rank == 0 or factor[rank - 1, rank - 1] ** 2 < INDEPENDENT_PIVOT:
            return None
        root = np.empty((len(features), rank))
        root[order - 1] = np.tril(factor[:, :rank])
        return Design(root * unit[:, None])

    def _long_root(self, curvature: Array, features: Array) -> Design:
        """Return the features' columns of Z, over the rows that have curvature."""
        rows = np.flatnonzero(curvature != 0) if curvature.any() else np.zeros(1, dtype=int)
        scale = np.sqrt(curvature[rows] / self.softness)
        return Design(self.design.take_columns(rows, scale, features))

    def solve(
        self, curvature: Array, features: Array, coef: Array, pull: Array, goal: Goal, watch: Watch
    ) -> Array:
        """Return the new values of the features' coefficients, which are `coef` now."""
        short = None
        if self.gram:
            hessian = self.gram.update(curvature, self.floor)[features][:, features] / self.softness
            # With nearly as many features as rows, the guesses seldom settle.
            if len(coef) <= max(SMALL_ORDER, np.count_nonzero(curvature) / 2):
                new = core.solve_by_signs(hessian, coef, pull, SIGN_GUESSES, INDEPENDENT_PIVOT)
                if new is not None:
                    return new
            short = self._short_root(hessian, features)
        root = short or self._long_root(curvature, features)
        diagonal = np.maximum(root.norms, self.floor[features])
        # Damping at the level of the root's errors gives each step one solution.
        damping = DEPENDENT_PIVOT if short else EPSILON**1.5
        start = LinearSolution(root.sum_rows(coef), coef)
        target = pull + root.product(start.coef) + damping * diagonal * coef
        high = np.full(len(features), np.inf)
        step = LinearProblem(root, target, 1 / diagonal, -high, high, 1.0, damping)
        passes = newton_passes(root, smooth=False) + CALL_ENTRIES / (root.size * root.width)
        (start,) = descend([step], goal._replace(max_steps=MOST_EPOCHS), [start], [passes], None)
        used = min(start.steps, passes) + (0 if start.converged else passes)
        self.passes, self.step_passes = self.passes + used, max(self.step_passes, passes)
        self.cost += used * root.size * root.row_entries * DENSE_ENTRY_COST
        return start.beta if start.converged else solve_newton(step, goal, start, watch).beta

    def leap(
        self,
        problem: LinearProblem,
        point: Point,
        goal: Goal,
        stalled: bool,
        watch: Callable[[], None],
    ) -> Point:
        """Return a better point from another method, if the try of one is due; else this one."""
        design, inside = self.design, int(np.count_nonzero(point.rows.curvature))
        if not self.passes or np.count_nonzero(point.coef) < CROWDED * inside:
            return point
        count = near_count(inside, design)
        rent = 0 if stalled else INTERIOR_RENT * interior_cost(count, design.width)
        if self._interior_left and count <= LARGEST_ORDER and self.cost >= rent:
            self._interior_left = self._saddle_left = False
            coef = solve_near_rows(problem, point.rows.residual, lambda _: watch())
            found = Point(problem, coef, problem.target - design.product(coef))
            return found if found.objective < point.objective else point
        entries = design.size * design.row_entries + WEIGHT_PASSES * design.width
        due = self.passes >= SADDLE_PASSES and self.cost >= SADDLE_RENT * DENSE_ENTRY_COST * entries
        if self._saddle_left and due:
            self._saddle_left = False
            return solve_saddle(problem, point, goal, SADDLE_ITERATIONS * self.step_passes, watch)
        return point

    def polish(self, problem: LinearProblem, coef: Array, rows: core.LossRows) -> Array:
        """Return β as it would be after a Newton step too small for w itself to take.

        Large features magnify the rounding of the residuals until Zᵀβ is far from its bound.
        """
        support, beta = np.flatnonzero(coef), rows.beta
        columns = self._long_root(rows.curvature, support).X.T
        root = Design(columns.tocsr() if self.design.is_sparse else columns)
        system, step = NewtonSystem(root, EPSILON * self.floor[support]), np.zeros(len(coef))
        for _ in range(POLISHING_ROUNDS):
            excess = self.design.sum_rows(beta)[support] - np.sign(coef[support])
            step[support] = system.solve(np.ones(root.size), 1.0, excess)
            beta = beta - rows.curvature * self.design.product(step) / self.softness
        return np.clip(beta, problem.low, problem.high)


def _working_set(coef: Array, violations: Array) -> Array:
    held = coef != 0
    newcomers = (~held & (violations > 0)).nonzero()[0]
    room = max(int(np.count_nonzero(held)), LEAST_NEWCOMERS)
    if len(newcomers) > room:
        newcomers = newcomers[np.argpartition(-violations[newcomers], room)[:room]]
    held[newcomers] = True
    return held.nonzero()[0]


def solve_l1(
    problem: LinearProblem, goal: Goal, start: LinearSolution | None, watch: Watch
) -> LinearSolution:
    """Solve the problem with the penalty ‖w‖₁. The goal's violation applies to the gradient."""
    design, loss, subproblems = problem.design, problem.loss(), _Steps(problem)
    coef = np.zeros(design.width) if start is None else start.coef * (subproblems.floor > 0)
    steps, distance, headway = 0, math.inf, Headway()
    while True:
        point = Point(problem, coef, problem.target - design.product(coef))
        pull, violations = point.pull_and_violations()
        rows, objective, violation = point.rows, point.objective, violations.max()
        gap, allowed = math.inf, (goal.relative_gap + ROUNDING) * objective
        headway.note(violation, objective)
        if violation <= goal.violation or headway.stalled or steps == goal.max_steps:
            gap = duality_gap(problem, coef, rows.residual, rows.beta, pull)
        if violation <= 0 or (gap <= allowed and violation <= goal.violation):
            return LinearSolution(coef, rows.beta, objective, gap, steps, True)
        if subproblems.gram and (steps == GRAM_STEPS or (headway.stalled and gap > allowed)):
            subproblems.gram, headway.idle = None, 0
        if steps == goal.max_steps or (headway.stalled and gap <= allowed):
            break
        watch(distance := violation / goal.violation)
        better = subproblems.leap(problem, point, goal, headway.stalled, lambda: watch(distance))
        if better is point and headway.stalled:
            break
        steps += 1
        if better is not point:
            coef = better.coef
            continue
        features = _working_set(coef, violations)
        aim = max(min(headway.least, headway.least**2), min(headway.least, goal.violation))
        old, precision = coef[features], Goal(STEP_PRECISION * aim)
        new = subproblems.solve(
            rows.curvature, features, old, pull[features], precision, lambda _: watch(distance)
        )
        direction = np.zeros(design.width)
        direction[features] = new - old
        slope, dearer = design.product(direction), (np.abs(new) - np.abs(old)).sum()
        promise = dearer - inner(pull, direction)
        gain = point.losses - loss.measure(rows.residual - slope, rows.beta)[0] - dearer
        if gain >= ENOUGH_GAIN * max(-promise, 0) - ROUNDING * objective:
            coef[features] = new
        elif promise < 0:
            coef += min(rows.search(slope, promise, 0.0), 1.0) * direction

    beta = rows.beta
    if headway.stalled and coef.any():
        polished = subproblems.polish(problem, coef, rows)
        narrower = duality_gap(problem, coef, rows.residual, polished, design.sum_rows(polished))
        if narrower < gap:
            gap, beta = narrower, polished
    return LinearSolution(coef, beta, objective, gap, steps, gap <= allowed)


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
