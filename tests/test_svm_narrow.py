"""Narrow RBF kernels, whose few notable values the solver keeps in a graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from svm_cases import (
    assert_certified,
    assert_identical,
    assert_same_function,
    each_estimator,
    make_data,
    make_sparse_data,
    rbf,
)
from threadpoolctl import threadpool_limits

from svmcore import SVC, SVR
from svmcore.kernels import Kernel, KernelOperator
from svmcore.solvers.dual import DualProblems, Outcome, Start
from svmcore.solvers.smo import Settings, smo

N = 1501


def near_copies(rng, X, step):
    """Return rows of which every second differs from another in one feature."""
    X[1::2] = X[:-1:2]
    X[np.arange(1, N, 2), rng.integers(X.shape[1], size=N // 2)] = step
    return X


def with_outliers(rng):
    X = rng.normal(size=(N, 4))
    X[:20] += 1e5
    return X


# Each has some values near 1, and nearly all far below rounding error.
LAYOUTS = {
    "few features": lambda rng: (rng.normal(size=(N, 3)), 100),
    "float32": lambda rng: (rng.normal(size=(N, 3)).astype(np.float32), 100),
    "many features": lambda rng: (near_copies(rng, rng.normal(size=(N, 70)), 0), 1),
    "unscaled": lambda rng: (near_copies(rng, rng.normal(size=(N, 3)) * [1e6, 1, 1], 0), 1 / 3),
    "outliers": lambda rng: (with_outliers(rng), 30),
    "binary": lambda rng: (near_copies(rng, 1.0 * (rng.random((N, 200)) < 0.1), 1), 2),
    "pixels": lambda rng: (near_copies(rng, rng.integers(256, size=(N, 64)) / 255, 0), 10),
    "one-hot": lambda rng: (
        sparse.csr_array(near_copies(rng, rng.random((N, 300)) * (rng.random((N, 300)) < 0.1), 1)),
        4,
    ),
    "text": lambda rng: (make_sparse_data(SVC, N, 5000, 40)[0], 150),
}


def classify(X, gamma, start=None, tol=1e-3, cache_size=200.0):
    y = np.random.default_rng(1).integers(2, size=X.shape[0]) * 2.0 - 1
    bounds = 10 * np.minimum(y, 0), 10 * np.maximum(y, 0)
    problem = DualProblems.of(np.arange(len(y)), y, *bounds, tol=tol)
    operator, start = KernelOperator(Kernel("rbf", gamma), X), start or Start.at(problem)
    found = smo(operator, problem, start, np.array([10**7]), Settings(cache_size))
    assert found.outcome[0] == Outcome.OPTIMAL
    return found


def assert_error_is_bounded(found, X, gamma):
    K = rbf_kernel(X, gamma=gamma) if sparse.issparse(X) else rbf(X, X, gamma)
    error = np.abs(found.outputs - K @ found.beta).max()
    assert error <= found.rounding[0] + 1e-12


@pytest.mark.parametrize("layout", LAYOUTS)
def test_about_half_a_pass_gives_the_true_outputs(instruction_set, layout):
    X, gamma = LAYOUTS[layout](np.random.default_rng(0))
    found = classify(X, gamma, cache_size=1.0)
    assert found.entries[0] < 0.9 * N**2
    assert found.rounding[0] < 1e-5
    assert_error_is_bounded(found, X, gamma)


def test_a_warm_start_with_a_smaller_tol_keeps_more_values():
    X, gamma = LAYOUTS["few features"](np.random.default_rng(0))
    found = classify(X, gamma, classify(X, gamma), tol=1e-10)
    assert found.rounding[0] < 1e-11
    assert_error_is_bounded(found, X, gamma)


def test_a_start_that_moves_many_variables_builds_the_graph_first():
    X, gamma = LAYOUTS["many features"](np.random.default_rng(0))
    zeros = np.zeros(N)
    problem = DualProblems.of(np.arange(N), zeros, zeros, zeros + 1, tol=1e-3, sums=(N / 2, 0))
    operator = KernelOperator(Kernel("rbf", gamma), X)
    found = smo(operator, problem, Start.at(problem), np.array([10**7]), Settings())
    assert found.outcome[0] == Outcome.OPTIMAL
    assert found.entries[0] < 0.55 * N**2
    assert_error_is_bounded(found, X, gamma)


def test_a_graph_that_outgrows_its_limit_is_given_up():
    # Without a cache the limit is 64 entries a row. Samples underrate some of these clumps.
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = 100 * rng.normal(size=(800, 64))
        X[rng.permutation(800)[:230]] = rng.normal(size=(230, 64)) / 16
        assert_error_is_bounded(classify(X, 4.0, cache_size=0.0), X, 4.0)


@each_estimator
def test_agrees_with_scikit_learn(Model):
    X, y = make_data(Model, 900, 3)
    X[-50:], y[-50:] = X[:50], y[:50]
    model = Model(gamma=80, tol=1e-7).fit(X, y)
    assert_certified(model, X, y)
    peer = getattr(svm, Model.__name__)(gamma=80, tol=1e-7).fit(X, y)
    assert_same_function(model, peer, X + 0.02, atol=1e-5)


@each_estimator
def test_large_weighted_fits_are_optimal_on_any_number_of_threads(Model):
    X, y = make_data(Model, 4500, 6, n_classes=2)
    weights = np.random.default_rng(0).integers(4, size=len(y))
    models = []
    for threads in (1, 3):
        with threadpool_limits(threads, "svmcore"):
            models.append(Model(gamma=20).fit(X, y, weights))
    assert_identical(*models)
    assert_certified(models[0], X, y, weights)


@pytest.mark.parametrize("gamma", [1e4, 1e20, 1e200])
def test_the_identity_matrix_has_its_closed_form(gamma):
    X, y = make_data(SVR, 600)
    model = SVR(gamma=gamma, C=100, epsilon=0, tol=1e-9).fit(X, y)
    assert_allclose(model.dual_coef_[0], y - y.mean(), atol=1e-8)


@pytest.mark.parametrize("C", [1e4, 1e9, np.inf])
def test_close_rows_of_different_classes(C):
    X, y = make_data(SVC, 800, 4, n_classes=2)
    X[1:40:2], y[1:40:2] = X[:40:2] + 1e-4, 1 - y[:40:2]
    assert_certified(SVC(gamma=30, C=C).fit(X, y), X, y, rounding=1e-8)
