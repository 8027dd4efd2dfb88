"""Data that several benchmarks share."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize


def text(n_rows, n_words=50_000, length=60):
    """Return unit rows of word counts that follow Zipf's law."""
    words = (n_words ** np.random.default_rng(0).random(n_rows * length)).astype(np.int32) - 1
    rows = np.arange(n_rows, dtype=np.int32).repeat(length)
    return normalize(sparse.csr_matrix((np.log(words + 2.0), (rows, words)), (n_rows, n_words)))
