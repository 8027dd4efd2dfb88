"""Dense products on threads that sleep when idle, for code that alternates with the C core.

After each call, OpenBLAS's threads spin for about 0.1 s, which halves the speed of the core's own.
Within `sleeping_threads`, BLAS runs on its caller's thread only, and `in_parts` spreads the work.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from svmcore._native import core
from svmcore._typing import Array, Matrix

BYTE_COST = 4  # Operations of a large matrix product in the time that a byte takes from memory.
_GATHER_COST = 300  # Fetching a row of a matrix from a place that is hard to foresee.
_LEAST_PART_COST = 3e7  # Repays waking a thread, which takes some 50 µs.
_TILE_ENTRIES, _TILE_WIDTH = 2**16, 128  # Such a tile is transposed within the L2 cache.

Result = TypeVar("Result")

# The limit on BLAS may be process-wide, so one thread at a time sets it, and that one lifts it.
_owner = threading.RLock()
_here = threading.local()  # Its `alone` tells whether BLAS is held to this thread.


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@functools.lru_cache(maxsize=1)
def _executor(n_workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_workers, thread_name_prefix="svmcore")


def _forget_other_threads() -> None:
    global _owner
    _owner = threading.RLock()
    _executor.cache_clear()


os.register_at_fork(after_in_child=_forget_other_threads)


@contextlib.contextmanager
def _blas_alone() -> Iterator[None]:
    before, _here.alone = getattr(_here, "alone", False), True
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _here.alone = before


@contextlib.contextmanager
def sleeping_threads() -> Iterator[bool]:
    """Hold BLAS to one thread, unless another thread is doing so; yield whether this one is."""
    owner = _owner
    if not owner.acquire(blocking=False):
        yield False
        return
    try:
        with _blas_alone():
            yield True
    finally:
        owner.release()


def submit(executor: Executor, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Run the function on the executor; or here, in a thread that has outlived the main one."""
    try:
        return executor.submit(function, *arguments)
    except RuntimeError as error:
        if "interpreter shutdown" not in str(error):
            raise
    future: Future[Result] = Future()
    try:
        future.set_result(function(*arguments))
    except Exception as error:
        future.set_exception(error)
    return future


def _alone(work: Callable[[slice], Result], part: slice) -> Result:
    with _blas_alone():  # MKL and OpenMP builds keep a limit for each thread.
        return work(part)


def in_parts(work: Callable[[slice], Result], count: int, cost: float) -> list[Result]:
    """Return `work` of consecutive slices of ``range(count)``, one for each thread that pays.

    `cost` counts the operations of the whole.
    """
    n_parts = int(min(core.get_threads(), count, cost / _LEAST_PART_COST))
    if n_parts <= 1:
        return [work(slice(0, count))]
    with sleeping_threads() as in_charge:
        n_parts = n_parts if in_charge else 1
        parts = [slice(count * i // n_parts, count * (i + 1) // n_parts) for i in range(n_parts)]
        others = [submit(_executor(core.get_threads()), _alone, work, part) for part in parts[1:]]
        try:
            return [work(parts[0]), *(other.result() for other in others)]
        finally:
            wait(others)


def without_subnormals(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function that may take subnormal numbers as zero.

    A narrow kernel's values make many, and each costs some processors a hundred cycles.
    """
    # A thread that BLAS started meanwhile would inherit the mode for good.
    alone = getattr(_here, "alone", False)
    return core.without_subnormals(function, *arguments) if alone else function(*arguments)


def products_in_parts(work: Callable[[slice], Result], count: int, cost: float) -> list[Result]:
    """Return `in_parts` of products, which may take subnormal numbers as zero."""
    return in_parts(functools.partial(without_subnormals, work), count, cost)


def row_major(X: Matrix) -> Matrix:
    """Return a large column-major array, as a DataFrame holds, by rows; anything else as it is."""
    if not isinstance(X, np.ndarray) or X.size <= _TILE_ENTRIES or not np.isfortran(X):
        return X
    result, height = np.empty(X.shape, X.dtype), _TILE_ENTRIES // min(X.shape[1], _TILE_WIDTH)

    def copy(part: slice) -> None:
        source, target = X[part], result[part]
        for i, j in itertools.product(
            range(0, len(source), height), range(0, X.shape[1], _TILE_WIDTH)
        ):
            tile = slice(i, i + height), slice(j, j + _TILE_WIDTH)
            target[tile] = source[tile]

    in_parts(copy, len(X), 2 * BYTE_COST * X.nbytes)
    return result


def _product_cost(long: Array, n_others: int) -> float:
    return long.size * (2.0 * n_others + long.itemsize * BYTE_COST)


def inner_products(A: Array, B: Array) -> Array:
    """Return A Bᵀ for matrices with long rows."""
    cost = _product_cost(B, len(A))
    parts = products_in_parts(lambda p: A[:, p] @ B[:, p].T, A.shape[1], cost)
    return functools.reduce(np.add, parts)


def combinations(weights: Array, B: Array, out: Array | None = None) -> Array:
    """Return ``weights @ B`` for a B with long rows."""
    result = np.empty((len(weights), B.shape[1]), B.dtype) if out is None else out
    cost = _product_cost(B, len(weights))
    products_in_parts(lambda p: np.matmul(weights, B[:, p], out=result[:, p]), B.shape[1], cost)
    return result


def sparse_product(X: Matrix, B: Array) -> Array:
    """Return ``X @ B`` for a CSR matrix X."""

    def multiply(rows: slice) -> Array:
        if rows.stop - rows.start == X.shape[0]:
            return X @ B
        # Slicing X, and even SciPy's constructor, would copy the entries.
        starts = X.indptr[rows.start : rows.stop + 1]
        part, own = sparse.csr_array((len(starts) - 1, X.shape[1])), slice(starts[0], starts[-1])
        part.data, part.indices, part.indptr = X.data[own], X.indices[own], starts - starts[0]
        return part @ B

    B = np.ascontiguousarray(B)
    parts = in_parts(multiply, X.shape[0], X.nnz * (_GATHER_COST + 8.0 * B.shape[1]))
    return parts[0] if len(parts) == 1 else np.vstack(parts)
