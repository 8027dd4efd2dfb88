"""Saved, edited and refitted models."""

import copy
import io
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from svm_cases import (
    assert_certified,
    assert_identical,
    assert_same_function,
    each_estimator,
    make_data,
    make_sparse_data,
    outputs,
    rbf,
)

from svmcore import SVC, SVR, NuSVR
from svmcore._base import FORMAT_VERSION
from svmcore._native import core

KINDS = ["rbf", "linear", "sparse", "sparse linear", "precomputed", "callable"]


def fitted(Model, kind, **parameters):
    X, y = make_sparse_data(Model, 90, 2000, 20) if "sparse" in kind else make_data(Model, 90)
    kernel = {"sparse": "rbf", "sparse linear": "linear", "callable": rbf}.get(kind, kind)
    X = rbf(X, X) if kind == "precomputed" else X
    X = X + 1 if kind == "linear" else X
    return Model(kernel=kernel, **parameters).fit(X, y), X


@each_estimator
@pytest.mark.parametrize("kind", KINDS)
def test_saved_model_predicts_the_same_bits(Model, kind, tmp_path):
    model, X = fitted(Model, kind)
    saved = pickle.dumps(model)
    expected = outputs(model, X)
    assert pickle.dumps(model) == saved  # Predicting stores nothing.
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert not mapped.intercept_.flags.writeable
    for loaded in (pickle.loads(saved), mapped, copy.deepcopy(model)):
        assert_array_equal(outputs(loaded, X), expected)
    assert not hasattr(clone(model), "support_")


@each_estimator
@pytest.mark.parametrize("kind", KINDS[:-1])
def test_pickle_names_only_the_public_class(Model, kind):
    named = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            if not module.startswith(("numpy", "scipy.sparse")):
                named.add((module, name))
            return super().find_class(module, name)

    Spy(io.BytesIO(pickle.dumps(fitted(Model, kind)[0]))).load()
    assert named == {("svmcore", Model.__name__)}


def test_saved_model_runs_on_another_instruction_set(instruction_set):
    model, X = fitted(SVC, "rbf", probability=True)
    saved, expected = pickle.dumps(model), model.predict_proba(X)
    assert core.choose_instruction_set("baseline")
    assert_allclose(pickle.loads(saved).predict_proba(X), expected, atol=1e-12)


def test_first_format_still_loads():
    model = SVR.__new__(SVR)
    state = {"support_": np.array([0, 2], dtype=np.int32), "n_support_": np.array([2])}
    state |= {"support_vectors_": np.array([[0.0], [2.0]]), "dual_coef_": np.array([[-1.0, 1.0]])}
    state |= {"intercept_": np.array([0.5]), "shape_fit_": (3, 1), "n_features_in_": 1}
    state |= {"_kernel": "rbf", "_gamma": 0.25, "_degree": 3, "_coef0": 0.0, "_kernel_rows": None}
    model.__setstate__(SVR().get_params() | state | {"_svmcore_format": 1})
    assert_allclose(model.predict([[2.0]]), 1.5 - np.exp(-1))


def test_newer_format_is_refused():
    state = SVC().__getstate__() | {"_svmcore_format": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match="Upgrade to a newer svmcore"):
        SVC().__setstate__(state)


def with_last(array, value):
    array = array.copy()
    (array.data if sparse.issparse(array) else array.reshape(-1))[-1] = value
    return array


EDITS = {
    "support_": [lambda a: a[:-1], lambda a: a + 10**6, lambda a: -a - 1, lambda a: a + 0.5],
    "n_support_": [lambda a: a[:-1], lambda a: a + 1, lambda a: a * 1.0],
    "dual_coef_": [lambda a: a[:, :-1], lambda a: a[:0], lambda a: a.T, lambda a: a * np.nan],
    "intercept_": [lambda a: a[:-1], lambda a: np.r_[a, a], lambda a: with_last(a, np.inf)],
    "support_vectors_": [lambda a: a[:-1], lambda a: a[:, :-1], lambda a: with_last(a, np.nan)],
    "classes_": [lambda a: a[:-1], lambda a: np.r_[a, 9]],
    "probA_": [lambda a: a[:-1], lambda a: with_last(a, np.nan)],
    "_kernel_rows": [lambda a: a[:-1]],
}


@pytest.mark.parametrize("Model", [SVC, SVR])
@pytest.mark.parametrize("kind", KINDS)
def test_tampered_attributes_raise(Model, kind):
    model, X = fitted(Model, kind, **({"probability": True} if Model is SVC else {}))
    predict = model.predict_proba if Model is SVC else model.predict
    for name, edits in EDITS.items():
        intact = getattr(model, name, None)
        for edit in edits if intact is not None and intact.size else []:
            expected = predict(X)  # So that a packed copy exists, and must not hide the edit.
            setattr(model, name, edit(intact))
            with pytest.raises(ValueError, match="altered"):
                predict(X)
            setattr(model, name, intact)
            assert_array_equal(predict(X), expected)


@pytest.mark.parametrize("name", ["support_vectors_", "dual_coef_"])
@pytest.mark.parametrize("part", ["indices", "indptr"])
def test_tampered_sparse_indices_raise(name, part):
    model, X = fitted(SVC, "sparse")
    getattr(getattr(model, name), part)[1] = 10**8
    with pytest.raises(ValueError, match="outside"):
        model.predict(X)


def test_support_edited_in_place_is_never_read_out_of_bounds():
    model, K = fitted(SVC, "precomputed")
    model.predict(K)
    model.support_[0] = 10**8
    with pytest.raises(ValueError, match="outside"):
        model.predict(K)


def test_assigned_attributes_take_effect():
    model, X = fitted(SVR, "rbf")
    expected = 2 * model.predict(X)
    model.dual_coef_, model.intercept_ = 2 * model.dual_coef_, 2 * model.intercept_
    assert_allclose(model.predict(X), expected)


def test_parameters_set_after_fit_wait_for_the_next_fit():
    model, X = fitted(SVR, "rbf")
    expected = copy.deepcopy(model).predict(X)
    assert_array_equal(model.set_params(kernel="poly", gamma=9.0).predict(X), expected)


def test_coef_is_read_only():
    model, _ = fitted(SVC, "linear")
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0, 0] = 0
    with pytest.raises(AttributeError):
        model.coef_ = 0


@each_estimator
def test_failed_fit_changes_nothing(Model):
    X, y = make_data(Model)
    model = Model()
    with pytest.raises(ValueError, match="Scale"):
        model.fit(1e200 * X, y)
    assert vars(model) == vars(Model())
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = pickle.dumps(model.fit(X, y))
    with pytest.raises(ValueError, match="Scale"):
        model.fit(1e200 * X[:, :2], y)
    assert pickle.dumps(model) == before


@each_estimator
def test_refit_forgets_the_last_model(Model):
    model, X = fitted(Model, "sparse")
    model.predict(X)
    X, y = make_data(Model, n_classes=2)
    assert_identical(model.fit(X, y), Model().fit(X, y))
    assert_same_function(model, Model().fit(X, y), X, atol=0)


@each_estimator
@pytest.mark.parametrize("change", ["C or nu", "gamma", "weights", "targets", "order", "size"])
def test_warm_start_reaches_the_cold_model(Model, change):
    X, y = make_data(Model, 500)
    model, weights = Model(warm_start=True, tol=1e-8).fit(X, y), None
    if change == "C or nu":
        model.set_params(**({"C": 3.0} if hasattr(model, "C") else {"nu": 0.3}))
    elif change == "gamma":
        model.set_params(gamma=0.5)
    elif change == "weights":
        weights = np.arange(500) % 3
    elif change == "targets":
        y = make_data(Model, 500, n_classes=2 if Model is SVC else 3, seed=1)[1]
    else:
        X, y = (X[::-1], y[::-1]) if change == "order" else (X[:300], y[:300])
    model.fit(X, y, sample_weight=weights)
    assert_certified(model, X, y, weights)
    assert_same_function(model, clone(model).fit(X, y, sample_weight=weights), X, atol=1e-5)


@each_estimator
def test_warm_start_saves_steps(Model):
    X, y = make_data(Model, 1500)
    model = Model(warm_start=True).fit(X, y)
    cold = np.sum(model.n_iter_)
    assert np.sum(model.fit(X, y).n_iter_) < cold / 20
    assert np.sum(model.set_params(gamma=1.001 * model._gamma).fit(X, y).n_iter_) < cold / 2


def test_warm_start_to_and_from_a_hard_margin():
    X, y = make_data(SVC, 150, 10)
    model = SVC(warm_start=True, tol=1e-8)
    for C in (0.1, np.inf, 0.1):
        assert_same_function(model.set_params(C=C).fit(X, y), SVC(C=C, tol=1e-8).fit(X, y), X)


def test_warm_start_of_nu_regression_whose_tube_has_closed():
    X, y = make_data(NuSVR, 100, 30)
    model = NuSVR(C=1e6, warm_start=True).fit(X, y)
    assert_certified(model.set_params(C=2e6).fit(X, y), X, y)
    assert model.n_iter_ < 100 * len(y)
