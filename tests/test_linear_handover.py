"""Kernel SVMs on which SMO alone would crawl."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import polynomial_kernel

from svmcore import SVC, SVR, NuSVC, NuSVR, OneClassSVM, certify
from svmcore.kernels import Kernel
from svmcore.solvers import feature_space, handover
from svmcore.solvers.feature_space import monomial_count, monomials

MODELS = [SVC(), NuSVC(nu=0.7), SVR(), NuSVR(), OneClassSVM()]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def noisy(n_rows, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, (X[:, 0] + X[:, 1] + rng.normal(size=n_rows) > 0).astype(int)


def assert_solved(model, X, y, most_steps, sample_weight=None):
    model.fit(X, y, sample_weight)
    assert np.max(certify(model, X, y, sample_weight).kkt_gap) <= 1.02 * model.tol
    assert np.max(model.n_iter_) <= most_steps


@pytest.mark.parametrize("coef0", [0.0, 2.0])
@pytest.mark.parametrize("degree", [1, 4])
def test_monomials_give_the_kernel(degree, coef0):
    X, kernel = noisy(30, 3)[0], Kernel("poly", 0.7, degree, coef0)
    features = monomials(kernel, X)
    assert features.shape[1] == monomial_count(kernel, 3)
    assert_allclose(features @ features.T, polynomial_kernel(X, X, degree, 0.7, coef0), atol=1e-11)


@each_model
@pytest.mark.parametrize("n_rows", [300, 8000])
def test_unscaled_linear_kernel(model, n_rows):
    X, y = noisy(n_rows, 4)
    weights = np.random.default_rng(1).integers(0, 3, n_rows)
    model = type(model)(**model.get_params() | {"kernel": "linear"})
    assert_solved(model, X * [1, 1000, 30, 0.01] + 50, y, 50_000, weights)


@each_model
def test_wide_sparse_linear_kernel_matches_scikit_learn(model):
    X = sparse.random(400, 3000, density=0.005, format="csr", random_state=0)
    y, params = np.arange(400) % 3, {"kernel": "linear", "tol": 1e-6}
    ours = type(model)(**params).fit(X, y)
    theirs = getattr(svm, type(model).__name__)(**params).fit(X, y)
    assert_allclose(ours.coef_.toarray(), theirs.coef_.toarray(), atol=1e-4)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel="linear", C=1e6),
        SVC(kernel="poly", C=1e4, coef0=1),
        SVC(C=1e6),
        SVC(C=1e5, gamma=0.01),
        SVR(C=1e5),
        NuSVR(C=1e4),
        NuSVC(nu=0.4),
    ],
    ids=str,
)
def test_nearly_singular_kernels(model):
    assert_solved(model, *noisy(600, 2), 1_000_000)


def test_ties_leave_few_support_vectors():
    """Against rare random labels w is zero, so every common row lies on the margin."""
    X, y = noisy(10_000, 4)[0], np.arange(10_000) % 20 == 0
    model = SVC(kernel="linear")
    assert_solved(model, X, y, 1000)
    assert len(model.support_) < 3 * y.sum()


def test_hopeless_problems_end_with_a_reason():
    X, y = noisy(1000, 2)
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel="linear", C=np.inf).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="nu"):
        NuSVC(kernel="linear", nu=0.01).fit(X, y)


def test_max_iter_still_stops_early():
    with pytest.warns(ConvergenceWarning, match="max_iter=10"):
        model = SVC(kernel="linear", max_iter=10).fit(*noisy(8000, 4))
    assert model.n_iter_[0] <= 10


@pytest.mark.filterwarnings("ignore:SVC could not be certified")
def test_a_feature_of_a_million_does_not_blur_the_model():
    X, y = noisy(20_000, 4)
    model = SVC(kernel="linear").fit(X * [1, 1, 1e6, 1], y)
    # Beyond a scale of a hundred, that feature's weight has no penalty to speak of.
    expected = SVC(kernel="linear").fit(X * [1, 1, 100, 1], y).decision_function(X * [1, 1, 100, 1])
    assert_allclose(model.decision_function(X * [1, 1, 1e6, 1]), expected, atol=0.1)


def test_folds_without_rows():
    X = sparse.random(2, 100_000, density=1e-4, format="csr", random_state=0)
    model = SVC(kernel="linear", probability=True, random_state=0).fit(X, [0, 1])
    assert model.predict(X).tolist() == [0, 1]


def test_a_vanished_margin_is_not_sought_among_rounding_errors(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = X[:, 0] + rng.normal(size=len(X)) > 0
    steps, solve_linear = [], feature_space.solve_linear

    def counting(*arguments):
        solutions = solve_linear(*arguments)
        steps.append(solutions[0].steps)
        return solutions

    monkeypatch.setattr(feature_space, "solve_linear", counting)
    monkeypatch.setattr(handover, "_try_margin", lambda *_: False)
    monkeypatch.setattr(handover, "_LAST_TRY", 0)
    with pytest.warns(ConvergenceWarning, match=r"\bnu\b"):
        NuSVC(nu=0.1).fit(X, y)
    assert 0 < sum(steps) < 1000


@pytest.mark.parametrize("C", [1e-3, 1e-2, 0.1])
@pytest.mark.parametrize("Model", [SVC, SVR, NuSVR])
@pytest.mark.parametrize("n_features", [5000, 2**18])
def test_descent_finds_the_intercept_while_all_rows_rest_on_bounds(Model, C, n_features):
    rng = np.random.default_rng(0)
    words = rng.integers(n_features, size=(201, 20), dtype=np.int32)
    rows = np.arange(201, dtype=np.int32).repeat(20)
    X = sparse.csr_array((rng.random(words.size) / 3, (rows, words.ravel())), (201, n_features))
    y, model = np.resize([1.0, 0.0], 201), Model(kernel="linear", C=C)
    with mock.patch("svmcore.solvers.linear.solve_newton", side_effect=AssertionError):
        assert_solved(model, X, y, 100)
    if Model is SVC:
        expected = svm.SVC(kernel="linear", C=C, tol=1e-6).fit(X, y).decision_function(X)
        assert_allclose(model.decision_function(X), expected, atol=2e-3)
