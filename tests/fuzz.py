"""Random fits of the five kernel SVMs, judged by `certify` and by scikit-learn.

A seed fixes a whole case. The test suite runs a few seeds; to run many:

    python tests/fuzz.py FIRST_SEED LAST_SEED [LARGEST_SIZE]
"""

import sys
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
import sklearn.svm
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits

import svmcore

# Around the sizes of a vector, a tile, a polished problem, a working set and a first subset.
SIZES = [2, 3, 5, 17, 63, 64, 65, 127, 128, 129, 257, 500, 513, 1000, 1025, 2049, 5000]
LAYOUTS = ["dense", "dense", "float32", "grid", "one-hot", "sparse", "wide", "offset", "outliers"]
EPS = np.finfo(float).eps


class Case(NamedTuple):
    model: Any
    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    layout: str

    def __str__(self):
        model = " ".join(repr(self.model).split())
        return f"{model} on {self.layout} {self.X.shape}, weighted={self.weights is not None}"


def pick(rng, *options):
    return options[rng.integers(len(options))]


def draw_rows(rng, layout, n_rows):
    if layout == "one-hot":
        return np.hstack([np.eye(k)[rng.integers(k, size=n_rows)] for k in (2, 3, 7, 40, 90)])
    if layout in ("sparse", "wide"):
        width, stored = (300, 12 * n_rows) if layout == "sparse" else (100_000, 30 * n_rows)
        columns = (width * rng.random(stored) ** 4).astype(int)
        entries = rng.random(stored), (rng.integers(n_rows, size=stored), columns)
        return sparse.csr_array(entries, shape=(n_rows, width))
    X = rng.normal(size=(n_rows, pick(rng, 1, 2, 5, 17, 70)))
    if layout == "outliers":
        X[rng.random(n_rows) < 0.02] *= pick(rng, 30, 1e4)
    return {"float32": X.astype(np.float32), "grid": X.round()}.get(layout, X)


def draw_case(seed, largest_size=SIZES[-1]):
    rng = np.random.default_rng(seed)
    n_rows = pick(rng, *(size for size in SIZES if size <= largest_size))
    name = pick(rng, "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")
    layout = pick(rng, *LAYOUTS)
    X = draw_rows(rng, layout, n_rows)
    if rng.random() < 0.25:
        X = X[rng.integers(max(2, n_rows // 2), size=n_rows)]
    y = np.tanh(X @ rng.normal(size=X.shape[1]) / 2) + pick(rng, 0.01, 0.5) * rng.normal(
        size=n_rows
    )
    if name.endswith("SVC"):
        y = y.argsort().argsort() * min(n_rows, pick(rng, 2, 2, 3, 6)) // n_rows
    else:
        y = y * pick(rng, 1, 1, 1e-6, 100) + pick(rng, 0, 0, 1e4)
    weights = pick(
        rng, None, None, rng.integers(4, size=n_rows) * 1.0, rng.lognormal(0, 2, size=n_rows)
    )
    if weights is not None:
        weights[[y.argmin(), y.argmax()]] = 1.0

    parameters = {
        "kernel": pick(rng, "rbf", "rbf", "rbf", "linear", "poly", "sigmoid", "precomputed"),
        "gamma": pick(rng, "scale", "scale", "auto", 1e-4, 30.0),
        "tol": pick(rng, 1e-3, 1e-3, 1e-1, 1e-6, 1e-9),
        "shrinking": pick(rng, True, True, False),
        "cache_size": pick(rng, 200, 200, 1, 0.01),
    }
    if name in ("SVC", "SVR", "NuSVR"):
        parameters["C"] = pick(rng, 1e-6, 0.05, 1.0, 1.0, 10.0, 300.0)
    if name == "SVR":
        parameters["epsilon"] = pick(rng, 0.0, 0.1, 0.1 * y.std(), 10.0)
    elif name != "SVC":
        parameters["nu"] = pick(rng, 0.01, 0.2, 0.5, 0.5, 0.9, 1.0)
    if parameters["kernel"] in ("poly", "sigmoid"):
        parameters |= {"gamma": "scale", "degree": pick(rng, 0, 2, 3), "coef0": pick(rng, 0, 1)}
    elif parameters["kernel"] == "precomputed":
        X = rbf_kernel(X, gamma=0.1)
    elif layout == "offset" and (parameters["kernel"] == "rbf" or name != "OneClassSVM"):
        X = X + 1e6
    return Case(getattr(svmcore, name)(**parameters), X, y, weights, layout)


def fit(case):
    """Return the messages of the fit's convergence warnings; any other warning is an error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        case.model.fit(case.X, case.y, sample_weight=case.weights)
    return [str(warning.message) for warning in caught]


def check_against_scikit_learn(case, proof):
    """Weak duality across libraries: LIBSVM's dual objective cannot exceed our primal one."""
    model, X, y, weights, layout = case
    convex = model.kernel != "sigmoid" and not isinstance(model, svmcore.NuSVC)
    if not convex or len(y) > 600 or layout == "offset" or not (weights is None or weights.all()):
        return
    if getattr(model, "nu", None) == 1:  # LIBSVM can write out of bounds there.
        return
    parameters = model.get_params() | {"tol": 1e-3, "max_iter": 20_000, "gamma": model._gamma}
    del parameters["warm_start"]
    peer = getattr(sklearn.svm, type(model).__name__)(**parameters)
    if sparse.issparse(X):
        X = sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            peer.fit(X, y, sample_weight=weights)
        except ValueError:  # LIBSVM's coefficients were not finite.
            return
    theirs = svmcore.certify(peer, X, y, weights)
    slack = 1e-7 * (np.abs(proof.primal_objective) + np.abs(theirs.dual_objective)) + 1e-12
    feasible = np.isfinite(theirs.kkt_gap)
    assert np.all(~feasible | (theirs.dual_objective <= proof.primal_objective + slack))


def check(seed, largest_size=SIZES[-1]):
    """Fit a case and assert what is promised of it. Return how the fit ended, if not optimal."""
    case = model, X, y, weights, _ = draw_case(seed, largest_size)
    try:
        shortfalls = fit(case)
    except ValueError as error:
        if "nu is infeasible" not in str(error):
            raise
        return None
    decide = model.predict if is_regressor(model) else model.decision_function
    values = decide(X)
    assert np.isfinite(values).all()
    assert model.fit_status_ == len(shortfalls)
    proof = svmcore.certify(model, X, y, weights)
    gap = np.max(proof.kkt_gap)
    assert np.isfinite(gap), "the coefficients break their constraints"
    if shortfalls:
        return shortfalls[0]

    # `certify` has rounding errors of its own, in proportion to the terms that it sums.
    coefficients = abs(model.dual_coef_).sum()
    squares = 1.0
    if model.kernel in ("linear", "poly"):
        centred = X - X[0] if case.layout == "offset" else X
        squares = (centred * centred).sum(axis=1).max()
    if model.kernel == "poly":
        squares = (model._gamma * squares + model.coef0) ** model.degree
    rounding = 20 * EPS * (coefficients * squares + np.abs(y).max())
    assert gap <= model.tol + rounding, f"the true gap is {gap:.3g}"
    assert 0 <= model.kkt_gap_ <= model.tol
    if not isinstance(model, svmcore.NuSVR):  # Whose two groups merge where its tube closes.
        assert abs(gap - model.kkt_gap_) <= 1e-3 * model.tol + rounding, (gap, model.kkt_gap_)

    # Each row adds at most its bound times the KKT gap, if the intercept is right.
    total = len(y) if weights is None else weights.sum()
    price = coefficients / model.nu if isinstance(model, svmcore.NuSVC) else total
    price *= getattr(model, "C", 1.0)
    rounding += 20 * EPS * (np.abs(model.intercept_).max() + squares * getattr(model, "C", 0))
    allowed = 4 * price * (gap + rounding)
    assert np.max(np.abs(proof.duality_gap)) <= allowed, (proof.duality_gap, allowed)
    check_against_scikit_learn(case, proof)

    if seed % 3 == 0:
        with threadpool_limits(1 + seed % 5, "svmcore"):
            fit(case)
            np.testing.assert_array_equal(decide(X), values)
    if seed % 3 == 1:
        changes = {"C": 2 * model.C} if hasattr(model, "C") else {"nu": 0.9 * model.nu}
        changes |= {"probability": True, "random_state": 0} if is_classifier(model) else {}
        model.set_params(warm_start=True, **changes)
        if not fit(case):
            gap = np.max(svmcore.certify(model, X, y, weights).kkt_gap)
            assert gap <= model.tol + 10 * rounding, f"the true gap after a warm start is {gap:.3g}"
        if is_classifier(model):
            np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    return None


def main(first, last, largest_size=SIZES[-1]):
    for seed in range(first, last):
        start = time.process_time()
        try:
            remark = check(seed, largest_size)
            remark = remark and f"warned: {remark[:150]}"
        except Exception as error:
            remark = f"FAILED: {type(error).__name__} {' '.join(str(error).split())[:200]}"
        seconds = time.process_time() - start
        if remark or seconds > 3:
            case = draw_case(seed, largest_size)
            print(f"{seed} ({seconds:.1f} s) {remark or 'slow'}\n    {case}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
