"""The engine against the machine's limits: the FMA peak, a second thread, ten times the rows."""

import json
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

import svmcore
from svmcore.kernels import Kernel, KernelOperator

# A process of its own, so that its peak memory is that of the fit.
SCALING = r"""
import json, re, sys, time
import numpy as np, svmcore
def peak():  # Unlike ru_maxrss, this does not inherit the parent's peak.
    return int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]) / 2**10
rng = np.random.default_rng(0)
X = rng.normal(size=(int(sys.argv[1]), 10))
y = X[:, 0] * X[:, 1] + X[:, 2] + 0.05 * rng.normal(size=len(X)) > 0
before, began = peak(), time.perf_counter()
model = svmcore.SVC().fit(X, y)
seconds = time.perf_counter() - began
print(json.dumps([seconds, len(X) * len(model.support_), peak() - before, X.nbytes / 2**20]))
"""


@pytest.fixture(scope="module")
def peak_program(tmp_path_factory):
    program, source = tmp_path_factory.mktemp("peak") / "peak", Path(__file__).parent / "fma_peak.c"
    flags = ["-O2", "-march=native", "-ffp-contract=fast"]
    subprocess.run(["cc", *flags, source, "-o", program], check=True)
    return program


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_features", [8, 64, 256, 784])
def test_apply_against_the_fma_peak(benchmark, peak_program, n_features, dtype):
    """Only the multiply-adds of the distances count; the exponential comes on top."""
    X = np.random.default_rng(0).normal(size=(3072, n_features))
    operator, ones = KernelOperator(Kernel("rbf", 1 / n_features), X), np.ones(len(X))
    with threadpool_limits(1, "svmcore"):
        benchmark.pedantic(lambda: operator.apply(ones, dtype=dtype), rounds=10, warmup_rounds=1)
    if benchmark.enabled:
        peak = float(subprocess.check_output(peak_program)) * 4 / np.dtype(dtype).itemsize
        rate = len(X) ** 2 / benchmark.stats.stats.min
        share = rate * n_features / peak
        benchmark.extra_info.update({"G entries/s": rate / 1e9, "share of peak": share})
        assert n_features < 64 or share > 0.6  # The aim is 0.8; a shared machine is noisy.


def test_second_thread(benchmark):
    X, y = make_classification(100_000, 20, n_informative=8, flip_y=0.05, random_state=0)
    with threadpool_limits(2, "svmcore"):
        benchmark.pedantic(lambda: svmcore.SVC().fit(X, y), rounds=5)
    if benchmark.enabled:
        with threadpool_limits(1, "svmcore"):
            alone = min(timeit.repeat(lambda: svmcore.SVC().fit(X, y), number=1, repeat=3))
        benchmark.extra_info["gain"] = gain = alone / benchmark.stats.stats.min
        assert gain > 1.5  # The aim is 1.8.


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ten_times_the_rows(benchmark):
    def fit(n_rows):
        return json.loads(subprocess.check_output([sys.executable, "-c", SCALING, str(n_rows)]))

    runs = {"100,000": fit(100_000), "1,000,000": benchmark.pedantic(fit, (1_000_000,), rounds=1)}
    for rows, (seconds, entries, megabytes, size_of_X) in runs.items():
        figures = {"s": seconds, "ns an entry": 1e9 * seconds / entries, "MB": megabytes}
        benchmark.extra_info.update({f"{rows} rows: {name}": x for name, x in figures.items()})
        assert megabytes <= 200 + 3 * size_of_X + 100
    per_entry = [seconds / entries for seconds, entries, *_ in runs.values()]
    assert per_entry[1] <= 1.5 * per_entry[0]
