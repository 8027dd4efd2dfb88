"""Signals, memory, threads, processes and progress."""

import _thread
import multiprocessing
import os
import re
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from svm_cases import each_estimator, make_data, make_sparse_data
from threadpoolctl import threadpool_info, threadpool_limits

from svmcore import SVC, SVR, show_config
from svmcore._native import core

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def run_python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=60
    )


def seconds_to_stop(call, after=0.3):
    sent = []

    def interrupt():
        sent.append(time.monotonic())
        _thread.interrupt_main()

    timer = threading.Timer(after, interrupt)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.cancel()
    return time.monotonic() - sent[0]


@pytest.mark.parametrize("kind", ["binary", "many classes", "sparse", "linear"])
def test_ctrl_c_stops_a_fit_and_keeps_the_old_model(kind):
    if kind == "sparse":
        X, y = make_sparse_data(SVC, 60_000, 20_000, 40)
    else:
        X, y = make_data(SVC, 60_000, 60, n_classes=9 if kind == "many classes" else 2, noise=3.0)
    model = SVC(kernel="linear" if kind == "linear" else "rbf", probability=True)
    expected = model.fit(X[:200], y[:200]).predict(X[:100])
    assert seconds_to_stop(lambda: model.set_params(C=1000.0).fit(X, y)) < 1
    assert_array_equal(model.predict(X[:100]), expected)


def test_ctrl_c_stops_a_prediction():
    X, y = make_data(SVR, 60_000, 1)
    model = SVR(C=1e-6, epsilon=0.0).fit(X, y)
    assert seconds_to_stop(lambda: model.predict(np.zeros((4_000_000, 1)))) < 1
    assert np.isfinite(model.predict(X[:10])).all()


@on_linux
def test_failed_allocation_is_a_memory_error():
    result = run_python("""
        import resource
        import numpy as np
        from svmcore import SVC

        X = np.random.default_rng(0).normal(size=(20_000, 200))
        y = X[:, 0] > 0
        model = SVC(cache_size=4000).fit(X[:2000], y[:2000])
        expected = model.predict(X[:100])
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 50 * 2**20, resource.RLIM_INFINITY))
        try:
            model.fit(X, y)
        except MemoryError as error:
            print(error, (model.predict(X[:100]) == expected).all())
    """)
    assert re.fullmatch(r"svmcore ran out of memory.*True\n", result.stdout), result.stderr


def test_a_thread_that_outlives_the_main_one_can_still_work():
    code = """
        import threading
        import numpy as np
        from svmcore import SVC, PathSearchCV

        def work():
            threading.main_thread().join()
            X, y = np.repeat(np.eye(3), 10, axis=0), np.arange(30) // 10
            search = PathSearchCV(SVC(probability=True), {"C": [1, 10]}).fit(X, y)
            print(search.predict_proba(np.tile(X, (3000, 1))).argmax(axis=1).mean())

        threading.Thread(target=work).start()
    """
    result = run_python(code, OMP_NUM_THREADS="2")
    assert result.stdout == "1.0\n", result.stderr


@on_linux
def test_cache_stays_within_cache_size():
    result = run_python("""
        import re
        import numpy as np
        from svmcore import SVC

        def peak():
            with open("/proc/self/status") as file:
                return int(re.search(r"VmHWM:\\s*(\\d+)", file.read())[1]) / 1024

        X = np.random.default_rng(0).normal(size=(6000, 100))
        y = X[:, 0] > 0
        SVC(cache_size=1e6).fit(X[:300], y[:300])
        before = peak()
        SVC(cache_size=5).fit(X, y)
        print(peak() - before)
    """)
    assert float(result.stdout) < 40, result.stderr  # The whole matrix has 137 MB in float32.


def fit_and_decide(seed=0):
    X, y = make_data(SVC, 1200, 10, seed=seed)
    return SVC(probability=True, random_state=0).fit(X, y).predict_proba(X[:200])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_after_fork_even_while_another_thread_fits():
    expected = fit_and_decide()
    with threadpool_limits(3, "svmcore"), ThreadPoolExecutor(1) as background:
        X, y = make_data(SVR, 10_000, 10)
        running = background.submit(SVR(C=10).fit, X, y)
        time.sleep(0.05)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_array_equal(pool.apply_async(fit_and_decide).get(timeout=60), expected)
        assert running.result().fit_status_ == 0


def test_fits_in_many_threads_equal_fits_alone():
    expected = [fit_and_decide(seed) for seed in range(3)]
    with ThreadPoolExecutor(6) as pool:
        assert_array_equal(list(pool.map(fit_and_decide, [0, 1, 2] * 4)), expected * 4)


@pytest.mark.parametrize("layout", ["dense", "float32", "sparse"])
def test_many_threads_predict_with_one_model(layout):
    X, y = make_sparse_data(SVC, 800, 3000, 20) if layout == "sparse" else make_data(SVC, 800)
    X = X.astype(np.float32) if layout == "float32" else X
    parts = [X[start : start + 1 + start % 300] for start in range(0, 800, 7)]
    model = SVC().fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(model.decision_function, parts))
    for part, values in zip(parts, found, strict=True):
        assert_array_equal(values, model.decision_function(part))


def test_parallel_search_gives_each_worker_its_share_of_the_cores():
    def threads_in_worker(model, X, y):
        from svmcore._native import core

        return core.get_threads()

    X, y = make_data(SVC, 600)
    scoring = {"accuracy": "accuracy", "threads": threads_in_worker}
    results = [
        GridSearchCV(SVC(), {"C": [1, 4]}, scoring=scoring, refit=False, n_jobs=n_jobs)
        .fit(X, y)
        .cv_results_
        for n_jobs in (1, -1)
    ]
    assert_array_equal(results[0]["mean_test_accuracy"], results[1]["mean_test_accuracy"])
    if joblib.cpu_count() > 1 and "OMP_NUM_THREADS" not in os.environ:
        assert_array_equal(results[1]["mean_test_threads"], 1)


def test_threadpoolctl_governs_the_pool():
    before = core.get_threads()
    with threadpool_limits(1):
        (pool,) = [pool for pool in threadpool_info() if pool["user_api"] == "svmcore"]
        assert pool["num_threads"] == core.get_threads() == 1
    assert core.get_threads() == before


def test_show_config_names_what_is_in_use(instruction_set, capsys):
    with threadpool_limits(3, "svmcore"):
        show_config()
    assert re.search(
        rf"instruction set: +{instruction_set}\nthreads: +3\n", capsys.readouterr().out
    )


def test_environment_chooses_threads_and_instruction_set():
    code = "import svmcore; svmcore.show_config()"
    shown = run_python(code, OMP_NUM_THREADS="7,2", SVMCORE_ISA=" Baseline").stdout
    assert re.search(r"instruction set: +baseline\nthreads: +7\n", shown)
    assert "SVMCORE_ISA='mmx' is not one of" in run_python(code, SVMCORE_ISA="mmx").stderr


@each_estimator
def test_verbose_shows_a_bar_that_ends_full(Model, capfd):
    X, y = make_data(Model)
    Model().fit(X, y)
    assert capfd.readouterr() == ("", "")
    Model(verbose=True).fit(X, y)
    assert re.search(rf"{Model.__name__}: 100%.*gap [\d.e-]+ x tol", capfd.readouterr().err)


def test_bar_follows_the_gap_during_a_fit(capsys):
    X, y = make_data(SVC, 4000, n_classes=2, noise=1.0)

    def slow_kernel(A, B):
        time.sleep(0.002)
        return np.exp(A @ B.T / 10)

    SVC(kernel=slow_kernel, verbose=True).fit(X, y)
    gaps = [float(gap) for gap in re.findall(r"gap (\S+) x tol", capsys.readouterr().err)]
    assert max(gaps) > 1 >= gaps[-1]
