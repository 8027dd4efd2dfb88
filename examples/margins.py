"""Hard and soft margins: a lower C buys a wider margin with more violations."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

from svmcore import SVC, certify, plot

X, y = make_blobs(80, centers=[[-2, -1], [2, 1]], cluster_std=0.8, random_state=0)

_, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
for ax, C in zip(axes, [float("inf"), 0.1, 0.01], strict=True):
    model = SVC(kernel="linear", C=C, tol=1e-6).fit(X, y)
    proof = certify(model, X, y)
    summary = f"C = {C}: margin {proof.margin_width:.2f}, duality gap {abs(proof.duality_gap):.0e}"
    print(summary)
    plot.decision_boundary(model, X, y, ax=ax)
    ax.set_title(summary, fontsize="medium")
plt.show()
