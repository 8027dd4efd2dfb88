"""What every estimator shares: a public name, an all-or-nothing fit and a versioned state."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import validate_parameter_constraints

#: Raise this when the meaning of a saved attribute changes, and migrate in ``__setstate__``.
FORMAT_VERSION = 1
_VERSION_KEY = "_svmcore_format"

Class = TypeVar("Class", bound=type)
Fit = TypeVar("Fit", bound=Callable[..., Any])
Derived = TypeVar("Derived")


def public(cls: Class) -> Class:
    """Make pickles name the class ``svmcore.<name>``, so that its file can move."""
    cls.__module__ = "svmcore"
    return cls


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn at the line that called into svmcore, however deep this call is."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("svmcore."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def atomic_fit(fit: Fit) -> Fit:
    """Validate the parameters, and undo a fit that fails or is interrupted.

    The fit must rebind attributes, never write into the arrays of an earlier fit.
    """

    @functools.wraps(fit)
    def guarded(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        if not get_config()["skip_parameter_validation"]:
            self._validate_params()
        before = self.__dict__.copy()
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
        finally:
            self._memo = None

    return cast(Fit, guarded)


def _check_parameter(cls: Any, name: str, value: Any) -> None:
    validate_parameter_constraints(cls._parameter_constraints, {name: value}, cls.__name__)


# Checking the parameters afresh would be a quarter of a small fit's time.
_check_constant = functools.lru_cache(maxsize=1024, typed=True)(_check_parameter)
_CONSTANTS = (bool, int, float, str, type(None))


class Estimator(BaseEstimator):
    """Base class whose saved state is its parameters and plain arrays, with a format version."""

    # A slot keeps packed copies out of __dict__, and so out of pickles and comparisons.
    __slots__ = ("_memo",)
    _memo: tuple[tuple[Any, ...], list[Any], Any] | None

    @classmethod
    @functools.lru_cache
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()

    def _validate_params(self) -> None:
        for name in self._get_param_names():
            value = getattr(self, name)
            check = _check_constant if type(value) in _CONSTANTS else _check_parameter
            check(cast(Any, type(self)), name, value)

    def _derived(self, build: Callable[[], Derived], *sources: Any) -> Derived:
        """Return ``build()``, reusing the last result while `sources` are the same objects."""
        shapes = [getattr(source, "shape", None) for source in sources]
        memo = getattr(self, "_memo", None)
        if memo is None or memo[1] != shapes or list(map(id, memo[0])) != list(map(id, sources)):
            memo = self._memo = (sources, shapes, build())
        return memo[2]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, _VERSION_KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_VERSION_KEY, None)
        if version != FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format version {version}, and this "
                f"svmcore reads versions up to {FORMAT_VERSION}. Upgrade to a newer svmcore."
            )
        self.__dict__.update(state)
