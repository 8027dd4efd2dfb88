"""Support vector regression, with epsilon or with nu."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _num_samples

from svmcore._base import public
from svmcore._scores import R2Mixin
from svmcore._typing import Array, Input
from svmcore._validation import check_real_y
from svmcore._weights import check_weights
from svmcore.kernels import KernelOperator
from svmcore.solvers.dual import DualProblems, Solutions, Start
from svmcore.solvers.smo import Settings
from svmcore.solvers.tube import cold_start
from svmcore.svm import docs
from svmcore.svm.base import NU, POSITIVE_C, KernelSVM, Machines, Training


def _centre(data: Training) -> float:
    """Return a typical target. The coefficients sum to zero, so it only moves the intercept."""
    return float(np.median(data.y[data.weights > 0][:101]))


class KernelRegressor(R2Mixin, KernelSVM):
    def _check_targets(self, X: Input, y: Input, sample_weight: Input) -> Training:
        y = check_real_y(self, y, _num_samples(X))
        weights = check_weights(sample_weight, len(y))
        return Training(X, y, weights, weights)

    def _variables(self, data: Training) -> tuple[Array, Array, Array, float]:
        """Return the rows that count, their centred targets and bounds, and the gap to reach."""
        rows = data.rows
        target, weights = data.y[rows] - _centre(data), data.weights[rows]
        # The gap has the targets' unit: without this, tiny targets "converge" to a constant.
        size = np.abs(target).max()
        unit = target / size if size else target
        unit = unit - np.average(unit, weights=weights)
        spread = size * np.sqrt(np.average(unit * unit, weights=weights))
        return rows, target, self._bounds(weights), self.tol * min(1.0, spread or 1.0)

    def _store_coefficients(self, data: Training, machines: Machines) -> None:
        intercept = machines.intercept + _centre(data)
        super()._store_coefficients(data, machines._replace(intercept=intercept))

    def predict(self, X: Input) -> Array:
        """Return the predicted target for each row of X."""
        return self._decide(X, np.ravel)


@public
class SVR(KernelRegressor):
    __doc__ = f"""Support vector regression.

    Minimises ``|w|² / 2 + C · Σ weight · max(0, |error| - epsilon)``. If the targets' standard
    deviation is below 1, `tol` is relative to it.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error beyond `epsilon`. ``float("inf")`` allows none.
    epsilon : float, default=0.1
        Half the width of the tube within which errors cost nothing.
    {docs.KERNEL}
    {docs.SOLVER}

    Attributes
    ----------
    {docs.ATTRIBUTES}

    Examples
    --------
    >>> from svmcore import SVR
    >>> model = SVR(kernel="linear", C=10).fit([[0.0], [1.0], [2.0]], [0.0, 1.0, 2.0])
    >>> model.predict([[0.0], [2.0]]).round(6).tolist()
    [0.1, 1.9]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelSVM._parameter_constraints,
        "C": POSITIVE_C,
        "epsilon": [Interval(Real, 0.0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _problems(self, data: Training) -> Iterator[DualProblems]:
        rows, target, bound, tol = self._variables(data)
        yield DualProblems.of(rows, target, -bound, bound, tol=tol, epsilon=self.epsilon)


@public
class NuSVR(KernelRegressor):
    __doc__ = f"""Support vector regression that finds its own tube.

    If the targets' standard deviation is below 1, `tol` is relative to it.

    Parameters
    ----------
    nu : float, default=0.5
        An upper bound on the share of rows outside the tube, and a lower bound on the share of
        support vectors.
    C : float, default=1.0
        The price of an error beyond the tube.
    {docs.KERNEL}
    {docs.SOLVER}

    Attributes
    ----------
    {docs.ATTRIBUTES}

    Examples
    --------
    >>> from svmcore import NuSVR
    >>> model = NuSVR(kernel="linear", C=10).fit([[0.0], [1.0], [2.0]], [0.0, 1.0, 2.0])
    >>> model.predict([[3.0]]).round(6).tolist()
    [3.0]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelSVM._parameter_constraints,
        "C": [Interval(Real, 0.0, None, closed="neither")],
        "nu": NU,
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _problems(self, data: Training) -> Iterator[DualProblems]:
        """Each row has one variable above the tube and one below it."""
        rows, target, bound, tol = self._variables(data)
        zeros, each = np.zeros(len(rows)), self.nu * bound.sum() / 2
        yield DualProblems.of(
            np.tile(rows, 2),
            np.tile(target, 2),
            np.concatenate([zeros, -bound]),
            np.concatenate([bound, zeros]),
            tol=tol,
            split=len(rows),
            sums=(each, -each),
        )

    def _previous_beta(
        self, previous: Self, data: Training, problems: DualProblems
    ) -> Array | None:
        beta = super()._previous_beta(previous, data, problems)
        assert beta is not None
        return np.where(beta * (problems.low + problems.high) > 0, beta, 0.0)

    def _solve(
        self, operator: KernelOperator, problems: DualProblems, start: Start, settings: Settings
    ) -> Solutions:
        solutions = super()._solve(operator, problems, cold_start(problems, start), settings)
        # Where the tube has closed the two groups act as one, whose gap is at most their sum.
        closed = solutions.multipliers[:, 0] - solutions.multipliers[:, 1] <= 2 * problems.tol
        again = np.flatnonzero(
            closed & (solutions.outcome == 0) & (2 * solutions.gap > problems.tol)
        )
        if len(again) and settings.max_iter < 0:
            tighter = replace(problems, tol=problems.tol / 2).take(again)
            resumed = super()._solve(operator, tighter, solutions.take(problems, again), settings)
            solutions.update(problems, again, resumed)
        return solutions
