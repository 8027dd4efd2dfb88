"""Dense products on threads that sleep when idle, for code that alternates with the C core.

After each call, OpenBLAS's threads spin for about 0.1 s, which halves the speed of the core's own.
Within `sleeping_threads`, BLAS runs on its caller's thread only, and `in_parts` spreads the work.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from svmcore._native import core
from svmcore._typing import Array

BYTE_COST = 4  # Operations of a large matrix product in the time that a byte takes from memory.
_LEAST_PART_COST = 3e7  # Repays waking a thread, which takes some 50 µs.

Result = TypeVar("Result")


class _Limit:
    """The limit on BLAS holds for the whole process, so the last user to leave lifts it."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.undo = contextlib.ExitStack()

    def start_afresh(self) -> None:
        """A forked child has none of its parent's other threads."""
        self.lock, self.users = threading.Lock(), 0
        self.undo.close()
        _executor.cache_clear()


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@functools.lru_cache(maxsize=1)
def _executor(n_workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_workers, thread_name_prefix="svmcore")


_limit = _Limit()
os.register_at_fork(after_in_child=_limit.start_afresh)


@contextlib.contextmanager
def sleeping_threads() -> Iterator[None]:
    """Hold BLAS to one thread. May nest, and may be entered from several threads."""
    with _limit.lock:
        if not _limit.users:
            _limit.undo.enter_context(_blas().limit(limits=1))
        _limit.users += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.users = max(_limit.users - 1, 0)
            if not _limit.users:
                _limit.undo.close()


def in_parts(work: Callable[[slice], Result], count: int, cost: float) -> list[Result]:
    """Return `work` of consecutive slices of ``range(count)``, one for each thread that pays.

    `cost` counts the operations of the whole. `work` must not call this function again.
    """
    n_parts = int(min(core.get_threads(), count, cost / _LEAST_PART_COST))
    if n_parts <= 1:
        return [work(slice(0, count))]
    parts = [slice(count * i // n_parts, count * (i + 1) // n_parts) for i in range(n_parts)]
    with sleeping_threads():
        others = [_executor(core.get_threads()).submit(work, part) for part in parts[1:]]
        return [work(parts[0]), *(other.result() for other in others)]


def _product_cost(long: Array, n_others: int) -> float:
    return long.size * (2.0 * n_others + long.itemsize * BYTE_COST)


def inner_products(A: Array, B: Array) -> Array:
    """Return A Bᵀ for matrices with long rows."""
    cost = _product_cost(B, len(A))
    return functools.reduce(np.add, in_parts(lambda p: A[:, p] @ B[:, p].T, A.shape[1], cost))


def combinations(weights: Array, B: Array, out: Array | None = None) -> Array:
    """Return ``weights @ B`` for a B with long rows."""
    result = np.empty((len(weights), B.shape[1])) if out is None else out
    cost = _product_cost(B, len(weights))
    in_parts(lambda p: np.matmul(weights, B[:, p], out=result[:, p]), B.shape[1], cost)
    return result
