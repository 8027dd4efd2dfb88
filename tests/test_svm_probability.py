"""Probabilities: Platt's sigmoid, pairwise coupling, and what they must leave alone."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from svm_cases import assert_identical, each_classifier, make_data, rbf

from svmcore import SVC, NuSVC
from svmcore.solvers.probability import couple, fit_sigmoids
from svmcore.svm import classifier


def test_sigmoids_minimise_platts_loss():
    rng = np.random.default_rng(0)
    offsets = np.array([0, 40, 340, 350])
    positive = rng.random(350) < 0.4
    values = positive + rng.normal(size=350) * np.repeat([1.0, 0.5, 0.01], np.diff(offsets))
    found = fit_sigmoids(values, positive, np.ones(350), offsets)

    def loss(sigmoid, f, y):
        label = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((~y).sum() + 2))
        z = sigmoid[0] * f + sigmoid[1]
        return np.sum(np.logaddexp(0, z) - (1 - label) * z)

    for sigmoid, rows in zip(found, np.split(np.arange(350), offsets[1:-1]), strict=True):
        best = minimize(loss, [0, 0], (values[rows], positive[rows]), tol=1e-10)
        assert_allclose(sigmoid, best.x, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3, 12, 40])
def test_coupling_recovers_consistent_probabilities(n_classes):
    p = np.random.default_rng(0).dirichlet(np.ones(n_classes), size=30)
    first, second = np.triu_indices(n_classes, 1)
    log_odds = np.log(p[:, first] / p[:, second])
    ones = np.ones(len(first))
    assert_allclose(couple(log_odds / 2 + 1, -2 * ones, 2 * ones, n_classes), p, atol=1e-9)


@pytest.mark.parametrize(("n_classes", "n_rows"), [(4, 20_000), (24, 3), (25, 300)])
@pytest.mark.parametrize("spread", [1, 1e4])
def test_coupling_minimises_the_disagreement(n_classes, n_rows, spread):
    first, second = np.triu_indices(n_classes, 1)
    log_odds = spread * np.random.default_rng(0).normal(size=(n_rows, len(first)))
    p = couple(log_odds, -np.ones(len(first)), np.zeros(len(first)), n_classes)
    wins = np.clip((1 + np.tanh(log_odds / 2)) / 2, 1e-7, 1 - 1e-7)
    misfit, identity = (1 - wins) * p[:, first] - wins * p[:, second], np.eye(n_classes)
    gradient = (misfit * (1 - wins)) @ identity[first] - (misfit * wins) @ identity[second]
    assert np.ptp(gradient, axis=1).max() < 1e-13  # Parallel to that of the constraint.
    assert p.min() > 0
    assert_allclose(p.sum(axis=1), 1)


@each_classifier
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_probabilities_are_as_good_as_scikit_learns(Model, n_classes):
    X, y = make_data(Model, 1600, n_classes=n_classes, noise=0.4)
    ours, theirs = (
        make(probability=True, random_state=0).fit(X[:600], y[:600]).predict_proba(X[600:])
        for make in (Model, getattr(sklearn.svm, Model.__name__))
    )
    assert_allclose(ours.sum(axis=1), 1)
    assert np.abs(ours - theirs).mean() < 0.02
    assert log_loss(y[600:], ours) < log_loss(y[600:], theirs) + 0.02


def test_calibration_uses_held_out_rows():
    """A machine that memorises random labels must not become sure of them."""
    X, _ = make_data(SVC, 400, 20)
    y = np.random.default_rng(1).integers(2, size=400)
    model = SVC(C=100, probability=True, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert np.abs(model.predict_proba(X) - 0.5).max() < 0.2


@each_classifier
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_rows", [60, 900])
def test_probability_leaves_the_model_alone(Model, n_classes, n_rows):
    X, y = make_data(Model, n_rows, n_classes=n_classes)
    assert_identical(Model(probability=True).fit(X, y), Model().fit(X, y))


@each_classifier
@pytest.mark.parametrize("n_rows", [2, 3, 4, 6, 11, 40])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_probability_rises_with_the_decision_value(Model, n_rows, seed):
    X, y = make_data(Model, n_rows, n_classes=2, noise=5.0, seed=seed)
    model = Model(probability=True, random_state=seed).fit(X, y)
    values, probabilities = model.decision_function(X), model.predict_proba(X)[:, 1]
    assert (np.diff(probabilities[values.argsort()]) >= 0).all()
    assert probabilities[values.argmax()] > probabilities[values.argmin()]
    assert_allclose(probabilities, expit(model.probB_ - model.probA_ * values), atol=1e-7)


def test_only_random_state_is_drawn_on():
    X, y = make_data(SVC)
    before = np.random.get_state()  # noqa: NPY002
    first, again, other = (SVC(probability=True, random_state=s).fit(X, y) for s in (3, 3, 4))
    SVC().fit(X, y)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002
    assert_array_equal(first.predict_proba(X), again.predict_proba(X))
    assert not np.array_equal(first.probA_, other.probA_)


@pytest.mark.parametrize("kind", ["sparse", "precomputed", "callable"])
def test_every_kind_of_kernel_gives_the_same_probabilities(kind):
    X, y = make_data(SVC)
    parameters = {"probability": True, "random_state": 0, "gamma": 0.2, "tol": 1e-8}
    data, kernel = {
        "sparse": (sparse.csr_array(X), "rbf"),
        "precomputed": (rbf(X, X), "precomputed"),
        "callable": (X, rbf),
    }[kind]
    found = SVC(kernel=kernel, **parameters).fit(data, y).predict_proba(data)
    assert_allclose(found, SVC(**parameters).fit(X, y).predict_proba(X), atol=1e-5)


def test_sample_weights_shift_the_probabilities():
    X, y = np.ones((200, 1)), np.arange(200) % 2
    model = SVC(probability=True, random_state=0).fit(X, y, sample_weight=1 + 3 * y)
    assert_allclose(model.predict_proba(X[:1]), [[0.2, 0.8]], atol=0.01)


def test_log_probabilities_stay_finite_far_from_the_data():
    X, y = make_data(SVC, n_classes=4)
    model = SVC(kernel="linear", probability=True, random_state=0).fit(X, y)
    logs = model.predict_log_proba(1e9 * X)
    assert np.isfinite(logs).all()
    assert_allclose(np.exp(logs), model.predict_proba(1e9 * X))


def test_folds_with_uneven_classes_keep_nu_feasible():
    X, _ = make_data(NuSVC, 33)
    y = np.arange(33) < 3
    assert np.isfinite(NuSVC(nu=6 / 33, probability=True).fit(X, y).predict_proba(X)).all()


def test_predict_proba_needs_a_calibrated_fit():
    X, y = make_data(SVC)
    model = SVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model, "predict_log_proba")
    with pytest.raises(NotFittedError, match="fitted with probability=False"):
        model.set_params(probability=True).predict_proba(X)


@pytest.mark.parametrize("estimator", [SVC, NuSVC])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_folds_that_share_a_table_give_the_same_probabilities(monkeypatch, estimator, n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(450, 300)), np.arange(450) % n_classes
    X[:, :20] += y[:, None] / 3
    X[:30], weights = X[30:60], np.arange(450) // 7 % 3
    model, found = estimator(probability=True, random_state=0, tol=1e-7), []
    for tabled in (False, True):
        monkeypatch.setattr(classifier, "tables_suit_folds", lambda *_, answer=tabled: answer)
        found.append(model.fit(X, y, weights).predict_proba(X))
    assert_allclose(*found, atol=1e-6)
