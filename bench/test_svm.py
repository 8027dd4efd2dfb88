"""The kernel SVMs beside scikit-learn and, where it is installed, oneDAL. None may be slower."""

import importlib
import importlib.util
import time
import timeit

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from generated import text
from sklearn.datasets import load_digits, load_iris, make_blobs, make_classification, make_friedman1
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel, linear_kernel
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import svmcore
from svmcore.solvers import handover

PEERS = ["sklearn"] + (["sklearnex"] if importlib.util.find_spec("sklearnex") else [])


def classes(n_rows, n_features=20, **options):
    informative = min(8, n_features)
    return make_classification(
        n_rows, n_features, n_informative=informative, n_redundant=0, random_state=0, **options
    )


def curve(n_rows, n_features=10):
    X, y = make_friedman1(n_rows, n_features, noise=1.0, random_state=0)
    return X, y / y.std()


def one_hot(n_rows):
    X, y = classes(n_rows, 12)
    return (np.digitize(X, np.arange(-4, 5))[:, :, None] == np.arange(10)).reshape(
        n_rows, -1
    ) * 1.0, y


def labelled_text(n_rows, n_words=100_000):
    X = text(n_rows, n_words, length=50)
    score = X @ np.random.default_rng(1).normal(size=n_words)
    return X, score > np.median(score)


def pixels(n_rows):
    X, y = classes(n_rows, 784, n_classes=10)
    return np.clip(np.round(32 * X + 128), 0, 255) / 255, y


def topics(n_rows):
    X = text(n_rows, 100_000, length=150)
    return X, (X @ np.random.default_rng(1).normal(size=(100_000, 10))).argmax(axis=1)


def converted(convert, X, y):
    return convert(X), y


CASES = {
    "dense": ("SVC", {}, lambda: classes(15_000)),
    "poly": ("SVC", {"kernel": "poly", "coef0": 1.0}, lambda: classes(8000)),
    "sigmoid": ("SVC", {"kernel": "sigmoid"}, lambda: classes(8000)),
    "large C": ("SVC", {"C": 1000.0}, lambda: classes(5000, 8, flip_y=0.1)),
    "huge C": ("SVC", {"C": 1e5}, lambda: classes(2000, 5, flip_y=0.1)),
    "huge C, few free variables": (
        "SVC",
        {"C": 3e4, "gamma": 0.01},
        lambda: classes(6000, 5, flip_y=0.2),
    ),
    "small C": ("SVC", {"C": 0.01}, lambda: classes(8000)),
    "narrow kernel": ("SVC", {"gamma": 10.0}, lambda: classes(6000)),
    "narrow kernel, 200 features": ("OneClassSVM", {"gamma": 0.2}, lambda: classes(8000, 200)),
    "NuSVC": ("NuSVC", {"nu": 0.3}, lambda: classes(8000)),
    "NuSVC, 300 features": ("NuSVC", {}, lambda: classes(4000, 300)),
    "SVR": ("SVR", {}, lambda: curve(8000)),
    "SVR, large C": ("SVR", {"C": 100.0}, lambda: curve(4000)),
    "SVR, many free variables": ("SVR", {"C": 30.0, "gamma": 10.0}, lambda: curve(8000, 5)),
    "NuSVR": ("NuSVR", {}, lambda: curve(8000)),
    "NuSVR, closed tube": ("NuSVR", {"C": 1000.0}, lambda: make_friedman1(1500, random_state=0)),
    "NuSVR, 60 features": ("NuSVR", {"C": 10.0}, lambda: classes(4000, 60)),
    "OneClassSVM": ("OneClassSVM", {"nu": 0.1}, lambda: classes(15_000)),
    "iris": ("SVC", {}, lambda: load_iris(return_X_y=True)),
    "digits": ("SVC", {"C": 10.0}, lambda: load_digits(return_X_y=True)),
    "100 classes": (
        "SVC",
        {},
        lambda: make_blobs(5000, 10, centers=100, cluster_std=4, random_state=0),
    ),
    "kernel function, 26 classes": (
        "SVC",
        {"kernel": linear_kernel},
        lambda: make_blobs(4000, 16, centers=26, cluster_std=6, random_state=0),
    ),
    "Laplacian": ("SVC", {"kernel": laplacian_kernel}, lambda: classes(4000)),
    "chi-squared": ("SVC", {"kernel": chi2_kernel}, lambda: converted(np.abs, *classes(4000))),
    "150 classes of 4 rows": (
        "SVC",
        {"kernel": "linear"},
        lambda: make_blobs(600, 512, centers=150, cluster_std=8, random_state=0),
    ),
    "200 classes of 30 rows": (
        "SVC",
        {},
        lambda: make_blobs(6000, 256, centers=200, cluster_std=8, random_state=0),
    ),
    "1 feature": ("SVC", {}, lambda: classes(10_000, 1, n_clusters_per_class=1)),
    "10,000 features": ("SVC", {}, lambda: classes(800, 10_000)),
    "10,000 features, linear": ("SVC", {"kernel": "linear"}, lambda: classes(500, 10_000)),
    "pixels": ("SVC", {"C": 10.0}, lambda: pixels(4000)),
    "text, 10 classes": ("SVC", {}, lambda: topics(3000)),
    "small text": ("SVC", {"kernel": "linear"}, lambda: labelled_text(300, 20_000)),
    "99:1": ("SVC", {}, lambda: classes(30_000, weights=[0.99], flip_y=0)),
    "one-hot": ("SVC", {}, lambda: one_hot(8000)),
    "one-hot, standardised": ("SVC", {}, lambda: converted(scale, *one_hot(8000))),
    "text": ("SVC", {}, lambda: labelled_text(3000)),
    "text, narrow kernel": ("SVC", {"gamma": 20.0}, lambda: labelled_text(3000)),
    "float32": ("SVC", {}, lambda: converted(np.float32, *classes(8000))),
    "DataFrame": ("SVC", {}, lambda: converted(pd.DataFrame, *classes(300))),
}


def best_time(job):
    """Return the least time over half a second of runs."""
    times = []
    while sum(times) < 0.5:
        times.append(timeit.timeit(job, number=1))
    return min(times)


def peer_models(name, params):
    for peer in PEERS:
        module = importlib.import_module(f"{peer}.svm")
        if hasattr(module, name):
            yield peer, getattr(module, name)(**params)


def race(benchmark, ours, peers):
    benchmark.pedantic(ours, rounds=int(min(2 + 0.5 / timeit.timeit(ours, number=1), 2000)))
    if benchmark.enabled:
        ratios = {peer: best_time(job) / benchmark.stats.stats.min for peer, job in peers.items()}
        benchmark.extra_info.update(ratios)
        assert min(ratios.values()) >= 1


def work_of_fit(model, X, y, monkeypatch):
    """Return kernel passes, SMO steps, and the share of one thread's time outside `apply`.

    Where few long rows are tabulated first, the figures describe the reading of that table.
    """
    solved, smo = [], handover.smo

    def recording(operator, problems, *arguments):
        solutions = smo(operator, problems, *arguments)
        floor = problems.sizes @ problems.total(solutions.beta != 0)
        solved.append((floor, solutions.entries.sum(), solutions.seconds_in_apply.sum()))
        return solutions

    with monkeypatch.context() as patch, threadpool_limits(1, "svmcore"):
        patch.setattr(handover, "smo", recording)
        began = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - began
    floors, entries, in_apply = np.transpose(solved)
    return {
        "passes": entries.sum() / floors.max(),
        "steps": float(np.sum(model.n_iter_)),
        "share outside apply": 1 - in_apply.sum() / seconds,
    }


@pytest.mark.parametrize("case", CASES)
def test_fit(benchmark, monkeypatch, case):
    name, params, make = CASES[case]
    (X, y), model = make(), getattr(svmcore, name)(**params)
    benchmark.extra_info.update(work_of_fit(model, X, y, monkeypatch))
    peers = {peer: lambda other=other: other.fit(X, y) for peer, other in peer_models(name, params)}
    race(benchmark, lambda: model.fit(X, y), peers)


@pytest.mark.parametrize("n_rows", [1, 2000])
@pytest.mark.parametrize(
    "case",
    ["dense", "iris", "100 classes", "10,000 features", "pixels", "text", "float32", "DataFrame"],
)
def test_predict(benchmark, case, n_rows):
    name, params, make = CASES[case]
    X, y = make()
    queries, model = X[:n_rows], getattr(svmcore, name)(**params).fit(X, y)
    fitted = {peer: other.fit(X, y) for peer, other in peer_models(name, params)}
    peers = {peer: lambda other=other: other.predict(queries) for peer, other in fitted.items()}
    race(benchmark, lambda: model.predict(queries), peers)


@pytest.mark.parametrize("n_rows", [1, 2000])
@pytest.mark.parametrize("n_classes", [3, 10, 100])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_predict_proba(benchmark, n_classes, n_rows):
    X, y = make_blobs(2000, 6, centers=n_classes, random_state=0)
    model = svmcore.SVC(probability=True).fit(X, y)
    peer = sklearn.svm.SVC(probability=True).fit(X, y)
    queries = X[:n_rows]
    race(
        benchmark,
        lambda: model.predict_proba(queries),
        {"sklearn": lambda: peer.predict_proba(queries)},
    )
