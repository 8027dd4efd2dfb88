"""From Dask collections to shards: equal runs of checked rows, one for each worker thread.

However the user's data is partitioned, a round then costs the scheduler a few tasks a thread and
gives every thread the same work. X, y and the weights are matched by position.
"""

# mypy: allow-untyped-calls
from __future__ import annotations

import zlib
from itertools import cycle, pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from dask.delayed import delayed
from distributed import wait
from scipy import sparse
from sklearn.utils.validation import _num_samples

from svmcore._typing import Array, Input, Matrix
from svmcore._validation import check_matrix
from svmcore._weights import check_weights
from svmcore.dask.cluster import Session
from svmcore.solvers.changes import stack_rows
from svmcore.solvers.dual import offsets_of

_ROW_COST = 13  # Beside its features, a row costs a kernel as much as this many more would.
_LEAST_SHARD_COST = 2**19  # Below it, one more shard costs the scheduler more than it saves.
_MOST_SHARD_VALUES = 2**26  # Dask moves, spills and recomputes a shard as a whole.


class Shard(NamedTuple):
    X: Matrix
    y: Array  # as the user gave it
    sample_weight: Array

    def checksum(self) -> int:
        X, y = self.X, self.y.astype(str) if self.y.dtype == object else self.y
        arrays = (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,)
        total = 0
        for array in (*arrays, y, self.sample_weight):
            total = zlib.crc32(np.ascontiguousarray(array).view(np.uint8).data, total)
        return total


class Shards(NamedTuple):
    futures: list[Any]
    offsets: Array  # shard k holds the rows offsets[k]:offsets[k + 1]


def whole_rows(X: Any) -> Any:
    """Return a Dask array or DataFrame whose blocks hold whole rows."""
    if getattr(X, "ndim", None) != 2:
        raise ValueError(
            "X must be a two-dimensional Dask array or a Dask DataFrame, with a row for each "
            f"sample; got {X!r}. For a single feature use X[:, None] or X.to_frame()."
        )
    return X.rechunk({1: -1}) if isinstance(X, da.Array) else X


def _delayed_blocks(collection: Any) -> list[Any]:
    # Unoptimised graphs share their tasks, so X and y see one and the same shuffle.
    blocks = collection.to_delayed(optimize_graph=False)
    return list(blocks.ravel()) if isinstance(blocks, np.ndarray) else blocks


def _checked_block(block: Input, number: int) -> Matrix:
    if _num_samples(block) == 0:
        return np.empty(0)
    try:
        return check_matrix(block)
    except ValueError as error:
        raise ValueError(f"Partition {number} of X cannot be used. {error}") from None


def _vector_block(block: Input, name: str, number: int) -> Array:
    if hasattr(block, "isna") and block.isna().any(axis=None):
        raise ValueError(f"Partition {number} of {name} contains NaN. Drop or fill those rows.")
    return np.asarray(block)


def _extent(block: Matrix) -> tuple[int, int]:
    return block.shape[0], block.size


def _rows(block: Matrix, start: int, stop: int) -> Matrix:
    return block[start:stop]


def _assemble(X: list[Matrix], y: list[Array], sample_weight: list[Array] | None = None) -> Shard:
    rows = stack_rows(X)
    weights = np.concatenate(sample_weight) if sample_weight else np.ones(rows.shape[0])
    # A shard may well weigh nothing, which the extra row hides from the check.
    weights = check_weights(np.append(weights, 1.0), len(weights) + 1)
    rows = rows if sparse.issparse(rows) else np.ascontiguousarray(rows)
    return Shard(rows, np.concatenate(y), weights[:-1])


class _Column:
    """X, y or the weights as consecutive blocks: futures, or one array of the driver's."""

    def __init__(self, session: Session, blocks: list[Any] | Array) -> None:
        self._session, self._blocks = session, blocks
        extents = session.gather(_extent, blocks) if isinstance(blocks, list) else [_extent(blocks)]
        lengths, sizes = np.transpose(extents)
        self._offsets, self.n_rows, self.size = offsets_of(lengths), lengths.sum(), sizes.sum()

    def pieces(self, start: int, stop: int) -> list[Any]:
        """Return the blocks of these rows. Those at the ends are cut where they lie."""
        if isinstance(self._blocks, np.ndarray):
            return [self._blocks[start:stop]]
        cuts, pieces = np.clip(self._offsets, start, stop), []
        for k in np.flatnonzero(np.diff(cuts)):
            first, last = (cuts[k : k + 2] - self._offsets[k]).tolist()
            block, whole = self._blocks[k], last - first == self._offsets[k + 1] - self._offsets[k]
            pieces.append(block if whole else self._session.submit(_rows, block, first, last))
        return pieces


def _columns(session: Session, X: Any, vectors: dict[str, Input]) -> list[_Column]:
    """Compute all collections in one graph, and check that they are equally long."""
    blocks = enumerate(_delayed_blocks(whole_rows(X)))
    lazy = {"X": [delayed(_checked_block)(block, number) for number, block in blocks]}
    for name, values in vectors.items():
        if is_dask_collection(values):
            values = whole_rows(values) if getattr(values, "ndim", 1) > 1 else values
            blocks = enumerate(_delayed_blocks(values))
            lazy[name] = [delayed(_vector_block)(block, name, number) for number, block in blocks]
    futures = iter(session.compute([block for blocks in lazy.values() for block in blocks]))
    columns = {name: _Column(session, [next(futures) for _ in lazy[name]]) for name in lazy}
    n_rows = columns["X"].n_rows
    for name, values in vectors.items():
        if name not in columns:
            array = np.full(n_rows, values) if np.ndim(values) == 0 else np.asarray(values)
            columns[name] = _Column(session, array)
        if columns[name].n_rows != n_rows:
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"X has {n_rows} rows and {name} has {columns[name].n_rows}."
            )
    if n_rows == 0:
        raise ValueError("X has no rows in any partition. A fit needs at least one.")
    return [columns[name] for name in ("X", *vectors)]


def _worker_threads(session: Session) -> list[str]:
    """Return each worker's address once for each of its threads, taking the workers in turn."""
    while not (threads := session.client.nthreads()):
        session.client.wait_for_workers(1)
    turns = range(max(threads.values()))
    return [worker for turn in turns for worker in sorted(threads) if turn < threads[worker]]


def _count_shards(n_rows: int, n_values: int, n_threads: int) -> int:
    each = 1 + n_values // (n_threads * _MOST_SHARD_VALUES)
    worthwhile = (n_values + _ROW_COST * n_rows) // _LEAST_SHARD_COST
    return max(1, min(each * n_threads, worthwhile, n_rows))


def make_shards(session: Session, X: Any, y: Input, sample_weight: Input) -> Shards:
    """Check X, and lay the rows out over the workers without bringing any to the driver."""
    if getattr(sample_weight, "ndim", 1) > 1:
        raise ValueError("sample_weight must be one-dimensional, with one weight for each row.")
    vectors = {"y": y} if sample_weight is None else {"y": y, "sample_weight": sample_weight}
    columns = _columns(session, X, vectors)
    n_rows, threads = int(columns[0].n_rows), _worker_threads(session)
    n_shards = _count_shards(n_rows, int(columns[0].size), len(threads))
    offsets = np.arange(n_shards + 1) * n_rows // n_shards
    pieces = [[column.pieces(*run) for column in columns] for run in pairwise(offsets.tolist())]
    wait(pieces)  # Idle workers would steal shards from one that is still cutting blocks.
    futures = [
        session.submit(_assemble, *parts, near=worker)
        for parts, worker in zip(pieces, cycle(threads))
    ]
    return Shards(futures, offsets)
