"""The warning that the penalty on the intercept has spoilt a fit.

That penalty matters only where features or targets lie far from zero. There, a rough second fit
with the intercept all but free shows what was lost. For one problem, a Newton step is enough.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from svmcore._base import warn_caller
from svmcore._native import core
from svmcore._typing import Array
from svmcore.solvers.design import Design
from svmcore.solvers.linear_problem import Goal, LinearProblem, LinearSolution, inner
from svmcore.solvers.newton_system import LARGEST_ORDER, NewtonSystem

#: A feature or a target lies far from zero if its mean is this many standard deviations.
FAR_FEATURE, FAR_TARGET = 5.0, 1.5
#: Rows enough to tell.
SAMPLE_ROWS = 200
#: A fit is spoilt if it loses this share of the loss of a constant model.
VISIBLE_SHARE = 0.05
#: The free intercept's column is this many times the size of a row and of the targets.
FREE_SCALING = 10.0
#: Where a second fit ends, which starts from the first.
ROUGH_GOAL = Goal(violation=0.1, max_steps=100)
#: One Newton step wins back about this share of what was lost.
STEP_SHARE = 0.7
#: Conjugate gradients leave this share of what a typical row makes of the pull on the intercept.
STEP_PRECISION = 0.003
#: The lengths of that step to try.
LENGTHS = np.array([1 / 16, 1 / 4, 1 / 2, 1, 2, 8])


def loss_of(solution: LinearSolution, l1: bool = False) -> float:
    """Return the objective less the penalty."""
    coef = solution.coef.ravel()
    return solution.objective - (float(np.abs(coef).sum()) if l1 else inner(coef, coef) / 2)


def _has_far_feature(design: Design) -> bool:
    sample = design.restrict(np.arange(0, design.size, 1 + design.size // SAMPLE_ROWS))
    share = np.full(sample.size, 1 / sample.size)
    centres, squares = sample.sum_rows(share) ** 2, sample.native.sum_squares(share)
    variances = squares - centres
    far = np.flatnonzero(
        centres[: design.n_features] > FAR_FEATURE**2 * variances[: design.n_features]
    )
    # A constant feature is only one more intercept; rounding hides whether its variance is zero.
    return bool(len(far)) and any(
        np.ptp(block[:, far], axis=0).any()
        for block in sample.blocks(np.arange(sample.size), share)
    )


def loss_after_step(problem: LinearProblem, coef: Array, l1: bool, freed: Design) -> float:
    """Return the loss after a Newton step from the problem's optimum, in the design `freed`.

    All that pulls on the weights there is Σβ, which the intercept's penalty held in check.
    """
    design, zeros, measure = problem.design, np.zeros(freed.size), problem.loss().measure
    residual = problem.target - design.product(coef)
    smoothing = 0.0 if problem.softness else measure(residual, zeros)[0] / problem.weight.sum()
    rows, pull = core.LossRows(problem.loss(smoothing), residual), np.zeros(freed.width)
    pull[-1] = freed.offset_scale * (rows.beta.sum() if l1 else coef[-1] / design.offset_scale)
    system, softness = NewtonSystem(freed, np.ones(freed.width)), problem.softness + smoothing
    if freed.is_sparse and freed.width > LARGEST_ORDER:  # A factor would cost many fits.
        precision = STEP_PRECISION * math.sqrt(design.norms.mean()) / freed.offset_scale
        direction = system.iterate(rows.curvature, softness, pull, precision).solution
    else:
        direction = system.solve(rows.curvature, softness, pull)
    slope = freed.product(direction)
    losses = [measure(residual - length * slope, zeros)[0] for length in LENGTHS]
    weights = coef[:-1] + LENGTHS[:, None] * direction[:-1]
    penalties = (np.abs(weights) if l1 else weights**2 / 2).sum(axis=1)
    return losses[(losses + penalties).argmin()]


def check_intercept(
    estimator: Any,
    problem: LinearProblem,
    loss: float,
    loss_if_free: Callable[[Design], float],
    visible_share: float = VISIBLE_SHARE,
) -> None:
    """Warn if a design with a free intercept does visibly better than `loss`."""
    design, target = problem.design, problem.target
    mean = float(target.sum()) / design.size
    spread = math.sqrt(inner(target - mean, target - mean) / design.size)
    far_target = not hasattr(estimator, "classes_") and abs(mean) > FAR_TARGET * spread > 0
    far_feature = _has_far_feature(design)
    if not (far_target or far_feature):
        return
    visible = visible_share * min(
        problem.loss().measure(target - constant, np.zeros(design.size))[0]
        for constant in (mean, np.partition(target, design.size // 2)[design.size // 2])
    )
    scaling = FREE_SCALING * (math.sqrt(design.norms.mean()) + abs(mean))
    if not loss > visible > 0:
        return
    if not far_feature:
        # A free intercept would stay among the targets. The objective is convex in it, and now has
        # the slope that its penalty holds in check.
        intercept = float(np.abs(estimator.intercept_).max())
        if intercept / design.offset_scale**2 * (abs(mean) + spread - intercept) < visible:
            return
    if loss - loss_if_free(design.select(design.index, 1, scaling)) > visible:
        cause, cure = "features lie", "Centre them with StandardScaler"
        if far_target:
            cause, cure = "target lies", "Subtract its mean and centre the features"
        warn_caller(
            f"The penalty on the intercept spoils this {type(estimator).__name__}, because the "
            f"{cause} far from zero. {cure}, or raise intercept_scaling to {scaling:.0e}.",
            UserWarning,
        )
