"""The kernel trick: similarities are features, and a valid kernel has no negative eigenvalue."""

import matplotlib.pyplot as plt
import numpy as np

from svmcore import SVC, LandmarkFeatures, check_mercer, kernel_matrix, plot

X = np.arange(-4.0, 5.0)[:, None]
y = (np.abs(X[:, 0]) <= 2).astype(int)
_, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
line, plane = axes[0]

# No threshold on x separates the classes. A line does, in the similarities to two landmarks.
landmarks = LandmarkFeatures([[-1.0], [1.0]], gamma=0.3).fit(X)
grid = np.linspace(-4.5, 4.5, 200)[:, None]
line.plot(grid, landmarks.transform(grid), color="0.5")
line.scatter(X, np.zeros(len(X)), c=[f"C{label}" for label in y], zorder=3)
line.set(title="Points on a line, landmarks at ±1", xlabel="x", ylabel="similarity")

features = landmarks.transform(X)
model = SVC(kernel="linear", C=float("inf")).fit(features, y)
print(f"accuracy in the landmarks' features: {model.score(features, y):.0%}")
plot.decision_boundary(model, features, y, ax=plane)
plane.set(title="Now separable", xlabel="similarity to −1", ylabel="similarity to +1")

for ax, kernel, coef0 in zip(axes[1], ["rbf", "sigmoid"], [0, -1], strict=True):
    check = check_mercer(kernel, X, gamma=0.3, coef0=coef0)
    verdict = "valid" if check else "invalid"
    summary = f"{kernel}: {verdict}, least eigenvalue {check.least_eigenvalue:.2g}"
    print(summary)
    gram = kernel_matrix(X, kernel=kernel, gamma=0.3, coef0=coef0)
    image = ax.imshow(gram, cmap="RdBu_r", vmin=-1, vmax=1, extent=(-4.5, 4.5, 4.5, -4.5))
    ax.set(title=summary, xlabel="x", ylabel="z")
plt.colorbar(image, label="K(x, z)")
plt.show()
