"""How near to the optimum some weights are, for a squared loss with the penalty ‖w‖₁.

The dual asks for ‖Zᵀβ‖∞ ≤ 1, which scaling β achieves; that gives the duality gap.
"""

from __future__ import annotations

import numpy as np

from svmcore._native import core
from svmcore._typing import Array
from svmcore.solvers.linear_problem import LinearProblem, inner


class Point:
    """Weights, with the β of their residuals."""

    def __init__(self, problem: LinearProblem, coef: Array, residual: Array) -> None:
        self._design, self.coef, loss = problem.design, coef, problem.loss()
        self.rows = core.LossRows(loss, residual)
        self.losses = loss.measure(residual, self.rows.beta)[0]
        self.objective = float(np.abs(coef).sum()) + self.losses

    def pull_and_violations(self) -> tuple[Array, Array]:
        """Return Zᵀβ, and how far each entry is from the values at which its weight is optimal."""
        pull, signs = self._design.sum_rows(self.rows.beta), np.sign(self.coef)
        return pull, np.abs(pull - signs) - (signs == 0)


def duality_gap(
    problem: LinearProblem, coef: Array, residual: Array, beta: Array, pull: Array
) -> float:
    """Return the gap between w and β, given pull = Zᵀβ."""
    scale = 1 / max(np.abs(pull).max(), 1.0)
    rows_share = problem.loss().measure(residual, scale * beta)[1]
    return float(rows_share + np.abs(coef).sum() - scale * inner(pull, coef))
