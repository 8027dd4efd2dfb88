"""SVMs to and from scikit-learn's classes, wherever they sit inside a model.

scikit-learn has no public way to build a fitted SVM, so this file knows its private attributes.
"""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.svm import _classes  # Unlike sklearn.svm, patch_sklearn leaves this alone.

from svmcore._typing import Array
from svmcore.exchange.parts import SVM_TYPES, Parts, assemble, parts_of
from svmcore.kernels import Kernel
from svmcore.kernels.pairwise import dense
from svmcore.linear import LinearSVC, LinearSVR

_THEIRS = {
    ours: getattr(_classes, ours.__name__) for ours in (*SVM_TYPES.values(), LinearSVC, LinearSVR)
}
_OURS = {theirs: ours for ours, theirs in _THEIRS.items()}
# Attributes that mean the same in both libraries.
_SHARED = ("classes_", "n_features_in_", "feature_names_in_", "n_iter_", "_metadata_request")
_SHARED_BY_LINEAR = (*_SHARED, "coef_", "intercept_")
_SHARED_BY_KERNEL = (*_SHARED, "class_weight_", "fit_status_", "offset_")


def to_sklearn(model: Any) -> Any:
    """Return a copy of a model with scikit-learn's SVMs in place of svmcore's.

    The copy gives the same outputs, and needs no svmcore to load. Probabilities carry over if the
    installed scikit-learn still has ``probability``; if not, a warning says so.

    Parameters
    ----------
    model : estimator
        One of the seven SVMs, fitted or not, or a pipeline or other meta-estimator that holds some.

    Returns
    -------
    estimator

    Examples
    --------
    >>> from svmcore import SVC, to_sklearn
    >>> theirs = to_sklearn(SVC().fit([[0.0], [1.0]], ["a", "b"]))
    >>> type(theirs).__module__, theirs.predict([[0.9]]).tolist()
    ('sklearn.svm._classes', ['b'])
    """
    for inner in _estimators_in(model, set()):
        if _is_ours(inner) and _class_of(inner) not in _THEIRS:
            cure = " Convert its best_estimator_." if hasattr(inner, "best_estimator_") else ""
            raise TypeError(
                f"to_sklearn converts the seven SVMs, and {type(inner).__name__} is not one.{cure}"
            )
    return _with_replaced(model, _THEIRS, _to_theirs)


def from_sklearn(model: Any) -> Any:
    """Return a copy of a model with svmcore's SVMs in place of scikit-learn's.

    Nothing is fitted again: the copy gives the same outputs, and its `kkt_gap_` or `duality_gap_`
    is NaN.

    Parameters
    ----------
    model : estimator
        One of the seven SVMs, fitted or not, or a pipeline or other meta-estimator that holds some.

    Returns
    -------
    estimator

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from svmcore import from_sklearn
    >>> ours = from_sklearn(SVC().fit([[0.0], [1.0]], ["a", "b"]))
    >>> type(ours).__module__, ours.predict([[0.9]]).tolist()
    ('svmcore', ['b'])
    """
    return _with_replaced(model, _OURS, _to_ours)


def _is_ours(model: Any) -> bool:
    return type(model).__module__.partition(".")[0] == "svmcore"


def _class_of(model: Any) -> type:
    """Return a model's class; for one of `svmcore.dask`, that of the plain SVM."""
    bases = type(model).__mro__ if _is_ours(model) else ()
    return next((base for base in bases if base in _THEIRS), type(model))


def _estimators_in(item: Any, seen: set[int]) -> Iterator[Any]:
    """Yield each estimator that is reachable through containers and scikit-learn's objects."""
    if id(item) in seen:
        return
    seen.add(id(item))
    inside: Any = ()
    if isinstance(item, BaseEstimator):
        yield item
    if isinstance(item, dict):
        inside = item.values()
    elif isinstance(item, list | tuple):
        inside = item
    elif isinstance(item, np.ndarray) and item.dtype == object:
        inside = np.asarray(item).flat
    elif isinstance(item, BaseEstimator) or type(item).__module__.startswith("sklearn."):
        inside = getattr(item, "__dict__", {}).values()
    for element in inside:
        yield from _estimators_in(element, seen)


def _with_replaced(model: Any, classes: dict[Any, Any], convert: Callable[[Any], Any]) -> Any:
    found = list(_estimators_in(model, set()))
    if not any(_class_of(inner) in _THEIRS | _OURS for inner in found):
        names = ", ".join(ours.__name__ for ours in _THEIRS)
        raise TypeError(f"Expected one of {names}, or a model that holds one; got {type(model)}.")
    # deepcopy takes what its memo holds as already copied.
    memo = {id(svm): convert(copy.deepcopy(svm)) for svm in found if _class_of(svm) in classes}
    return copy.deepcopy(model, memo)


def _like(source: Any, cls: Any) -> Any:
    """Return an unfitted `cls` with the parameters that it shares with `source`."""
    model, given = cls(), source.get_params(deep=False)
    if given.get("probability") in (False, "deprecated"):  # Each library has its word for "no".
        del given["probability"]
    return model.set_params(**{name: given[name] for name in given.keys() & model.get_params()})


def _share_attributes(source: Any, model: Any) -> None:
    names = _SHARED_BY_KERNEL if hasattr(source, "kernel") else _SHARED_BY_LINEAR
    vars(model).update({name: vars(source)[name] for name in names if name in vars(source)})


def _to_theirs(source: Any) -> Any:
    model = _like(source, _THEIRS[_class_of(source)])
    if hasattr(source, "predict_proba") and not hasattr(model, "predict_proba"):
        warnings.warn(
            f"This scikit-learn's {type(model).__name__} has no probabilities, so the converted "
            "model lacks predict_proba. Calibrate it with CalibratedClassifierCV.",
            stacklevel=2,
        )
    if hasattr(source, "support_"):
        _assemble_theirs(model, parts_of(source))
    _share_attributes(source, model)
    return model


def _to_ours(source: Any) -> Any:
    model = _like(source, _OURS[type(source)])
    if hasattr(source, "support_"):
        assemble(model, _parts_of_theirs(source))
    elif "coef_" in vars(source):
        _complete_linear(model, source)
    _share_attributes(source, model)
    return model


def _complete_linear(model: Any, source: Any) -> None:
    """Set what LIBLINEAR does not keep: no multipliers, and NaN for what is unknown."""
    count = source.coef_.shape[0] if source.coef_.ndim == 2 else 1
    model._dual_coef = sparse.csr_matrix((count, 0))
    model.duality_gap_ = np.nan if count == 1 else np.full(count, np.nan)
    if is_classifier(model):
        given, unknown = model.class_weight or {}, model.class_weight == "balanced"
        factors = [np.nan if unknown else given.get(label, 1.0) for label in source.classes_]
        model.class_weight_ = np.array(factors, dtype=np.float64)


def _parts_of_theirs(model: Any) -> Parts:
    classifier, n_vectors = is_classifier(model), len(model.support_)
    if classifier and len(model.n_support_) != len(model.classes_):
        raise ValueError(
            "scikit-learn fitted this model with a class of zero weight, which misaligns its "
            "labels. Fit it again without those rows, or with svmcore."
        )
    sigmoid = np.array([model._probA, model._probB]) if hasattr(model, "predict_proba") else ()
    return Parts(
        kernel=Kernel(model.kernel, float(model._gamma), int(model.degree), float(model.coef0)),
        classes=model.classes_ if classifier else None,
        counts=model.n_support_ if classifier else np.array([n_vectors]),
        support=model.support_,
        vectors=model.support_vectors_,
        coefficients=dense(model._dual_coef_) if n_vectors else np.empty((1, 0)),
        intercept=model._intercept_,
        sigmoid=np.reshape(sigmoid, (2, -1)),
        shape_fit=model.shape_fit_,
        kernel_rows=model._BaseLibSVM__Xfit if callable(model.kernel) else None,
    )


def _assemble_theirs(model: Any, parts: Parts) -> None:
    model.kernel, model._gamma, model.degree, model.coef0 = parts.kernel
    model._sparse, vectors = sparse.issparse(parts.vectors), parts.vectors
    coefficients: Any = np.ascontiguousarray(parts.coefficients)
    if model._sparse:
        vectors = _for_libsvm(vectors.data, vectors.indices, vectors.indptr, vectors.shape)
        n_rows, n_vectors = shape = coefficients.shape  # Its C code wants even the zeros stored.
        columns, starts = np.tile(np.arange(n_vectors), n_rows), np.arange(n_rows + 1) * n_vectors
        coefficients = _for_libsvm(coefficients.ravel(), columns, starts, shape)
    model.support_vectors_ = vectors if model._sparse else np.ascontiguousarray(vectors)
    model.support_, model.shape_fit_ = parts.support.astype(np.int32), parts.shape_fit
    model._n_support = np.tile(parts.counts, 2 if parts.classes is None else 1).astype(np.int32)
    model._dual_coef_, model.dual_coef_ = coefficients, parts.sign * coefficients
    model._intercept_, model.intercept_ = parts.intercept, parts.sign * parts.intercept
    model._probA, model._probB = (
        parts.sigmoid if hasattr(model, "predict_proba") else np.empty((2, 0))
    )
    model._effective_probability = bool(model._probA.size)
    if callable(model.kernel):
        model._BaseLibSVM__Xfit = parts.kernel_rows


def _for_libsvm(values: Array, columns: Array, starts: Array, shape: tuple[int, ...]) -> Any:
    return sparse.csr_matrix((values, columns.astype(np.int32), starts.astype(np.int32)), shape)
