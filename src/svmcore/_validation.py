"""Input checks: scikit-learn's, with short cuts for input that is already in order."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from svmcore._typing import Array, Input, Matrix

FLOATS = (np.float64, np.float32)


def _is_plain(X: Input) -> bool:
    """Whether X is a finite, non-empty float matrix, which scikit-learn would pass unchanged."""
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype not in FLOATS or X.size == 0:
        return False
    if X.size < 2**16:
        return bool(np.isfinite(X).all())
    with np.errstate(all="ignore"):
        return bool(np.isfinite(np.einsum("ij->", X)))


def canonical(X: Matrix) -> Matrix:
    """Return a CSR matrix with sorted, distinct columns in each row; leave X as it is."""
    if not sparse.issparse(X):
        return X
    # SciPy's cached flags go stale when users edit the arrays, so ask a fresh view.
    view = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
    if view.nnz and (
        np.diff(view.indptr).min() < 0 or view.indices.min() < 0 or view.indices.max() >= X.shape[1]
    ):
        raise ValueError("The sparse matrix has indices outside its shape. Build it again.")
    if not view.has_canonical_format:
        view = view.copy()
        view.sum_duplicates()
    return view


def check_matrix(X: Input) -> Matrix:
    """Return X as a finite float array or canonical CSR matrix."""
    return X if _is_plain(X) else canonical(check_array(X, accept_sparse="csr", dtype=FLOATS))


def check_X(estimator: Any, X: Input, *, reset: bool = False) -> Matrix:
    """Check X as `check_matrix` does; record its features (`reset`) or compare them."""
    if "feature_names_in_" not in estimator.__dict__ and _is_plain(X):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if getattr(estimator, "n_features_in_", None) == X.shape[1]:
            return X
    return canonical(validate_data(estimator, X, accept_sparse="csr", dtype=FLOATS, reset=reset))


def check_y(estimator: Any, y: Input, n_rows: int, *, multi_output: bool = False) -> Array:
    """Return y as an array with `n_rows` rows and no NaN, in its own dtype."""
    plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"
    if not (plain and np.isfinite(y).all()):
        if y is None:
            raise ValueError(
                f"This {type(estimator).__name__} estimator requires y to be passed, "
                "but the target y is None."
            )
        if not multi_output:
            y = column_or_1d(y, warn=True)
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y", estimator=estimator)
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(y)}]"
        )
    return y


def check_real_y(estimator: Any, y: Input, n_rows: int, *, multi_output: bool = False) -> Array:
    """Return regression targets as finite float64."""
    y = check_y(estimator, y, n_rows, multi_output=multi_output)
    if y.dtype.kind in "biuf":
        return y.astype(np.float64, copy=False)
    return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", estimator=estimator)


def check_labels(estimator: Any, y: Input, n_rows: int) -> tuple[Array, Array]:
    """Return the sorted classes and each row's position among them."""
    y = check_y(estimator, y, n_rows)
    if y.dtype.kind not in "biu":
        check_classification_targets(y)
    classes = np.unique(y)
    if y.dtype.kind in "iu" and 2 * len(classes) > n_rows:
        check_classification_targets(y)  # Warns that this looks like a regression target.
    return classes, np.asarray(np.searchsorted(classes, y))
