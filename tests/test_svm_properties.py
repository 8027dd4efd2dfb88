"""What must not change a kernel SVM, and what its tolerance promises."""

import fuzz
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from svm_cases import (
    assert_certified,
    assert_identical,
    assert_same_function,
    each_estimator,
    make_data,
    make_sparse_data,
    outputs,
)
from threadpoolctl import threadpool_limits

from svmcore import SVC, SVR, NuSVC, NuSVR, OneClassSVM


@pytest.mark.parametrize("seed", range(150))
def test_random_case(seed):
    fuzz.check(seed, largest_size=513)


@each_estimator
@pytest.mark.parametrize("tol", [1e-1, 1e-3, 1e-6, 1e-10])
def test_true_gap_is_within_tol(Model, tol):
    X, y = make_data(Model, 1300, 8, n_classes=2)
    assert_certified(Model(tol=tol).fit(X, y), X, y)


@pytest.mark.parametrize("Model", [SVC, SVR])
def test_true_gap_is_within_tol_where_float32_is_not_enough(Model):
    X, y = make_data(Model, 700, 4, n_classes=2, noise=0.5)
    assert_certified(Model(C=300.0).fit(X, y), X, y)


@each_estimator
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_each_instruction_set_reaches_the_optimum(instruction_set, Model, kernel):
    X, y = make_data(Model, 600, 9, n_classes=2)
    assert_certified(Model(kernel=kernel, coef0=1.0, tol=1e-5).fit(X, y), X, y)


@each_estimator
def test_row_order_does_not_matter(Model):
    X, y = make_data(Model, 700)
    order = np.random.default_rng(1).permutation(len(y))
    shuffled = Model(tol=1e-9).fit(X[order], y[order])
    assert_same_function(Model(tol=1e-9).fit(X, y), shuffled, X)


@each_estimator
@pytest.mark.parametrize("layout", ["few features", "many features", "sparse"])
def test_any_number_of_threads_gives_the_same_bits(Model, layout):
    if layout == "sparse":
        X, y = make_sparse_data(Model, 1000, 5000, 30)
    else:
        X, y = make_data(Model, *((2500, 6) if layout == "few features" else (1000, 150)))
    models, values = [], []
    for threads in (1, 2, 5):
        with threadpool_limits(threads, "svmcore"):
            models.append(Model().fit(X, y))
            values.append(outputs(models[-1], X))
    for model, value in zip(models[1:], values[1:], strict=True):
        assert_identical(model, models[0])
        assert_array_equal(value, values[0])


@each_estimator
@pytest.mark.parametrize(
    "settings",
    [{"cache_size": 1}, {"cache_size": 1e-4}, {"cache_size": 1e12}, {"shrinking": False}],
)
def test_cache_and_shrinking_do_not_change_the_optimum(Model, settings):
    X, y = make_data(Model, 900, 100, n_classes=2)
    model = Model(tol=1e-8, **settings).fit(X, y)
    assert_same_function(model, Model(tol=1e-8).fit(X, y), X)


@each_estimator
def test_a_row_is_predicted_alike_alone_and_among_others(Model):
    X, y = make_data(Model, 500)
    model = Model().fit(X, y)
    alone = np.concatenate([outputs(model, X[row : row + 1]) for row in range(70)])
    assert_allclose(alone, outputs(model, X)[:70], rtol=0, atol=1e-11)


@each_estimator
def test_queries_in_batches_give_the_same_values(Model, monkeypatch):
    X, y = make_data(Model)
    model = Model().fit(X, y)
    expected = outputs(model, X)
    monkeypatch.setattr("svmcore.kernels.sources.BATCH_VALUES", 37)
    assert_allclose(outputs(model, X), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("Model", [SVC, NuSVC])
def test_class_pairs_in_batches_give_the_same_model(Model, monkeypatch):
    X, y = make_data(Model, 300, n_classes=6)
    expected = Model(probability=True, random_state=0, tol=1e-9).fit(X, y)
    monkeypatch.setattr("svmcore.svm.classifier._BATCH_VARIABLES", 1200)
    model = Model(probability=True, random_state=0, tol=1e-9).fit(X, y)
    assert_same_function(model, expected, X)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("nu", [0.4, 0.7])
def test_nu_classification_is_classification_at_the_c_that_it_implies(nu):
    X, y = make_data(NuSVC, n_classes=2)
    with_nu = NuSVC(nu=nu, tol=1e-9).fit(X, y)
    assert_same_function(with_nu, SVC(C=np.abs(with_nu.dual_coef_).max(), tol=1e-9).fit(X, y), X)


@pytest.mark.parametrize("nu", [0.4, 0.7])
def test_nu_regression_is_regression_in_the_tube_that_it_finds(nu):
    X, y = make_data(NuSVR)
    with_nu = NuSVR(nu=nu, tol=1e-9).fit(X, y)
    free = with_nu.support_[np.abs(with_nu.dual_coef_[0]) < 1]
    epsilon = np.abs(with_nu.predict(X) - y)[free].mean()
    assert_same_function(with_nu, SVR(epsilon=epsilon, tol=1e-9).fit(X, y), X)


@pytest.mark.parametrize("nu", [0.05, 0.3, 0.8])
def test_nu_bounds_the_shares_of_outliers_and_support_vectors(nu):
    X, _ = make_data(OneClassSVM, 600)
    model = OneClassSVM(nu=nu, tol=1e-8).fit(X)
    assert np.mean(model.decision_function(X) < -1e-7) <= nu <= len(model.support_) / len(X)


@pytest.mark.parametrize("Model", [SVR, NuSVR])
@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0.0), (1e5, 0.0), (1.0, 1e8)])
def test_regression_follows_the_unit_of_its_targets(Model, unit, offset):
    X, y = make_data(Model, 300)
    tube = {"epsilon": 0.1 * unit} if Model is SVR else {}
    scaled = Model(C=unit, **tube).fit(X, y * unit + offset)
    assert_allclose((scaled.predict(X) - offset) / unit, Model().fit(X, y).predict(X), atol=1e-2)
