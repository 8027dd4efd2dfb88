"""`certify` is right where the answer is known, and sees every kind of flaw in a model."""

import copy
import tracemalloc

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.pipeline import make_pipeline
from svm_cases import each_estimator, make_data, rbf

from svmcore import SVC, SVR, NuSVC, NuSVR, OneClassSVM, certify

TWO_ROWS = [[-1.0], [1.0]]


@pytest.mark.parametrize(
    ("model", "X", "y", "objective", "width"),
    [
        (SVC(), TWO_ROWS, [0, 1], 0.5, 2.0),  # w = 1
        (SVC(C=0.25), TWO_ROWS, [0, 1], 0.375, 4.0),  # w = 1/2, and both hinges are 1/2
        (NuSVC(), TWO_ROWS, [0, 1], 0.5, 2.0),
        (SVR(C=10, epsilon=0.5), TWO_ROWS, [3, 7], 1.125, 4 / 3),  # w = 3/2
        (NuSVR(C=1, nu=0.5), TWO_ROWS, [3, 7], 1.5, 2.0),  # w = 1 and epsilon = 1
        (OneClassSVM(), [[2.0], [3.0]], None, -2.0, 1.0),  # w = 2 and the offset is 4
    ],
)
def test_closed_forms(model, X, y, objective, width):
    proof = certify(model.set_params(kernel="linear").fit(X, y), X, y)
    assert_allclose(proof, [objective, objective, 0, 0, width], atol=1e-12)


@each_estimator
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", rbf])
def test_objectives_enclose_the_optimum(Model, kernel):
    X, y = make_data(Model, 300, n_classes=2)
    weights = np.random.default_rng(0).uniform(0.5, 2, size=300)
    loose, tight = (
        certify(Model(kernel=kernel, tol=tol).fit(X + 1, y, weights), X + 1, y, weights)
        for tol in (0.3, 1e-9)
    )
    assert abs(tight.duality_gap) <= 1e-7 * abs(tight.primal_objective)
    assert loose.duality_gap >= -1e-9
    if Model is not NuSVC:  # Whose objective is that of the C which the solution implies.
        slack = 1e-7 * abs(tight.primal_objective)
        assert loose.dual_objective - slack <= tight.primal_objective
        assert tight.primal_objective <= loose.primal_objective + slack


@each_estimator
def test_early_stop_has_the_gap_that_the_solver_reports(Model):
    X, y = make_data(Model, 300)
    with pytest.warns(ConvergenceWarning):
        model = Model(max_iter=60).fit(X, y)
    proof = certify(model, X, y)
    assert np.max(proof.kkt_gap) > 0.1
    if Model is not NuSVR:  # Whose two variables for a row are stored only as their sum.
        assert np.max(proof.kkt_gap) == pytest.approx(model.kkt_gap_, rel=1e-6)
    assert np.max(proof.duality_gap) > 0.01


@each_estimator
def test_libsvm_stops_where_its_tol_says(Model):
    """An outside solver's stopping rule is the same gap, so it checks the scale of ours."""
    X, y = make_data(Model, 300, n_classes=2)
    peer = getattr(sklearn.svm, Model.__name__)(tol=0.01).fit(X, y)
    scale = np.abs(peer.dual_coef_).max() if Model is NuSVC else 1.0
    assert 0.005 < certify(peer, X, y).kkt_gap / scale < 0.0101


@each_estimator
@pytest.mark.parametrize("flaw", ["moved", "sum", "bound", "NaN", "intercept", "gamma", "weights"])
def test_flaws_are_seen(Model, flaw):
    X, y = make_data(Model, n_classes=2)
    model, weights = Model(tol=1e-9).fit(X, y), None
    beta = model.dual_coef_[0]
    free = np.flatnonzero((beta > 0.05) & (beta < 0.9 * beta.max()))[:2]
    if flaw in ("moved", "sum", "bound", "NaN"):
        beta[free] += {"moved": [0.02, -0.02], "sum": [0.02, 0], "bound": [99, -99]}.get(
            flaw, np.nan
        )
    elif flaw == "intercept":
        model.intercept_ += 0.3
    elif flaw == "gamma":
        model._gamma *= 1.1
    else:
        weights = np.linspace(1, 2, len(y))
    proof = certify(model, X, y, weights)
    if flaw == "intercept":
        assert proof.kkt_gap < 1e-8 < 0.1 < proof.duality_gap
    else:
        assert proof.kkt_gap > 1e-4
        assert np.isinf(proof.kkt_gap) or flaw not in ("sum", "bound", "NaN")


def test_each_pair_of_classes_has_its_own_certificate():
    X, y = make_data(SVC, n_classes=4)
    model = SVC(gamma=0.2, tol=1e-9).fit(X, y)
    pair = np.isin(y, [1, 3])  # The fifth of six.
    alone = certify(SVC(gamma=0.2, tol=1e-9).fit(X[pair], y[pair]), X[pair], y[pair])
    assert_allclose(np.array(certify(model, X, y))[:, 4], alone, atol=1e-6)
    flawed = copy.deepcopy(model)
    flawed.intercept_[4] += 0.5
    assert (certify(flawed, X, y).duality_gap > 1e-6).tolist() == [k == 4 for k in range(6)]


def test_other_data_is_refused():
    X, y = make_data(SVC)
    model = SVC().fit(X, y)
    for other in [(X[1:], y[1:]), (X[::-1], y[::-1]), (2 * X, y), (X, y + 1), (X, y[::-1])]:
        with pytest.raises(ValueError, match="certify needs"):
            certify(model, *other)
    with pytest.raises(NotFittedError):
        certify(SVC(), X, y)
    with pytest.raises(TypeError, match="SVM inside"):
        certify(make_pipeline(model), X, y)


def test_memory_is_bounded():
    X, y = make_data(SVR, 6000)
    model = SVR().fit(X, y)
    tracemalloc.start()
    try:
        certify(model, X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(X) * len(model.support_) / 4


@pytest.mark.parametrize("Model", [SVC, SVR])
def test_linear_gap_is_that_of_the_predictions_far_from_the_origin(Model):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 40)) + 1e6, rng.choice([-1.0, 1.0], size=400)
    model = Model(kernel="linear", C=100, tol=1e-6).fit(X, y)
    if Model is SVC:
        losses = np.maximum(0, 1 - y * model.decision_function(X))
    else:
        losses = np.maximum(0, np.abs(y - model.predict(X)) - model.epsilon)
    objective = np.square(model.coef_).sum() / 2 + model.C * losses.sum()
    assert_allclose(certify(model, X, y).primal_objective, objective, rtol=0, atol=1e-4)


@pytest.mark.parametrize("to_input", [np.asarray, sparse.csr_matrix])
def test_the_gap_of_near_copies_is_not_lost_to_rounding(to_input):
    rng = np.random.default_rng(0)
    X = 5 * rng.normal(size=(20, 300))[np.arange(200) % 20] + 1e-5 * rng.normal(size=(200, 300))
    y = rng.integers(2, size=200)
    model = SVC(C=1e4, gamma=0.002, tol=1e-9).fit(X, y)
    vectors = model.support_vectors_.astype(np.longdouble)
    outputs = np.array([np.exp(-0.002 * ((vectors - x) ** 2).sum(axis=1)) for x in X])
    residual, beta = 2 * y - 1 - outputs @ model.dual_coef_[0], np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    gap = residual[beta < 1e4 * y].max() - residual[beta > 1e4 * (y - 1)].min()
    assert certify(model, to_input(X), y).kkt_gap == pytest.approx(gap, abs=2e-11)
