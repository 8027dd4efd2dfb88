"""The cross-validated scores of a parameter search."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from svmcore._typing import Array
from svmcore.plot._canvas import LITERAL, axes
from svmcore.plot._subject import unwrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.colorbar import Colorbar
    from matplotlib.image import AxesImage
    from matplotlib.lines import Line2D

_MOST_TICKS = 9  # More would crowd a small panel.
_MOST_CHARACTERS = 30  # In the labels of an axis, before they are slanted.
_MEAN = "mean_test_"
_UNSET = "(not set)"


class SearchPlot(NamedTuple):
    """What `search_heatmap` drew.

    Attributes
    ----------
    ax : Axes
    scores : AxesImage, or Line2D for one parameter
    best : Line2D
        The star.
    colorbar : Colorbar or None
    """

    ax: Axes
    scores: AxesImage | Line2D
    best: Line2D
    colorbar: Colorbar | None


class _Scale(NamedTuple):
    """A parameter's distinct values in order, and each candidate's place among them."""

    name: str
    labels: list[str]
    places: Array

    @classmethod
    def of(cls, name: str, candidates: list[dict[str, Any]]) -> _Scale:
        given = (candidate.get(name, _UNSET) for candidate in candidates)
        keys = [v if isinstance(v, Real) and not isinstance(v, bool) else str(v) for v in given]
        values = sorted(set(keys), key=lambda key: (isinstance(key, str), key))
        place = {value: i for i, value in enumerate(values)}
        labels = [f"{v:.4g}" if isinstance(v, float | np.floating) else str(v) for v in values]
        return cls(name, labels, np.array([place[key] for key in keys]))

    def mark(self, axis: Axis) -> None:
        step = -(-len(self.labels) // _MOST_TICKS)
        shown, style = self.labels[::step], LITERAL
        if axis is axis.axes.xaxis and len(shown) * max(map(len, shown)) > _MOST_CHARACTERS:
            style = style | {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        axis.set_ticks(range(0, len(self.labels), step), shown, **style)
        axis.set_label_text(self.name, **LITERAL)


def _metric(search: Any, metric: str | None) -> str:
    known = [key.removeprefix(_MEAN) for key in search.cv_results_ if key.startswith(_MEAN)]
    metric = metric or (search.refit if search.refit in known else known[0])
    if metric not in known:
        raise ValueError(f"This search has the metrics {known}, not {metric!r}.")
    return metric


def _scales(candidates: list[dict[str, Any]], chosen: Sequence[str] | None) -> list[_Scale]:
    names = sorted({name for candidate in candidates for name in candidate})
    if chosen is None:
        every = sorted(
            (_Scale.of(name, candidates) for name in names), key=lambda s: -len(s.labels)
        )
        chosen = [scale.name for scale in every if len(scale.labels) > 1][:2] or names[:1]
    chosen = [chosen] if isinstance(chosen, str) else chosen
    if not (1 <= len(chosen) <= 2 and set(chosen) <= set(names)):
        raise ValueError(f"Choose one or two of the search's parameters {names}, not {chosen}.")
    return [_Scale.of(name, candidates) for name in chosen]


def search_heatmap(
    search: Any,
    *,
    parameters: Sequence[str] | None = None,
    metric: str | None = None,
    ax: Axes | None = None,
) -> SearchPlot:
    """Draw a search's mean test score over two parameters, or a curve over one. A star is the best.

    Where further parameters vary, each cell shows its best candidate. Failed ones stay blank.

    Parameters
    ----------
    search : fitted PathSearchCV, GridSearchCV or the like, or a pipeline that ends in one
    parameters : list of one or two str, default=None
        The horizontal and the vertical parameter; by default the two with most values.
    metric : str, default=None
        Of a search with several; by default the one that `refit` names, or else the first.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    SearchPlot

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from svmcore import SVC, plot
    >>> search = GridSearchCV(SVC(), {"C": [0.1, 1, 10], "gamma": [0.01, 0.1]})
    >>> drawn = plot.search_heatmap(search.fit(*load_iris(return_X_y=True)))
    >>> drawn.scores.get_array().shape
    (2, 3)
    """
    search = unwrap(search)[1]
    if not hasattr(search, "cv"):
        raise TypeError(f"search_heatmap draws a parameter search, not {type(search).__name__}.")
    check_is_fitted(search, "cv_results_")
    metric, results = _metric(search, metric), search.cv_results_
    scales, means = _scales(results["params"], parameters), results[_MEAN + metric]
    best = int(np.argmin(results[f"rank_test_{metric}"]))
    if metric in ("score", search.refit):
        best = getattr(search, "best_index_", best)
    cells = tuple(scale.places for scale in reversed(scales))
    table = np.full([len(scale.labels) for scale in reversed(scales)], np.nan)
    np.fmax.at(table, cells, means)
    title = f"mean test {metric}"
    if len(set(zip(*cells, strict=True))) < len(means):
        title += " (best of the rest)"

    ax, across = axes(ax), scales[0].places[best]
    scores: AxesImage | Line2D
    if len(scales) == 1:
        (scores,), up, colorbar = ax.plot(table, marker="o"), table[across], None
        ax.set_ylabel(title, **LITERAL)
    else:
        scores, up = ax.imshow(table, origin="lower", aspect="auto"), scales[1].places[best]
        colorbar = ax.figure.colorbar(scores, ax=ax)
        colorbar.set_label(title, **LITERAL)
    for scale, axis in zip(scales, (ax.xaxis, ax.yaxis), strict=False):
        scale.mark(axis)
    (star,) = ax.plot([across], [up], "*", ms=15, color="crimson", markeredgecolor="white")
    return SearchPlot(ax, scores, star, colorbar)
