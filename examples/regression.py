"""Four regressors on one noisy curve. An SVM rests only on the points outside its tube."""

import matplotlib.pyplot as plt
import numpy as np

from svmcore import SVR, KernelRidge, LinearSVR, LocallyWeightedRegression, plot

random = np.random.default_rng(0)
X = np.sort(random.uniform(0, 10, (120, 1)), axis=0)
truth = np.sin(X[:, 0]) + 0.3 * X[:, 0]
y = truth + random.normal(scale=0.25, size=len(X))
models = [
    LinearSVR(epsilon=0.8),
    SVR(C=10, epsilon=0.35, gamma=0.2),
    KernelRidge(alpha=0.1, kernel="rbf", gamma=0.2),
    LocallyWeightedRegression(bandwidth=0.4),
]

_, axes = plt.subplots(2, 2, figsize=(10, 6), sharex=True, sharey=True, layout="constrained")
for ax, model in zip(axes.flat, models, strict=True):
    error = np.sqrt(np.mean((model.fit(X, y).predict(X) - truth) ** 2))
    summary = f"{type(model).__name__}: RMS error {error:.2f}"
    print(summary)
    plot.regression_tube(model, X, y, ax=ax)
    ax.plot(X, truth, ":", color="C3")
    ax.set_title(summary, fontsize="medium")
plt.show()
