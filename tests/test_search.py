"""PathSearchCV against GridSearchCV over the same estimator."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import make_scorer
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import svmcore
from svmcore import SVC, SVR, PathSearchCV
from svmcore.search import fold, kernel_svm

TIGHT = {"tol": 1e-8}
GAMMAS, CS = {"gamma": ["scale", 0.05]}, {"C": [10, 0.1, 1]}
BANDWIDTHS = {"bandwidth": ["scale", 0.7, np.inf]}
CASES = [
    (SVC(**TIGHT, class_weight="balanced"), {"C": [10, 1, 3]} | GAMMAS),
    (SVC(**TIGHT), CS | {"kernel": ["linear", "poly"], "degree": [2], "coef0": [0, 1]}),
    (SVC(**TIGHT, kernel=laplacian_kernel), CS),
    (svmcore.NuSVC(**TIGHT), {"nu": [0.3, 0.5]} | GAMMAS),
    (SVR(**TIGHT), CS | GAMMAS | {"epsilon": [0.1, 1]}),
    (svmcore.NuSVR(**TIGHT), CS | {"nu": [0.2, 0.6]}),
    (svmcore.OneClassSVM(**TIGHT), {"nu": [0.1, 0.5]} | GAMMAS),
    (svmcore.LinearSVC(**TIGHT), CS | {"penalty": ["l1", "l2"]}),
    (svmcore.LinearSVR(**TIGHT), CS),
    (svmcore.KernelRidge(**TIGHT), {"alpha": [0.01, 1], "kernel": ["rbf", "linear", "cosine"]}),
    (svmcore.KernelLogisticRegression(**TIGHT), CS | GAMMAS),
    (svmcore.KernelNeighborsClassifier(), {"n_neighbors": [1, 7, None, 500]} | BANDWIDTHS),
    (svmcore.KernelNeighborsRegressor(), {"n_neighbors": [3, None]} | BANDWIDTHS),
    (svmcore.LocallyWeightedRegression(), {"alpha": [1e-3, 1]} | BANDWIDTHS),
]
EACH_CASE = pytest.mark.parametrize(
    ("model", "grid"), CASES, ids=[type(model).__name__ for model, _ in CASES]
)


def data_for(model, n_classes=3, n_rows=240):
    if is_regressor(model):
        return make_friedman1(n_rows, noise=0.5, random_state=0)
    return make_classification(n_rows, 8, n_informative=5, n_classes=n_classes, random_state=0)


def mean_response(y, response, sample_weight=None):
    """A smooth score that tells any two models apart."""
    values = response.reshape(len(response), -1)
    return np.average(np.tanh(values / 10) @ np.arange(1, values.shape[1] + 1), None, sample_weight)


def smooth_scorer(model):
    methods = ("decision_function", "predict_proba", "predict")
    return make_scorer(mean_response, response_method=next(m for m in methods if hasattr(model, m)))


def assert_same_search(estimator, grid, X, y, params=None, **options):
    options = {"cv": 3, "error_score": "raise"} | options
    ours = PathSearchCV(estimator, grid, **options).fit(X, y, **params or {})
    options.pop("cache_size", None)
    theirs = GridSearchCV(estimator, grid, **options).fit(X, y, **params or {})
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key, expected in theirs.cv_results_.items():
        if key.startswith(("split", "mean_t", "std_t")):
            np.testing.assert_allclose(ours.cv_results_[key], expected, atol=1e-6, err_msg=key)
    return ours, theirs


@pytest.fixture
def all_shared(monkeypatch):
    """Fail any candidate that its path does not deliver."""
    monkeypatch.setattr(fold.Fold, "fit", lambda *_: pytest.fail("A candidate was fitted alone."))


@pytest.fixture
def stored(monkeypatch):
    """Make storing the kernel matrix pay, and list the sizes of those that are stored."""
    sizes, store = [], kernel_svm._stored
    monkeypatch.setattr(kernel_svm, "_READING_COST", -1e6)
    monkeypatch.setattr(kernel_svm, "_stored", lambda K: sizes.append(K.shape[0]) or store(K))
    return sizes


@EACH_CASE
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.usefixtures("all_shared")
def test_scores_equal_those_of_grid_search(model, grid, weighted):
    X, y = data_for(model, 3 if weighted else 2)
    params = {"sample_weight": np.random.default_rng(0).integers(0, 4, len(y))} if weighted else {}
    options = {"scoring": smooth_scorer(model), "return_train_score": weighted}
    assert_same_search(model, grid, X, y, params, **options)


@EACH_CASE
@pytest.mark.usefixtures("all_shared")
def test_pipeline_scores_equal_those_of_grid_search(model, grid):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    grid = {f"model__{name}": values[:2] for name, values in grid.items()}
    grid["scale__with_std"] = [True, False]
    assert_same_search(pipeline, grid, *data_for(model), scoring=smooth_scorer(model))


@pytest.mark.parametrize("model", [SVC(**TIGHT), SVR(**TIGHT)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.usefixtures("all_shared")
def test_folds_share_a_stored_matrix_unless_gamma_depends_on_them(model, container, stored):
    X, y = data_for(model)
    cv = KFold(3, shuffle=True, random_state=0)
    assert_same_search(model, CS | GAMMAS, container(X), y, scoring=smooth_scorer(model), cv=cv)
    assert sorted(stored) == [160, 160, 160, 240]


def test_no_matrix_is_stored_beyond_the_cache_size(stored):
    assert_same_search(SVC(**TIGHT), CS | GAMMAS, *data_for(SVC()), cache_size=0.1)
    assert not stored


@pytest.mark.parametrize("model", [SVC, svmcore.KernelRidge, svmcore.KernelLogisticRegression])
@pytest.mark.usefixtures("all_shared")
def test_precomputed_kernel(model):
    model = model(kernel="precomputed", **TIGHT)
    X, y = data_for(model)
    grid = CS if hasattr(model, "C") else {"alpha": [0.1, 1]}
    assert_same_search(model, grid, rbf_kernel(X), y, scoring=smooth_scorer(model))
