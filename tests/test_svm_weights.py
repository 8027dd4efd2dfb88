"""A weight of k means k copies of the row, and zero or less means none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from svm_cases import (
    assert_certified,
    assert_same_function,
    each_classifier,
    each_estimator,
    make_data,
    rbf,
)

from svmcore import SVC, NuSVC


@each_estimator
@pytest.mark.parametrize("n_rows", [40, 600])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_integer_weights_equal_repeated_rows(Model, n_rows, container):
    X, y = make_data(Model, n_rows)
    count = np.random.default_rng(1).integers(3, size=n_rows) + 2 * (X[:, 1] > 1)
    balanced = {"class_weight": "balanced"} if Model in (SVC, NuSVC) else {}
    weighted = Model(tol=1e-9, **balanced).fit(container(X), y, sample_weight=count)
    copies = container(X.repeat(count, axis=0)), y.repeat(count)
    repeated = Model(tol=1e-9, **balanced).fit(*copies)
    assert_same_function(weighted, repeated, X)
    assert_certified(weighted, container(X), y, count)
    assert_certified(repeated, *copies)


@each_estimator
@pytest.mark.parametrize("weight", [0.0, -3.0])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_rows_without_weight_are_removed_however_wild(Model, weight, kernel):
    X, y = make_data(Model)
    X += 1
    kept = np.arange(len(y)) % 5 > 2
    X[~kept] *= 1e100
    y = y if Model in (SVC, NuSVC) else np.where(kept, y, 1e200)
    parameters = {"kernel": kernel, "tol": 1e-8}
    model = Model(**parameters).fit(X, y, sample_weight=np.where(kept, 1.0, weight))
    assert kept[model.support_].all()
    assert_array_equal(X[model.support_], model.support_vectors_)
    assert_same_function(model, Model(**parameters).fit(X[kept], y[kept]), X[kept], atol=1e-5)


@each_estimator
def test_precomputed_kernel_keeps_the_columns_of_removed_rows(Model):
    X, y = make_data(Model)
    weights = np.arange(len(y)) % 3
    model = Model(kernel="precomputed", tol=1e-9).fit(rbf(X, X), y, sample_weight=weights)
    expected = Model(gamma=0.2, tol=1e-9).fit(X, y, sample_weight=weights)
    assert_array_equal(model.support_, expected.support_)
    assert_allclose(model.dual_coef_, expected.dual_coef_, atol=1e-5)


@each_classifier
@pytest.mark.parametrize("removed", [0, 1, 3])
@pytest.mark.parametrize("by", ["sample_weight", "class_weight"])
def test_class_without_weight_is_left_out(Model, removed, by):
    X, y = make_data(Model, n_classes=4)
    kept, model = y != removed, Model(tol=1e-9, probability=True, random_state=0)
    if by == "class_weight":
        model.set_params(class_weight={removed: 0}).fit(X, y)
    else:
        model.fit(X, y, sample_weight=kept)
    assert_array_equal(model.classes_, np.unique(y[kept]))
    assert_same_function(model, Model(tol=1e-9).fit(X[kept], y[kept]), X)
    assert model.predict_proba(X).shape == (len(X), 3)


@each_classifier
def test_class_weight_multiplies_sample_weight(Model):
    X, y = make_data(Model)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    by_class = Model(class_weight={0: 2, 2: 1.5}, gamma=0.3, tol=1e-9).fit(X, y, weights)
    by_row = Model(gamma=0.3, tol=1e-9).fit(X, y, weights * np.array([2, 1, 1.5])[y])
    assert_same_function(by_class, by_row, X)
    assert_array_equal(by_class.class_weight_, [2, 1, 1.5])


def test_infeasible_nu_names_the_largest_feasible_one_before_any_kernel_work():
    X, _ = make_data(NuSVC, 100)
    y = np.arange(100) < 10

    def forbidden(A, B):
        pytest.fail("the kernel was called")

    with pytest.raises(ValueError, match=r"allow nu up to 0\.2,"):
        NuSVC(nu=0.21, kernel=forbidden).fit(X, y)
    assert_certified(NuSVC(nu=0.2).fit(X, y), X, y)
    assert_certified(NuSVC(nu=0.9, class_weight="balanced").fit(X, y), X, y)


@each_estimator
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.zeros(30), "zero or negative"),
        (-np.ones(30), "zero or negative"),
        (np.ones(29), "one weight for each row"),
        (np.ones((30, 2)), "one weight for each row"),
        (np.r_[np.nan, np.ones(29)], "NaN"),
        (np.r_[np.inf, np.ones(29)], "infinity"),
        (np.full(30, 1e308), "Scale"),
    ],
)
def test_bad_weights_are_refused(Model, weights, message):
    with pytest.raises(ValueError, match=message):
        Model().fit(*make_data(Model, 30), sample_weight=weights)


@each_classifier
def test_weights_must_leave_two_classes(Model):
    X, y = make_data(Model)
    with pytest.raises(ValueError, match="same class"):
        Model().fit(X, y, sample_weight=y == 1)
