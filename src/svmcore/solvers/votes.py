"""Sums of the ballots that a query's neighbours cast, with the weights of neighbors.py."""

from __future__ import annotations

import functools

import numpy as np
from scipy import sparse

from svmcore._typing import Array, Matrix
from svmcore.kernels.pairwise import dense
from svmcore.kernels.sources import blocks, in_batches
from svmcore.solvers.neighbors import NeighborIndex, Neighbors, Summands, gaussian_weights


def neighbor_weights(found: Neighbors, k: int, gamma: float, weights: Array) -> Matrix:
    """Return the sparse matrix of each query's weights on its k nearest rows.

    `found` may hold more than k. A row of weight w > 1 stands for w copies, and takes as many of
    the k places.
    """
    index = found.rows[:, :k]
    shares = gaussian_weights(found.squared[:, :k], gamma, least=found.squared[:, :1])
    own = weights[index]
    if own.max() > 1:
        places = np.maximum(own, 1)
        taken = np.zeros_like(places)
        np.cumsum(places[:, :-1], axis=1, out=taken[:, 1:])
        own = own * np.clip((k - taken) / places, 0, 1)
    shares *= own
    starts = np.arange(0, index.size + 1, index.shape[1])
    return sparse.csr_array((shares.ravel(), index.ravel(), starts), (len(index), len(weights)))


class Voters:
    """Rows that cast weighted ballots, a dense or sparse row of numbers each."""

    def __init__(self, X: Matrix, ballots: Matrix, weights: Array) -> None:
        self.index, self._ballots, self._weights = NeighborIndex(X), ballots, weights

    @functools.cached_property
    def _weighted(self) -> Summands:
        return Summands(sparse.diags_array(self._weights) @ self._ballots)

    def count(self, found: Neighbors, k: int, gamma: float) -> Array:
        """Return the sum of ballots over the first k of each query's neighbours."""
        return dense(neighbor_weights(found, k, gamma, self._weights) @ self._ballots)

    def votes(self, Z: Matrix, k: int | None, gamma: float) -> Array:
        """Return the sum of ballots over each query's k nearest rows; None means all."""
        index, fill = self.index, self.index.fill_of(Z)
        if k is None:
            return in_batches(lambda B: index.gaussian_sums(B, gamma, self._weighted), Z, fill)
        parts = blocks(Z.shape[0], 16 + min(k, len(self._weights)) + fill)
        return np.concatenate([self.count(index.nearest(Z[p], k), k, gamma) for p in parts])

    def many_votes(self, Z: Matrix, settings: list[tuple[int | None, float]]) -> list[Array]:
        """Return `votes` for each k and gamma, from one search for the largest k."""
        sizes = {k for k, _ in settings if k is not None}
        parts: list[list[Array]] = [[] for _ in settings]
        most = min(max(sizes, default=0), len(self._weights))
        for part in blocks(Z.shape[0], 16 + most + self.index.fill_of(Z)) if sizes else ():
            found = self.index.nearest(Z[part], most)
            for size in sizes:
                own = self._first(found, Z[part], size)
                for (k, gamma), counts in zip(settings, parts, strict=True):
                    if k == size:
                        counts.append(self.count(own, size, gamma))
        return [
            np.concatenate(counts) if counts else self.votes(Z, None, gamma)
            for (_, gamma), counts in zip(settings, parts, strict=True)
        ]

    def _first(self, found: Neighbors, Z: Matrix, k: int) -> Neighbors:
        """Return the first k neighbours. A tree breaks a tie for the last place anew for each k."""
        if k >= found.rows.shape[1]:
            return found
        squared, rows = found.squared[:, :k].copy(), found.rows[:, :k].copy()
        tied = np.flatnonzero(found.squared[:, k] == squared[:, -1])
        if len(tied):
            squared[tied], rows[tied] = self.index.nearest(Z[tied], k)
        return Neighbors(squared, rows)
