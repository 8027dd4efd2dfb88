"""The proximal point method on a dual problem (Rockafellar 1976), for any loss with kinks.

A stage adds ½ smoothing Σ (βᵢ − β̄ᵢ)²/weightᵢ to the dual, where β̄ is the last stage's solution.
That rounds the kinks of the losses, so the primal is piecewise quadratic with a continuous
gradient, and Newton's method with an exact line search solves it in finitely many steps. From stage
to stage the smoothing falls.
"""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

import numpy as np

from svmcore._typing import Array
from svmcore.solvers.design import Design
from svmcore.solvers.linear_problem import Goal, LinearSolution, Watch, inner

#: In the first stage a typical row's curvature is at most this many times the penalty's.
FIRST_STIFFNESS = 300.0
#: However good a start looks, the first smoothing is at least this share of that from zero.
NEAREST = 0.03
#: The smoothing falls by the first factor after a stage, or by the second if that was easy.
FALL, FAST_FALL, EASY_STEPS = 0.2, 0.03, 2
#: A stage ends when its Newton decrement is below this share of its proximal term. The second
#: share holds once the smoothing is low enough.
STAGE_PRECISION, FINAL_PRECISION = 0.03, 1e-10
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
