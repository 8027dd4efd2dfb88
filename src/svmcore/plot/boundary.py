"""The regions, boundaries and margins of a classifier or novelty detector in the plane."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector

from svmcore._typing import Array, Input
from svmcore._validation import check_y
from svmcore.plot._canvas import INK, LITERAL, axes, dot_area, legend, ring
from svmcore.plot._subject import ON_MARGIN, Subject
from svmcore.svm.pairs import class_pairs

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection
    from matplotlib.contour import ContourSet
    from matplotlib.image import AxesImage

_MOST_LEGEND_ENTRIES = 12  # More would hide the picture.


class BoundaryPlot(NamedTuple):
    """What `decision_boundary` drew.

    Attributes
    ----------
    ax : Axes
    regions : AxesImage
    boundaries, margins : list of ContourSet
    points : PathCollection
    support_vectors : PathCollection or None
    """

    ax: Axes
    regions: AxesImage
    boundaries: list[ContourSet]
    margins: list[ContourSet]
    points: PathCollection
    support_vectors: PathCollection | None


def _is_linear_svc(model: Any) -> bool:
    return getattr(model, "loss", None) in ("hinge", "squared_hinge")


def _class_margins(model: Any, rows: Input) -> Array:
    """Return a column for each class of an SVM, which is 1 on that class's margin."""
    by_pair = hasattr(model, "decision_function_shape")
    if by_pair:
        model = copy.copy(model).set_params(decision_function_shape="ovo")
    scores = model.decision_function(rows)
    if scores.ndim == 1:
        return np.column_stack([-scores, scores])
    if by_pair:  # A class's margin is that of its closest pair.
        classes, (first, second) = range(len(model.classes_)), class_pairs(len(model.classes_))
        own = (np.hstack([scores[:, first == k], -scores[:, second == k]]) for k in classes)
        return np.column_stack([values.min(axis=1) for values in own])
    if getattr(model, "multi_class", None) == "crammer_singer":
        runner_up, best = np.sort(scores, axis=1)[:, -2:].T[..., None]
        return scores - np.where(scores == best, runner_up, best)
    return scores


def _linear_support(subject: Subject, y: Array) -> Array:
    """Return the points that are on or inside a margin of a linear SVM."""
    model = subject.estimator
    margins = _class_margins(model, subject.inputs(subject.points))
    own = y[:, None] == model.classes_
    signed = np.where(own, margins, -margins)
    return subject.points[(signed <= 1 + ON_MARGIN).any(axis=1)]


def _colours(count: int) -> Array:
    from matplotlib import colormaps

    if count <= 10:
        return colormaps["tab10"](np.arange(count))
    return colormaps["turbo"](np.linspace(0, 1, count))


def _colours_of(labels: Array, classes: Array, colours: Array) -> Array:
    """Return each label's colour: grey for one that the model does not know."""
    matches = labels[:, None] == classes
    return np.where(matches.any(axis=1)[:, None], colours[matches.argmax(axis=1)], [0.5] * 3 + [1])


def decision_boundary(
    model: Any, X: Input, y: Input = None, *, ax: Axes | None = None, resolution: int = 300
) -> BoundaryPlot:
    """Draw a model's regions and boundaries, and an SVM's dashed margins and ringed vectors.

    With two classes the lines are the decision values −1, 0 and +1. With more, each class has its
    own margin, beyond which it wins every comparison by at least 1.

    Parameters
    ----------
    model : fitted classifier or novelty detector, or a pipeline or search that ends in one
    X : array-like or sparse matrix of shape (n_samples, 2)
        The points to show, usually the training rows.
    y : array-like of shape (n_samples,), default=None
        Their labels; by default the predicted ones.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.
    resolution : int, default=300
        The number of grid points along each axis.

    Returns
    -------
    BoundaryPlot

    Examples
    --------
    >>> from svmcore import SVC, plot
    >>> X, y = [[0, 0], [0, 1], [2, 0], [2, 1]], [0, 0, 1, 1]
    >>> drawn = plot.decision_boundary(SVC().fit(X, y), X, y)
    >>> len(drawn.support_vectors.get_offsets())
    4
    """
    subject = Subject(model, X, 2)
    model, points = subject.estimator, subject.points
    if not (is_classifier(model) or is_outlier_detector(model)):
        raise TypeError(
            f"decision_boundary draws a classifier or novelty detector, not {type(model).__name__}."
            " For a regressor, use regression_tube."
        )
    classes = model.classes_ if is_classifier(model) else np.array([1, -1])
    labels = check_y(model, model.predict(subject.inputs(points)) if y is None else y, len(points))
    across, up = subject.span(0, resolution), subject.span(1, resolution)
    grid = subject.inputs(np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2))
    winners, colours = model.predict(grid), _colours(len(classes))
    ax = axes(ax)

    def contours(columns: Array, level: float, **style: Any) -> list[ContourSet]:
        surfaces = columns.T.reshape(-1, resolution, resolution)
        crossing = (surface for surface in surfaces if surface.min() < level < surface.max())
        return [ax.contour(across, up, z, [level], colors=INK, **style) for z in crossing]

    shades = _colours_of(winners, classes, colours).reshape(resolution, resolution, 4)
    extent = across[0], across[-1], up[0], up[-1]
    regions = ax.imshow(shades, extent=extent, origin="lower", aspect=ax.get_aspect(), alpha=0.2)
    if len(classes) == 2 and hasattr(model, "decision_function"):
        boundaries = contours(model.decision_function(grid), 0.0, linewidths=1.3)
    else:
        boundaries = contours((winners[:, None] == classes[1:]).astype(float), 0.5, linewidths=1.0)
    margins = []
    if hasattr(model, "decision_function_shape") or _is_linear_svc(model):
        margins = contours(_class_margins(model, grid), 1.0, linewidths=0.7, linestyles="dashed")

    area, fill = dot_area(len(points)), _colours_of(labels, classes, colours)
    dots = ax.scatter(points[:, 0], points[:, 1], area, fill, lw=0, zorder=3)
    vectors = subject.support_points()
    if _is_linear_svc(model) and y is not None:
        vectors = _linear_support(subject, labels)
    rings = None if vectors is None else ring(ax, vectors[:, 0], vectors[:, 1], area)
    _annotate(ax, subject, classes if is_classifier(model) else ["inlier", "outlier"], colours)
    ax.set(xlim=extent[:2], ylim=extent[2:])
    return BoundaryPlot(ax, regions, boundaries, margins, dots, rings)


def _annotate(ax: Axes, subject: Subject, names: Any, colours: Array) -> None:
    from matplotlib.lines import Line2D

    if len(names) <= _MOST_LEGEND_ENTRIES:
        legend(ax, [Line2D([], [], marker="o", ms=5, ls="", color=c) for c in colours], names)
    for axis, name in zip((ax.xaxis, ax.yaxis), subject.names, strict=False):
        axis.set_label_text(str(name), **LITERAL)
