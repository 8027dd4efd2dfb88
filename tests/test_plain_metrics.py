"""The Laplacian and chi-squared kernels of the C core, against scikit-learn's functions."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel, pairwise_kernels
from sklearn.model_selection import GridSearchCV
from svm_cases import assert_certified, assert_same_function, each_estimator, make_data

from svmcore import SVC, KernelRidge, PathSearchCV, kernel_matrix
from svmcore.kernels import Kernel
from svmcore.kernels.known_functions import built_in_form

NAMES = ["laplacian", "chi2", "additive_chi2"]
FUNCTIONS = [laplacian_kernel, functools.partial(chi2_kernel, gamma=0.4)]


def counts(n_rows, n_features, seed=0):
    """Many pairs of rows share a zero, where the chi-squared summand is 0 / 0."""
    rng = np.random.default_rng(seed)
    return rng.random((n_rows, n_features)) * rng.integers(2, size=(n_rows, n_features))


def disguised(function):
    return lambda A, B: function(np.array(A), np.array(B))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n_features", [1, 19, 1100])
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-13), (np.float32, 5e-6)])
def test_values(instruction_set, name, n_features, dtype, rtol):
    X, Y = counts(71, n_features).astype(dtype), counts(53, n_features, 1).astype(dtype)
    for A, B in [(X, X), (X, Y), (X, Y[:1]), (X[:1], Y)]:
        wide, gamma = (A.astype(float), B.astype(float)), 2 / n_features
        expected = pairwise_kernels(*wide, name, filter_params=True, gamma=gamma)
        assert_allclose(kernel_matrix(A, B, name, gamma=gamma), expected, rtol=rtol)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("least", [0, 0.98])
def test_sparse_data_gives_the_dense_values(name, least):
    X = counts(90, 800)
    X[least > X] = 0
    K = kernel_matrix(X, kernel=name, gamma=0.01)
    assert_allclose(kernel_matrix(sparse.csr_array(X), kernel=name, gamma=0.01), K, rtol=1e-12)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("offset", [0, 1e7])
def test_iterative_ridge_solves_its_equations(name, offset):
    X, y = counts(1500, 3), np.random.default_rng(2).normal(size=1500)
    X += offset
    K = pairwise_kernels(X, None, name, filter_params=True, gamma=0.5)
    model = KernelRidge(kernel=name, gamma=0.5).fit(X, y)
    assert_allclose(model.predict(X), K @ np.linalg.solve(K + np.eye(len(K)), y), atol=1e-4)


@each_estimator
@pytest.mark.parametrize("function", FUNCTIONS)
def test_svms_stand_in_for_scikit_learns_functions(Model, function):
    X, y = make_data(Model, 300)
    X -= X.min()
    model = Model(kernel=function, tol=1e-8).fit(X, y)
    assert_certified(model, X, y)
    called = Model(kernel=disguised(function), tol=1e-8).fit(X, y)
    for queries in (X + 0.1, X[:1].tolist(), pd.DataFrame(X)):
        assert_same_function(pickle.loads(pickle.dumps(model)), called, queries)


@pytest.mark.parametrize("offset", [0, 1e4, 1e9])
def test_rows_that_float32_blurs_are_still_certified(offset):
    X, y = make_data(SVC, 900, n_classes=2)
    X += offset
    assert_certified(SVC(C=10, kernel=laplacian_kernel).fit(X, y), X, y)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_search_on_a_frame_scores_as_with_calls(function):
    X, y = pd.DataFrame(counts(240, 40)), np.arange(240) % 3
    X[0] += 3 * y
    grid = {"C": [0.1, 1, 10]}
    found = PathSearchCV(SVC(kernel=function, tol=1e-7), grid).fit(X, y)
    expected = GridSearchCV(SVC(kernel=disguised(function), tol=1e-7), grid).fit(X, y)
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (laplacian_kernel, Kernel("laplacian", 0.25)),
        (chi2_kernel, Kernel("chi2", 1.0)),
        (functools.partial(laplacian_kernel, gamma=3), Kernel("laplacian", 3.0)),
        (functools.partial(laplacian_kernel, gamma=-1), None),
        (functools.partial(chi2_kernel, gamma=None), None),
        (functools.partial(chi2_kernel, degree=2), None),
        (functools.partial(chi2_kernel, np.eye(4)), None),
        (disguised(chi2_kernel), None),
    ],
)
def test_only_the_plain_functions_are_recognised(function, expected):
    kernel = Kernel(function)
    assert built_in_form(kernel, np.eye(4)) == (expected or kernel)
    assert built_in_form(kernel, sparse.eye_array(4)) is kernel


@pytest.mark.parametrize("model", [SVC(kernel=chi2_kernel), KernelRidge(kernel="chi2")])
def test_bad_rows_are_refused(model):
    X, y = counts(30, 4), np.arange(30) % 2
    with pytest.raises(ValueError, match="Negative values"):
        model.fit(X - 0.1, y)
    model.fit(X, y)
    for bad, message in [
        (X - 0.1, "Negative values"),
        (X[:, :3], "3 features"),
        (X * np.nan, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(bad)
