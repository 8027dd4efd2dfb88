"""LinearSVC and LinearSVR against scikit-learn, closed forms and their own certificates."""

import _thread
import pickle
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from svmcore import LinearSVC, LinearSVR, certify

FORMS = {
    "squared_hinge": (LinearSVC, {}),
    "hinge": (LinearSVC, {"loss": "hinge"}),
    "l1": (LinearSVC, {"penalty": "l1"}),
    "crammer_singer": (LinearSVC, {"multi_class": "crammer_singer"}),
    "insensitive": (LinearSVR, {"epsilon": 0.1}),
    "squared_insensitive": (LinearSVR, {"loss": "squared_epsilon_insensitive", "epsilon": 0.1}),
}
each_form = pytest.mark.parametrize("form", FORMS)
ignore_intercept = pytest.mark.filterwarnings("ignore:The penalty on the intercept")


def make(form, **params):
    cls, fixed = FORMS[form]
    return cls(**fixed | params)


def data(form, n_rows, n_features, n_classes=3, density=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < density)
    target = X @ rng.normal(size=n_features) / (density * n_features) ** 0.5
    target += 0.5 * rng.normal(size=n_rows)
    if FORMS[form][0] is LinearSVR:
        return X, target
    return X, target.argsort().argsort() * n_classes // n_rows


def assert_certified(model, X, y, sample_weight=None):
    found = certify(model, X, y, sample_weight)
    assert np.all(found.duality_gap <= model.tol * found.primal_objective + 1e-9)
    assert np.all(found.duality_gap >= -1e-9 * (1 + found.primal_objective))
    assert_allclose(model.duality_gap_, found.duality_gap, atol=1e-4 * np.max(found[0]) + 1e-9)


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@each_form
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("intercept", [{"intercept_scaling": 3.0}, {"fit_intercept": False}])
def test_same_model_as_scikit_learn(form, n_classes, intercept):
    X, y = data(form, 120, 5, n_classes)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    cls, params = FORMS[form]
    params = params | intercept | {"C": 0.3, "tol": 1e-9}
    if cls is LinearSVC:
        params["class_weight"] = {0: 2.0, 1: 0.5}
    ours = cls(**params).fit(X, y, weights)
    with warnings.catch_warnings(action="ignore"):
        theirs = getattr(svm, cls.__name__)(**params, max_iter=10**5, random_state=0)
        theirs.fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4, strict=True)
    assert_certified(ours, X, y, weights)


def test_squared_loss_without_a_tube_is_ridge_regression():
    X, y = data("insensitive", 300, 8)
    model = make("squared_insensitive", epsilon=0, C=2.0, fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_, np.linalg.solve(X.T @ X + np.eye(8) / 4, X.T @ y))


DISTORTIONS = {
    "scales": lambda X: X * np.logspace(-3, 5, X.shape[1]),
    "offset": lambda X: X + 1000,
    "timestamps": lambda X: np.column_stack([1.7e9 + 1e6 * X[:, 0], X[:, 1:]]),
    "dependent": lambda X: np.column_stack([X, X, X.sum(axis=1)]),
    "repeated": lambda X: X[np.arange(len(X)) % 7],
    "zeros": lambda X: X * (np.arange(len(X)) % 2)[:, None] * (np.arange(X.shape[1]) % 2),
    "huge": lambda X: X * 1e5,
    "tiny": lambda X: X * 1e-8,
}


@ignore_intercept
@each_form
@pytest.mark.parametrize("shape", [(300, 6), (30, 200)], ids=["tall", "wide"])
@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_defaults_reach_the_optimum(form, shape, distortion):
    X, y = data(form, *shape)
    X = DISTORTIONS[distortion](X)
    assert_certified(make(form).fit(X, y), X, y)


def test_unscaled_breast_cancer():
    X, y = load_breast_cancer(return_X_y=True)
    model = LinearSVC(loss="hinge").fit(X, y)
    assert certify(model, X, y).primal_objective == pytest.approx(49.96, abs=0.005)


@each_form
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(400, 19, 3, 0.3), (200, 900, 3, 0.02)], ids=["tall", "wide"])
def test_layouts_agree(form, dtype, shape, instruction_set):
    X, y = data(form, *shape)
    X = X.astype(dtype)
    expected = outputs(make(form, tol=1e-7).fit(X.astype(float), y), X)
    for given in (X, np.asfortranarray(X), sparse.csr_array(X), sparse.csc_matrix(X)):
        model = make(form, tol=1e-7).fit(given, y)
        assert_allclose(outputs(model, given), expected, atol=1e-4)
        assert_allclose(outputs(model, given[[5]]), expected[[5]], atol=1e-4)
        assert_allclose(outputs(model.sparsify(), given), expected, atol=1e-4)


@each_form
def test_weights_are_repeated_rows(form):
    X, y = data(form, 90, 4)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    weighted = make(form).fit(X, y, counts)
    repeated = make(form).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(outputs(weighted, X), outputs(repeated, X), atol=1e-7)
    assert_certified(weighted, X, y, counts)


@each_form
def test_threads_change_nothing(form):
    X, y = data(form, 9000, 30)
    fits = []
    for limit in (1, 3):
        with threadpool_limits({"svmcore": limit, "blas": 1}):
            fits.append(make(form).fit(X, y).coef_)
    assert_array_equal(*fits)


@each_form
@pytest.mark.parametrize("shape", [(2000, 20, 3), (300, 3500, 3, 0.01)], ids=["tall", "wide"])
def test_warm_start(form, shape):
    X, y = data(form, *shape)
    X = sparse.csr_array(X)
    cold = make(form, C=0.5).fit(X, y)
    warm = make(form, C=0.45, warm_start=True).fit(X, y)
    assert_certified(warm.set_params(C=0.5).fit(X, y), X, y)
    assert warm.fit(X, y).n_iter_ < cold.n_iter_
    assert_certified(warm.fit(X[:150], y[:150]), X[:150], y[:150])
    assert_certified(warm.fit(X[:, :9], y), X[:, :9], y)


@each_form
def test_too_few_iterations_warn_with_a_true_gap(form):
    X, y = data(form, 500, 10)
    X *= np.logspace(0, 3, 10)
    best = np.sum(certify(make(form).fit(X, y), X, y).primal_objective)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = make(form, max_iter=1).fit(X, y)
    excess = np.sum(certify(model, X, y).primal_objective) - best
    assert 0 < excess <= np.sum(model.duality_gap_)
    assert model.n_iter_ == 1


@each_form
def test_certificate_exposes_an_altered_model(form):
    X, y = data(form, 200, 5)
    model = make(form).fit(X, y)
    best = certify(model, X, y).primal_objective
    model.coef_ = model.coef_ + 0.3
    model._dual_coef = 3 * model._dual_coef
    found = certify(model, X, y)
    assert np.all(found.dual_objective <= best * (1 + 1e-12))
    assert np.all(found.primal_objective > best)


@each_form
def test_far_features_warn_of_the_intercept(form):
    X, y = data(form, 400, 1, n_classes=3 if form == "crammer_singer" else 2)
    with pytest.warns(UserWarning, match="intercept.*features lie far.*intercept_scaling"):
        make(form).fit(X + 1000, y)
    with warnings.catch_warnings(action="error"):
        make(form, intercept_scaling=1e4).fit(X + 1000, y)
        make(form).fit(np.column_stack([X, np.full(len(X), 0.3)]), y)


def test_far_target_warns_of_the_intercept():
    X, y = data("insensitive", 200, 3)
    with pytest.warns(UserWarning, match="target lies far"):
        LinearSVR().fit(X, y + 1e4)
    with warnings.catch_warnings(action="error"):
        assert LinearSVR(intercept_scaling=1e5).fit(X, y + 1e4).score(X, y + 1e4) > 0.5
        LinearSVC().fit(*load_iris(return_X_y=True))


def test_tiny_targets_are_fitted():
    X, y = data("insensitive", 900, 3)
    small, plain = LinearSVR(C=1e-9).fit(X, 1e-9 * y), LinearSVR().fit(X, y)
    assert_allclose(1e9 * small.coef_, plain.coef_, atol=1e-3)


def test_a_tall_model_is_small():
    X, y = data("squared_hinge", 20_000, 5)
    assert len(pickle.dumps(LinearSVC().fit(X, y))) < 3000


def test_l1_gives_exact_zeros():
    X, y = data("l1", 500, 2, n_classes=2)
    noise = np.random.default_rng(1).normal(size=(500, 30))
    model = make("l1", C=0.01).fit(np.hstack([X, noise]), y)
    assert model.coef_[0, :2].any()
    assert not model.coef_[0, 2:].any()


@each_form
def test_verbose_shows_progress(form, capsys):
    X, y = data(form, 100, 3)
    make(form).fit(X, y)
    assert capsys.readouterr() == ("", "")
    make(form, verbose=1).fit(X, y)
    assert "100%" in capsys.readouterr().err


@each_form
def test_interrupt_leaves_the_model_as_it_was(form):
    X, y = data(form, 6000, 700, n_classes=8)
    model = make(form, C=100, tol=1e-12).fit(X[:50, :2], y[:50])
    before = pickle.dumps(model)
    timer = threading.Timer(0.02, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        timer.start()
        model.fit(X, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("model", "scale", "message"),
    [
        (LinearSVC(penalty="l1", loss="hinge"), 1, "Use loss='squared_hinge'"),
        (LinearSVC(penalty="l1", dual=True), 1, "Use dual='auto'"),
        (LinearSVR(dual=False), 1, "Use dual='auto'"),
        (LinearSVR(epsilon=-1), 1, "epsilon"),
        (LinearSVC(class_weight={0: 0, 1: 0}), 1, "class_weight"),
        (LinearSVC(), 1e200, "Scale the data"),
        (LinearSVC(C=1e300), 1, "lower C"),
    ],
)
def test_bad_input_is_refused(model, scale, message):
    X, y = data("hinge", 20, 2, n_classes=2)
    with pytest.raises(ValueError, match=message):
        model.fit(scale * X, y)


def test_threads_share_the_rows_of_a_sparse_prediction():
    X, y = data("squared_hinge", 3000, 400, n_classes=4, density=0.3)
    model, X[[0, 1000, -1]] = LinearSVC().fit(X, y), 0
    with threadpool_limits(3, "svmcore"):
        scores = model.decision_function(sparse.csr_matrix(X))
    assert_allclose(scores, X @ model.coef_.T + model.intercept_, atol=1e-12)


@pytest.mark.parametrize(("n_rows", "C"), [(200, 1e7), (100, 1e10)])
def test_l1_with_a_huge_C_on_separable_data(n_rows, C):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, 3 * n_rows)), rng.integers(2, size=n_rows)
    proof = certify(LinearSVC(penalty="l1", C=C).fit(X, y), X, y)
    assert proof.duality_gap <= 1e-4 * proof.primal_objective


@pytest.mark.parametrize("n_classes", [3, 5])
def test_the_joint_loss_warns_if_the_intercept_spoils_its_middle_classes(n_classes):
    X = np.random.default_rng(0).normal(size=(600, 5))
    y = X[:, 0].argsort().argsort() * n_classes // 600
    with pytest.warns(UserWarning, match="penalty on the intercept spoils"):
        LinearSVC(multi_class="crammer_singer").fit(X + 1000, y)


@pytest.mark.parametrize(("mean", "C", "spoilt"), [(4, 1, False), (4, 0.01, True), (300, 1, True)])
def test_the_intercept_of_a_regression_on_text(mean, C, spoilt, recwarn):
    rng = np.random.default_rng(0)
    X = sparse.random(300, 5000, density=0.004, random_state=rng, format="csr")
    y = mean + rng.normal(size=300)
    ours = LinearSVR(C=C).fit(X, y)
    assert any("intercept spoils" in str(warning.message) for warning in recwarn) == spoilt
    free = svm.SVR(kernel="linear", C=C, epsilon=0).fit(X, y)
    lost = np.abs(ours.predict(X) - y).sum() - np.abs(free.predict(X) - y).sum()
    assert (lost > 0.05 * np.abs(y - mean).sum()) == spoilt


def test_the_joint_loss_warns_of_the_intercept_with_a_large_C():
    X, y = make_blobs(500, n_features=3, centers=10, random_state=0)
    with pytest.warns(UserWarning, match="penalty on the intercept spoils"):
        LinearSVC(multi_class="crammer_singer", C=100).fit(X + 100, y)


@each_form
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_empty_features_change_nothing(form, fit_intercept):
    X, y = data(form, 200, 300, density=0.05)
    places = np.sort(np.random.default_rng(1).choice(2**17, X.shape[1], replace=False))
    X = sparse.csr_array(X)
    hashed = sparse.csr_array((X.data, places[X.indices], X.indptr), (200, 2**17))
    weights = np.resize([1.0, 0.0, 2.0], 200)
    params = {"tol": 1e-9, "fit_intercept": fit_intercept, "warm_start": True}
    plain, model = make(form, **params), make(form, **params)
    for C in 0.3, 1.0:
        plain.set_params(C=C).fit(X, y, weights)
        model.set_params(C=C).fit(hashed, y, weights)
        assert_allclose(model.coef_[..., places], plain.coef_, atol=1e-5)
        assert not np.delete(model.coef_, places, axis=-1).any()
        assert_allclose(model.intercept_, plain.intercept_, atol=1e-5)
        assert_certified(model, hashed, y, weights)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_joint_loss_descends_alike_on_wide_sparse_and_dense_rows(monkeypatch, fit_intercept):
    monkeypatch.delattr("svmcore.solvers.crammer_singer.run_stages")
    X, y = data("crammer_singer", 150, 10_000, n_classes=7, density=0.02)
    model = make("crammer_singer", fit_intercept=fit_intercept, tol=1e-7)
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit(sparse.csr_array(X), y).coef_, expected, atol=1e-6)
    assert_certified(model, X, y)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, pd.DataFrame])
@pytest.mark.parametrize("weight", [0.0, 1.0])
def test_one_bad_value_among_many_queries_is_refused(bad, form, weight):
    X = np.random.default_rng(0).normal(size=(20_000, 8))
    model = LinearSVC().fit(X[:50], X[:50, 0] > 0)
    model.coef_[0, 5] = weight
    expected = X @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(form(X)), expected, atol=1e-5)
    X[-7, 5] = bad
    with pytest.raises(ValueError, match="Input X contains"):
        model.predict(form(X))
