"""Speed targets of PathSearchCV, against GridSearchCV over the same estimator."""

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_methods import assert_faster, problem

import svmcore

CS = [0.1, 1, 10, 100]
GRID = {"C": CS, "gamma": [0.01, 0.1, 1]}
PIPELINE = make_pipeline(StandardScaler(), svmcore.SVC())
CASES = {
    "SVC": (svmcore.SVC(), GRID, 4000, 20, 2),
    "SVC, wide": (svmcore.SVC(), {"C": CS, "gamma": [1e-3, 3e-3]}, 2000, 800, 2.5),
    "SVC, pipeline": (PIPELINE, {f"svc__{k}": v for k, v in GRID.items()}, 2000, 20, 1.5),
    "SVR": (svmcore.SVR(), GRID, 2000, 8, 1.3),
    "LinearSVC": (svmcore.LinearSVC(), {"C": CS}, 20_000, 50, 1.1),
    "KernelRidge": (svmcore.KernelRidge(kernel="rbf"), {"alpha": CS}, 2000, 10, 1.3),
    "KernelLogisticRegression": (svmcore.KernelLogisticRegression(), {"C": CS}, 2000, 10, 1.2),
    "neighbours": (
        svmcore.KernelNeighborsClassifier(),
        {"n_neighbors": [3, 10, 30], "bandwidth": [0.3, 1, 3]},
        5000,
        20,
        3,
    ),
}


@pytest.mark.parametrize(
    ("model", "grid", "n_rows", "n_features", "ratio"), CASES.values(), ids=CASES.keys()
)
def test_search(benchmark, model, grid, n_rows, n_features, ratio):
    X, y = problem(n_rows, n_features)
    y = np.sign(y) if is_classifier(model) else y
    ours, peer = svmcore.PathSearchCV(model, grid), GridSearchCV(model, grid)
    assert_faster(benchmark, lambda: ours.fit(X, y), lambda: peer.fit(X, y), ratio)
