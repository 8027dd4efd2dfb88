"""Sorting candidates by what they share: first their preprocessing, then their path."""

from __future__ import annotations

from collections.abc import Hashable
from numbers import Real
from typing import Any, NamedTuple

from sklearn import clone, get_config
from sklearn.pipeline import Pipeline

from svmcore.search.families import FAMILIES
from svmcore.search.path import variant


class Line(NamedTuple):
    """Candidates that differ only in their family's path parameters."""

    model: Any  # unfitted
    members: list[dict[str, Any]]  # each candidate's path parameters
    candidates: list[int]
    shares: bool


class Stage(NamedTuple):
    """Lines behind the same preprocessing: a pipeline whose last step they replace, or None."""

    pipeline: Pipeline | None
    lines: list[Line]


def _key(parameters: dict[str, Any]) -> Hashable:
    """Numbers and strings count as the same if equal, and other values if identical."""
    return frozenset(
        (name, type(value), value if isinstance(value, Real | str) else id(value))
        for name, value in parameters.items()
    )


def configured(estimator: Any, parameters: dict[str, Any]) -> Any:
    """Return an unfitted copy with these parameters, which may be estimators themselves."""
    return clone(estimator).set_params(**clone(parameters, safe=False))


def _is_valid(model: Any) -> bool:
    try:
        model._validate_params()
    except ValueError:
        return False
    return True


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return the prefix of the final model's parameters, and that model."""
    if type(estimator) is Pipeline and estimator.steps:
        return f"{estimator.steps[-1][0]}__", estimator.steps[-1][1]
    return "", estimator


def can_split(estimator: Any, fit_params: dict[str, Any]) -> bool:
    """Whether the estimator is a pipeline that fits as its steps would, one after another."""
    if not last_step(estimator)[0] or estimator.transform_input:
        return False
    routed = get_config()["enable_metadata_routing"]
    return not fit_params if routed else all("__" in name for name in fit_params)


def _lines(model: Any, settings: dict[int, dict[str, Any]], may_share: bool) -> list[Line]:
    family = FAMILIES.get(type(model)) if may_share else None
    names = family.parameters if family else ()
    lines: dict[Hashable, Line] = {}
    apart = []
    for candidate, setting in settings.items():
        rest = {name: value for name, value in setting.items() if name not in names}
        if (key := _key(rest)) not in lines:
            lines[key] = Line(configured(model, rest), [], [], family is not None)
        line = lines[key]
        member = {name: setting.get(name, getattr(model, name)) for name in names}
        if family and not _is_valid(variant(line.model, member)):
            apart.append(Line(line.model, [member], [candidate], False))
        else:
            line.members.append(member)
            line.candidates.append(candidate)
    return [line for line in lines.values() if line.members] + apart


def plan(
    estimator: Any, candidates: list[dict[str, Any]], fit_params: dict[str, Any]
) -> list[Stage]:
    """Return stages that hold each candidate once."""
    if not can_split(estimator, fit_params) or any("steps" in setting for setting in candidates):
        may_share = set(fit_params) <= {"sample_weight"}
        return [Stage(None, _lines(estimator, dict(enumerate(candidates)), may_share))]
    prefix = last_step(estimator)[0]
    may_share = all(n == f"{prefix}sample_weight" for n in fit_params if n.startswith(prefix))
    groups: dict[Hashable, tuple[dict[str, Any], dict[int, dict[str, Any]]]] = {}
    for number, candidate in enumerate(candidates):
        earlier = {name: value for name, value in candidate.items() if not name.startswith(prefix)}
        own = {n.removeprefix(prefix): value for n, value in candidate.items() if n not in earlier}
        groups.setdefault(_key(earlier), (earlier, {}))[1][number] = own
    pipelines = ((configured(estimator, earlier), own) for earlier, own in groups.values())
    return [Stage(p, _lines(p.steps[-1][1], own, may_share)) for p, own in pipelines]
