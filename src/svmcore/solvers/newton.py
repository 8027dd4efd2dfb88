"""A second-order method for a `LinearProblem`: the stages of stages.py, solved in the primal by
semismooth Newton steps (Keerthi and DeCoste 2005).

The Hessian has a term only for each row on a rounded part of its loss. From stage to stage fewer
rows are near one. The steps leave out the others, which a stage checks at its end.

No step depends on how the features are scaled, the bounds on β are met exactly, and any β or w
serves as a starting point.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from svmcore._native import core
from svmcore._typing import Array
from svmcore.solvers.design import Design
from svmcore.solvers.linear_problem import (
    Goal,
    LinearProblem,
    LinearSolution,
    Watch,
    inner,
    unwatched,
)
from svmcore.solvers.newton_system import NewtonSystem
from svmcore.solvers.stages import (
    EPSILON,
    STAGE_PRECISION,
    Measures,
    first_smoothing,
    kink_rounding,
    run_stages,
)

#: A later stage works on so many rows for each that has curvature, and for each column.
NEAR_PER_CURVED, NEAR_PER_COLUMN = 2.5, 6
#: Choosing them pays if they are at most this share of the rows, and those are at least so many.
NEAR_SHARE, LEAST_NARROWED = 0.5, 3000
#: A cold start takes so many steps on a sample, if that is this many times smaller than the whole.
SAMPLE_STEPS, LEAST_STRIDE = 4, 4
#: The sample's rows for each column, and the least.
SAMPLE_PER_COLUMN, LEAST_SAMPLE = 50, 3000
#: The curvature given to a free offset, which may have none, beside a penalty of 1.
OFFSET_DAMPING = 1e-4


class _Part(NamedTuple):
    """The rows that a stage's steps work on: those listed in `near`, or all."""

    problem: LinearProblem
    centre: Array
    rows: core.LossRows
    system: NewtonSystem
    near: Array | None = None


class _Iterate:
    """The point of a `LinearProblem`. A stage shifts the residuals by smoothing·β̄/weight."""

    def __init__(self, problem: LinearProblem, start: LinearSolution | None) -> None:
        self.problem, self.design = problem, problem.design
        design, target = problem.design, problem.target
        self.softness = problem.softness
        self.radius, self.loss = math.sqrt(design.norms.max()), problem.loss()
        self.spread = float(np.abs(target).sum()) / design.size
        self.penalty, self.pull = np.ones(design.width), np.zeros(design.width)
        if problem.sums is not None:
            self.penalty[design.n_features :] = 0
            self.pull[design.n_features :] = np.multiply(problem.sums, design.offset_scale)
        self.system = self._system(design)
        self.coef = np.zeros(design.width) if start is None else start.coef.copy()
        self.beta = np.zeros(design.size) if start is None else start.beta
        self.residual = target.copy() if start is None else target - design.product(self.coef)
        self.smoothing, self.centre, self.gradient = 0.0, self.beta, np.zeros(design.width)
        self.part: _Part | None = None

    def _system(self, design: Design) -> NewtonSystem:
        return NewtonSystem(design, np.maximum(self.penalty, OFFSET_DAMPING), rough=True)

    def _penalty_at(self, coef: Array) -> float:
        return inner(coef, self.penalty * coef / 2 + self.pull)

    def adopt_if_lower(self, coef: Array) -> None:
        """Before the first stage, move to `coef` if that lowers the objective."""
        points = (self.coef, self.residual), (coef, self.problem.target - self.design.product(coef))
        self.coef, self.residual = min(
            points, key=lambda at: self._penalty_at(at[0]) + self.loss.measure(at[1], self.beta)[0]
        )

    def _gradient_at(self, beta: Array) -> Array:
        return self.penalty * self.coef + self.pull - self.design.weights_of(beta)

    def _shift(self) -> Array:
        return self.smoothing * self.centre / self.problem.weight

    def _forecast(self, smoothing: float) -> tuple[Array, Array] | None:
        """Return the curvature and gradient for a stage's first step.

        Less smoothing throws most rows off the rounded parts to which they will return. So that
        step is taken as if they had stayed (Madsen and Nielsen 1993).
        """
        if self.part is None or not self.smoothing:
            return None
        change, curvature = self.beta - self.centre, self.part.rows.curvature
        change *= curvature != 0
        share = self.smoothing / (self.softness + smoothing)
        return curvature, self.gradient - share * self.design.sum_rows(change)

    def begin_stage(self, smoothing: float) -> None:
        first = self.part is None
        self.forecast = self._forecast(smoothing)
        self.part = None  # Frees the last stage's arrays before this one's are made.
        self.smoothing, self.centre = smoothing, self.beta
        if smoothing:
            self.residual += self._shift()
        self.part = self._whole(self.residual)
        if first:
            self.gradient = self._gradient_at(self.beta)
        else:
            self.gradient = self.gradient - self.design.sum_rows(self.beta - self.centre)
        if self.forecast and self.design.size >= LEAST_NARROWED:
            self.part = self._narrow(self.part, self.forecast[0] != 0)

    def _whole(self, shifted_residual: Array) -> _Part:
        """Return all rows at these residuals, and adopt their β."""
        rows = core.LossRows(self.problem.loss(self.smoothing), shifted_residual)
        self.beta = rows.beta
        return _Part(self.problem, self.centre, rows, self.system)

    def _narrow(self, whole: _Part, kept: Array) -> _Part:
        """Return these rows and the nearest to a kink, if that spares most rows."""
        design, residual = self.design, whole.rows.residual
        kept |= whole.rows.curvature != 0
        count = int(NEAR_PER_CURVED * np.count_nonzero(kept)) + NEAR_PER_COLUMN * design.width
        if count > NEAR_SHARE * design.size:
            return whole
        distances = np.abs(np.abs(residual) - self.problem.epsilon)
        distances /= self._lengths
        near = np.flatnonzero(kept | (distances <= np.partition(distances, count)[count]))
        if self.forecast:
            self.forecast = self.forecast[0][near], self.forecast[1]
        problem = self.problem.restrict(near)
        rows = core.LossRows(problem.loss(self.smoothing), residual[near])
        return _Part(problem, self.centre[near], rows, self._system(problem.design), near)

    @functools.cached_property
    def _lengths(self) -> Array:
        return np.sqrt(self.design.norms) + EPSILON * (self.radius or 1.0)

    def _widen(self, part: _Part) -> tuple[_Part, Array]:
        """Bring all rows up to date. Also return which of those left out have passed a kink."""
        residual, before = self.problem.target - self.design.product(self.coef), self.beta
        residual += self._shift()
        residual[part.near], before[part.near] = part.rows.residual, part.rows.beta
        whole = self._whole(residual)
        if (passed := self.beta != before).any():
            self.gradient -= self.design.sum_rows(self.beta - before)
        return whole, passed

    def step(self, precision: float) -> bool:
        part = self.part
        assert part is not None
        solved = self._step(part, precision)
        if not solved or part.near is None:
            return solved
        self.part, passed = self._widen(part)
        if not passed.any():
            return True
        passed[part.near] = True
        self.part = self._narrow(self.part, passed)
        return False

    def _step(self, part: _Part, precision: float) -> bool:
        problem, centre, rows, system, _ = part
        design = problem.design
        forecast, self.forecast = self.forecast, None
        curvature, gradient = forecast or (rows.curvature, self.gradient)
        direction = system.solve(curvature, self.softness + self.smoothing, -gradient)
        descent = inner(self.gradient, direction)
        if not descent < 0:
            return forecast is None
        slope, penalised = design.product(direction), self.penalty * direction
        length = rows.search(slope, descent, inner(penalised, direction))
        crossings = rows.advance(length, slope)
        self.coef += length * direction
        self.gradient += length * penalised - design.sum_rows(slope)
        if forecast is not None:
            return abs(length - 1) < 1e-3 and bool((curvature == rows.curvature).all())
        if not crossings:
            return True
        if not self.smoothing:
            return -descent <= EPSILON * inner(self.coef, self.coef)
        moved = np.subtract(rows.beta, centre, out=slope)
        proximal = self.smoothing * inner(moved, moved / problem.weight)
        return -descent <= precision * proximal

    def measure(self, afresh: bool) -> Measures:
        problem = self.problem
        if self.part is not None and self.part.near is not None:
            self.part = self._widen(self.part)[0]
        if afresh or self.part is None:
            self.residual = problem.target - self.design.product(self.coef)
            self.gradient = self._gradient_at(self.beta)
        elif self.smoothing:
            self.residual = self.part.rows.residual - self._shift()
        else:
            self.residual = self.part.rows.residual
        loss, row_gap, violation = self.loss.measure(self.residual, self.beta)
        objective = loss + self._penalty_at(self.coef)
        mismatch = math.sqrt(inner(self.gradient, self.gradient))
        rounding = 0.0
        if self.part is not None and not self.softness:
            rounding = kink_rounding(self.part.rows.curvature, self.design, self.coef)
        return Measures(objective, row_gap, mismatch, violation, rounding)


def _sample_solution(problem: LinearProblem, smoothing: float) -> Array | None:
    """Return w after a few steps on a sample that stands for all rows, if those are many."""
    design = problem.design
    stride = design.size // max(SAMPLE_PER_COLUMN * design.width, LEAST_SAMPLE)
    if stride < LEAST_STRIDE:
        return None
    sample = problem.restrict(np.arange(0, design.size, stride))
    heavier = {name: stride * getattr(sample, name) for name in ("weight", "low", "high")}
    iterate = _Iterate(sample._replace(**heavier), None)
    iterate.begin_stage(smoothing * (smoothing > problem.softness))
    for _ in range(SAMPLE_STEPS):
        if iterate.step(STAGE_PRECISION):
            break
    return iterate.coef


def solve_newton(
    problem: LinearProblem,
    goal: Goal,
    start: LinearSolution | None = None,
    watch: Watch = unwatched,
    smoothing: float | None = None,
) -> LinearSolution:
    """Solve the problem, from `start` if given. `watch` is called at each step."""
    iterate, nearness = _Iterate(problem, start), 1.0
    if start is not None and iterate.spread:
        nearness = iterate.loss.measure(iterate.residual, start.beta)[2] / iterate.spread
    if smoothing is None:
        spread = 0.0 if problem.softness else iterate.spread
        smoothing = first_smoothing(problem.design, problem.weight, spread, nearness)
    if start is None and (coef := _sample_solution(problem, smoothing)) is not None:
        iterate.adopt_if_lower(coef)
    return run_stages(iterate, smoothing, goal, watch)
