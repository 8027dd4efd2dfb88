"""Beyond SVMs: kernel PCA, kernel logistic regression and three kinds of neighbours."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles

from svmcore import (
    KernelLogisticRegression,
    KernelNeighborsClassifier,
    KernelPCA,
    PathSearchCV,
    plot,
)

X, y = make_circles(300, noise=0.07, factor=0.3, random_state=0)
colours = [f"C{label}" for label in y]
_, axes = plt.subplots(2, 3, figsize=(12, 7.4), layout="constrained")
data, components, logistic = axes[0]

data.scatter(*X.T, s=10, c=colours)
data.set_title("Two circles")
components.scatter(*KernelPCA(2, kernel="rbf", gamma=4).fit_transform(X).T, s=10, c=colours)
components.set(title="Kernel PCA", xlabel="first component", ylabel="second component")

X, y = make_circles(300, noise=0.18, factor=0.4, random_state=0)  # These overlap.
model = KernelLogisticRegression(C=10).fit(X, y)
plot.decision_boundary(model, X, y, ax=logistic)
logistic.set_title("Kernel logistic regression, noisier circles")
print("P(inner) at radius 0, 0.7 and 1:", model.predict_proba([[0, 0], [0.7, 0], [1, 0]])[:, 1])

k, bandwidth = [1, 3, 5, 9, 15, 31], np.geomspace(0.025, 0.8, 6)
grids = {
    "plain": {"n_neighbors": k, "bandwidth": [np.inf]},
    "weighted": {"n_neighbors": k, "bandwidth": bandwidth},
    "all points": {"bandwidth": bandwidth},
}
for ax, (name, grid) in zip(axes[1], grids.items(), strict=True):
    search = PathSearchCV(KernelNeighborsClassifier(), grid).fit(X, y)
    best = ", ".join(f"{key} = {value:.2g}" for key, value in search.best_params_.items())
    summary = f"{name}: {search.best_score_:.1%} held out\n{best}"
    print(summary)
    plot.decision_boundary(search, X, y, ax=ax)
    ax.set_title(summary)
plt.show()
