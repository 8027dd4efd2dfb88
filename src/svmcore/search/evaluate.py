"""Fitting and scoring paths.

Solves run side by side on threads, which keeps every core busy however small the problems are.
Whatever involves scikit-learn or the user's code stays on the calling thread.

A member that its path does not deliver, for whatever reason, is fitted on its own. So a candidate
fails exactly when its own ``fit`` does, and with the same message.
"""

from __future__ import annotations

import contextlib
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from sklearn import clone
from sklearn.pipeline import Pipeline

from svmcore._native import core
from svmcore._threads import submit
from svmcore._typing import Array
from svmcore.search import _sklearn
from svmcore.search.families import FAMILIES
from svmcore.search.fold import Fold, Study
from svmcore.search.path import Fitted, Job, Path, Whole
from svmcore.search.plan import Line
from svmcore.search.storage import Storage

_WAITING_PER_THREAD = 3  # Paths in hand, so that a slow one does not leave threads idle.


class Task(NamedTuple):
    """Lines on numbered splits. Tasks are independent, and share what they can within."""

    pipeline: Pipeline | None
    lines: list[Line]
    splits: dict[int, tuple[Array, Array]]


class Cell(NamedTuple):
    """One candidate on one split, with the record that scikit-learn's searches keep of it."""

    candidate: int
    split: int
    record: dict[str, Any]


class _Run:
    """One line on one fold."""

    def __init__(self, line: Line, split: int, fold: Fold, n_folds: int, storage: Storage) -> None:
        self.line, self.split, self.fold = line, split, fold
        self.job, self.seconds = Job(lambda _: []), 0.0
        self.future: Future[Any] | None = None
        if line.shares:
            with contextlib.suppress(Exception):
                self.job = self.timed(self._job, n_folds, storage)

    def timed(self, function: Callable[..., Any], *arguments: Any) -> Any:
        began = time.perf_counter()
        try:
            return function(*arguments)
        finally:
            self.seconds += time.perf_counter() - began

    def _job(self, n_folds: int, storage: Storage) -> Job:
        fold, (model, members, _, _) = self.fold, self.line
        X, y, params, _ = fold.training
        whole = None if fold.pipeline else Whole(fold.study.X, n_folds, fold.train, fold.test)
        path = Path(model, members, X, y, params.get("sample_weight"), fold.held_out[0], whole)
        return FAMILIES[type(model)].job(path, storage)

    def _delivered(self) -> list[Fitted]:
        delivered: list[Fitted] = []
        with contextlib.suppress(Exception):
            solved = self.future and self.future.result()
            self.timed(lambda: delivered.extend(self.job.finish(solved)))
        return delivered

    def _record(self, member: int, fitted: Fitted | None, fit_time: float) -> dict[str, Any]:
        study, error, began = self.fold.study, None, time.perf_counter()
        if fitted is None:
            model = clone(self.line.model)
            vars(model).update(self.line.members[member])
            try:
                fitted = Fitted(member, self.fold.fit(model))
            except Exception:
                if study.error_score == "raise":
                    raise
                error = traceback.format_exc()
            fit_time = time.perf_counter() - began

        def scores(held_out: bool) -> Any:
            if fitted is not None:
                return self.fold.score(fitted, held_out)
            if isinstance(study.scorer, _sklearn.MultimetricScorer):
                return dict.fromkeys(study.scorer._scorers, study.error_score)
            return study.error_score

        began = time.perf_counter()
        record = {"fit_error": error, "fit_time": fit_time, "test_scores": scores(True)}
        record["score_time"] = time.perf_counter() - began
        if study.return_train_score:
            record["train_scores"] = scores(False)
        return record

    def cells(self) -> Iterator[Cell]:
        delivered = {fitted.member: fitted for fitted in self._delivered()}
        share = self.seconds / max(len(delivered), 1)
        for member, candidate in enumerate(self.line.candidates):
            record = self._record(member, delivered.pop(member, None), share)
            yield Cell(candidate, self.split, record)


def _runs(study: Study, tasks: Iterable[Task]) -> Iterator[_Run]:
    storage = Storage(study.n_bytes)
    for pipeline, lines, splits in tasks:
        for split, rows in splits.items():
            fold = Fold(study, pipeline, lines[0].model, *rows)
            yield from (_Run(line, split, fold, len(splits), storage) for line in lines)


def evaluate(study: Study, tasks: Iterable[Task]) -> Generator[Cell, None, None]:
    """Yield every cell of the tasks. Closing the generator stops the threads."""
    n_threads, cancelled = core.get_threads(), threading.Event()

    def check_cancelled(finished: int, gap: float) -> None:
        if cancelled.is_set():
            raise CancelledError

    waiting: deque[_Run] = deque()
    executor = ThreadPoolExecutor(n_threads, thread_name_prefix="svmcore-search")
    try:
        for run in _runs(study, tasks):
            while waiting and (
                len(waiting) >= _WAITING_PER_THREAD * n_threads
                or sum(other.job.n_bytes for other in (*waiting, run)) > study.n_bytes
            ):
                yield from waiting.popleft().cells()
            with contextlib.suppress(Exception):  # The path then computes its own values.
                run.timed(run.job.share)
            if run.job.solve is None:
                yield from run.cells()
            else:
                run.future = submit(
                    executor, core.as_caller, run.timed, run.job.solve, check_cancelled
                )
                waiting.append(run)
        while waiting:
            yield from waiting.popleft().cells()
    finally:
        cancelled.set()
        executor.shutdown(cancel_futures=True)


def evaluate_one(study: Study, task: Task) -> list[Cell]:
    """Return a task's cells; this is what joblib's workers run."""
    return list(evaluate(study, [task]))
