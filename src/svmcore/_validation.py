"""Input checks: scikit-learn's, with short cuts for input that is already in order."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from svmcore._threads import BYTE_COST, in_parts, row_major
from svmcore._typing import Array, Input, Matrix

FLOATS = (np.float64, np.float32)
_CSR = (sparse.csr_array, sparse.csr_matrix)
_FEW_ROWS = 16  # Converting so few takes less time than asking a frame for its types.
_SUMMED_ENTRIES = 2**16  # From here on a sum finds NaN sooner than an array of flags does.


def _has_finite_sum(values: Array) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.isfinite(np.einsum(values, list(range(values.ndim)), [])))


def all_finite(values: Array) -> bool:
    if values.size >= _SUMMED_ENTRIES:
        rows = values.T if values.flags.f_contiguous else values
        if all(in_parts(lambda p: _has_finite_sum(rows[p]), len(rows), BYTE_COST * rows.nbytes)):
            return True
    return bool(np.isfinite(values).all())


def _is_plain(X: Input, scan: bool = True) -> bool:
    """Whether X is a finite, non-empty float matrix, which scikit-learn would pass unchanged."""
    values = X.data if type(X) in _CSR else X
    if type(values) is not np.ndarray or X.ndim != 2 or X.dtype not in FLOATS or 0 in X.shape:
        return False
    return not scan or all_finite(values)


def is_plain_vector(y: Input) -> bool:
    """Whether y is a finite, non-empty, one-dimensional array of numbers."""
    numbers = type(y) is np.ndarray and y.ndim == 1 and y.size > 0 and y.dtype.kind in "biuf"
    return numbers and (y.dtype.kind != "f" or all_finite(y))


def _require_inside(indices: Array, count: int, valid: bool = True) -> None:
    if not valid or (indices.size and (indices.min() < 0 or indices.max() >= count)):
        raise ValueError("The sparse matrix has indices outside its shape. Build it again.")


def canonical(X: Matrix) -> Matrix:
    """Return sparse X as CSR with sorted, distinct columns in each row; leave X as it is.

    SciPy's conversions trust the indices, and some sort their input in place, so this comes first.
    """
    if not sparse.issparse(X) or X.ndim != 2:
        return X
    if X.format == "coo":
        _require_inside(X.row, X.shape[0])
        _require_inside(X.col, X.shape[1])
    if X.format not in ("csr", "csc"):
        X = X.tocsr()
    # SciPy's cached flags go stale when users edit the arrays, so ask a fresh view.
    view = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
    ordered = bool((view.indptr[:-1] <= view.indptr[1:]).all())
    _require_inside(view.indices, X.shape[X.format == "csr"], ordered)
    view = view.tocsr()
    if not view.has_canonical_format:
        view = view.copy()
        view.sum_duplicates()
    return view


def check_matrix(X: Input) -> Matrix:
    """Return X as a finite float array or canonical CSR matrix."""
    X = canonical(X)
    if _is_plain(values := _float_values(X)[0]):
        return values
    return canonical(check_array(X, accept_sparse="csr", dtype=FLOATS))


def _library(X: Input) -> str:
    return type(X).__module__.partition(".")[0]


def _pandas_values(X: Input) -> Array:
    """Return a frame as an array. By itself, pandas makes objects of flags beside numbers."""
    if len(X) <= _FEW_ROWS and (values := X.to_numpy()).dtype != object:
        return values
    dtypes = set(X.dtypes.tolist())
    if not (dtypes and all(dtype.kind in "biuf" for dtype in dtypes)):
        return X.to_numpy()
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return X.to_numpy(np.float64, na_value=np.nan)
    common = np.result_type(*dtypes)
    return X.to_numpy(common if common in FLOATS else np.float64)


def _float_values(X: Input) -> tuple[Input, list[str] | None]:
    """Return a list, matrix or frame of numbers as floats, with its names; else X itself."""
    names = None
    if type(X).__name__ == "DataFrame" and _library(X) in ("pandas", "polars"):
        names = X.columns if _library(X) == "polars" else X.columns.tolist()
        kinds = set(map(type, names))
        if kinds not in ({str}, {int}) or len(set(names)) < len(names):
            return X, None
        names = names if kinds == {str} else None  # As in scikit-learn, numbers are no names.
        values = X.to_numpy() if _library(X) == "polars" else _pandas_values(X)
    elif type(X) in (list, np.ndarray):
        values = np.asarray(X)
    elif type(X) in _CSR and X.dtype.kind in "biu":
        values = copy.copy(X)  # Shares the indices.
        values.data = X.data.astype(np.float64)
    else:
        return X, None
    if values.dtype.kind not in "biuf":
        return X, None
    return values if values.dtype in FLOATS else values.astype(np.float64), names


def check_X(estimator: Any, X: Input, *, reset: bool = False, scan: bool = True) -> Matrix:
    """Check X as `check_matrix` does; record its features (`reset`) or compare them.

    Without `scan`, NaN and infinity may pass.
    """
    X = canonical(X)
    values, names = _float_values(X)
    if _is_plain(values, scan):
        fitted = estimator.__dict__
        if reset:
            # Training reads X by rows many times. A kernel matrix is read where it lies.
            if getattr(estimator, "kernel", None) != "precomputed":
                values = row_major(values)
            fitted["n_features_in_"] = values.shape[1]
            fitted.pop("feature_names_in_", None)
            if names is not None:
                fitted["feature_names_in_"] = np.array(names, dtype=object)
        known = fitted["feature_names_in_"].tolist() if "feature_names_in_" in fitted else None
        if known == names and getattr(estimator, "n_features_in_", None) == values.shape[1]:
            return values
    return canonical(validate_data(estimator, X, accept_sparse="csr", dtype=FLOATS, reset=reset))


def check_y(estimator: Any, y: Input, n_rows: int, *, multi_output: bool = False) -> Array:
    """Return y as an array with `n_rows` rows and no NaN, in its own dtype."""
    # Other containers, such as pandas's nullable types, have conversions of their own.
    simple = isinstance(getattr(y, "dtype", None), np.dtype) or _library(y) in (
        "builtins",
        "polars",
    )
    values = np.asarray(y) if simple else y
    if is_plain_vector(values):
        y = values
    else:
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


def distinct_texts(y: Array) -> set[str] | None:
    """Return the values of an array of objects if all are strings, without sorting them all."""
    if y.dtype != object or not isinstance(y[0], str):
        return None
    try:
        values = set(y.tolist())
    except TypeError:
        return None
    return values if all(isinstance(value, str) for value in values) else None


def check_labels(estimator: Any, y: Input, n_rows: int) -> tuple[Array, Array]:
    """Return the sorted classes and each row's position among them."""
    y = check_y(estimator, y, n_rows)
    if (texts := distinct_texts(y)) and 2 * len(texts) <= n_rows:
        position = {text: k for k, text in enumerate(sorted(texts))}
        labels = np.fromiter(map(position.__getitem__, y.tolist()), np.intp, n_rows)
        return np.array(list(position), dtype=object), labels
    if y.dtype.kind not in "biufU":
        check_classification_targets(y)
    classes = np.unique(y)
    fractional = y.dtype.kind == "f" and (
        (classes % 1).any() or float(np.abs(classes).max()) > 2**53
    )
    if y.dtype.kind in "iufU" and (fractional or 2 * len(classes) > n_rows):
        check_classification_targets(y)  # Refuses or warns of a regression target.
    return classes, np.asarray(np.searchsorted(classes, y))
