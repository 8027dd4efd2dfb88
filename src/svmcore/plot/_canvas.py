"""What the pictures share in matplotlib, which is imported only when one is drawn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from svmcore._typing import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

INK = "0.15"
#: For labels that come from the user, in which a dollar sign is only a dollar sign.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('svmcore.plot needs matplotlib: pip install "svmcore[plot]"') from error
    return pyplot.subplots(layout="constrained")[1]


def dot_area(n_points: int) -> float:
    """Return a marker size at which so many points stay apart."""
    return min(24.0, max(3.0, 3000 / n_points))


def ring(ax: Axes, x: Array, y: Array, area: float) -> PathCollection:
    """Ring points that were drawn with the given area."""
    width = 0.3 + area / 50
    return ax.scatter(x, y, 4 * area, facecolors="none", edgecolors=INK, linewidths=width, zorder=3)


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[Any]) -> None:
    # Labels are set afterwards, because matplotlib hides those that start with an underscore.
    box = ax.legend(handles, ["label"] * len(handles), fontsize="small", loc="best")
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=str(label), **LITERAL)
