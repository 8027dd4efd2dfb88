"""What LinearSVC and LinearSVR share: stating the problems, storing the answer, predicting.

Besides scikit-learn's attributes, a fitted model holds `_dual_coef`, a sparse matrix of β / C
with a row for each problem and a column for each training row. It is the witness that `certify`
checks and the point from which `warm_start` goes on. With a squared loss, a row is left empty
on tall data if β follows from the residuals.
"""

from __future__ import annotations

import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from svmcore._base import Estimator
from svmcore._progress import Report, progress_bar, renumbered
from svmcore._threads import row_major, sparse_product
from svmcore._typing import Array, Input, Matrix
from svmcore._validation import all_finite, check_X
from svmcore.linear.intercept import (
    STEP_SHARE,
    VISIBLE_SHARE,
    check_intercept,
    loss_after_step,
    loss_of,
)
from svmcore.solvers.design import Design
from svmcore.solvers.l1 import solve_all_l1
from svmcore.solvers.linear import batch_size, newton_passes, solve_linear
from svmcore.solvers.linear_problem import Goal, LinearProblem, LinearSolution, inner

POSITIVE = Interval(Real, 0, None, closed="neither")
#: A problem with no more entries than this is solved to `EXACT_VIOLATION`, which costs nothing.
TINY_ENTRIES, EXACT_VIOLATION = 2000, 1e-10
#: C‖x‖² beyond this would overflow in the solvers' sums of squares.
LARGEST_SCALE = 1e100
#: float32 input is converted for prediction in blocks of this many entries, never all at once.
BLOCK_ENTRIES = 2**17


def _product(X: Matrix, coef: Matrix) -> Array:
    """Return X coefᵀ as a float64 array."""
    if isinstance(X, np.ndarray):
        if X.dtype == np.float64 or X.size <= BLOCK_ENTRIES:
            return X @ coef.T
        step = max(BLOCK_ENTRIES // X.shape[1], 1)
        return np.vstack([X[i : i + step] @ coef.T for i in range(0, len(X), step)])
    return sparse_product(X, coef.T) if isinstance(coef, np.ndarray) else (X @ coef.T).toarray()


def _shows_in_outputs(X: Input, coef: Matrix) -> bool:
    """Whether the outputs tell of NaN or infinity in X, and sooner than a scan of X would."""
    shape = [n for n in getattr(X, "shape", ()) if isinstance(n, int)]  # Some frames are lazy.
    is_large = math.prod(shape) > max(BLOCK_ENTRIES, coef.size)
    # A product may skip the weights that are zero.
    return bool(is_large and not sparse.issparse(X) and isinstance(coef, np.ndarray) and coef.all())


def _column_major(A: Array, design: Design) -> Array:
    """Return the weights with a column for each input, in column-major order."""
    if design.n_inputs > design.n_features:
        result = np.zeros((len(A), design.n_inputs), order="F")
        result.T[design.inputs] = A.T
        return result
    return np.asfortranarray(row_major(A.T).T)


def _follows_from_residuals(
    problem: LinearProblem, found: LinearSolution, l1: bool, tol: float
) -> bool:
    """Whether the β of w's residuals proves, with room for other rounding, what `found` does."""
    image = problem.design.sum_rows(problem.derivative(found.coef))
    if l1:
        return bool(np.abs(image).max() <= 1 + tol / 10)
    return inner(found.coef - image, found.coef - image) <= tol**2 * found.objective


class LinearSVM(Estimator):
    """Base class of the linear SVMs."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "dual": ["boolean", StrOptions({"auto"})],
        "tol": [POSITIVE],
        "C": [POSITIVE],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [POSITIVE],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "warm_start": ["boolean"],
    }

    coef_: Any
    intercept_: Any

    def _check_combination(self, penalty: str) -> None:
        """Refuse what scikit-learn refuses, although `dual` changes nothing here."""
        squared, explicit = self.loss.startswith("squared"), self.dual != "auto"
        if penalty == "l1" and not squared:
            cure = "Use loss='squared_hinge' or penalty='l2'"
        elif explicit and (penalty == "l1" if self.dual else not squared):
            cure = "Use dual='auto'"
        else:
            return
        raise ValueError(
            f"Unsupported set of arguments: penalty={penalty!r}, loss={self.loss!r} and "
            f"dual={self.dual!r} are not supported together. {cure}."
        )

    def _design(self, X: Matrix, weights: Array) -> Design:
        """Return the rows that have weight, with the intercept's column."""
        if not weights.any():
            raise ValueError("class_weight leaves no row with a weight above zero. Raise one.")
        rows = None if weights.all() else np.flatnonzero(weights)
        design = Design(X).without_empty_features()
        design = design.select(rows, int(self.fit_intercept), self.intercept_scaling)
        reach = float(self.C) * float(weights.max())
        if not max(reach, 1.0) * max(float(design.norms.max()), 1.0) < LARGEST_SCALE:
            raise ValueError(
                "X, C or the weights are so large that the objective would overflow. "
                "Scale the data or lower C."
            )
        return design

    def _costs(self, weights: Array) -> Array:
        return np.maximum(float(self.C) * weights, 1 / LARGEST_SCALE)

    def _goal(self, design: Design, spread: float = 1.0) -> Goal:
        tiny = design.size * design.row_entries <= TINY_ENTRIES
        violation = min(self.tol, EXACT_VIOLATION) if tiny else self.tol
        return Goal(violation * min(spread, 1.0), self.tol, self.max_iter)

    def _previous(self, design: Design, n_problems: int) -> tuple[Array, Matrix] | None:
        """Return the weights and multipliers from which to start, if there are any that fit."""
        if not (self.warm_start and hasattr(self, "_dual_coef")):
            return None
        coef = np.atleast_2d(self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_)
        if coef.shape != (n_problems, design.n_inputs):
            return None
        coef = coef[:, design.inputs]
        if self.fit_intercept:
            intercepts = np.broadcast_to(self.intercept_, n_problems)
            coef = np.column_stack([coef, intercepts / self.intercept_scaling])
        return np.ascontiguousarray(coef, dtype=np.float64), self._dual_coef

    def _previous_beta(self, design: Design, multipliers: Matrix, k: int) -> Array | None:
        if multipliers.shape[1] != design.X.shape[0] or k >= multipliers.shape[0]:
            return None
        span = slice(*multipliers.indptr[k : k + 2])
        if span.start == span.stop:
            return None
        beta = np.zeros(multipliers.shape[1])
        beta[multipliers.indices[span]] = self.C * multipliers.data[span]
        return design.of_rows(beta)

    def _start(
        self, problem: LinearProblem, coef: Array, multipliers: Matrix, k: int
    ) -> LinearSolution:
        beta = self._previous_beta(problem.design, multipliers, k)
        if beta is None and problem.softness:
            beta = problem.derivative(coef)
        elif beta is None:
            beta = np.zeros(problem.design.size)
        return LinearSolution(coef, np.clip(beta, problem.low, problem.high))

    def _fit_problems(
        self, design: Design, state: Callable[[int], LinearProblem], count: int, l1: bool = False
    ) -> None:
        """Solve ``state(k)`` for each k below `count`, in batches that fit the memory."""
        previous, leading = self._previous(design, count), state(0)
        goal, solve = (
            self._goal(design, self._spread(leading)),
            solve_all_l1 if l1 else solve_linear,
        )
        step = batch_size(design, design.size)
        tall = leading.softness and not newton_passes(design, smooth=True)

        def slim(problem: LinearProblem, found: LinearSolution) -> LinearSolution:
            if tall and _follows_from_residuals(problem, found, l1, self.tol):
                return found._replace(beta=np.empty(0))
            return found

        def solve_batch(first: int, report: Report | None) -> list[LinearSolution]:
            numbers = range(first, min(first + step, count))
            problems = [state(k) if k else leading for k in numbers]
            starts = [
                previous and self._start(problem, previous[0][k], previous[1], k)
                for k, problem in zip(numbers, problems, strict=True)
            ]
            counted = renumbered(report, first)
            return list(map(slim, problems, solve(problems, goal, starts, counted)))

        with progress_bar(type(self).__name__, self.verbose, count) as report:
            batches = (solve_batch(first, report) for first in range(0, count, step))
            losses = self._store(design, itertools.chain.from_iterable(batches), count, l1)
            if report:
                report(count, 0.0)
        if self.fit_intercept:
            k = int(np.abs(self.intercept_).argmax())
            problem = state(k) if k else leading
            coef = np.append(
                self.coef_[k, design.inputs], self.intercept_[k] / self.intercept_scaling
            )
            stepped = functools.partial(loss_after_step, problem, coef, l1)
            check_intercept(self, problem, losses[k], stepped, STEP_SHARE * VISIBLE_SHARE)

    def _spread(self, problem: LinearProblem) -> float:
        """The size of the targets, against which `tol` is measured if it is below 1."""
        return 1.0

    def _store(
        self, design: Design, solutions: Iterable[LinearSolution], count: int, l1: bool = False
    ) -> list[float]:
        """Set the fitted attributes from solutions with `count` rows of weights in all.

        Returns each solution's loss.
        """
        n_features, k = design.n_features, 0
        coef, offsets = np.empty((count, n_features)), np.zeros(count)
        rows, values, losses, outcomes = [], [], [], []
        for solution in solutions:
            for weights, beta in zip(*np.atleast_2d(solution.coef, solution.beta), strict=True):
                coef[k], offsets[k] = weights[:n_features], weights[n_features:].sum()
                support = np.flatnonzero(beta != 0).astype(np.int32)
                rows.append(support if design.index is None else design.index[support])
                values.append(beta[support] / self.C)
                k += 1
            losses.append(loss_of(solution, l1))
            outcomes.append(solution[2:])
        objectives, gaps, steps, converged = zip(*outcomes, strict=True)
        starts = list(itertools.accumulate(map(len, rows), initial=0))
        parts = np.concatenate(values), np.concatenate(rows), starts
        self._dual_coef = sparse.csr_matrix(parts, shape=(count, design.X.shape[0]))
        self.coef_ = _column_major(coef, design)  # SciPy would transpose it for each prediction.
        self.intercept_ = self.intercept_scaling * offsets if self.fit_intercept else 0.0
        self.duality_gap_ = np.maximum(gaps, 0.0) if len(gaps) > 1 else max(float(gaps[0]), 0.0)
        self.n_iter_ = int(max(steps))
        if not all(converged):
            self._warn_unconverged(sum(gaps) / (sum(objectives) or 1.0))
        return losses

    def _warn_unconverged(self, relative_gap: float) -> None:
        cure = "Raise max_iter"
        if self.n_iter_ < self.max_iter:
            cure = "float64 resolves no more: scale the features, lower C or raise tol"
        warnings.warn(
            f"{type(self).__name__} failed to converge in {self.n_iter_} iterations; the duality "
            f"gap is {relative_gap:.2g} of the objective. {cure}.",
            ConvergenceWarning,
            stacklevel=6,
        )

    def _outputs(self, X: Input) -> Array:
        """Return X coefᵀ + intercept in float64, with one column for each row of `coef_`."""
        if "coef_" not in self.__dict__:
            check_is_fitted(self, "coef_")
        coef = self.coef_ if sparse.issparse(self.coef_) else np.atleast_2d(self.coef_)
        if _shows_in_outputs(X, coef):
            with np.errstate(invalid="ignore"):
                outputs = _product(check_X(self, X, scan=False), coef)
            if not all_finite(outputs):
                check_X(self, X)
        else:
            outputs = _product(check_X(self, X), coef)
        outputs += self.intercept_
        return outputs

    def sparsify(self) -> Self:
        """Turn `coef_` into a sparse matrix, which saves memory if most of it is zero."""
        check_is_fitted(self, "coef_")
        if not sparse.issparse(self.coef_):
            self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Turn `coef_` back into an array."""
        check_is_fitted(self, "coef_")
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray(order="F")
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
