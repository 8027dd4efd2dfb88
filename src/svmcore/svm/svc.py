"""Support vector classification, with C or with nu."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from svmcore._base import public
from svmcore._typing import Array, Input
from svmcore.kernels import KernelOperator
from svmcore.solvers.dual import DualProblems, Outcome, Solutions, Start
from svmcore.solvers.smo import Settings
from svmcore.svm import docs
from svmcore.svm.base import NU, POSITIVE_C, Training
from svmcore.svm.classifier import OneVsOneSVM
from svmcore.svm.pairs import PairRows


@public
class SVC(OneVsOneSVM):
    __doc__ = f"""Support vector classification.

    For each pair of classes, minimises ``|w|² / 2 + C · Σ weight · hinge loss``.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin violation. ``float("inf")`` asks for a hard margin.
    {docs.KERNEL}
    {docs.CLASSIFIER}
    {docs.SOLVER}

    Attributes
    ----------
    {docs.CLASSIFIER_ATTRIBUTES}
    {docs.ATTRIBUTES}

    Examples
    --------
    >>> from svmcore import SVC
    >>> model = SVC(kernel="linear").fit([[-2.0], [-1.0], [1.0], [2.0]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5]]).tolist(), model.support_.tolist()
    (['b'], [1, 2])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **OneVsOneSVM._parameter_constraints,
        "C": POSITIVE_C,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _pair_problems(self, pairs: PairRows, weights: Array) -> DualProblems:
        bound = self._bounds(weights) * pairs.sign
        low, high = np.minimum(bound, 0.0), np.maximum(bound, 0.0)
        return DualProblems.of(
            pairs.rows, pairs.sign, low, high, tol=self.tol, offsets=pairs.offsets
        )


@public
class NuSVC(OneVsOneSVM):
    __doc__ = f"""Support vector classification with a chosen share of margin violations.

    Parameters
    ----------
    nu : float, default=0.5
        For each pair of classes, an upper bound on the share of margin violations and a lower
        bound on the share of support vectors. At most twice the lighter class's share.
    {docs.KERNEL}
    {docs.CLASSIFIER}
    {docs.SOLVER}

    Attributes
    ----------
    {docs.CLASSIFIER_ATTRIBUTES}
    {docs.ATTRIBUTES}

    Examples
    --------
    >>> from svmcore import NuSVC
    >>> NuSVC().fit([[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1]).predict([[-0.8]]).tolist()
    [0]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **OneVsOneSVM._parameter_constraints,
        "nu": NU,
    }
    _cure = "raise nu"
    _why_stalled = (
        "the margin is too narrow for float64 (it vanishes when nu is below the share of rows "
        "that overlap)"
    )
    _one_class_left = f"The specified nu is infeasible. {OneVsOneSVM._one_class_left}"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _check_targets(self, X: Input, y: Input, sample_weight: Input) -> Training:
        data = super()._check_targets(X, y, sample_weight)
        totals = np.bincount(data.y, data.weights)
        largest_nu = 2 * totals.min() / (totals.min() + totals.max())
        if self.nu > largest_nu * (1 + 1e-12):
            lightest, heaviest = self.classes_[[totals.argmin(), totals.argmax()]]
            raise ValueError(
                f"The specified nu is infeasible: the sizes of classes {lightest} and {heaviest} "
                f"allow nu up to {largest_nu:.4g}, got {self.nu}. Lower nu, or use "
                'class_weight="balanced".'
            )
        return data

    def _pair_problems(self, pairs: PairRows, weights: Array) -> DualProblems:
        low, high = np.minimum(weights * pairs.sign, 0.0), np.maximum(weights * pairs.sign, 0.0)
        first, second = (np.add.reduceat(side, pairs.offsets[:-1]) for side in (high, -low))
        # The cap binds only in a fold, whose classes may be less even than the whole.
        each = np.minimum(self.nu * (first + second) / 2, np.minimum(first, second))
        return DualProblems.of(
            pairs.rows,
            np.zeros(len(weights)),
            low,
            high,
            tol=self.tol,
            offsets=pairs.offsets,
            split=pairs.n_first,
            sums=np.column_stack([each, -each]),
            relative_tol=True,
        )

    def _solve(
        self, operator: KernelOperator, problems: DualProblems, start: Start, settings: Settings
    ) -> Solutions:
        solutions = super()._solve(operator, problems, start, settings)
        # Even a gap of zero says nothing relative to a margin of zero.
        vanished = solutions.multipliers[:, 1] <= solutions.multipliers[:, 0]
        solutions.outcome[vanished & (solutions.outcome == Outcome.OPTIMAL)] = Outcome.STALLED
        return solutions

    def _margins(self, problems: DualProblems, solutions: Solutions) -> Array:
        margins = (solutions.multipliers[:, 1] - solutions.multipliers[:, 0]) / 2
        # A margin that vanishes comes with a warning; keep the model finite all the same.
        fallback = np.where(solutions.gap > 0, solutions.gap, 1.0)
        return np.where(margins > 1e-6 * solutions.gap, margins, fallback)
