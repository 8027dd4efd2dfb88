"""Hostile data and parameters end promptly in a certified model, or in advice."""

import math
import warnings
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import make_blobs, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from svm_cases import (
    assert_certified,
    assert_same_function,
    dense,
    each_estimator,
    make_data,
    outputs,
)

from svmcore import SVC, SVR, NuSVC, NuSVR, OneClassSVM, certify

HARD = float("inf")


def assert_certified_or_advised(model, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(X, y)
    assert np.isfinite(outputs(model, X)).all()
    if caught:
        assert model.fit_status_ == 1
        assert "StandardScaler" in str(caught[0].message)
    else:
        assert_certified(model, X, y, rounding=model.tol)  # Both sides round, near the limit.


def changed(X, where, value):
    X = X.copy()
    X[where] = value
    return X


DATA = {
    "unscaled": lambda X: X * [1e-3, 1, 1e2, 1e4, 1e6],
    "offset": lambda X: X + 1e8,
    "outliers": lambda X: changed(X, np.s_[::50], 1e7 * X[::50]),
    "duplicates": lambda X: X[np.arange(len(X)) // 4],
    "constant columns": lambda X: changed(X, np.s_[:, 1:4], [0, 7, -1e9]),
    "constant": np.ones_like,
    "tiny": lambda X: X * 1e-100,
    "huge": lambda X: X * 1e30,
}


@each_estimator
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("data", DATA)
def test_hostile_data(Model, kernel, data):
    X, y = make_data(Model, 160, n_classes=2)
    assert_certified_or_advised(Model(kernel=kernel), DATA[data](X), y)


@each_estimator
@pytest.mark.parametrize(
    "parameters",
    [
        {"gamma": 0.0},
        {"gamma": 1e-300},
        {"gamma": 1e-9},
        {"gamma": 1e9},
        {"gamma": 1e300},
        {"kernel": "poly", "degree": 0},
        {"kernel": "poly", "degree": 25},
        {"kernel": "poly", "degree": 6, "gamma": 2000.0},
        {"kernel": "poly", "coef0": -3.0},
        {"kernel": "sigmoid", "gamma": 50.0, "coef0": 2.0},
        {"tol": 1e-300},
        {"tol": 1e300},
    ],
    ids=str,
)
def test_extreme_kernels_and_tolerances(Model, parameters):
    assert_certified_or_advised(Model(**parameters), *make_data(Model, 160, n_classes=2))


@pytest.mark.parametrize("Model", [SVC, SVR, NuSVR])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("C", [1e-300, 1e-12, 1e6, 1e15, 1e100])
def test_extreme_c(Model, kernel, C):
    assert_certified_or_advised(Model(C=C, kernel=kernel), *make_data(Model, 160, n_classes=2))


@pytest.mark.parametrize("Model", [NuSVC, NuSVR, OneClassSVM])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("nu", [1e-12, 1e-3, 1.0])
def test_extreme_nu(Model, kernel, nu):
    assert_certified_or_advised(Model(nu=nu, kernel=kernel), *make_data(Model, 160, n_classes=2))


@pytest.mark.parametrize("Model", [SVC, SVR, NuSVR, OneClassSVM])
def test_indefinite_matrix_reaches_a_stationary_point(Model):
    _, y = make_data(Model, 300)
    K = np.random.default_rng(0).normal(size=(300, 300))
    assert_certified(Model(kernel="precomputed").fit(K + K.T, y), K + K.T, y)


@each_estimator
@pytest.mark.parametrize(
    ("scale", "parameters"),
    [
        (1, {"kernel": "poly", "degree": 70, "gamma": 1e5}),
        (1e200, {}),
        (1e200, {"kernel": "linear"}),
    ],
)
def test_overflow_says_to_scale(Model, scale, parameters):
    X, y = make_data(Model, 60)
    with pytest.raises(ValueError, match="Scale the data"):
        Model(**parameters).fit(X * scale, y)


@pytest.mark.parametrize("kernel", ["poly", "linear"])
def test_overflow_in_prediction_says_to_scale(kernel):
    X, y = make_data(SVR, 60)
    with pytest.raises(ValueError, match="Scale"):
        SVR(kernel=kernel, C=10).fit(X, 10 * y).predict(np.full((2, 5), 1e308))


@each_estimator
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_rbf_ignores_a_common_offset(Model, container):
    X, y = make_data(Model, 400)
    far = X + 1e8
    near = far - 1e8
    model = Model(tol=1e-6).fit(container(far), y)
    assert_certified(model, container(far), y)
    assert_allclose(outputs(model, far), outputs(Model(tol=1e-6).fit(near, y), near), atol=1e-4)


@pytest.mark.parametrize("Model", [SVC, NuSVC, SVR, NuSVR])
def test_linear_kernel_ignores_a_common_offset(Model):
    X, y = make_data(Model, 400)
    far, model = X + 1e8, Model(kernel="linear", tol=1e-6)
    expected = outputs(model.fit(far - 1e8, y), far - 1e8)
    assert_allclose(outputs(model.fit(far, y), far), expected, atol=1e-4)


@pytest.mark.parametrize("sentinel", [1e10, 1e14, 1e18])
def test_rbf_keeps_the_digits_of_rows_far_from_the_majority(sentinel):
    X, y = make_data(SVC, n_classes=2)
    X[:120, 0] = sentinel
    assert_certified(SVC(gamma=0.5).fit(X, y), X, y)


def test_linear_kernel_on_unscaled_data_reaches_the_least_hinge_loss():
    unit, y = make_data(SVC, 250, 3, n_classes=2, noise=1.0)
    X, sign = unit * [3000, 200, 20_000], 2 * y - 1
    constraints = -np.c_[sign[:, None] * np.c_[unit, np.ones(250)], np.eye(250)]
    bounds = [(None, None)] * 4 + [(0, None)] * 250
    least = linprog(np.r_[np.zeros(4), np.ones(250)], constraints, -np.ones(250), bounds=bounds).fun
    model = SVC(kernel="linear").fit(X, y)
    assert certify(model, X, y).primal_objective == pytest.approx(least, rel=1e-3)


@pytest.mark.filterwarnings("ignore:.*could not be certified")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_weights_of_huge_features_are_summed_exactly(container):
    X, y = make_data(SVC, 3000, 30, n_classes=2, noise=1.0)
    X[:, 0] *= 1e6
    model = SVC(kernel="linear").fit(container(X), y)
    beta, column = dense(model.dual_coef_)[0], X[model.support_, 0]
    exact = sum(Fraction(b) * Fraction(x) for b, x in zip(beta, column, strict=True))
    # The vectors are centred, which shows the rounding error in the sum of the coefficients.
    allowed = 1e-12 + abs(math.fsum(beta)) * 1e6
    assert abs(dense(model.coef_)[0, 0] - float(exact)) <= allowed
    assert certify(model, container(X), y).duality_gap < 1e-3 * len(y)


def test_identical_rows_with_opposite_labels_cancel():
    X, _ = make_data(SVC, 150)
    X, y = np.r_[X, X], np.repeat([0, 1], 150)
    assert_allclose(SVC().fit(X, y).decision_function(X), 0, atol=1e-9)
    with pytest.warns(ConvergenceWarning, match="margin is too narrow.*raise nu"):
        NuSVC().fit(X, y)


def test_constant_kernel_leaves_nu_classification_no_margin():
    with pytest.warns(ConvergenceWarning, match="margin is too narrow"):
        NuSVC(kernel="poly", degree=0).fit(*make_data(NuSVC, 64, n_classes=2))


def test_one_class_with_nu_one_holds_every_row_at_its_bound():
    X, _ = make_data(OneClassSVM)
    model = OneClassSVM(nu=1.0).fit(X)
    assert_array_equal(model.dual_coef_, np.ones((1, len(X))))
    assert model.decision_function(X).max() == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "precomputed"])
def test_regression_without_support_vectors(kernel):
    X, y = make_data(SVR, 5)
    X = X @ X.T
    model = SVR(kernel=kernel, epsilon=100.0).fit(X, y)
    assert model.support_.shape == (0,)
    assert_allclose(model.predict(X), (y.min() + y.max()) / 2)
    assert_certified(model, X, y)


@pytest.mark.parametrize("Model", [SVR, NuSVR, OneClassSVM])
def test_a_single_row(Model):
    model = Model().fit([[1.0, 2.0]], [3.0])
    assert_allclose(model.predict([[1.0, 2.0]]), 1 if Model is OneClassSVM else 3)


def test_nu_regression_with_a_huge_c_interpolates_in_few_steps():
    X, y = make_data(NuSVR, 100, 30)
    model = NuSVR(C=1e6, nu=0.9).fit(X, y)
    assert model.n_iter_ < 100 * len(y)
    assert_same_function(model, SVR(C=1e6, epsilon=0.0).fit(X, y), X, atol=2e-3)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_hard_margin_is_the_distance_between_the_classes(unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4))
    y = X[:, 0] > 0
    X[:, 0] += np.where(y, 0.01, -0.01)
    X[:2], y[:2] = [[0.01, 0, 0, 0], [-0.01, 0, 0, 0]], [True, False]
    model = SVC(kernel="linear", C=HARD, tol=1e-8).fit(unit * X, y)
    assert certify(model, unit * X, y).margin_width == pytest.approx(0.02 * unit, rel=1e-6)
    assert ((2 * y - 1) * model.decision_function(unit * X)).min() == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_hard_margin_with_a_kernel_and_any_positive_weights(kernel):
    X, y = make_circles(300, noise=0.03, factor=0.5, random_state=0)
    weights = np.geomspace(1e-20, 1e5, len(y))
    model = SVC(kernel=kernel, degree=2, gamma=1.0, C=HARD).fit(X, y, sample_weight=weights)
    assert_certified(model, X, y, weights)
    assert ((2 * y - 1) * model.decision_function(X)).min() >= 1 - model.tol


def test_hard_margin_with_many_classes_and_probabilities():
    X, y = make_blobs(200, centers=[[0, 0], [0, 20], [20, 0]], random_state=0)
    model = SVC(kernel="linear", C=HARD, probability=True, random_state=0).fit(X, y)
    assert_array_equal(model.predict_proba(X).argmax(axis=1), y)


def test_hard_tube_holds_every_row():
    X, y = make_data(SVR, 100, 10)
    assert np.abs(SVR(C=HARD, epsilon=0.2).fit(X, y).predict(X) - y).max() <= 0.2 + 1e-3


@pytest.mark.parametrize("n_rows", [20, 20_000])
@pytest.mark.parametrize("Model", [SVC, SVR])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_hard_margin_refuses_inseparable_data(Model, kernel, n_rows):
    X, y = make_data(Model, n_rows, 2, n_classes=2, noise=1.0)
    X[y.argmin()] = X[y.argmax()]
    with pytest.raises(ValueError, match=r"not separable.*finite C"):
        Model(kernel=kernel, C=HARD).fit(X, y)


@pytest.mark.parametrize(
    ("model", "layout"),
    [
        (SVR(C=30, gamma=0.5), np.asarray),
        (SVR(C=30, gamma=0.5, cache_size=1), sparse.csr_array),
        (SVR(C=30, kernel="precomputed"), lambda X: rbf_kernel(X, gamma=0.5)),
        (NuSVR(C=30, gamma=0.5, nu=0.9), np.asarray),
        (SVR(C=3, kernel="poly", degree=9, gamma=0.5, coef0=1), np.tanh),
    ],
    ids=["cached", "uncached", "precomputed", "two groups", "poly"],
)
def test_slow_problems_with_over_a_thousand_free_variables(model, layout):
    rng = np.random.default_rng(0)
    X, y = layout(rng.normal(size=(2000, 6))), rng.normal(size=2000)
    model.fit(X, y)
    assert model.n_iter_ > 12 * len(y)
    assert np.count_nonzero(np.abs(dense(model.dual_coef_)) < model.C) > 1000
    assert_certified(model, X, y)
