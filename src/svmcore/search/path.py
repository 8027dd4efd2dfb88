"""A path: models that share their training rows, and differ only in parameters such as C."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from svmcore._progress import Report
from svmcore._typing import Array, Input


class Whole(NamedTuple):
    """The data from which several folds take their rows unchanged."""

    X: Input
    n_folds: int
    train: Array
    test: Array


class Path(NamedTuple):
    """An unfitted model, each member's own parameters, and one fold as the model gets it."""

    model: Any
    members: list[dict[str, Any]]
    X: Input
    y: Input
    sample_weight: Input
    X_test: Input
    whole: Whole | None


class Fitted(NamedTuple):
    """A member's model. `stand_in` answers at once for the held-out rows, and for no others."""

    member: int
    model: Any
    stand_in: Any = None


class Job(NamedTuple):
    """How to fit a path. Members that `finish` does not yield are fitted on their own.

    `solve`, if given, may run on another thread, where it holds about `n_bytes`. It calls its
    argument now and then, which raises to cancel it. `finish` gets its result, or else None.
    `share` comes before both, on the caller's thread, and builds what several paths have in common.
    """

    finish: Callable[[Any], Iterable[Fitted]]
    solve: Callable[[Report], Any] | None = None
    n_bytes: float = 0.0
    share: Callable[[], None] = lambda: None


def variant(model: Any, attributes: dict[str, Any]) -> Any:
    """Return a copy that shares the model's arrays, with these attributes set."""
    other = copy.copy(model)
    other.__dict__.update(attributes)
    return other


def answering(model: Any, method: str, values: Array) -> Any:
    """Return a stand-in for the model whose `method` gives these values, whatever the rows."""

    def answer(X: Input, finish: Callable[[Array], Array] = lambda found: found) -> Array:
        return finish(values.copy())

    answer.__name__ = method  # Scorers tell the methods apart by name.
    return variant(model, {method: answer})
