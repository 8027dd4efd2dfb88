"""A second-order method for a `LinearProblem`: the proximal point method on the dual, whose
subproblems are solved in the primal by semismooth Newton steps (Rockafellar 1976; Keerthi and
DeCoste 2005).

A stage adds ½ smoothing Σ (βᵢ − β̄ᵢ)²/weightᵢ to the dual, where β̄ is the last stage's solution.
That rounds the kinks of the losses, so the primal is piecewise quadratic with a continuous
gradient, and Newton's method with an exact line search solves it in finitely many steps. Its
Hessian has a term only for each row on a rounded part. From stage to stage the smoothing falls,
and fewer rows are near a kink. The steps leave out the others, which a stage checks at its end.

No step depends on how the features are scaled, the bounds on β are met exactly, and any β or w
serves as a starting point.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple, Protocol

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

#: In the first stage a typical row's curvature is at most this many times the penalty's.
FIRST_STIFFNESS = 300.0
#: However good a start looks, the first smoothing is at least this share of that from zero.
NEAREST = 0.03
#: The smoothing falls by the first factor after a stage, or by the second if that was easy.
FALL, FAST_FALL, EASY_STEPS = 0.2, 0.03, 2
#: A stage ends when its Newton decrement is below this share of its proximal term. The second
#: share holds once the smoothing is low enough.
STAGE_PRECISION, FINAL_PRECISION = 0.03, 1e-10
#: A later stage works on so many rows for each that has curvature and for each column, if they are
#: at most this share of at least so many.
NEAR_PER_CURVED, NEAR_PER_COLUMN, NEAR_SHARE, LEAST_NARROWED = 2.5, 6, 0.5, 3000
#: A cold start takes so many steps on a sample of so many rows for each column, and at least so many,
#: if that is this many times smaller than the whole.
SAMPLE_STEPS, SAMPLE_PER_COLUMN, LEAST_SAMPLE, LEAST_STRIDE = 4, 50, 3000, 4
#: The curvature given to a free offset, which may have none, beside a penalty of 1.
OFFSET_DAMPING = 1e-4
#: Rounding error has the last word after this many rounds that neither halve the distance to
#: the goal nor lower the objective by this share.
IDLE_ROUNDS, LEAST_GAIN = 3, 1e-11
#: A duality gap below this share of the objective is lost in the rounding of its sums.
ROUNDING = 1e-13
EPSILON = float(np.finfo(np.float64).eps)


class Measures(NamedTuple):
    """How near to the optimum a pair (w, β) is."""

    objective: float
    #: The duality gap is the sum of the rows' share and ½‖w − Zᵀβ‖².
    row_gap: float
    mismatch: float
    violation: float
    #: The rows' share of the gap that rounding the residuals alone may cause.
    rounding: float

    @property
    def gap(self) -> float:
        return self.row_gap + self.mismatch**2 / 2

    def allowed_gap(self, goal: Goal) -> float:
        if math.isinf(goal.relative_gap):
            return math.inf
        return (goal.relative_gap + ROUNDING) * abs(self.objective) + self.rounding + 1e-300


def kink_rounding(weight: Array, design: Design, coef: Array) -> float:
    """Return the loss that rounding may cause on rows at a kink: those with a nonzero `weight`."""
    rows = (weight != 0).nonzero()[0]
    weighted_lengths = inner(weight[rows], np.sqrt(design.norms[rows]))
    return 4 * EPSILON * weighted_lengths * math.sqrt(inner(coef.ravel(), coef.ravel()))


class Iterate(Protocol):
    """What the stages need of a problem and its current point."""

    coef: Array
    #: The norm of the longest row, the softness of the loss, and the typical residual.
    radius: float
    softness: float
    spread: float

    @property
    def beta(self) -> Array: ...
    def begin_stage(self, smoothing: float) -> None: ...
    def step(self, precision: float) -> bool:
        """Take a Newton step, and say whether the stage is solved to this `precision`."""

    def measure(self, afresh: bool) -> Measures:
        """Measure the point; `afresh` discards the errors that updating has gathered."""


class Headway:
    """Tells when rounding error keeps a solver from getting any nearer."""

    def __init__(self) -> None:
        self.idle = 0  # rounds since the last gain
        self.least, self._objective = math.inf, math.inf  # the least distance and objective

    def note(self, distance: float, objective: float) -> None:
        lower = objective + LEAST_GAIN * abs(objective) < self._objective
        self.idle = 0 if lower or distance < self.least / 2 else self.idle + 1
        self.least = min(self.least, distance)
        self._objective = min(self._objective, objective)

    @property
    def stalled(self) -> bool:
        return self.idle >= IDLE_ROUNDS


def run_stages(iterate: Iterate, smoothing: float, goal: Goal, watch: Watch) -> LinearSolution:
    """Lower the smoothing until the goal is met, or rounding error or `max_steps` forbids it."""

    def shortfalls(found: Measures) -> tuple[float, float]:
        """Return what less smoothing would cure and what more steps would, in units of the goal."""
        allowed = found.allowed_gap(goal)
        return (
            max(found.violation / goal.violation, 2 * found.row_gap / allowed),
            max(iterate.radius * found.mismatch / goal.violation, found.mismatch**2 / allowed),
        )

    steps, precision, distance, headway = 0, STAGE_PRECISION, math.inf, Headway()
    drifted = True
    while steps < goal.max_steps and not headway.stalled:
        smoothing *= smoothing > iterate.softness
        iterate.begin_stage(smoothing)
        before, steps = steps, steps + 1
        while not iterate.step(precision) and steps < goal.max_steps:
            steps += 1
            watch(distance)
        rows, rest = shortfalls(found := iterate.measure(afresh=False))
        # Updates gather rounding errors, which must not decide the end or be polished in.
        if max(rows, rest) <= 1 or (precision == FINAL_PRECISION and drifted):
            rows, rest = shortfalls(found := iterate.measure(afresh=True))
            drifted, headway = False, Headway() if drifted else headway
            if max(rows, rest) <= 1:
                break
        watch(distance := max(rows, rest))
        if rows > 1 and smoothing > EPSILON * min(iterate.spread, goal.violation):
            smoothing *= FAST_FALL if steps - before <= EASY_STEPS else FALL
        else:
            precision = FINAL_PRECISION
            headway.note(distance, found.objective)
    else:
        found = iterate.measure(afresh=True)
    converged = max(shortfalls(found)) <= 1 or found.gap <= found.allowed_gap(goal) < math.inf
    return LinearSolution(iterate.coef, iterate.beta, found.objective, found.gap, steps, converged)


def first_smoothing(design: Design, weight: Array, spread: float, nearness: float = 1.0) -> float:
    """Return a smoothing at which Newton's method needs few steps.

    `nearness` is the start's violation as a share of the typical residual, which is `spread`.
    """
    stiff = inner(design.norms, weight) / len(weight) / FIRST_STIFFNESS
    return max(stiff, spread) * min(max(nearness, NEAREST), 1.0) or 1.0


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
        return NewtonSystem(design, np.maximum(self.penalty, OFFSET_DAMPING))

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
