"""The warning that the penalty on the intercept has spoilt a fit.

That penalty matters only where features or targets lie far from zero. There, a rough second fit
with the intercept all but free shows what was lost.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from svmcore.solvers.design import Design
from svmcore.solvers.linear import call_passes
from svmcore.solvers.linear_problem import Goal, LinearProblem, LinearSolution, inner

#: A feature or a target lies far from zero if its mean is this many standard deviations.
FAR_FEATURE, FAR_TARGET = 5.0, 1.5
#: Rows enough to tell.
SAMPLE_ROWS = 200
#: A fit is spoilt if it loses this share of the loss of a constant model.
VISIBLE_SHARE = 0.05
#: The second fit's intercept column is this many times the size of a row and of the targets.
FREE_SCALING = 10.0
#: The second fit ends at this violation, in standard deviations of the target, or step.
ROUGH_VIOLATION, ROUGH_STEPS = 0.1, 100
#: On few rows it also meets this duality gap, which lets the quicker descent have a try.
ROUGH_GAP = 0.01


def loss_of(solution: LinearSolution, l1: bool) -> float:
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


def check_intercept(
    estimator: Any,
    problem: LinearProblem,
    loss: float,
    refit: Callable[[Design, Goal], LinearSolution],
    l1: bool = False,
) -> None:
    """Warn if `refit`, given a design with a free intercept, does visibly better than `loss`."""
    design, target = problem.design, problem.target
    mean = float(target.sum()) / design.size
    spread = math.sqrt(inner(target - mean, target - mean) / design.size)
    far_target = not hasattr(estimator, "classes_") and abs(mean) > FAR_TARGET * spread > 0
    if not (far_target or _has_far_feature(design)):
        return
    constant_loss = min(
        problem.loss().measure(target - constant, np.zeros(design.size))[0]
        for constant in (mean, np.partition(target, design.size // 2)[design.size // 2])
    )
    if not loss > VISIBLE_SHARE * constant_loss > 0:
        return
    scaling = FREE_SCALING * (math.sqrt(design.norms.mean()) + abs(mean))
    rough = Goal(ROUGH_VIOLATION * spread, max_steps=ROUGH_STEPS)
    if not problem.softness and call_passes(design):
        rough = rough._replace(relative_gap=ROUGH_GAP)
    freed = refit(design.select(design.index, 1, scaling), rough)
    if loss - loss_of(freed, l1) > VISIBLE_SHARE * constant_loss:
        cause, cure = "features lie", "Centre them with StandardScaler"
        if far_target:
            cause, cure = "target lies", "Subtract its mean and centre the features"
        warnings.warn(
            f"The penalty on the intercept spoils this {type(estimator).__name__}, because the "
            f"{cause} far from zero. {cure}, or raise intercept_scaling to {scaling:.0e}.",
            UserWarning,
            stacklevel=5,
        )
