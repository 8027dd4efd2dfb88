"""Pictures of fitted models. Drawing needs matplotlib: ``pip install "svmcore[plot]"``.

Each function takes `ax`, accepts a pipeline, and returns the artists that it drew.
"""

from svmcore.plot.boundary import BoundaryPlot, decision_boundary
from svmcore.plot.search import SearchPlot, search_heatmap
from svmcore.plot.tube import TubePlot, regression_tube

__all__ = [
    "BoundaryPlot",
    "SearchPlot",
    "TubePlot",
    "decision_boundary",
    "regression_tube",
    "search_heatmap",
]
