"""The default grid: logarithmic, and centred on the scale of the data."""

from __future__ import annotations

import copy
import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.extmath import row_norms

from svmcore._typing import Array, Input, Matrix
from svmcore._validation import check_matrix, check_real_y
from svmcore.kernels import resolve_gamma
from svmcore.search.families import FAMILIES
from svmcore.search.fold import preprocess
from svmcore.search.path import variant
from svmcore.search.plan import last_step

_GAMMAS = 4.0 ** np.arange(-3, 2)  # Times gamma="scale".
_BANDWIDTHS = 2.0 ** np.arange(-3, 3)  # Times bandwidth="scale".
_KERNEL_CS = 10.0 ** np.arange(-1, 4)  # For a kernel with K(x, x) near 1.
_ALPHAS = 10.0 ** np.arange(-4, 2)  # Likewise.
_LOCAL_ALPHAS = 10.0 ** np.arange(-5, 0, 2)  # Times the variance of X.
_NUS = np.array([0.025, 0.05, 0.1, 0.2, 0.4, 0.8])
_EPSILON = 0.1  # Times the standard deviation of y.


def _typical_diagonal(model: Any, X: Matrix) -> float:
    """Return the size of K(x, x), which divides C and multiplies alpha."""
    kernel = getattr(model, "kernel", "linear")
    if kernel == "precomputed":
        return float(np.abs(X.diagonal()).mean()) or 1.0
    return (float(row_norms(X, squared=True).mean()) or 1.0) if kernel == "linear" else 1.0


def _gammas(kernel: Any, X: Matrix) -> Array | None:
    if kernel in ("rbf", "poly", "polynomial", "sigmoid"):
        return _GAMMAS * resolve_gamma("scale", X)
    if kernel == "laplacian":
        return _GAMMAS * np.sqrt(resolve_gamma("scale", X) / X.shape[1])
    if kernel == "chi2":
        return _GAMMAS * 4 * X.shape[0] / (X.sum() or 1.0)
    return None


def _largest_nu(model: Any, X: Input, y: Input) -> float:
    """NuSVC's nu is infeasible beyond twice the lighter class's share of a pair."""
    if not is_classifier(model):
        return 1.0
    data = variant(model, {"nu": 0.0})._check_targets(X, y, None)
    totals = np.bincount(data.y, data.weights)
    return float(2 * totals.min() / (totals.min() + totals.max()))


def _axes(model: Any, X: Input, y: Input) -> dict[str, Array | None]:
    parameters = FAMILIES[type(model)].parameters
    kernel = getattr(model, "kernel", None)
    X = X if callable(kernel) else check_matrix(X)
    if "bandwidth" in parameters:
        default = variant(model, {"bandwidth": "scale"}).fit(X, y).bandwidth_
        variance = 1 / (resolve_gamma("scale", X) * X.shape[1])
        alphas = _LOCAL_ALPHAS * variance if "alpha" in parameters else None
        return {"bandwidth": _BANDWIDTHS * default, "alpha": alphas}
    axes: dict[str, Array | None] = {"gamma": _gammas(kernel, X)}
    diagonal, spread = _typical_diagonal(model, X), 1.0
    # A squared loss has the unit of the penalty; an absolute one has not.
    if is_regressor(model) and "C" in parameters and "squared" not in getattr(model, "loss", ""):
        spread = float(check_real_y(model, y, len(y)).std()) or 1.0
    if "C" in parameters:
        axes["C"] = _KERNEL_CS * spread / diagonal
    elif "nu" in parameters:
        axes["nu"] = _NUS * _largest_nu(model, X, y)
    else:
        axes["alpha"] = _ALPHAS * diagonal
    if "epsilon" in parameters:
        axes["epsilon"] = np.array([_EPSILON * spread])
    return axes


def default_grid(estimator: Any, X: Input, y: Input) -> dict[str, list[float]]:
    """Return a grid for an svmcore estimator, or for a pipeline that ends in one."""
    prefix, model = last_step(estimator)
    if type(model) not in FAMILIES:
        raise ValueError(
            f"There is no default grid for {type(model).__name__}. Pass param_grid, or search an "
            "SVM, KernelRidge, KernelLogisticRegression or a neighbour method from svmcore."
        )
    X = preprocess(estimator if prefix else None, copy.deepcopy(X) if prefix else X, y, {}).X
    return {
        prefix + name: [float(f"{value:.3g}") for value in values]
        for name, values in _axes(model, X, y).items()
        if values is not None
    }


def warn_of_edges(grid: dict[str, list[float]], results: dict[str, Any], metric: str) -> None:
    """Warn if, along some axis, only its first or last value reaches the best score."""
    best = np.flatnonzero(results[f"rank_test_{metric}"] == 1)
    edges = []
    for name, values in grid.items():
        found = {results["params"][k][name] for k in best}
        if len(values) > 1 and found in ({values[0]}, {values[-1]}):
            (value,) = found
            edges.append(f"{name} {'below' if value == values[0] else 'above'} {value:g}")
    if edges:
        warnings.warn(
            "The best candidate lies on an edge of the default grid, so a better one may lie "
            f"beyond it. Pass a param_grid that reaches {' and '.join(edges)}.",
            stacklevel=4,
        )
