"""Solve dual problems by whichever method suits them, in bounded time."""

from __future__ import annotations

import numpy as np

from svmcore.kernels import KernelOperator
from svmcore.solvers.dual import DualProblems, Solutions, Start
from svmcore.solvers.smo import Settings, smo

# Hard but solvable problems take up to a few hundred steps a variable; more means a crawl.
_STEPS_PER_VARIABLE = 2000
_LEAST_STEPS = 20_000_000


def solve(
    operator: KernelOperator, problems: DualProblems, start: Start, settings: Settings
) -> Solutions:
    """Solve each problem to its tolerance, or say in its outcome why not."""
    max_steps = np.maximum(_STEPS_PER_VARIABLE * problems.sizes, _LEAST_STEPS)
    if settings.max_iter >= 0:
        max_steps[:] = min(settings.max_iter, 2**62)
    return smo(operator, problems, start, max_steps, settings)
