"""The search as an estimator: GridSearchCV's interface around `evaluate`."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Generator, Iterable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import indexable
from sklearn.utils._param_validation import Interval
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import _num_samples

from svmcore._base import Estimator, atomic_fit, public
from svmcore._typing import Array, Input
from svmcore.search import _sklearn
from svmcore.search.evaluate import Cell, Task, evaluate, evaluate_one
from svmcore.search.fold import Study
from svmcore.search.grid import default_grid, warn_of_edges
from svmcore.search.plan import Stage, configured, plan


def _positions(split: Iterable[Input], X: Input) -> tuple[Array, Array]:
    """Return row numbers from 0 up, although a splitter may give lists or masks."""
    rows = np.arange(_num_samples(X))
    train, test = (rows[np.asarray(part)] if len(part) else rows[:0] for part in split)
    return train, test


def _tasks(stages: list[Stage], splits: list[tuple[Array, Array]], n_workers: int) -> list[Task]:
    """Lines share a fold's preprocessing if there is any; otherwise folds share a line's kernel."""
    tasks = []
    for pipeline, lines in stages:
        each_split = [{number: rows} for number, rows in enumerate(splits)]
        if pipeline:
            tasks += [Task(pipeline, lines, one) for one in each_split]
        else:
            groups = each_split if len(lines) < n_workers else [dict(enumerate(splits))]
            tasks += [Task(None, [line], group) for line in lines for group in groups]
    return tasks


def _with_bar(
    cells: Iterable[Cell], shape: tuple[int, int], metric: Any
) -> Generator[Cell, None, None]:
    """Pass the cells on, showing the best mean score of the candidates that are complete."""
    from tqdm.auto import tqdm  # Slow to import, and seldom needed.

    scores, best = np.full(shape, np.nan), -np.inf
    with tqdm(desc="PathSearchCV", total=scores.size, unit="fit") as bar:
        for cell in cells:
            score = cell.record["test_scores"]
            if isinstance(score, dict):
                score = score.get(metric, next(iter(score.values())))
            scores[cell.candidate, cell.split] = score
            if (mean := scores[cell.candidate].mean()) > best:
                best = mean
                bar.set_postfix_str(f"best score {best:.4g}", refresh=False)
            bar.update()
            yield cell


@public
class PathSearchCV(GridSearchCV, Estimator):
    """Grid search with cross-validation, which shares work between candidates and folds.

    It stands in for :class:`~sklearn.model_selection.GridSearchCV`, and has the same attributes
    and methods. Every candidate is solved to its `tol`, so the scores agree up to that tolerance.

    Parameters
    ----------
    estimator : estimator
        An svmcore estimator, or a `Pipeline` that ends in one. Any other works too, and then only
        a pipeline's earlier steps are shared.
    param_grid : dict, list of dicts or None, default=None
        The values to try for each parameter. None takes a logarithmic grid from the scale of the
        data, and warns if the best candidate lies on its edge.
    scoring : str, callable, list, tuple or dict, default=None
        One scorer or several; None means the estimator's `score`.
    n_jobs : int, default=None
        Workers of joblib's active backend. The search uses all cores without them.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows; with several scorers, the one that decides.
    cv : int, splitter or iterable, default=None
        None means five folds, stratified for a classifier.
    verbose : bool or int, default=0
        Whether to show a progress bar with the best score so far.
    pre_dispatch : int or str, default="2*n_jobs"
        How many tasks joblib hands out ahead.
    error_score : "raise" or float, default=np.nan
        The score of a candidate that fails.
    return_train_score : bool, default=False
        Whether to score the training rows too.
    cache_size : float, default=800
        Megabytes that each worker may spend on kernel values for the kernel SVMs.

    Attributes
    ----------
    cv_results_ : dict of arrays
        As in `GridSearchCV`. Candidates that were fitted together split their fit time evenly.
    param_grid_ : dict or list of dicts
        The grid that was searched.
    best_estimator_, best_score_, best_params_, best_index_ :
        As in `GridSearchCV`.
    scorer_, n_splits_, refit_time_, multimetric_ :
        Likewise.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from svmcore import SVC, PathSearchCV
    >>> search = PathSearchCV(SVC(), {"C": [0.01, 1], "gamma": [0.1, 100]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'C': 1, 'gamma': 0.1}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **GridSearchCV._parameter_constraints,
        "param_grid": [dict, list, None],
        "cache_size": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        cache_size: float = 800,
    ) -> None:
        arguments = {k: v for k, v in locals().items() if k not in ("self", "__class__")}
        self.cache_size = arguments.pop("cache_size")
        super().__init__(**arguments)

    @atomic_fit
    def fit(self, X: Input, y: Input = None, **params: Any) -> Self:
        """Score every candidate on every split, and refit the best; return the search.

        `params`, such as `sample_weight` and `groups`, go where `GridSearchCV` sends them.
        """
        for name in [name for name in vars(self) if name.endswith("_")]:
            del self.__dict__[name]
        scorer, metric = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_sklearn.split_params(X, params))
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = [_positions(split, X) for split in cv.split(X, y, **routed.splitter.split)]
        grid = default_grid(self.estimator, X, y) if self.param_grid is None else self.param_grid
        candidates = list(ParameterGrid(grid))
        if not splits or not candidates:
            raise ValueError("No fits were performed: cv gave no split or param_grid no candidate.")

        fit_params, score_params = dict(routed.estimator.fit), dict(routed.scorer.score)
        settings = scorer, self.error_score, self.return_train_score, self.cache_size * 2**20
        records = self._records(
            Study(X, y, fit_params, score_params, *settings), candidates, splits
        )
        _sklearn.report_failures(records, self.error_score)
        if callable(self.scoring):  # Only its results tell whether it has several metrics.
            _sklearn.insert_error_scores(records, self.error_score)
        self.multimetric_ = isinstance(records[0]["test_scores"], dict)
        if callable(self.scoring) and self.multimetric_:
            self._check_refit_for_multimetric(records[0]["test_scores"])
            metric = self.refit
        self.param_grid_, self.n_splits_ = grid, len(splits)
        self.cv_results_ = self._format_results(candidates, len(splits), records)
        self.scorer_ = scorer._scorers if isinstance(scorer, _sklearn.MultimetricScorer) else scorer
        if self.refit or not self.multimetric_:
            self._choose(metric)
            if self.param_grid is None and not callable(self.refit):
                warn_of_edges(grid, self.cv_results_, metric)
        if self.refit:
            self._refit(X, y, fit_params)
        return self

    def _cells(self, study: Study, tasks: list[Task]) -> Generator[Cell, None, None]:
        if effective_n_jobs(self.n_jobs) == 1:
            yield from evaluate(study, tasks)
            return
        streams = self.verbose and get_active_backend()[0].supports_return_generator
        parallel = Parallel(
            self.n_jobs,
            pre_dispatch=self.pre_dispatch,
            return_as="generator" if streams else "list",
        )
        results = parallel(delayed(evaluate_one)(study, task) for task in tasks)
        yield from itertools.chain.from_iterable(results)

    def _records(
        self, study: Study, candidates: list[dict[str, Any]], splits: list[tuple[Array, Array]]
    ) -> list[dict[str, Any]]:
        """Return the record of each candidate on each split, in that order."""
        stages = plan(self.estimator, candidates, study.fit_params)
        tasks = _tasks(stages, splits, effective_n_jobs(self.n_jobs))
        with contextlib.closing(self._cells(study, tasks)) as cells:
            shape = len(candidates), len(splits)
            found = list(_with_bar(cells, shape, self.refit) if self.verbose else cells)
        return [cell.record for cell in sorted(found, key=lambda cell: cell[:2])]

    def _choose(self, metric: str) -> None:
        results = self.cv_results_
        self.best_index_ = self._select_best_index(self.refit, metric, results)
        self.best_params_ = results["params"][self.best_index_]
        if not callable(self.refit):
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]

    def _refit(self, X: Input, y: Input, fit_params: dict[str, Any]) -> None:
        model, began = configured(self.estimator, self.best_params_), time.perf_counter()
        model.fit(*((X,) if y is None else (X, y)), **fit_params)
        self.best_estimator_, self.refit_time_ = model, time.perf_counter() - began
        if hasattr(model, "feature_names_in_"):
            self.feature_names_in_ = model.feature_names_in_
