"""A fitted kernel SVM: its attributes, checked against each other and turned into predictions.

The attributes are the saved format, so a model may have come from a file or have been edited.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils.validation import _num_samples, check_is_fitted

from svmcore._base import Estimator
from svmcore._typing import Array, Input, Matrix
from svmcore._validation import canonical, check_X
from svmcore.kernels import Kernel
from svmcore.kernels.known_functions import built_in_form
from svmcore.kernels.pairwise import dense
from svmcore.svm.decision import Expansion, linear_form, linear_weights


def is_array(X: Input) -> bool:
    """Whether a kernel function's data has rows that can be chosen without changing its kind."""
    return hasattr(X, "shape")


def _finite_floats(M: Matrix) -> Matrix:
    M = canonical(M) if sparse.issparse(M) else np.asarray(M)
    M = M.astype(np.float64, copy=False)
    if not np.isfinite(M.data if sparse.issparse(M) else M).all():
        raise ValueError("The model was altered: a fitted attribute holds NaN or infinity.")
    return M


class FittedSVM(Estimator):
    """The decision functions Σ coefficient·K(x, support vector) + intercept, one a problem."""

    _sums_to_zero: ClassVar[bool] = True  # Whether each problem's coefficients do.

    support_: Array
    support_vectors_: Matrix
    n_support_: Array
    dual_coef_: Matrix
    intercept_: Array
    _kernel_rows: Any  # What a kernel function gets in place of support_vectors_.

    @property
    def _n_problems(self) -> int:
        return 1

    @property
    def _fitted_kernel(self) -> Kernel:
        return Kernel(self._kernel, self._gamma, self._degree, self._coef0)

    def _coefficients(self) -> Matrix:
        """Return the coefficients with a row for each support vector and a column a problem."""
        return dense(self.dual_coef_).T

    def _check_X(self, X: Input, *, reset: bool = False) -> Input:
        kernel = self.kernel if reset else self._kernel
        if callable(kernel):
            return canonical(X)
        if kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported. Pass a dense array.")
        return check_X(self, X, reset=reset)

    def _check_integrity(self) -> None:
        """Refuse fitted attributes that do not belong together."""
        support, counts = np.asarray(self.support_), np.asarray(self.n_support_)
        n_vectors, n_groups = support.size, len(getattr(self, "classes_", [0]))
        if not (
            support.ndim == 1
            and support.dtype.kind in "iu"
            and counts.dtype.kind in "iu"
            and counts.shape == (n_groups,)
            and counts.min() >= 0
            and counts.sum() == n_vectors
            and np.shape(self.dual_coef_) == (max(n_groups - 1, 1), n_vectors)
            and np.shape(self.intercept_) == (self._n_problems,)
            and (n_vectors == 0 or 0 <= support.min() <= support.max() < self.shape_fit_[0])
            and (
                not self._fitted_kernel.is_builtin
                or np.shape(self.support_vectors_) == (n_vectors, self.n_features_in_)
            )
        ):
            raise ValueError(
                f"The internal representation of {type(self).__name__} was altered: its fitted "
                "attributes do not agree in size. Fit it again or load an intact copy."
            )
        if callable(self._kernel):
            expected = n_vectors if is_array(self._kernel_rows) else self.shape_fit_[0]
            if _num_samples(self._kernel_rows) != expected:
                raise ValueError("The model was altered: its kernel function lacks its rows.")
        _finite_floats(self.dual_coef_)
        _finite_floats(self.intercept_)

    def _build_expansion(self) -> tuple[Expansion, bytes]:
        self._check_integrity()
        kernel, coefficients = self._fitted_kernel, self._coefficients()
        vectors: Input = self.support_
        if kernel.is_builtin:
            vectors = _finite_floats(self.support_vectors_)
        elif callable(kernel.name):
            vectors = self._kernel_rows
            if not is_array(vectors):  # Such data goes to the kernel whole, as the user gave it.
                count = len(self.support_)
                entries = np.ones(count), (self.support_, np.arange(count))
                placed = sparse.csr_array(entries, (_num_samples(vectors), count))
                coefficients = placed @ coefficients
            kernel = built_in_form(kernel, vectors)
        weights = None
        if kernel.name == "linear":
            vectors, weights = linear_form(vectors, coefficients, self._sums_to_zero)
        expansion = Expansion(kernel, vectors, coefficients, self.intercept_, self.tol, weights)
        return expansion, np.asarray(self.n_support_).tobytes()

    def _decide(self, X: Input, finish: Callable[[Array], Array]) -> Array:
        """Return ``finish`` of the decision values, which have a column for each problem."""
        if "support_" not in self.__dict__:
            check_is_fitted(self, "support_")
        X = self._check_X(X)
        vectors = self.support_vectors_
        if sparse.issparse(X) and not (sparse.issparse(vectors) or callable(self._kernel)):
            raise ValueError(
                f"cannot use sparse input in {type(self).__name__!r} trained on dense data. "
                "Pass X.toarray(), or fit on sparse data."
            )
        expansion, counts = self._derived(
            self._build_expansion,
            self.support_,
            vectors,
            self.dual_coef_,
            self.intercept_,
            self.n_support_,
            self._kernel_rows,
            self.__dict__.get("classes_"),
        )
        if counts != np.asarray(self.n_support_).tobytes():
            self._check_integrity()
        return expansion.evaluate(X, finish)

    def _linear_sums(self, x: Array) -> Array:
        """Return coef_ @ x, rounded as a prediction is."""
        coefficients = self._coefficients()
        vectors, weights = linear_form(self.support_vectors_, coefficients, self._sums_to_zero)
        return coefficients.T @ (vectors @ x) if weights is None else weights @ x

    @property
    def coef_(self) -> Matrix:
        """The weights of the features, for a linear kernel; read-only."""
        if self.kernel != "linear" or getattr(self, "_kernel", None) != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel, after fit")
        self._check_integrity()
        vectors = _finite_floats(self.support_vectors_)
        weights = linear_weights(vectors, self._coefficients(), self._sums_to_zero)
        if sparse.issparse(vectors):
            weights = type(vectors)(weights)
            weights.sort_indices()
        (weights.data if sparse.issparse(weights) else weights).flags.writeable = False
        return weights
