"""One fit's use of a cluster: its futures, its tasks' threads, and its exchanges.

Every task is a pure function of the data and of messages that the scheduler keeps. Nothing is
scattered, so Dask can recompute whatever a lost worker held.
"""

# mypy: allow-untyped-calls
from __future__ import annotations

import contextlib
import functools
import operator
import pickle
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
from distributed import Client, Future, get_client, get_worker, worker_client
from threadpoolctl import ThreadpoolController

from svmcore.solvers.partition import Partition, Reply, Request, State, advance


class _OneThread:
    """Holds this process's pools to one thread for as long as any task runs.

    Dask gives each task one of a worker's threads, so more would oversubscribe the cores.
    """

    def __init__(self) -> None:
        self._lock, self._n_tasks = threading.Lock(), 0

    @functools.cached_property
    def _pools(self) -> Any:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if self._n_tasks == 0:
                self._limit = self._pools.limit(limits=1)
            self._n_tasks += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._n_tasks -= 1
            if self._n_tasks == 0:
                self._limit.restore_original_limits()


_one_thread = _OneThread()


def on_one_thread(function: Callable[..., Any], *args: Any) -> Any:
    with _one_thread:
        return function(*args)


class Session:
    """A client, and the futures that a fit has made with it."""

    def __init__(self, client: Client) -> None:
        self.client: Any = client
        self._futures: weakref.WeakSet[Future[Any]] = weakref.WeakSet()

    def _own(self, futures: list[Any]) -> list[Any]:
        self._futures.update(futures)
        return futures

    def compute(self, delayed: list[Any]) -> list[Any]:
        return self._own(self.client.compute(delayed, optimize_graph=False))

    def submit(self, function: Callable[..., Any], *args: Any, near: str | None = None) -> Any:
        """Start a task, on the worker `near` for as long as that lives."""
        place = {"workers": [near], "allow_other_workers": True} if near else {}
        # Dask advises scattering large arguments, but it could not recompute those.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self._own([self.client.submit(function, *args, pure=False, **place)])[0]

    def map(self, function: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
        return self._own(self.client.map(function, *columns, pure=False))

    def gather(self, function: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
        return self.client.gather(self.map(function, *columns))

    def release(self) -> None:
        for future in list(self._futures):
            future.release()


def _client() -> Any:
    with contextlib.suppress(ValueError):
        get_worker()
        return worker_client()  # A fit inside a task frees its thread for the tasks that it starts.
    try:
        return contextlib.nullcontext(get_client())
    except ValueError:
        raise ValueError(
            "Fitting on a Dask collection needs a cluster. Create a distributed.Client first, "
            "or pass X.compute() to fit in this process."
        ) from None


@contextlib.contextmanager
def open_session() -> Iterator[Session]:
    """Yield a session whose futures are released at the end, even if a traceback holds them."""
    with _client() as client:
        session = Session(client)
        try:
            yield session
        except KeyboardInterrupt as interrupt:
            # Futures that were being made when it came are known only to their frames.
            traceback.clear_frames(interrupt.__traceback__)
            raise
        finally:
            session.release()


class _Advanced(NamedTuple):
    states: dict[int, State]
    answer: bytes  # the replies, and the seconds that they took


def _advance(partition: Partition, last: _Advanced | None, message: bytes) -> _Advanced:
    began, states = time.perf_counter(), {} if last is None else last.states
    states, replies = on_one_thread(advance, partition, states, pickle.loads(message))
    return _Advanced(states, pickle.dumps((replies, time.perf_counter() - began), protocol=5))


@dataclass
class Traffic:
    bytes_sent: int = 0  # by the driver; every worker gets a copy
    bytes_received: int = 0
    seconds_in_workers: float = 0.0  # of the slowest partition in each exchange


class ClusterPartitions:
    """The `Partitions` of the outer decomposition, each a future with a chain of states."""

    def __init__(self, session: Session, partitions: list[Any], traffic: Traffic) -> None:
        self._session, self._partitions, self._traffic = session, partitions, traffic
        self._states: list[Any] = [None] * len(partitions)

    def exchange(self, requests: dict[int, Request]) -> list[dict[int, Reply]]:
        session, message = self._session, pickle.dumps(requests, protocol=5)
        copies = [session.submit(bytes, message)] * len(self._partitions)
        self._states = session.map(_advance, self._partitions, self._states, copies)
        answers = session.gather(operator.attrgetter("answer"), self._states)
        replies, seconds = zip(*map(pickle.loads, answers), strict=True)
        self._traffic.bytes_sent += len(message)
        self._traffic.bytes_received += sum(map(len, answers))
        self._traffic.seconds_in_workers += max(seconds)
        return list(replies)
