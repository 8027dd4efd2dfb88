"""The SMO solver's decomposition one level up, for rows that lie in partitions elsewhere.

It solves dual problems of one group with sum zero. In a round the partitions offer a working set
W, and the in-process solver takes the same problem over W with

    target = residual + K[W, W] β[W]   and   sum = Σ β[W].

The rows that moved go back, and each partition updates its residuals. Around the rounds stand the
economies of ``csrc/smo``: growing subsets, lazy shrinking, and a float64 certificate of the rows
that rounding leaves in doubt. The driver holds only W and the support vectors.
"""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from svmcore.solvers.changes import Change, Products, stack_rows
from svmcore.solvers.dual import DualProblems, Outcome, Start
from svmcore.solvers.handover import solve
from svmcore.solvers.partition import Certify, Move, Reply, Request, Survey, Sweep, Variables
from svmcore.solvers.smo import Settings

WORKING_SET = 16384  # Larger sets save rounds, but the driver's work grows with the square.
_OFFERED_PER_UNSETTLED = 4  # With few variables left to move, a smaller set does as well,
_LEAST_OFFER = 1 / 4  # down to this share of the full size, which costs less than an exchange.
_GROWTH = 4.0  # Of the admitted share. Doubling saves few kernel values and takes more exchanges.
_AIM = 0.8  # Search a little below tol, so that rounding seldom sends the certificate back.
_LOOSE = 0.1  # A subset is solved until its gap has fallen to this share.
_DEPTH = 0.03  # A working set is solved to this share of the gap; the next would undo more.
_RENT = 2  # Sleepers wake once the rounds have cost this many times their waking,
_LEAST_ROUNDS = 8  # but a sweep's two exchanges should be few beside the rounds'.
_PATIENCE = 30  # Passes over the unsettled variables without a new least gap, before taking stock.
_NO_GAIN = 1e-12  # A gain below this share of the objective is rounding.
_STALLS = 3  # Certificates in a row that show no gain, after which float64 is used up.
_STEPS_PER_VARIABLE = 10_000  # Several times what hard but solvable problems take.


class Partitions(Protocol):
    """Whatever holds the partitions, and runs `partition.advance` on each."""

    def exchange(self, requests: dict[int, Request]) -> list[dict[int, Reply]]:
        """Advance every partition, keep the new states, and return the replies in order."""


class Problem(NamedTuple):
    """What the driver must know of a problem. The partitions know its variables."""

    size: int
    epsilon: float
    tol: float


class Solution(NamedTuple):
    model: Change
    multiplier: float
    gap: float
    outcome: Outcome
    steps: int


@dataclass
class Effort:
    """Where the time went."""

    exchanges: int = 0
    rounds: int = 0  # working sets solved
    entries: int = 0  # kernel values computed by the partitions
    seconds_in_driver: float = 0.0


Steps: TypeAlias = Generator[Request, list[Reply], None]


class _Search:
    """One problem's loop. It yields its requests, so that many problems share each exchange."""

    def __init__(
        self, problem: Problem, products: Products, settings: Settings, effort: Effort
    ) -> None:
        self.problem, self.products, self.settings = problem, products, settings
        self.effort = effort
        self.model = Change.none()  # as of the last sweep
        self.moves: list[Change] = []  # since then
        self.share, self.level, self.gap = 0.0, 0.0, np.inf
        self.scale = 0.0  # the gap at β = 0, which is the range of the targets
        self.gain = 0.0  # in the objective, since the last certificate
        self.steps = self.rounds = 0
        self.outcome = Outcome.OPTIMAL
        self.stuck = False  # whether the last rounds ended for want of progress

    @property
    def distance(self) -> float:
        """The gap in units of tol. A subset's says little about the whole problem's."""
        return (self.gap if self.share == 1 else self.scale) / self.problem.tol

    @property
    def solution(self) -> Solution:
        return Solution(self.model, self.level, self.gap, self.outcome, self.steps)

    # ---- Reading the replies ----

    def _read(self, replies: list[Reply]) -> None:
        self.surveys = Survey(*map(np.array, zip(*(r.survey for r in replies), strict=True)))
        self.gap = max(0.0, float(self.surveys.max_rise.max() - self.surveys.min_fall.min()))
        self.effort.entries += int(self.surveys.entries.sum())

    def _read_level(self) -> None:
        """Take the mean over free variables, or else the middle of the extremes, as LIBSVM does."""
        surveys = self.surveys
        extremes = np.array([surveys.max_rise.max(), surveys.min_fall.min()])
        if surveys.n_free.sum():
            self.level = float(surveys.free_sum.sum() / surveys.n_free.sum())
        elif np.isfinite(extremes).any():
            self.level = float(extremes[np.isfinite(extremes)].mean())

    def _move(self, change: Change | None) -> Move:
        """Share out the working set by where the unsettled variables lie, and their neighbours."""
        unsettled, active = self.surveys.n_unsettled, self.surveys.n_active
        least = _LEAST_OFFER * WORKING_SET
        claims = unsettled + least * active / active.sum()
        n_offered = np.clip(_OFFERED_PER_UNSETTLED * unsettled.sum(), least, WORKING_SET)
        # The bound on float32's error is far above the errors that occur.
        allowed_error = min(self.gap, self.scale)
        shares = claims / claims.sum()
        return Move(change, self.level, shares, n_offered, WORKING_SET, allowed_error, self.rounds)

    # ---- A round ----

    @property
    def _steps_left(self) -> int:
        limit = self.settings.max_iter
        return (limit if limit >= 0 else _STEPS_PER_VARIABLE * self.problem.size) - self.steps

    def _solve_working_set(self, replies: list[Reply], goal: float) -> Change:
        working = Variables.joined([reply.offer for reply in replies if reply.offer is not None])
        X = stack_rows([reply.X for reply in replies])
        operator, support = self.products.operator(X), np.flatnonzero(working.beta)
        everyone, outputs = np.arange(len(working.row)), np.zeros(len(working.row))
        if len(support):
            current = Change(support, outputs[support], working.beta[support], X[support])
            outputs, _ = self.products.of(X, everyone, current, allowed_error=0.0)
        problem = DualProblems.of(
            everyone,
            working.residual + outputs,
            working.low,
            working.high,
            tol=goal,
            sums=(working.beta.sum(), 0.0),
            epsilon=self.problem.epsilon,
        )
        max_iter = self._steps_left if self.settings.max_iter >= 0 else -1
        settings = self.settings._replace(max_iter=max_iter, report=None)
        start = Start(working.beta.copy(), outputs.copy(), np.zeros(1))
        solved = solve(operator, problem, start, settings)

        step = solved.beta - working.beta
        slope = working.residual - self.level - (solved.outputs - outputs) / 2
        penalty = self.problem.epsilon * (np.abs(solved.beta) - np.abs(working.beta))
        self.gain += float(np.sum(slope * step - penalty))
        self.level = float(solved.multipliers[0, 0])
        self.steps += int(solved.steps[0])
        self.rounds += 1
        self.effort.rounds += 1
        self.stuck = solved.outcome[0] != Outcome.OPTIMAL or not step.any()
        if solved.outcome[0] == Outcome.STEP_LIMIT or self._steps_left <= 0:
            self.outcome = Outcome.STEP_LIMIT
        moved = np.flatnonzero(step)
        return Change(working.row[moved], working.beta[moved], solved.beta[moved], X[moved])

    def _log(self, change: Change) -> None:
        """Keep a move for the sleepers. Netting at times bounds the memory."""
        self.moves.append(change)
        if self._n_logged > 3 * len(self.moves[0].row):
            self.moves = [Change.net(self.moves)]

    @property
    def _n_logged(self) -> int:
        return sum(len(move.row) for move in self.moves)

    # ---- The loop around the rounds ----

    def _descend(self, goal: float) -> Steps:
        """Take rounds until the active variables meet the goal, or a sweep is due."""
        if self.gap <= goal or self.outcome:
            return
        n_admitted, first_round = self.surveys.n_active.sum(), self.rounds
        change, spent, least, idle, self.stuck = None, 0, np.inf, 0, False
        while True:
            replies = yield self._move(change)
            self._read(replies)
            least, idle = (self.gap, 0) if self.gap < 0.9 * least else (least, idle + 1)
            self.stuck |= idle > _PATIENCE * (1 + self.surveys.n_unsettled.sum() / WORKING_SET)
            spent += self.surveys.entries.sum()
            waking = (n_admitted - self.surveys.n_active.sum()) * self._n_logged
            due = self.rounds - first_round >= _LEAST_ROUNDS and spent > _RENT * waking > 0
            if self.gap <= goal or self.stuck or self.outcome or due:
                return
            change = self._solve_working_set(replies, max(_DEPTH * self.gap, goal / 2))
            self._log(change)

    def _sweep(self, share: float) -> Steps:
        change = Change.net(self.moves)
        self.model, self.moves = Change.net([self.model, change]), []
        model = self.model if share > self.share else None
        self.share = share
        self._read((yield Sweep(change, share, model, self.level, self.scale)))
        self._read_level()
        self.scale = self.scale or self.gap

    def _certify(self) -> Steps:
        sure = float(self.surveys.sure_rise.max()), float(self.surveys.sure_fall.min())
        self._read((yield Certify(self.model, self.level, *sure, slack=self.problem.tol)))
        self._read_level()

    def requests(self) -> Steps:
        tol = self.problem.tol
        n_stages = np.ceil(np.log(max(self.problem.size / WORKING_SET, 1)) / np.log(_GROWTH))
        for stage in range(int(n_stages), 0, -1):
            yield from self._sweep(_GROWTH**-stage)
            yield from self._descend(max(tol, _LOOSE * min(self.gap, self.scale)))
        yield from self._sweep(1.0)
        least, stalls, total_gain = np.inf, 0, 0.0
        while True:
            if self.gap <= tol or self.stuck or self.outcome:
                yield from self._certify()
                if self.gap <= tol:
                    self.outcome = Outcome.OPTIMAL
                    return
                total_gain += self.gain
                gained = self.gap < least / 2 or self.gain > _NO_GAIN * total_gain
                least, stalls, self.gain = min(least, self.gap), 0 if gained else stalls + 1, 0.0
                if stalls == _STALLS and not self.outcome:
                    self.outcome = Outcome.STALLED
                if self.outcome:
                    return
            yield from self._descend(_AIM * tol)
            yield from self._sweep(1.0)


def solve_partitioned(
    partitions: Partitions,
    problems: Sequence[Problem],
    products: Products,
    settings: Settings,
    effort: Effort,
    most_at_once: int = 1,
) -> Iterator[tuple[int, Solution]]:
    """Yield each problem's number and solution as it ends, and count the work in `effort`."""
    waiting = iter(enumerate(problems))
    running: dict[int, tuple[_Search, Steps]] = {}
    requests: dict[int, Request] = {}
    n_solved = 0
    while n_solved < len(problems):
        for number, problem in islice(waiting, most_at_once - len(running)):
            search = _Search(problem, products, settings, effort)
            running[number] = search, search.requests()
            requests[number] = next(running[number][1])
        replies = partitions.exchange(requests)
        effort.exchanges += 1
        requests, widest = {}, 0.0
        for number, (search, steps) in list(running.items()):
            began = time.perf_counter()
            try:
                requests[number] = steps.send([reply[number] for reply in replies])
            except StopIteration:
                del running[number]
                n_solved += 1
            effort.seconds_in_driver += time.perf_counter() - began
            widest = max(widest, search.distance)
            if number not in running:
                yield number, search.solution
        if settings.report:
            settings.report(n_solved, widest)
