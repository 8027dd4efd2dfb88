"""The SMO solver of the C core."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svmcore._native import core
from svmcore._progress import Report
from svmcore._typing import Array
from svmcore.kernels import KernelOperator
from svmcore.solvers.dual import DualProblems, Solutions, Start

_MOST_CACHE_BYTES = 2.0**62


class Settings(NamedTuple):
    cache_size: float = 200.0  # in MB, for the whole batch
    shrinking: bool = True
    max_iter: int = -1  # SMO steps for each problem; -1 leaves the limit to the solver
    report: Report | None = None


def smo(
    operator: KernelOperator,
    problems: DualProblems,
    start: Start,
    max_steps: Array,
    settings: Settings,
) -> Solutions:
    """Take up to `max_steps` steps on each problem. The result reuses the arrays of `start`.

    Raises OverflowError if kernel values or their sums leave the range of float64.
    """
    figures = core.solve(
        operator.transform,
        operator.points,
        problems,
        np.asarray(max_steps, dtype=np.int64),
        start.beta,
        start.outputs,
        start.rounding,
        int(min(settings.cache_size * 2**20, _MOST_CACHE_BYTES)),
        settings.shrinking,
        settings.report,
    )
    outcome, steps, entries = figures[3:6].astype(np.int64)
    return Solutions(
        start.beta,
        start.outputs,
        start.rounding,
        multipliers=figures[:2].T,
        gap=figures[2],
        outcome=outcome,
        steps=steps,
        entries=entries,
        seconds_in_apply=figures[6],
    )
