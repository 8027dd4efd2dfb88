"""Lazy predictions: one copy of the model in the graph, applied to each block of rows."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import delayed
from sklearn.utils.validation import check_is_fitted, validate_data

from svmcore._typing import Array, Input
from svmcore.dask.cluster import on_one_thread
from svmcore.dask.shards import whole_rows
from svmcore.svm.fitted import FittedSVM


def _block_decisions(block: Input, decide: Callable[[Input], Array], empty: Array) -> Array:
    return on_one_thread(decide, block) if block.shape[0] else empty


def lazy_decisions(model: FittedSVM, X: Any, finish: Callable[[Array], Array]) -> Any:
    """Return ``model._decide(X, finish)`` as a Dask array. A later fit does not change it."""
    check_is_fitted(model, "support_")
    X = whole_rows(X)
    if hasattr(X, "columns"):
        validate_data(model, X._meta, reset=False, skip_check_array=True)
        X = X.to_dask_array()
    elif not np.isnan(X.shape[1]):
        validate_data(model, np.empty((0, X.shape[1])), reset=False, skip_check_array=True)
    model, finish = copy.deepcopy((model, finish))  # Together, for `finish` may be its method.
    model.__dict__.pop("feature_names_in_", None)
    empty = finish(np.zeros((1, model._n_problems)))[:0]
    decide = delayed(partial(FittedSVM._decide, model, finish=finish), traverse=False)
    shape = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
    return X.map_blocks(_block_decisions, decide, empty=empty, meta=empty, **shape)
