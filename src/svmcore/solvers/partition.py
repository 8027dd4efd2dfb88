"""One partition's part in the outer decomposition, which `decomposition` drives.

For each problem a partition keeps residual = target − Kβ for two nested sets of its variables:

    admitted   a growing random share; their residuals are those of the last `Sweep`
    active     those that may move soon; their residuals follow every `Move`

`advance` is a pure function, so whoever runs it may repeat it to restore a lost state.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from svmcore._typing import Array, Matrix
from svmcore.solvers.changes import Change, Products
from svmcore.solvers.dual import DualProblems

# Multiples of the golden ratio, modulo 1, sample every stretch and stride of the rows evenly.
_GOLDEN = (5**0.5 - 1) / 2
# Rows that change sides come from near the level, in numbers that grow with the violators'.
_ACTIVE_PER_VIOLATOR = 1.5
# With too many violators to offer, these shares of an offer go to the worst and to a sample.
_WORST, _SAMPLED = 0.1, 0.5


class Partition(NamedTuple):
    """Consecutive rows of the training data."""

    number: int
    first_row: int
    X: Matrix
    problem: Callable[[int], DualProblems]  # its variables of one problem, by increasing index
    products: Products


class Variables(NamedTuple):
    """Some variables of one problem, by increasing row."""

    row: Array  # in the whole data
    target: Array
    low: Array
    high: Array
    beta: Array
    residual: Array
    error: Array  # a bound on what float32 has added to the residual

    @classmethod
    def joined(cls, parts: Sequence[Variables]) -> Variables:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, at: Array) -> Variables:
        return Variables(*(values[at] for values in self))

    def slopes(self, epsilon: float) -> tuple[Array, Array]:
        """Return rise and fall as ``csrc/svmcore.h`` defines them, infinite at a bound."""
        rise = self.residual - np.where(self.beta >= 0, epsilon, -epsilon)
        fall = self.residual - np.where(self.beta > 0, epsilon, -epsilon)
        rise[self.beta >= self.high], fall[self.beta <= self.low] = -np.inf, np.inf
        return rise, fall


class State(NamedTuple):
    epsilon: float
    share: float
    admitted: Variables
    active: Variables


# ---- What the driver asks ----


class Sweep(NamedTuple):
    """Make every variable active, and admit more of them if `share` has grown."""

    change: Change  # since the last sweep
    share: float
    model: Change | None  # from zero; needed only to admit
    level: float  # the estimate of the multiplier
    allowed_error: float


class Move(NamedTuple):
    """Update the active residuals, let some sleep, and offer variables for a working set."""

    change: Change | None  # since the last request
    level: float
    shares: Array  # of each partition in the next two numbers
    n_offered: float
    n_spare: float  # settled variables that stay active, at each end
    allowed_error: float
    seed: int


class Certify(NamedTuple):
    """After a sweep, recompute in float64 each residual that could decide the gap."""

    model: Change
    level: float
    sure_rise: float
    sure_fall: float
    slack: float  # covers the rounding of float64 updates


Request: TypeAlias = Sweep | Move | Certify

# ---- What it is told ----


class Survey(NamedTuple):
    """The active variables in a few numbers; the driver stacks them into arrays."""

    max_rise: Any
    min_fall: Any
    sure_rise: Any  # the same extremes, less their errors
    sure_fall: Any
    free_sum: Any
    n_free: Any
    n_active: Any
    n_unsettled: Any  # free, or on the moving side of the level
    entries: Any  # kernel values that the request took


class Reply(NamedTuple):
    survey: Survey
    offer: Variables | None = None
    X: Matrix = None  # of the offer


def _survey(variables: Variables, epsilon: float, level: float, entries: int) -> Survey:
    rise, fall = variables.slopes(epsilon)
    free = rise[rise == fall]
    return Survey(
        rise.max(initial=-np.inf),
        fall.min(initial=np.inf),
        (rise - variables.error).max(initial=-np.inf),
        (fall + variables.error).min(initial=np.inf),
        free.sum(),
        len(free),
        len(rise),
        int(np.count_nonzero((rise >= level) | (fall <= level))),
        entries,
    )


# ---- Choosing variables ----


def _largest(keys: Array, count: int) -> Array:
    """Return the positions of the `count` largest keys, leaving out any of −∞."""
    finite = np.flatnonzero(keys > -np.inf)
    if count >= len(finite):
        return finite
    return finite[np.argpartition(-keys[finite], count)[:count]]


def _offered(violation: Array, quota: int, rng: np.random.Generator) -> Array:
    """Choose among the variables of one end.

    The worst violators alone all pull one way, and few of them can move before the rest object.
    A fair sample pulls as the whole does, and variables near the level take up its noise.
    """
    if np.count_nonzero(violation > 0) <= (_WORST + _SAMPLED) * quota:
        return _largest(violation, quota)
    worst = _largest(violation, 1 + int(_WORST * quota))
    nearness = -np.abs(violation)
    nearness[worst] = -np.inf
    near = _largest(nearness, int((1 - _WORST - _SAMPLED) * quota))
    left = violation > 0
    left[worst] = left[near] = False
    sample = rng.permutation(np.flatnonzero(left))[: int(_SAMPLED * quota)]
    return np.concatenate([worst, near, sample])


def _from_both_ends(
    variables: Variables, epsilon: float, level: float, choose: Callable[[Array], Array]
) -> Variables:
    rise, fall = variables.slopes(epsilon)
    chosen = np.zeros(len(rise), dtype=bool)
    chosen[choose(rise - level)] = chosen[choose(level - fall)] = True
    return variables.take(np.flatnonzero(chosen))


# ---- Answering ----


def _follow(
    partition: Partition, variables: Variables, change: Change, allowed_error: float
) -> Variables:
    """Return the variables as they are after the change."""
    rows = variables.row - partition.first_row
    outputs, error = partition.products.of(partition.X, rows, change, allowed_error)
    beta = variables.beta.copy()
    _, mine, theirs = np.intersect1d(variables.row, change.row, True, return_indices=True)
    beta[mine] = change.after[theirs]
    residual = variables.residual - outputs
    return variables._replace(beta=beta, residual=residual, error=variables.error + error)


def _sweep(
    partition: Partition, number: int, state: State | None, request: Sweep
) -> tuple[State, Reply]:
    parts, entries, share, epsilon = [], 0, 0.0, 0.0
    if state is not None:
        share, epsilon = state.share, state.epsilon
        asleep = np.ones(len(state.admitted.row), dtype=bool)
        asleep[np.searchsorted(state.admitted.row, state.active.row)] = False
        sleepers = state.admitted.take(np.flatnonzero(asleep))
        parts += [state.active, _follow(partition, sleepers, request.change, request.allowed_error)]
        entries += len(sleepers.row) * len(request.change.row)
    if request.model is not None:
        problem = partition.problem(number)
        epsilon, row = problem.epsilon[0], problem.index + np.int64(partition.first_row)
        zeros, turn = np.zeros(len(row)), row * _GOLDEN % 1
        target = problem.target
        new = Variables(row, target, problem.low, problem.high, zeros, target, zeros)
        new = new.take(np.flatnonzero((share <= turn) & (turn < request.share)))
        parts.append(_follow(partition, new, request.model, request.allowed_error))
        entries += len(new.row) * len(request.model.row)
    admitted = Variables.joined(parts)
    admitted = admitted.take(np.argsort(admitted.row, kind="stable"))
    reply = Reply(_survey(admitted, epsilon, request.level, entries))
    return State(epsilon, request.share, admitted, admitted), reply


def _move(partition: Partition, state: State, request: Move) -> tuple[State, Reply]:
    active, entries, share = state.active, 0, request.shares[partition.number]
    per_end = 1 + int(share * request.n_offered / 2)
    if request.change is not None:
        active = _follow(partition, active, request.change, request.allowed_error)
        entries = len(active.row) * len(request.change.row)

    def staying(violation: Array) -> Array:
        n_violators = np.count_nonzero(violation >= 0)
        wanted = _ACTIVE_PER_VIOLATOR * n_violators + share * request.n_spare
        return _largest(violation, 1 + int(wanted))

    rng = np.random.default_rng([request.seed, partition.number])
    ends = state.epsilon, request.level
    active = _from_both_ends(active, *ends, staying)
    offer = _from_both_ends(active, *ends, lambda violation: _offered(violation, per_end, rng))
    X = partition.X[offer.row - partition.first_row]
    return state._replace(active=active), Reply(_survey(active, *ends, entries), offer, X)


def _certify(partition: Partition, state: State, request: Certify) -> tuple[State, Reply]:
    variables, model = state.admitted, request.model
    rise, fall = variables.slopes(state.epsilon)
    doubt = variables.error + request.slack
    doubtful = (rise + doubt >= request.sure_rise) | (fall - doubt <= request.sure_fall)
    residual, error, entries = variables.residual.copy(), variables.error.copy(), 0
    for at in map(np.flatnonzero, (doubtful, ~doubtful)):
        rows = variables.row[at] - partition.first_row
        outputs, error[at] = partition.products.of(partition.X, rows, model, allowed_error=0.0)
        residual[at] = variables.target[at] - outputs
        entries += len(at) * len(model.row)
        # The bound is checked too: if an error has come near it, no other row is trusted.
        if (np.abs(residual - variables.residual) <= doubt / 2).all():
            break
    variables = variables._replace(residual=residual, error=error)
    reply = Reply(_survey(variables, state.epsilon, request.level, entries))
    return state._replace(admitted=variables, active=variables), reply


def advance(
    partition: Partition, states: dict[int, State], requests: dict[int, Request]
) -> tuple[dict[int, State], dict[int, Reply]]:
    """Answer one request for each unsolved problem; return the new states and the replies."""
    after, replies = {}, {}
    for number, request in requests.items():
        if isinstance(request, Sweep):
            answer = _sweep(partition, number, states.get(number), request)
        elif isinstance(request, Move):
            answer = _move(partition, states[number], request)
        else:
            answer = _certify(partition, states[number], request)
        after[number], replies[number] = answer
    return after, replies
