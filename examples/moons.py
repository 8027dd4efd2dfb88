"""Curved boundaries: polynomial features, the polynomial kernel, and the reach of an RBF."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from svmcore import SVC, LinearSVC, plot

X, y = make_moons(noise=0.15, random_state=666)
models = {
    "straight line": [StandardScaler(), LinearSVC()],
    "cubic features": [PolynomialFeatures(3), StandardScaler(), LinearSVC()],
    "cubic kernel": [StandardScaler(), SVC(kernel="poly", degree=3, coef0=1)],
    **{f"RBF, gamma = {gamma}": [StandardScaler(), SVC(gamma=gamma)] for gamma in (0.1, 1, 100)},
}

_, axes = plt.subplots(2, 3, figsize=(11, 6.4), sharex=True, sharey=True, layout="constrained")
for ax, (name, steps) in zip(axes.flat, models.items(), strict=True):
    model = make_pipeline(*steps).fit(X, y)
    summary = f"{name}: {cross_val_score(model, X, y).mean():.0%} held out"
    print(summary)
    plot.decision_boundary(model, X, y, ax=ax)
    ax.set_title(summary, fontsize="medium")
plt.show()
