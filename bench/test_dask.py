"""The cluster's speed target, and the figures behind the cost model of docs/dask.md."""

import contextlib
import os
import time
from unittest import mock

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import svmcore

distributed = pytest.importorskip("distributed")

import dask.array as da  # noqa: E402

from svmcore.dask import SVC  # noqa: E402
from svmcore.dask.cluster import ClusterPartitions, Traffic, open_session  # noqa: E402

N_ROWS = 1_000_000


@contextlib.contextmanager
def two_workers(threads_each):
    where = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with (
        mock.patch.dict(os.environ),  # Dask leaves its workers' settings in this environment.
        distributed.LocalCluster(n_workers=2, threads_per_worker=threads_each, **where) as cluster,
        distributed.Client(cluster) as client,
    ):
        SVC().fit(*problem(20_000))  # The workers import svmcore.
        yield client


def problem(n_rows):
    """Return rows on the workers, in two classes that a noisy saddle separates."""
    rng = da.random.default_rng(0)
    X = rng.normal(size=(n_rows, 8), chunks=(50_000, 8))
    y = X[:, 0] * X[:, 1] + X[:, 2] + 0.05 * rng.normal(size=n_rows, chunks=50_000) > 0
    X, y = X.persist(), y.persist()
    distributed.wait([X, y])
    return X, y


def test_two_workers_take_at_most_twice_the_time_of_two_threads(benchmark):
    with two_workers(1), threadpool_limits(2):
        X, y = problem(N_ROWS)
        model = benchmark.pedantic(SVC().fit, (X, y), rounds=1)
        X, y = X.compute(), y.compute()
    with threadpool_limits(2):
        began = time.perf_counter()
        local = svmcore.SVC().fit(X, y)
        in_process = time.perf_counter() - began
    report = model.cluster_report_ | {"n_support": len(model.support_), "in_process": in_process}
    report["driver_share"] = report["seconds_in_driver"] / report["seconds"]
    benchmark.extra_info.update(report)
    print(report)
    some = X[:10_000]
    np.testing.assert_allclose(
        model.decision_function(some), local.decision_function(some), atol=0.01
    )
    assert model.kkt_gap_ <= model.tol
    assert report["seconds"] <= 2 * in_process


@pytest.mark.parametrize("n_shards", [2, 16, 128])
def test_cost_of_an_exchange(benchmark, n_shards):
    """Time exchanges without a request, which leaves Dask's own cost."""
    with two_workers(n_shards // 2) as client, open_session() as session:
        workers = sorted(client.nthreads()) * (n_shards // 2)
        shards = [session.submit(np.ones, 2**18, near=worker) for worker in workers]
        partitions = ClusterPartitions(session, shards, Traffic())
        replies = benchmark.pedantic(partitions.exchange, ({},), rounds=10, warmup_rounds=1)
    assert replies == [{}] * n_shards
