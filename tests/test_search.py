"""PathSearchCV against GridSearchCV over the same estimator."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import make_scorer
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import svmcore
from svmcore import SVC, SVR, PathSearchCV
from svmcore.search import fold, storage

TIGHT = {"tol": 1e-8}
GAMMAS, CS = {"gamma": ["scale", 0.05]}, {"C": [10, 0.1, 1]}
BANDWIDTHS = {"bandwidth": ["scale", 0.7, np.inf]}
CASES = [
    (SVC(**TIGHT, class_weight="balanced"), CS | GAMMAS),
    (SVC(**TIGHT), CS | {"kernel": ["linear", "poly"], "degree": [2], "coef0": [0, 1]}),
    (SVC(**TIGHT, kernel=laplacian_kernel), CS),
    (svmcore.NuSVC(**TIGHT), {"nu": [0.3, 0.5]} | GAMMAS),
    (SVR(**TIGHT), CS | GAMMAS | {"epsilon": [0.1, 1]}),
    (svmcore.NuSVR(**TIGHT), CS | {"nu": [0.23, 0.61]}),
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
    """Have storing a matrix always pay, and list the order of each one that is stored."""
    found, build = [], storage.Storage.build

    def recording(self, operator):
        found.append(operator.shape[0])
        return build(self, operator)

    monkeypatch.setattr(storage.Storage, "build", recording)
    monkeypatch.setattr(storage, "_READING_COST", -1e6)
    return found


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


def clustered(n_rows=1500):
    """Rows in small clusters, some of them copies, and targets that disagree within clusters."""
    rng = np.random.default_rng(0)
    X = 3 * rng.normal(size=(700, 6))[rng.integers(0, 700, n_rows)]
    X += rng.normal(size=X.shape) * rng.choice([0, 0.01, 0.3], (n_rows, 1))
    return X, X[:, 0] + rng.normal(size=n_rows)


@pytest.mark.parametrize(
    ("model", "grid", "n_classes"),
    [
        (SVC(class_weight="balanced"), CS, 2),
        (SVC(), CS, 3),
        (SVR(), CS | {"epsilon": [0, 0.3]}, 0),
        (svmcore.OneClassSVM(), {"nu": [0.1, 0.4, 0.7]}, 2),
        (svmcore.NuSVR(), CS, 0),
    ],
)
@pytest.mark.usefixtures("all_shared")
def test_paths_with_a_narrow_kernel(model, grid, n_classes):
    X, y = clustered()
    y = np.digitize(y, [-1, 1][: n_classes - 1]) if n_classes else y
    model = clone(model).set_params(gamma=1.0, **TIGHT)
    assert_same_search(model, grid, X, y, scoring=smooth_scorer(model))


@pytest.mark.parametrize("model", [SVC(**TIGHT), SVR(**TIGHT)])
@pytest.mark.parametrize("dtype", [int, float, np.float32])
def test_the_default_score_is_that_of_the_model(model, dtype):
    X, y = data_for(model)
    assert_same_search(model, CS, X, y.astype(dtype), return_train_score=True)


@pytest.mark.usefixtures("all_shared")
def test_a_kernel_so_narrow_that_its_matrix_is_the_identity():
    X, y = data_for(SVR(), n_rows=1000)
    assert_same_search(SVR(gamma=1e6, **TIGHT), CS, X, y)
