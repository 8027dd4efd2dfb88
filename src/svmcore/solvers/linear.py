"""The choice between the two methods for a `LinearProblem`.

Coordinate descent needs few passes over well-conditioned data of any width, but may need millions
over other data. Newton's method needs about the same number of steps on any data, but a step
costs a factorisation. So descent gets the time that Newton's method is expected to take, and
hands over as soon as it is not on course to finish in it. Narrow data goes straight to Newton.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from svmcore._native import core
from svmcore._progress import Report
from svmcore.solvers.design import BLAS_ADVANTAGE, Design
from svmcore.solvers.linear_problem import Goal, LinearProblem, LinearSolution
from svmcore.solvers.newton import solve_newton
from svmcore.solvers.newton_system import LARGEST_ORDER

#: Newton steps in a typical solve with a squared loss, and with a kinked one.
SMOOTH_STEPS, KINKED_STEPS = 10, 60
#: The passes that a Newton step takes besides its system, and those of conjugate gradients.
STEP_PASSES, CG_PASSES = 1.0, 30.0
#: An entry of a dense row costs descent as much as this many multiplications cost BLAS.
DENSE_ENTRY_COST = 12
#: Even the easiest problem takes descent this many passes.
LEAST_PASSES = 25


def newton_passes(design: Design, smooth: bool) -> float:
    """Estimate the time of Newton's method, in passes of coordinate descent; 0 if it is best."""
    steps, order = SMOOTH_STEPS if smooth else KINKED_STEPS, min(design.size, design.width)
    if order > LARGEST_ORDER:
        return steps * CG_PASSES
    entry_cost = BLAS_ADVANTAGE if design.is_sparse else DENSE_ENTRY_COST
    one_pass = design.size * max(design.row_entries, 1) * entry_cost
    gram = design.size * min(design.outer_cost, order * design.row_entries * entry_cost)
    systems = (2 * gram + steps * order**3 / 3) / one_pass
    return steps * STEP_PASSES + systems if systems > LEAST_PASSES else 0.0


def solve_linear(
    problems: Sequence[LinearProblem],
    goal: Goal,
    starts: Sequence[LinearSolution | None],
    report: Report | None = None,
) -> list[LinearSolution]:
    """Solve a batch of problems, each from its start if it has one."""
    points = list(starts)
    budgets = [newton_passes(problem.design, problem.softness > 0) for problem in problems]
    wide = [k for k, passes in enumerate(budgets) if passes]
    batch = []
    for k in wide:
        problem, start = problems[k], starts[k]
        design = problem.design
        beta = np.zeros(design.size) if start is None else start.beta.copy()
        coef = np.zeros(design.width) if start is None else start.coef.copy()
        limits = (*goal, budgets[k])
        batch.append(
            (design.native, problem.loss(), problem.target, problem.sums, limits, beta, coef)
        )
    for k, (*_, beta, coef), outcome in zip(
        wide, batch, core.descend(tuple(batch), report), strict=True
    ):
        points[k] = LinearSolution(coef, beta, *outcome)

    finished = sum(points[k].converged for k in wide)  # type: ignore[union-attr]
    solutions = []
    for problem, point in zip(problems, points, strict=True):
        if point is None or not point.converged:
            point = solve_newton(
                problem, goal, point, report and functools.partial(report, finished)
            )
            finished += 1
        solutions.append(point)
    return solutions
