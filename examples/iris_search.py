"""Choosing a kernel for the iris flowers, and its parameters, by cross-validation."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from svmcore import SVC, PathSearchCV, plot

iris = load_iris()
X, y = iris.data[:, :2], iris.target_names[iris.target]
C = np.logspace(-2, 3, 6)
grids = {
    "linear": {"svc__C": C},
    "poly": {"svc__C": C[:-1], "svc__degree": [2, 3, 4]},
    "rbf": {"svc__C": C, "svc__gamma": np.logspace(-3, 2, 6)},
}

_, axes = plt.subplots(2, 3, figsize=(12, 6.8), layout="constrained")
for (top, bottom), (kernel, grid) in zip(axes.T, grids.items(), strict=True):
    pipeline = make_pipeline(StandardScaler(), SVC(kernel=kernel, coef0=1))
    search = PathSearchCV(pipeline, grid).fit(X, y)
    best = ", ".join(f"{name[5:]} = {value:g}" for name, value in search.best_params_.items())
    summary = f"{kernel}, {best}: {search.best_score_:.0%}"
    print(summary)
    plot.decision_boundary(search, X, y, ax=top)
    top.set(title=summary, xlabel=iris.feature_names[0], ylabel=iris.feature_names[1])
    plot.search_heatmap(search, ax=bottom)
plt.show()
