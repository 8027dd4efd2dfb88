"""The progress bar of an iterative solver."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

#: Called with the number of finished problems and the current gap in units of the tolerance.
Report: TypeAlias = Callable[[int, float], None]

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"


def renumbered(report: Report | None, solved: int) -> Report | None:
    """Return the report for a batch that comes after so many solved problems."""
    return report and (lambda finished, gap: report(solved + finished, gap))


@contextlib.contextmanager
def progress_bar(name: str, verbose: int, n_problems: int = 1) -> Iterator[Report | None]:
    """Yield a function that moves a tqdm bar, or None if not `verbose`.

    Solvers converge about linearly, so one problem's progress is the fall of log(gap).
    """
    if not verbose:
        yield None
        return
    from tqdm.auto import tqdm  # Slow to import, and seldom needed.

    widest = 1.0

    def report(finished: int, gap: float) -> None:
        nonlocal widest
        done = float(finished)
        if math.isfinite(gap):
            widest = max(widest, gap)
            if n_problems == 1 and widest > 1:
                done = max(done, 1 - math.log(max(gap, 1.0), widest))
            solved = f", {finished}/{n_problems} problems" if n_problems > 1 else ""
            bar.set_postfix_str(f"gap {max(gap, 0.0):.3g} x tol{solved}", refresh=False)
        bar.update(max(min(done, n_problems) - bar.n, 0.0))

    with tqdm(desc=name, total=n_problems, bar_format=_BAR, miniters=0) as bar:
        yield report
