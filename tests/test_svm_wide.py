"""Problems for which the solver computes half of K and mirrors it."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

import svmcore
from svmcore.kernels import Kernel, KernelOperator
from svmcore.solvers import smo as smo_module
from svmcore.solvers.dual import DualProblems, Outcome, Start
from svmcore.solvers.smo import Settings, smo


def noise(layout):
    rng = np.random.default_rng(0)
    if layout == "text":
        X = sparse.random(701, 5000, density=0.02, random_state=rng, format="csr")
    else:
        X = rng.normal(size={"square": (701, 300), "few rows": (101, 900)}[layout])
    return X, rng.integers(2, size=X.shape[0]) * 2.0 - 1


@pytest.mark.parametrize("layout", ["square", "text"])
def test_most_columns_cost_less_than_a_pass(instruction_set, layout):
    X, y = noise(layout)
    operator = KernelOperator(Kernel("rbf", 1 / 300), X)
    problem = DualProblems.of(np.arange(701), y, np.minimum(y, 0), np.maximum(y, 0), tol=1e-3)
    found = smo(operator, problem, Start.at(problem), np.array([10**6]), Settings())
    assert found.entries[0] < 0.9 * 701 * np.count_nonzero(found.beta)
    assert_allclose(found.outputs, operator.block() @ found.beta, atol=1e-4)


@pytest.mark.parametrize("signed", [False, True])
def test_error_bounds_hold_on_uncached_text(signed):
    rng = np.random.default_rng(0)
    words = (5000 ** rng.random((1500, 12))).astype(int)  # Zipf's law
    values = rng.normal(size=words.shape) if signed else rng.random(words.shape)
    entries = values.ravel(), (np.repeat(np.arange(1500), 12), words.ravel())
    X, y = normalize(sparse.csr_array(entries)), rng.integers(2, size=1500) * 2.0 - 1
    problem = DualProblems.of(np.arange(1500), y, np.minimum(y, 0), np.maximum(y, 0), tol=1e-3)
    operator = KernelOperator(Kernel("rbf", 1.0), X)
    found = smo(operator, problem, Start.at(problem), np.array([10**6]), Settings(cache_size=0.1))
    error = np.abs(found.outputs - rbf_kernel(X, gamma=1.0) @ found.beta).max()
    # Were every kernel value 1, the bound would exceed three roundoffs for each term.
    assert 2 * error < found.rounding[0] < 3 * 2.0**-24 * np.abs(found.beta).sum()


@pytest.mark.parametrize("layout", ["square", "text", "few rows"])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("name", ["SVC", "NuSVR"])
def test_agrees_with_scikit_learn(name, kernel, layout):
    X, y = noise(layout)
    params = {"kernel": kernel, "tol": 1e-6, "C": 0.001 if kernel == "linear" else 1.0}
    ours, theirs = (getattr(library, name)(**params).fit(X, y) for library in (svmcore, svm))
    method = "decision_function" if name == "SVC" else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-4)
    assert svmcore.certify(ours, X, y).kkt_gap <= 1e-6


@pytest.mark.parametrize("layout", ["square", "text", "few rows"])
def test_threads_do_not_change_the_model(layout):
    fits = []
    for threads in (1, 3):
        with threadpool_limits(threads, "svmcore"):
            fits.append(svmcore.SVC().fit(*noise(layout)))
    assert_array_equal(*(sparse.csr_array(fit.dual_coef_).toarray() for fit in fits))


def test_nusvr_reads_a_table_from_one_feature_for_two_rows(monkeypatch):
    X, y = (part[:500] for part in noise("square"))
    built, table = [], smo_module._table
    monkeypatch.setattr(smo_module, "_table", lambda operator: built.append(1) or table(operator))
    ours, theirs = (library.NuSVR(tol=1e-6).fit(X, y) for library in (svmcore, svm))
    assert built == [1]
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)
    assert svmcore.certify(ours, X, y).kkt_gap <= 1e-6


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("offset", "cache_size"), [(0, 200), (1e4, 200), (1e4, 0.05)])
def test_many_small_classes_agree_with_scikit_learn(kernel, offset, cache_size):
    rng, y = np.random.default_rng(0), np.arange(120) % 40
    X = np.float32(rng.normal(size=(40, 150))[y] + rng.normal(size=(120, 150)) + offset)
    plain = X.astype(float) - offset
    params = {"kernel": kernel, "tol": 1e-7, "decision_function_shape": "ovo"}
    model = svmcore.SVC(**params, cache_size=cache_size).fit(X, y)
    expected = svm.SVC(**params).fit(plain, y).decision_function(plain)
    assert_allclose(model.decision_function(X), expected, atol=1e-5)
    assert np.max(svmcore.certify(model, X, y).kkt_gap) <= 1e-7
    if kernel == "linear":
        assert_allclose(X @ model.coef_.T + model.intercept_, expected, atol=1e-5)


def test_groups_of_small_classes_share_tables_that_fit_the_cache(monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(200, 150)), np.arange(200) % 40
    whole = svmcore.SVC(tol=1e-8, probability=True, random_state=0).fit(X, y)
    sizes, block = [], KernelOperator.symmetric_block
    monkeypatch.setattr(
        KernelOperator, "symmetric_block", lambda *a: sizes.append(len(a[1])) or block(*a)
    )
    grouped = svmcore.SVC(tol=1e-8, probability=True, random_state=0, cache_size=0.11).fit(X, y)
    assert set(sizes) == {50, 100}
    assert_allclose(grouped.predict_proba(X), whole.predict_proba(X), atol=1e-5)


def test_a_linear_model_of_many_classes_holds_no_weights_for_its_pairs():
    X, y = np.random.default_rng(0).normal(size=(200, 700)), np.arange(200) % 100
    tracemalloc.start()
    try:
        predicted = svmcore.SVC(kernel="linear").fit(X, y).predict(X[:5])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(predicted, y[:5])
    assert peak < 8 * 4950 * 700 / 3


def test_calibration_reads_the_table_of_the_fit(monkeypatch):
    X = np.random.default_rng(0).normal(size=(200, 900))
    built, block = [], KernelOperator.symmetric_block
    monkeypatch.setattr(KernelOperator, "symmetric_block", lambda *a: built.append(1) or block(*a))
    svmcore.SVC(probability=True).fit(X, np.arange(200) % 2)
    assert built == [1]


def test_equal_long_rows_fill_up_in_order():
    X, y = noise("few rows")
    copies = svmcore.SVC(C=100).fit(np.repeat(X, 2, axis=0), np.repeat(y, 2))
    assert_array_equal(copies.support_, 2 * svmcore.SVC(C=200).fit(X, y).support_)


def test_few_long_rows_give_one_model_dense_or_sparse():
    X, y = noise("few rows")
    dense, compressed = (
        svmcore.SVC().fit(form(X[:60]), y[:60]) for form in (np.asarray, sparse.csr_array)
    )
    assert_allclose(compressed.dual_coef_.toarray(), dense.dual_coef_, rtol=1e-9)


def test_indefinite_kernel_with_a_tiny_diagonal_is_certified():
    X = normalize(np.random.default_rng(0).normal(size=(300, 1200)))
    model = svmcore.SVC(kernel="sigmoid", gamma=1, coef0=-0.9999, tol=1e-8).fit(X, X[:, 0] > 0)
    assert svmcore.certify(model, X, X[:, 0] > 0).kkt_gap <= 1e-8


@pytest.mark.parametrize("layout", ["dense", "sparse", "pixels", "binary"])
def test_many_free_vectors_are_certified_from_half_of_their_block(instruction_set, layout):
    rng, n = np.random.default_rng(0), 1201
    X = rng.normal(size=(n, 60)) if layout == "dense" else rng.integers(256, size=(n, 60)) / 255
    if layout in ("sparse", "binary"):
        X = (rng.random(X.shape) < 0.1) * (X if layout == "sparse" else 1.0)
    y, gamma = rng.integers(2, size=n) * 2.0 - 1, 2 / X.var(axis=0).sum()
    low, high = np.minimum(100 * y, 0), np.maximum(100 * y, 0)
    problem = DualProblems.of(np.arange(n), y, low, high, tol=1e-4)
    operator = KernelOperator(Kernel("rbf", gamma), X)
    beta = smo(operator, problem, Start.at(problem), np.array([10**6]), Settings()).beta
    support, exact = beta != 0, rbf_kernel(X, gamma=gamma) @ beta
    rounded = Start(beta, exact + 1e-6 * rng.random(n), np.array([1e-3]))
    found = smo(operator, problem, rounded, np.array([0]), Settings())
    assert found.outcome[0] == Outcome.OPTIMAL
    assert found.entries[0] < 0.55 * support.sum() ** 2
    assert_allclose(found.outputs[support], exact[support], rtol=0, atol=1e-11)
