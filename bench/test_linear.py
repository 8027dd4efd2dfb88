"""Speed and memory targets of the linear SVMs, on generated data."""

import timeit
import tracemalloc

import numpy as np
import pytest
from generated import text
from peers import assert_faster
from scipy import sparse
from sklearn import datasets, svm
from sklearn.preprocessing import OneHotEncoder, scale

import svmcore

pytestmark = pytest.mark.filterwarnings("ignore:Liblinear failed")

FORMS = {
    "squared_hinge": ("LinearSVC", {}),
    "hinge": ("LinearSVC", {"loss": "hinge"}),
    "l1": ("LinearSVC", {"penalty": "l1"}),
    "insensitive": ("LinearSVR", {}),
    "kernel": ("SVC", {"kernel": "linear"}),
}


def tall(n_rows):
    return np.random.default_rng(0).normal(size=(n_rows, 20))


def fitting(library, form, X):
    name, params = FORMS[form]
    rng = np.random.default_rng(1)
    y = X @ rng.normal(size=X.shape[1])
    y = y / y.std() + 0.5 * rng.normal(size=len(y))
    y = y if name.endswith("SVR") else y > np.median(y)
    return lambda: getattr(library, name)(**params).fit(X, y)


@pytest.mark.parametrize(
    ("form", "data", "n_rows", "ratio"),
    [
        ("squared_hinge", tall, 100_000, 3),
        ("hinge", tall, 50_000, 3),
        ("l1", tall, 100_000, 2),
        ("insensitive", tall, 20_000, 3),
        ("kernel", tall, 5000, 20),
        ("squared_hinge", text, 20_000, 1.5),
        ("hinge", text, 20_000, 1.5),
        ("kernel", text, 3000, 10),
    ],
)
def test_faster_than_scikit_learn(benchmark, form, data, n_rows, ratio):
    X = data(n_rows)
    assert_faster(benchmark, fitting(svmcore, form, X), fitting(svm, form, X), ratio, peer_rounds=1)


@pytest.mark.parametrize(
    ("data", "scaled", "params", "ratio"),
    [
        ("iris", False, {}, 0.9),
        ("iris", False, {"loss": "hinge"}, 0.9),  # scikit-learn stops unconverged.
        ("iris", False, {"penalty": "l1"}, 1.5),
        ("iris", True, {"loss": "hinge"}, 1),
        ("iris", True, {"penalty": "l1"}, 1),
        ("iris", True, {"multi_class": "crammer_singer"}, 0.8),
        ("wine", False, {}, 1),
        ("wine", True, {"penalty": "l1"}, 1),
        ("diabetes", True, {}, 0.8),  # The intercept is checked too.
        ("diabetes", True, {"loss": "squared_epsilon_insensitive"}, 0.9),
    ],
)
@pytest.mark.filterwarnings("ignore:The penalty on the intercept")
def test_tiny_fits_keep_up(benchmark, data, scaled, params, ratio):
    X, y = getattr(datasets, f"load_{data}")(return_X_y=True)
    X, name = scale(X) if scaled else X, "LinearSVR" if data == "diabetes" else "LinearSVC"
    ours, theirs = (getattr(library, name)(random_state=0, **params) for library in (svmcore, svm))
    assert_faster(benchmark, lambda: ours.fit(X, y), lambda: theirs.fit(X, y), ratio, 50, 50)


def hashed():
    X = text(2000)
    return sparse.csr_array((X.data, X.indices * 16, X.indptr), (2000, 16 * X.shape[1]))


def with_a_background():
    return datasets.load_digits().data[:600] / 8 - 1


@pytest.mark.parametrize(
    ("data", "params", "ratio"),
    [
        (hashed, {}, 3),
        (hashed, {"multi_class": "crammer_singer", "C": 0.01}, 1.5),
        # Mostly the check of the intercept.
        (with_a_background, {"multi_class": "crammer_singer", "C": 0.001}, 0.4),
        (lambda: tall(1500), {"loss": "hinge", "C": 0.03}, 1.5),
    ],
)
def test_ten_classes(benchmark, data, params, ratio):
    X = data()
    y = (X @ np.random.default_rng(1).normal(size=(X.shape[1], 10))).argmax(axis=1)
    ours, theirs = (library.LinearSVC(**params) for library in (svmcore, svm))
    assert_faster(benchmark, lambda: ours.fit(X, y), lambda: theirs.fit(X, y), ratio, 3, 3)


@pytest.mark.parametrize(("C", "ratio"), [(1, 1), (10, 2)])
def test_ratings_of_texts(benchmark, C, ratio):
    """The target lies far from zero, so the intercept is checked."""
    X = text(5000, 20_000, length=15)
    score = X @ np.random.default_rng(1).normal(size=X.shape[1])
    y = np.clip(np.round(4 + scale(score)), 1, 5)
    ours, theirs = (library.LinearSVR(C=C) for library in (svmcore, svm))
    assert_faster(benchmark, lambda: ours.fit(X, y), lambda: theirs.fit(X, y), ratio)


@pytest.mark.parametrize(("params", "ratio"), [({"C": 30}, 1), ({"penalty": "l1", "C": 3}, 2)])
def test_thousands_of_categories(benchmark, params, ratio):
    rng = np.random.default_rng(0)
    X = OneHotEncoder().fit_transform((200 ** rng.random((10_000, 10))).astype(int))
    y = X @ rng.normal(size=X.shape[1]) + 2 * rng.normal(size=10_000) > 0
    ours, theirs = (library.LinearSVC(**params) for library in (svmcore, svm))
    assert_faster(benchmark, lambda: ours.fit(X, y), lambda: theirs.fit(X, y), ratio)


def separable_words():
    X = text(1500, 4000, length=15).sign()
    return X, X @ np.random.default_rng(1).normal(size=X.shape[1]) > 0


def separable_wide():
    return datasets.make_classification(500, 10_000, n_informative=10, random_state=0)


@pytest.mark.parametrize(
    ("data", "C", "ratio"),
    [(separable_wide, 1, 2), (separable_words, 3, 1), (separable_words, 100, 0.5)],
)
def test_l1_on_separable_data(benchmark, data, C, ratio):
    """Nearly a linear program, on which scikit-learn stops unconverged."""
    X, y = data()
    ours, theirs = (library.LinearSVC(penalty="l1", C=C) for library in (svmcore, svm))
    assert_faster(benchmark, lambda: ours.fit(X, y), lambda: theirs.fit(X, y), ratio, 2, 1, 0)


@pytest.mark.parametrize("form", FORMS)
def test_time_is_linear_in_the_rows(benchmark, form):
    benchmark.pedantic(fitting(svmcore, form, tall(1_000_000)), rounds=1)
    if benchmark.enabled:
        tenth = min(timeit.repeat(fitting(svmcore, form, tall(100_000)), number=1, repeat=2))
        assert benchmark.stats.stats.min <= 20 * tenth  # The tenth fits in the caches.


def peak_bytes(fit):
    """The Newton solver allocates through NumPy, so tracing sees all of it."""
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("form", ["squared_hinge", "hinge", "l1", "insensitive"])
def test_memory_is_a_few_vectors(form):
    assert peak_bytes(fitting(svmcore, form, tall(1_000_000).astype(np.float32))) <= 200 * 1_000_000


def test_memory_of_nu_regression():
    X = tall(100_000).astype(np.float32)
    y = X[:, 0] + np.random.default_rng(1).normal(size=len(X))
    assert peak_bytes(lambda: svmcore.NuSVR(kernel="linear").fit(X, y)) <= 360 * len(X)


def test_memory_of_the_joint_problem():
    X = tall(20_000)
    y = (X[:, :10] + X[:, 10:] * X[:, :1]).argmax(axis=1)
    model = svmcore.LinearSVC(multi_class="crammer_singer")
    assert peak_bytes(lambda: model.fit(X, y)) <= 70 * 10 * len(X)
