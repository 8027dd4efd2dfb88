"""A regressor of one feature, with the tube in which an SVM's errors are free."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import is_regressor

from svmcore._typing import Array, Input
from svmcore._validation import check_real_y
from svmcore.plot._canvas import LITERAL, axes, dot_area, ring
from svmcore.plot._subject import ON_MARGIN, Subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection, PolyCollection
    from matplotlib.lines import Line2D


class TubePlot(NamedTuple):
    """What `regression_tube` drew.

    Attributes
    ----------
    ax : Axes
    line : Line2D
    tube : PolyCollection or None
    points : PathCollection
    support_vectors : PathCollection or None
    epsilon : float or None
        Half the width of the tube.
    """

    ax: Axes
    line: Line2D
    tube: PolyCollection | None
    points: PathCollection
    support_vectors: PathCollection | None
    epsilon: float | None


def _tube(subject: Subject, y: Array) -> tuple[float | None, Array | None]:
    """Return epsilon and the rows of the support vectors, as far as they are known."""
    model, rows = subject.estimator, subject.support_rows()
    errors = np.abs(model.predict(subject.inputs(subject.points)).ravel() - y)
    if "epsilon_insensitive" in str(getattr(model, "loss", "")):
        return model.epsilon, np.flatnonzero(errors >= model.epsilon - ON_MARGIN * y.std())
    if hasattr(model, "support_") and model.get_params().get("epsilon") is not None:
        return model.epsilon, rows
    if rows is not None and len(rows):  # NuSVR finds its tube: the nearest vectors lie on it.
        return float(errors[rows].min()), rows
    return None, None


def regression_tube(
    model: Any, X: Input, y: Input, *, ax: Axes | None = None, resolution: int = 500
) -> TubePlot:
    """Draw a regressor's fit, and an SVM's epsilon-tube and ringed support vectors.

    Parameters
    ----------
    model : fitted regressor, or a pipeline or search that ends in one
    X : array-like or sparse matrix of shape (n_samples, 1)
        The points to show. A kernel SVM's rings, and NuSVR's tube, need its training rows.
    y : array-like of shape (n_samples,)
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.
    resolution : int, default=500
        The number of points on the curve.

    Returns
    -------
    TubePlot

    Examples
    --------
    >>> from svmcore import SVR, plot
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 1, 0]
    >>> plot.regression_tube(SVR(epsilon=0.2).fit(X, y), X, y).epsilon
    0.2
    """
    subject = Subject(model, X, 1)
    model, x = subject.estimator, subject.points[:, 0]
    if not is_regressor(model):
        raise TypeError(
            f"regression_tube draws a regressor, not {type(model).__name__}. "
            "For a classifier, use decision_boundary."
        )
    targets, grid = check_real_y(model, y, len(x)), subject.span(0, resolution)
    curve = model.predict(subject.inputs(grid[:, None])).ravel()
    (epsilon, rows), area, tube = _tube(subject, targets), dot_area(len(x)), None

    ax = axes(ax)
    (line,) = ax.plot(grid, curve, zorder=4)
    if epsilon is not None:
        low, high = curve - epsilon, curve + epsilon
        tube = ax.fill_between(grid, low, high, color=line.get_color(), alpha=0.2, lw=0)
    dots = ax.scatter(x, targets, s=area, c="0.5", lw=0, zorder=3)
    rings = None if rows is None else ring(ax, x[rows], targets[rows], area)
    ax.set_xlim(grid[0], grid[-1])
    if subject.names:
        ax.set_xlabel(str(subject.names[0]), **LITERAL)
    if getattr(y, "name", None):
        ax.set_ylabel(str(y.name), **LITERAL)
    return TubePlot(ax, line, tube, dots, rings, epsilon)
