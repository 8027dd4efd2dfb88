"""One split of the data: its preprocessing, fitted on the training rows alone, and its scores."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any, NamedTuple

from sklearn import clone, get_config
from sklearn.pipeline import Pipeline

from svmcore._typing import Array, Input
from svmcore.search import _sklearn
from svmcore.search.families import FAMILIES
from svmcore.search.path import Fitted
from svmcore.search.plan import last_step


class Study(NamedTuple):
    """What is the same for every candidate and fold."""

    X: Input
    y: Input
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    scorer: Any
    error_score: float | str
    return_train_score: bool
    n_bytes: float


class Rows(NamedTuple):
    """Training data as the final model gets it, and the fitted steps that led there."""

    X: Input
    y: Input
    fit_params: dict[str, Any]
    steps: list[tuple[str, Any]]


def preprocess(pipeline: Pipeline | None, X: Input, y: Input, fit_params: dict[str, Any]) -> Rows:
    """Fit copies of all steps but the last."""
    if pipeline is None:
        return Rows(X, y, fit_params, [])
    prefix = last_step(pipeline)[0]
    earlier = {name: value for name, value in fit_params.items() if not name.startswith(prefix)}
    own = {n.removeprefix(prefix): value for n, value in fit_params.items() if n not in earlier}
    head = clone(pipeline).set_params(**{pipeline.steps[-1][0]: "passthrough"})
    return Rows(head.fit_transform(X, y, **earlier), y, own, head.steps[:-1])


def _asks_only_for_predictions(scorer: Any) -> bool:
    """Whether the scorer is scikit-learn's, which uses a model for nothing else."""
    if isinstance(scorer, _sklearn.MultimetricScorer):
        return all(map(_asks_only_for_predictions, scorer._scorers.values()))
    kinds = _sklearn.MetricScorer, _sklearn.PassthroughScorer
    return isinstance(scorer, kinds) and type(scorer).__module__.startswith("sklearn.")


class Fold:
    """Everything is computed at first use, and once."""

    def __init__(
        self, study: Study, pipeline: Pipeline | None, estimator: Any, train: Array, test: Array
    ) -> None:
        self.study, self.pipeline, self.train, self.test = study, pipeline, train, test
        self._estimator = pipeline or estimator  # Its tags say whether X is a kernel matrix.

    def _split(self, rows: Array) -> tuple[Input, Input]:
        return _sklearn.split_data(self._estimator, self.study.X, self.study.y, rows, self.train)

    def _transformed(self, rows: Array) -> tuple[Input, Input]:
        X, y = self._split(rows)
        for _, step in self.training.steps:
            X = X if step is None or step == "passthrough" else step.transform(X)
        return X, y

    @cached_property
    def training(self) -> Rows:
        params = _sklearn.split_params(self.study.X, self.study.fit_params, self.train)
        return preprocess(self.pipeline, *self._split(self.train), params)

    @cached_property
    def held_out(self) -> tuple[Input, Input]:
        return self._transformed(self.test)

    @cached_property
    def _held_in(self) -> tuple[Input, Input]:
        """Not `training`: a step such as TargetEncoder transforms its own rows differently."""
        return self._transformed(self.train)

    def fit(self, model: Any) -> Any:
        """Fit one model, with no sharing but the preprocessing."""
        X, y, params, _ = self.training
        if type(model) not in FAMILIES:  # It might write into its input.
            X = copy.deepcopy(X)
        model.fit(*((X,) if y is None else (X, y)), **params)
        return model

    def _inputs(self, fitted: Fitted, held_out: bool) -> tuple[Any, Input, Input]:
        """Return the model, X and y for the scorer."""
        model, study = fitted.model, self.study
        plain = _asks_only_for_predictions(study.scorer) and type(model) in FAMILIES
        if plain and not (
            self.pipeline and study.score_params and get_config()["enable_metadata_routing"]
        ):
            try:
                if held_out:
                    return fitted.stand_in or model, *self.held_out
                return model, *self._held_in
            except Exception:  # The scorer will meet the same failure, and report it.
                pass
        if self.pipeline:
            final = self.pipeline.steps[-1][0], model
            model = copy.copy(self.pipeline)
            model.steps = [*self.training.steps, final]
        return model, *self._split(self.test if held_out else self.train)

    def score(self, fitted: Fitted, held_out: bool) -> Any:
        study, rows = self.study, self.test if held_out else self.train
        params = _sklearn.split_params(study.X, study.score_params, rows)
        inputs = self._inputs(fitted, held_out)
        return _sklearn.score(*inputs, study.scorer, params, study.error_score)
