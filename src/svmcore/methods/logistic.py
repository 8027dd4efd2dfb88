"""Kernel logistic regression."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from svmcore._base import atomic_fit, public
from svmcore._scores import AccuracyMixin
from svmcore._typing import Array, Input
from svmcore._validation import check_labels, check_X
from svmcore._weights import check_weights, class_weights
from svmcore.kernels.pairwise import Expansion
from svmcore.methods._shared import (
    KERNEL_CONSTRAINTS,
    POSITIVE,
    KernelEstimator,
    explaining_overflow,
    solving,
    warn_unconverged,
)
from svmcore.solvers.gram import Gram
from svmcore.solvers.logistic import LogisticSolution, LogisticSolver

_CENTRE_ROWS = 64  # Enough for a median that lies among the data.
_NEVER = -1e30  # The score of a class without weight: finite, and its probability is exactly 0.


@public
class KernelLogisticRegression(AccuracyMixin, KernelEstimator):
    """Kernel logistic regression: minimises ½ ‖f‖² + C Σ w · log-loss, with a free intercept.

    Two classes share one function f. More have one each, under the multinomial loss. Newton's
    method finds the exact minimum without storing the kernel matrix.

    Parameters
    ----------
    C : float, default=1.0
        Weight of the loss against the penalty.
    kernel : str or callable, default="rbf"
        A name that `KernelRidge` takes, or a function of two blocks of rows that returns their
        kernel matrix, as for `SVC`. It must be positive semi-definite.
    gamma : float, "scale" or "auto", default="scale"
        "auto" means 1 / n_features; "scale" also divides by the variance of X.
    degree : float, default=3
        Of the polynomial kernel.
    coef0 : float, default=0.0
        Of the polynomial and sigmoid kernels.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class; "balanced" evens out the classes' totals.
    tol : float, default=1e-4
        The fit ends with a Newton step that moves no decision value by more than this.
    max_iter : int, default=100
        Most Newton steps, after those that find a start.
    verbose : bool or int, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray of shape (1, n_samples) or (n_classes, n_samples)
        The decision function is ``K(X, X_fit_) @ dual_coef_.T + intercept_``.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    X_fit_ : array or sparse matrix
        The training data; it has no rows for a precomputed kernel.
    gamma_ : float
        The gamma in use.
    n_iter_ : int
        Newton steps taken from the start.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from svmcore import KernelLogisticRegression
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "differ", "differ"]
    >>> model = KernelLogisticRegression(C=100).fit(X, y)
    >>> model.predict_proba([[0.9, 0.9]]).round(1)
    array([[0.1, 0.9]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KERNEL_CONSTRAINTS,
        "C": [POSITIVE],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "tol": [POSITIVE],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: float = 3,
        coef0: float = 0.0,
        class_weight: Any = None,
        tol: float = 1e-4,
        max_iter: int = 100,
        verbose: int = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Input, y: Input, sample_weight: Input = None) -> Self:
        """Fit the model; return the estimator. A class without weight is never predicted."""
        with solving(self) as report:
            solver, weights, present = self._set_up(X, y, sample_weight)
            solution = solver.solve(
                self.C * weights, tol=self.tol, max_iter=self.max_iter, report=report
            )
        if not solution.converged:
            warn_unconverged(self, solution.n_iter, "lower C")
        self._store(solution, solver.gram, present)
        return self

    def _set_up(
        self, X: Input, y: Input, sample_weight: Input
    ) -> tuple[LogisticSolver, Array, Array]:
        """Do all that is the same for every C.

        Return the solver, the weights of its rows, and its classes' positions in `classes_`.
        """
        X = self._check_training(X)
        self.classes_, labels = check_labels(self, y, X.shape[0])
        given = check_weights(sample_weight, len(labels))
        weights = given * class_weights(self.class_weight, self.classes_, labels, given)[labels]
        present, labels = np.unique(labels[weights > 0], return_inverse=True)
        if len(present) < 2:
            raise ValueError(
                f"The number of classes has to be greater than one; got {len(present)} class "
                "with a positive weight."
            )
        self.X_fit_ = X[:0].copy() if self.kernel == "precomputed" else X
        if self._is_centred():
            rows = np.flatnonzero(weights)
            X = X - np.median(X[rows[:: 1 + len(rows) // _CENTRE_ROWS]].astype(np.float64), axis=0)
        gram = self._gram(X, given * (weights > 0))
        return LogisticSolver(gram, labels), weights[gram.rows], present

    def _is_centred(self) -> bool:
        """Whether to take an offset off the features first, so that it costs no digits.

        The coefficients sum to zero, so for the linear kernel that only moves the intercept.
        """
        return self.kernel == "linear" and isinstance(self.X_fit_, np.ndarray)

    def _slopes(self, coef: Array) -> Array:
        """Return Xᵀ coef, about a row that takes part."""
        origin = self.X_fit_[np.abs(coef).sum(axis=1).argmax()].astype(np.float64)
        return (self.X_fit_ - origin).T @ coef

    def _expansion(self, coef: Array) -> Expansion:
        """Return the scores, less the intercept, for coefficients with a row for each of X."""
        slopes = self._slopes(coef.reshape(len(coef), -1)) if self._is_centred() else None
        return Expansion(self._kernel(), self.X_fit_, coef, slopes)

    def _store(self, solution: LogisticSolution, gram: Gram, present: Array) -> None:
        """Spread a solution over all rows and classes."""
        n_rows = gram.operator.shape[0]
        n_outputs = 1 if len(self.classes_) == 2 else len(self.classes_)
        coef, intercept = np.zeros((n_outputs, n_rows)), np.full(n_outputs, _NEVER)
        if n_outputs == 1:
            present = present[:1]
        elif len(present) == 2:  # The first of the two scores zero.
            intercept[present[0]], present = 0, present[1:]
        coef[np.ix_(present, gram.rows)], intercept[present] = solution.coef, solution.intercept
        if self._is_centred():
            row = gram.rows[0]
            intercept -= (self.X_fit_[row] - gram.operator.data[row]) @ self._slopes(coef.T)
        self.dual_coef_, self.intercept_, self.n_iter_ = coef, intercept, solution.n_iter

    def decision_function(self, X: Input) -> Array:
        """Return the log-odds of ``classes_[1]``, or with more classes a score for each."""
        check_is_fitted(self, "dual_coef_")
        X, X_fit, coef = check_X(self, X), self.X_fit_, self.dual_coef_
        with explaining_overflow():
            expansion = self._derived(lambda: self._expansion(coef.T), X_fit, coef)
            scores = expansion(X) + self.intercept_
        return scores[:, 0] if len(coef) == 1 else scores

    def _scores(self, X: Input) -> Array:
        scores = self.decision_function(X)
        return np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores

    def predict(self, X: Input) -> Array:
        """Return the likeliest class of each row."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Input) -> Array:
        """Return the probabilities, of shape (n_samples, n_classes)."""
        return softmax(self._scores(X), axis=1)

    def predict_log_proba(self, X: Input) -> Array:
        """Return the logarithms of the probabilities."""
        return log_softmax(self._scores(X), axis=1)
