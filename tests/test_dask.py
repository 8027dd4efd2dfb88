"""The Dask estimators on worker processes that listen on loopback only."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from unittest import mock

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from threadpoolctl import threadpool_info

import svmcore

distributed = pytest.importorskip("distributed")
pd = pytest.importorskip("pandas")

import dask  # noqa: E402
import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

from svmcore.dask import SVC, SVR, estimators, shards  # noqa: E402
from svmcore.dask.cluster import ClusterPartitions  # noqa: E402
from svmcore.solvers import decomposition  # noqa: E402

N = 3000


@pytest.fixture(scope="module")
def client():
    """Two workers, whose libraries would each take four threads if nothing held them back."""
    settings = {
        "distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": 4,
        "distributed.nanny.pre-spawn-environ.OPENBLAS_NUM_THREADS": 4,
    }
    where = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with (
        mock.patch.dict(os.environ),  # Dask leaves its workers' settings in this environment.
        dask.config.set(settings),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    """Let thousands of rows take the road that millions do."""
    monkeypatch.setattr(decomposition, "WORKING_SET", 1024)
    monkeypatch.setattr(estimators, "_MOST_OFFERED_VALUES", 24_000)  # two problems at a time
    monkeypatch.setattr(shards, "_LEAST_SHARD_COST", 1000)


def generated(n=N, d=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=n)


def lazy(values, rows=700):
    return da.from_array(values, chunks=(rows, *values.shape[1:]))


def assert_same_model(model, X, y, sample_weight=None):
    """The independent certificate holds, with the objective of the in-process fit."""
    local = getattr(svmcore, type(model).__name__)(**model.get_params()).fit(X, y, sample_weight)
    ours, theirs = (svmcore.certify(fit, X, y, sample_weight) for fit in (model, local))
    assert model.cluster_report_["rounds"] > 0
    assert model._gamma == pytest.approx(local._gamma, rel=1e-12)
    assert np.max(ours.kkt_gap) == pytest.approx(model.kkt_gap_, abs=1e-8)
    assert model.kkt_gap_ <= model.tol
    np.testing.assert_allclose(ours.dual_objective, theirs.dual_objective, rtol=1e-6)
    np.testing.assert_allclose(ours.primal_objective, theirs.primal_objective, rtol=1e-3)
    assert vars(model).keys() == vars(local).keys() | {"cluster_report_"}
    assert model.shape_fit_ == local.shape_fit_
    return local


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def tasks(client):
    return client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))


def at_exchange(monkeypatch, number, act):
    """Call `act` as the fit begins that exchange; return the list of exchanges so far."""
    exchange, seen = ClusterPartitions.exchange, []

    def counted(self, requests):
        seen.append(requests)
        if len(seen) == number:
            act()
        return exchange(self, requests)

    monkeypatch.setattr(ClusterPartitions, "exchange", counted)
    return seen


# ---- The same model ----


@pytest.mark.parametrize(
    "model",
    [SVC(), SVC(kernel="poly", coef0=1.0, gamma="auto"), SVR(epsilon=0.3), SVR(kernel="linear")],
    ids=repr,
)
def test_objective_equals_the_in_process_fit(client, model):
    X, y = generated()
    X = X + 1000 * (model.kernel != "poly")
    y = y > 0 if isinstance(model, SVC) else y + 1e6
    model = clone(model).fit(lazy(X), lazy(y))
    assert model.cluster_report_["shards"] == 2
    assert_same_model(model, X, y)
    np.testing.assert_array_equal(model.support_vectors_, X[model.support_])


def test_weighted_classes_in_sorted_and_empty_partitions_of_unknown_size(client):
    X, y = generated()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        label=np.array(["w", "x", "y", "z", "zero"])[np.digitize(y, [-1, 0, 1, 2.5])],
        weight=np.random.default_rng(1).integers(-1, 4, N),
    )
    frame.loc[frame.label == "zero", "weight"] = 0
    frame = frame.sort_values("label", ignore_index=True).reset_index()
    rows = dd.from_pandas(frame, npartitions=12)
    rows, frame = (f[~f["index"].between(500, 1100)] for f in (rows, frame))
    assert 0 in rows.map_partitions(len).compute().tolist()

    model = SVC(class_weight="balanced").fit(rows[list("abcd")], rows.label, rows.weight)
    local = assert_same_model(model, frame[list("abcd")], frame.label, frame.weight.clip(0))
    assert model.classes_.tolist() == ["w", "x", "y", "z"]
    assert model.feature_names_in_.tolist() == list("abcd")
    np.testing.assert_allclose(model.class_weight_, local.class_weight_)
    predicted = model.predict(rows[list("abcd")]).compute()
    np.testing.assert_array_equal(predicted, model.predict(frame[list("abcd")]))
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(rows[list("bacd")])


def test_rows_are_matched_by_position_in_any_partitioning(client):
    X, y = generated()
    weights = (np.arange(N) >= N // 2) * 2.0  # One whole shard weighs nothing.
    keep = X[:, 3] < 1.5
    unknown = da.from_array(X.astype(np.float32), chunks=(450, 3))[lazy(keep, 450)]
    model = SVR().fit(unknown, lazy(y[keep], 999), weights[keep])
    assert_same_model(model, X[keep].astype(np.float32), y[keep], weights[keep])


def test_shards_follow_the_threads_within_bounds_on_their_size(monkeypatch):
    monkeypatch.undo()
    assert shards._count_shards(10**7, 10**8, n_threads=128) == 128
    assert shards._count_shards(10**5, 10**6, n_threads=128) == 4
    assert shards._count_shards(10**7, 10**9, n_threads=2) == 16


def test_sparse_blocks(client):
    X, y = generated(d=30)
    X[np.abs(X) < 1.3] = 0
    model = SVC().fit(lazy(X).map_blocks(sparse.csr_array), y > 0)
    assert sparse.issparse(model.support_vectors_)
    assert_same_model(model, sparse.csr_array(X), y > 0)
    values = model.decision_function(lazy(X).map_blocks(sparse.csr_array)).compute()
    np.testing.assert_allclose(values, model.decision_function(X), atol=1e-10)


def test_tiny_targets_get_a_tolerance_to_match(client):
    X, y = generated()
    model = SVR(C=1e-8, epsilon=1e-9).fit(lazy(X), lazy(1e-8 * y))
    assert svmcore.certify(model, X, 1e-8 * y).kkt_gap <= 1e-3 * np.std(1e-8 * y)


def test_a_model_without_support_vectors(client):
    X, y = generated()
    model = SVR(epsilon=100).fit(lazy(X), lazy(y))
    assert model.support_vectors_.shape == (0, 4)
    np.testing.assert_allclose(model.predict(lazy(X)).compute(), (y.min() + y.max()) / 2)


def test_a_step_limit_warns(client, capsys):
    X, y = generated()
    with pytest.warns(ConvergenceWarning, match="max_iter=50"):
        model = SVC(max_iter=50, verbose=True).fit(lazy(X), y > 0)
    assert (model.fit_status_, model.n_iter_.tolist()) == (1, [50])
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("wrap", [lazy, np.asarray])
def test_data_within_one_working_set_or_in_memory_is_fitted_in_process(client, wrap):
    X, y = generated(900)
    model = SVC().fit(wrap(X), lazy(y > 0))
    np.testing.assert_array_equal(model.dual_coef_, svmcore.SVC().fit(X, y > 0).dual_coef_)


def test_a_fit_inside_a_task_does_not_block_its_worker(client):
    X, y = generated(900)
    fits = client.map(lambda C: SVC(C=C).fit(da.from_array(X, 300), y > 0).C, [1.0, 2.0])
    assert [fit.result(timeout=30) for fit in fits] == [1.0, 2.0]


# ---- The fitted model ----


def test_predictions_are_lazy_and_outlive_a_later_fit(client):
    X, y = generated(600)
    labels = np.digitize(y, [-1, 0, 1])
    model = SVC(decision_function_shape="ovo", probability=True).fit(X, labels)
    methods = model.predict, model.decision_function, model.predict_proba
    expected, results = [method(X) for method in methods], [m(lazy(X, 250)) for m in methods]
    assert model.score(lazy(X, 250), lazy(labels)) == np.mean(expected[0] == labels)
    model.fit(X, y > 0)
    for result, values in zip(results, expected, strict=True):
        assert isinstance(result, da.Array)
        assert (result.shape, result.dtype) == (values.shape, values.dtype)
        np.testing.assert_allclose(result.compute(), values, atol=1e-12)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(lazy(X[:, :3]))
    with pytest.raises(NotFittedError):
        SVR().predict(lazy(X))


def test_a_pickle_predicts_with_no_cluster_and_svmcore_alone_imports_no_dask(client, tmp_path):
    X, y = generated()
    model = SVR(epsilon=0.5).fit(lazy(X), lazy(y))
    np.testing.assert_allclose(svmcore.to_sklearn(model).predict(X), model.predict(X), atol=1e-10)
    (tmp_path / "saved").write_bytes(pickle.dumps((model, X, model.predict(X))))
    script = (
        "import pickle, sys, numpy, svmcore; assert 'dask' not in sys.modules; "
        "model, X, expected = pickle.load(open(sys.argv[1], 'rb')); "
        "assert isinstance(model, svmcore.SVR); "
        "numpy.testing.assert_equal(model.predict(X), expected)\n"
        "import dask.array\n"
        "try: model.fit(dask.array.from_array(X), expected)\n"
        "except ValueError as error: print(error)"
    )
    command = [sys.executable, "-c", script, tmp_path / "saved"]
    assert "Create a distributed.Client" in subprocess.check_output(command, text=True)


# ---- Bad input ----


def test_nan_names_its_partition_and_leaves_model_and_cluster_as_they_were(client):
    X, y = generated()
    model = SVC().fit(X[:100], y[:100] > 0)
    before = dict(vars(model))
    X[1500, 2] = np.nan
    with pytest.raises(ValueError, match=r"Partition 2 of X .* contains NaN") as caught:
        model.fit(lazy(X), y > 0)
    assert all(vars(model)[name] is value for name, value in before.items())
    wait_until(lambda: not tasks(client))
    assert caught.value.__traceback__ is not None


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda X, y: SVR().fit(X, y[1:]), "X has 3000 rows and y has 2999"),
        (lambda X, y: SVR().fit(X, None), "requires y to be passed"),
        (lambda X, y: SVR().fit(X[:, 0], y), "two-dimensional"),
        (lambda X, y: SVR().fit(X[:0], y[:0]), "no rows"),
        (lambda X, y: SVR().fit(X, da.where(y > 3, np.nan, y)), "y contains NaN"),
        (lambda X, y: SVR().fit(X, y, da.where(y > 3, np.inf, 1)), "sample_weight contains inf"),
        (
            lambda X, y: SVC().fit(X, dd.from_array(y).map({}, meta=(None, "string"))),
            "of y contains NaN",
        ),
        (lambda X, y: SVR().fit(X, y, X), "one-dimensional"),
        (lambda X, y: SVR().fit(X, y, 0.0), "zero or negative weights"),
        (lambda X, y: SVC().fit(X, y), "Unknown label type"),
        (lambda X, y: SVC().fit(X, y > 100), "got 1 class"),
        (lambda X, y: SVC(kernel="poly", degree=900, gamma=1).fit(X, y > 0), "Scale the data"),
        (lambda X, y: SVC(C=-1).fit(X, y > 0), "'C' parameter"),
        (lambda X, y: SVC(C=np.inf).fit(X, y > 0), "large finite C"),
        (lambda X, y: SVC(probability=True).fit(X, y > 0), "CalibratedClassifierCV"),
        (lambda X, y: SVC(kernel="precomputed").fit(X, y > 0), "Pass the features"),
        (lambda X, y: SVC(warm_start=True).fit(X, y > 0), "warm_start=True is not supported"),
    ],
)
def test_bad_input_gets_a_message(client, fit, message):
    with pytest.raises(ValueError, match=message):
        fit(*map(lazy, generated()))


# ---- Living on a cluster ----


def test_workers_do_not_oversubscribe_cores(client):
    driver = os.getpid()

    def threads():
        return {pool["internal_api"]: pool["num_threads"] for pool in threadpool_info()}

    def watchful_kernel(A, B):
        if os.getpid() != driver:
            worker = distributed.get_worker()
            worker.threads_seen = getattr(worker, "threads_seen", set()) | set(threads().values())
        return (A @ B.T / 4 + 1) ** 2

    X, y = generated(1500)
    model = SVC(kernel=watchful_kernel).fit(lazy(X), y > 0)
    assert model.score(lazy(X), y > 0) > 0.7
    assert svmcore.certify(model, X, y > 0).kkt_gap <= model.tol
    assert list(client.run(lambda dask_worker: dask_worker.threads_seen).values()) == [{1}, {1}]
    assert [pools["svmcore"] for pools in client.run(threads).values()] == [4, 4]


def test_ctrl_c_releases_the_clusters_memory_but_not_the_users_data(client, monkeypatch):
    X, y = generated()
    wait_until(lambda: not tasks(client))
    kept = lazy(X).persist()
    distributed.wait(kept)
    before, model = tasks(client), SVC()
    interrupt = threading.Timer(0.01, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    at_exchange(monkeypatch, 4, interrupt.start)
    # An interactive session keeps the traceback and its frames, as `caught` does.
    with pytest.raises(KeyboardInterrupt) as caught:
        model.fit(kept, y > 0)
    wait_until(lambda: tasks(client) == before)
    wait_until(
        lambda: (
            set().union(*client.run(lambda dask_worker: set(dask_worker.data)).values()) == before
        )
    )
    assert caught.value.__traceback__ is not None
    assert not hasattr(model, "support_")
    np.testing.assert_array_equal(kept.compute(), X)


def kill_a_worker(client):
    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)


def test_a_killed_worker_costs_time_and_nothing_else(client, monkeypatch):
    X, y = generated()
    undisturbed = SVC().fit(lazy(X), y > 0)
    exchanges = at_exchange(monkeypatch, 8, lambda: kill_a_worker(client))
    model = SVC().fit(lazy(X), y > 0)
    assert len(exchanges) > 8
    for name in ("support_", "dual_coef_", "intercept_", "kkt_gap_"):
        np.testing.assert_array_equal(getattr(model, name), getattr(undisturbed, name))
    client.wait_for_workers(2, timeout=60)


def test_rows_that_come_back_different_after_a_loss_stop_the_fit(client, monkeypatch):
    X, y = generated()
    unseeded = lazy(X).map_blocks(lambda block: np.random.default_rng().permutation(block))
    at_exchange(monkeypatch, 4, lambda: kill_a_worker(client))
    with pytest.raises(RuntimeError, match="came out different"):
        SVC().fit(unseeded, y > 0)
    client.wait_for_workers(2, timeout=60)
