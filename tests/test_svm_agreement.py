"""The kernel SVMs give scikit-learn's model, attributes and errors."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from svm_cases import (
    ESTIMATORS,
    assert_certified,
    assert_same_function,
    each_classifier,
    each_estimator,
    make_data,
    outputs,
    rbf,
)

from svmcore import SVC, SVR, OneClassSVM

KERNELS = {
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly", "degree": 2, "coef0": 1.0},
    "rbf": {"kernel": "rbf"},
    "rbf-auto": {"gamma": "auto"},
    "callable": {"kernel": rbf},
    "precomputed": {"kernel": "precomputed"},
}


def peer_of(Model):
    return getattr(sklearn.svm, Model.__name__)


def fit_both(Model, X, y, **parameters):
    return [make(tol=1e-8, **parameters).fit(X, y) for make in (Model, peer_of(Model))]


@each_estimator
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("n_rows", "n_classes"), [(60, 2), (301, 4)])
def test_model_equals_scikit_learns(Model, kernel, n_rows, n_classes):
    X, y = make_data(Model, n_rows + 50, n_classes=n_classes)
    X += 1  # Or the linear one-class machine would be w = 0.
    X, y, queries = X[:n_rows], y[:n_rows], X[n_rows:]
    if kernel == "precomputed":
        X, queries = rbf(X, X), rbf(queries, X)
    ours, theirs = fit_both(Model, X, y, **KERNELS[kernel])
    assert_certified(ours, X, y, rounding=1e-10)
    # LIBSVM keeps kernel values in float32, which limits the agreement.
    size = max(1.0, np.abs(outputs(theirs, queries)).max())
    assert_same_function(ours, theirs, queries, atol=2e-4 * size)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-4, atol=2e-4 * size)
    assert_allclose(ours.predict(queries), theirs.predict(queries), atol=2e-4 * size)
    if kernel == "linear":
        assert_allclose(ours.coef_, theirs.coef_, rtol=1e-4, atol=2e-4)


@each_estimator
@pytest.mark.parametrize("n_classes", [2, 4])
def test_attributes_have_scikit_learns_layout(Model, n_classes):
    X, y = make_data(Model, n_classes=n_classes)
    ours, theirs = fit_both(Model, X, y, gamma=0.5)
    names = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_"]
    names += ["shape_fit_", "fit_status_", "n_features_in_"]
    names += [name for name in ("classes_", "offset_") if hasattr(theirs, name)]
    names += ["class_weight_"] * hasattr(theirs, "classes_")
    for name in names:
        mine, expected = getattr(ours, name), getattr(theirs, name)
        assert type(mine) is type(expected), name
        assert np.asarray(mine).dtype == np.asarray(expected).dtype, name
        assert np.shape(mine) == np.shape(expected), name
        assert_allclose(mine, expected, rtol=1e-3, atol=1e-3, err_msg=name)
    assert type(ours.n_iter_) is type(theirs.n_iter_)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert ours.predict(X).dtype == theirs.predict(X).dtype
    assert not hasattr(ours, "coef_")


@each_estimator
def test_parameters_and_defaults_are_scikit_learns(Model):
    expected = peer_of(Model)().get_params() | {"warm_start": False}
    assert Model(**expected).fit(*make_data(Model)).fit_status_ == 0
    if "probability" in expected:
        expected["probability"] = False
    assert Model().get_params() == expected


@each_estimator
def test_sigmoid_kernel_reaches_a_stationary_point(Model):
    X, y = make_data(Model, 400, n_classes=2)
    model = Model(kernel="sigmoid", gamma=0.1, coef0=-0.5, tol=1e-6).fit(X, y)
    assert_certified(model, X, y)
    K = np.tanh(0.1 * X @ model.support_vectors_.T - 0.5)
    assert_allclose(outputs(model, X), K @ model.dual_coef_[0] + model.intercept_, atol=1e-10)


def test_two_blobs_have_three_support_vectors():
    X, y = make_blobs(50, centers=2, random_state=0, cluster_std=0.6)
    assert SVC(kernel="linear", C=1e10).fit(X, y).n_support_.tolist() == [2, 1]


@each_classifier
@pytest.mark.parametrize(("shape", "break_ties"), [("ovo", False), ("ovr", False), ("ovr", True)])
def test_votes_and_ties(Model, shape, break_ties):
    X, y = make_blobs(150, centers=5, cluster_std=2.0, random_state=1)
    queries = np.random.default_rng(0).uniform(-15, 10, size=(3000, 2))
    parameters = {"kernel": "linear", "decision_function_shape": shape, "break_ties": break_ties}
    ours, theirs = fit_both(Model, X, y, **parameters)
    close = np.isclose(outputs(ours, queries), outputs(theirs, queries), atol=1e-3).all(axis=1)
    assert close.mean() > 0.998
    assert_array_equal(ours.predict(queries[close]), theirs.predict(queries[close]))
    plain = Model(kernel="linear", tol=1e-8).fit(X, y)
    assert (plain.predict(queries) != ours.predict(queries)).any() == break_ties


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["b", "a", "ü"]),
        np.array(["b", "a", "c"], dtype=object),
        np.array([True, False]),
        np.array([2.0, -1.0, 7.0]),
        np.array([2**62, -5, 2**62 + 1]),
        np.array([200, 3, 255], dtype=np.uint8),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_of_any_type(classes):
    X, y = make_data(SVC, n_classes=len(classes))
    predicted = SVC(tol=1e-8).fit(X, classes[y]).predict(X)
    assert predicted.dtype == classes.dtype
    assert_array_equal(predicted, classes[SVC(tol=1e-8).fit(X, y).predict(X)])


def test_many_classes_with_few_rows_each():
    X, y = make_blobs(900, n_features=4, centers=300, random_state=0)
    ours, theirs = fit_both(SVC, X, y, decision_function_shape="ovo")
    assert_same_function(ours, theirs, X[:20], atol=1e-4)


def test_one_class_scores_are_decisions_plus_the_offset():
    X, _ = make_data(OneClassSVM)
    ours, theirs = fit_both(OneClassSVM, X, None, nu=0.2)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-5)
    assert_array_equal(ours.fit_predict(X), np.where(ours.score_samples(X) < ours.offset_, -1, 1))


def with_entry(X, value):
    X = X.copy()
    X[3, 1] = value
    return X


BAD_CALLS = {
    "NaN": lambda model, X, y: model.fit(with_entry(X, np.nan), y),
    "infinity": lambda model, X, y: model.fit(with_entry(X, np.inf), y),
    "NaN in many rows": lambda model, X, y: model.fit(X, y).predict(
        with_entry(np.tile(X, (400, 1)), np.nan)
    ),
    "no rows": lambda model, X, y: model.fit(X[:0], y[:0]),
    "no columns": lambda model, X, y: model.fit(X[:, :0], y),
    "one dimension": lambda model, X, y: model.fit(X[:, 0], y),
    "three dimensions": lambda model, X, y: model.fit(X[:, :, None], y),
    "complex": lambda model, X, y: model.fit(X + 1j, y),
    "text": lambda model, X, y: model.fit(np.full(X.shape, "a"), y),
    "wrong columns": lambda model, X, y: model.fit(X, y).predict(X[:, 1:]),
    "no queries": lambda model, X, y: model.fit(X, y).predict(X[:0]),
    "unfitted": lambda model, X, y: model.predict(X),
    "bad kernel": lambda model, X, y: model.set_params(kernel="cubic").fit(X, y),
    "bad gamma": lambda model, X, y: model.set_params(gamma=-1.0).fit(X, y),
    "bad tol": lambda model, X, y: model.set_params(tol=np.nan).fit(X, y),
    "not square": lambda model, X, y: model.set_params(kernel="precomputed").fit(X, y),
}
BAD_TARGETS = {
    "short": lambda y: y[1:],
    "NaN": lambda y: np.r_[np.nan, y[1:]],
    "two columns": lambda y: np.c_[y, y],
    "none": lambda y: None,
}


def assert_same_error(call, Model):
    with pytest.raises((ValueError, NotFittedError)) as expected:
        call(peer_of(Model)())
    with pytest.raises(expected.type) as raised:
        call(Model())
    assert str(raised.value)[:25] == str(expected.value)[:25]


@each_estimator
@pytest.mark.parametrize("call", BAD_CALLS)
def test_bad_input_raises_what_scikit_learn_raises(Model, call):
    X, y = make_data(Model, 40)
    assert_same_error(lambda model: BAD_CALLS[call](model, X, y), Model)


@pytest.mark.parametrize("Model", ESTIMATORS[:4])
@pytest.mark.parametrize("target", BAD_TARGETS)
def test_bad_targets_raise_what_scikit_learn_raises(Model, target):
    X, y = make_data(Model, 40)
    assert_same_error(lambda model: model.fit(X, BAD_TARGETS[target](y)), Model)


@each_classifier
def test_classifiers_need_two_or_more_discrete_classes(Model):
    X, y = make_data(SVR, 40)
    assert_same_error(lambda model: model.fit(X, np.ones(40)), Model)
    assert_same_error(lambda model: model.fit(X, y), Model)


@each_estimator
@pytest.mark.parametrize("max_iter", [0, 7])
def test_max_iter_warns_at_the_callers_line(Model, max_iter):
    X, y = make_data(Model, 1500)
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}") as caught:
        model = Model(max_iter=max_iter).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert model.fit_status_ == 1
    assert np.max(model.n_iter_) == max_iter
    assert model.kkt_gap_ > model.tol
    assert np.isfinite(outputs(model, X)).all()
