"""Precomputed kernel matrices and kernel functions."""

import threading
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_predict
from svm_cases import (
    assert_certified,
    assert_same_function,
    each_estimator,
    make_data,
    make_sparse_data,
    outputs,
    rbf,
)

from svmcore import SVC, SVR, NuSVC

LARGE = 2100  # More rows than a kernel function is given at once.


class Recorder:
    def __init__(self):
        self.shapes, self.threads = [], set()

    def __call__(self, A, B):
        self.shapes.append((len(A), len(B)))
        self.threads.add(threading.get_ident())
        return rbf(A, B)


@each_estimator
@pytest.mark.parametrize("layout", ["C", "F", "strided", "float32"])
def test_precomputed_matrix_in_any_layout(Model, layout):
    X, y = make_data(Model, 700)
    K = {
        "C": np.ascontiguousarray,
        "F": np.asfortranarray,
        "strided": lambda K: K[::-1].repeat(2, axis=1)[::-1, ::2],
        "float32": np.float32,
    }[layout](rbf(X, X))
    K.flags.writeable = False
    model = Model(kernel="precomputed", tol=1e-7).fit(K, y)
    assert_certified(model, K, y)
    expected = outputs(Model(gamma=0.2, tol=1e-7).fit(X, y), X)
    assert_allclose(outputs(model, K), expected, atol=1e-3 if layout == "float32" else 1e-5)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_precomputed_matrix_is_not_copied(order, dtype):
    X, y = make_data(SVC, 2000)
    K = rbf(X, X).astype(dtype, order=order)
    tracemalloc.start()
    try:
        SVC(kernel="precomputed").fit(K, y).predict(K)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < K.nbytes / 8


@pytest.mark.parametrize("Model", [SVC, SVR])
def test_precomputed_matrix_in_cross_validation(Model):
    X, y = make_data(Model)
    predicted = cross_val_predict(Model(kernel="precomputed", tol=1e-9), rbf(X, X), y)
    assert_allclose(predicted, cross_val_predict(Model(gamma=0.2, tol=1e-9), X, y), atol=1e-6)


def test_precomputed_queries_need_a_column_for_each_training_row():
    X, y = make_data(SVC)
    model = SVC(kernel="precomputed").fit(rbf(X, X), y)
    with pytest.raises(ValueError, match="expecting 200 features"):
        model.predict(rbf(X, X[model.support_]))
    with pytest.raises(TypeError, match="Sparse precomputed"):
        model.predict(sparse.csr_array(rbf(X, X)))


@pytest.mark.filterwarnings("ignore:.*could not be certified")
@pytest.mark.parametrize("n_rows", [30, 400])
def test_asymmetric_matrix_gets_a_warning(n_rows):
    X, y = make_data(SVC, n_rows, n_classes=2)
    with pytest.warns(UserWarning, match="not symmetric"):
        SVC(kernel="precomputed").fit(rbf(X, X + 0.1), y)


@each_estimator
@pytest.mark.parametrize("cache_size", [200, 1])
def test_function_is_called_on_blocks_from_the_calling_thread(Model, cache_size):
    X, y = make_data(Model, LARGE)
    kernel = Recorder()
    model = Model(kernel=kernel, tol=1e-6, cache_size=cache_size).fit(X, y)
    assert kernel.threads == {threading.get_ident()}
    entries = np.prod(kernel.shapes, axis=1)
    assert entries.max() < LARGE**2
    assert entries.mean() > 1000
    kernel.shapes.clear()
    assert_same_function(model, Model(gamma=0.2, tol=1e-6).fit(X, y), X[:40], atol=1e-4)
    assert kernel.shapes == [(40, len(model.support_))]


@pytest.mark.parametrize("Model", [SVC, NuSVC])
@pytest.mark.parametrize(("cache_size", "most_matrices"), [(200, 0.7), (8, 1.5)])
def test_pairs_of_classes_share_the_calls_of_a_function(Model, cache_size, most_matrices):
    X, y = make_data(SVC, LARGE, n_classes=12)
    kernel, options = Recorder(), {"tol": 1e-7, "cache_size": cache_size}
    weights = 1.0 * (np.arange(LARGE) % 10 > 0)
    model = Model(kernel=kernel, **options).fit(X, y, weights)
    entries = np.prod(kernel.shapes, axis=1)
    assert entries.sum() < most_matrices * LARGE**2
    assert 8 * entries.max() < cache_size * 2**20
    assert_same_function(model, Model(gamma=0.2, **options).fit(X, y, weights), X[:40], atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_function_gives_the_probabilities_of_its_kernel(n_classes):
    X, y = make_data(SVC, LARGE, n_classes=n_classes)
    options = {"probability": True, "random_state": 0, "tol": 1e-7}
    models = SVC(kernel=rbf, **options), SVC(gamma=0.2, **options)
    assert_allclose(*(model.fit(X, y).predict_proba(X[:40]) for model in models), atol=1e-5)


@pytest.mark.parametrize("n_rows", [100, LARGE])
@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_function_gets_frames_as_frames(n_rows, Frame):
    def kernel(A, B):
        return rbf(A[["b", "a"]].to_numpy(), B[["b", "a"]].to_numpy())

    X, y = make_data(SVC, n_rows, 2)
    frame = Frame({"a": X[:, 0], "name": ["text"] * n_rows, "b": X[:, 1]})
    model, expected = SVC(kernel=kernel, tol=1e-8).fit(frame, y), SVC(gamma=0.2, tol=1e-8).fit(X, y)
    assert_allclose(outputs(model, frame), outputs(expected, X), atol=1e-5)
    assert_certified(model, frame, y)


@pytest.mark.parametrize("n_rows", [60, LARGE])
@pytest.mark.parametrize("container", [list, np.array])
def test_function_on_strings(n_rows, container):
    def letters(words):
        return np.array([[word.count(letter) for letter in "abc"] for word in words], dtype=float)

    rng = np.random.default_rng(0)
    words = container(["".join(rng.choice(list("abc"), size=9)) for _ in range(n_rows)])
    y = letters(words) @ [1, -1, 0.5] + rng.normal(size=n_rows)
    model = SVR(kernel=lambda A, B: rbf(letters(A), letters(B)), tol=1e-8).fit(words, y)
    expected = SVR(gamma=0.2, tol=1e-8).fit(letters(words), y)
    assert_allclose(model.predict(words[:9]), expected.predict(letters(words[:9])), atol=1e-5)


@pytest.mark.parametrize("n_rows", [100, LARGE])
def test_function_on_sparse_rows(n_rows):
    X, y = make_sparse_data(SVC, n_rows, 2000, 20)
    model = SVC(kernel=lambda A, B: A @ B.T, tol=1e-8).fit(X.tocoo(), y)
    assert_same_function(model, SVC(kernel="linear", tol=1e-8).fit(X, y), X)


@pytest.mark.parametrize("fatal_call", [1, 18, 25])
def test_error_in_the_function_reaches_the_caller_and_keeps_the_old_model(fatal_call):
    X, y = make_data(SVC, LARGE)
    model = SVC().fit(X[:100], y[:100])
    expected, recorder = model.predict(X), Recorder()

    def kernel(A, B):
        if len(recorder.shapes) + 1 == fatal_call:
            raise ZeroDivisionError("from the kernel")
        return recorder(A, B)

    with pytest.raises(ZeroDivisionError, match="from the kernel"):
        model.set_params(kernel=kernel).fit(X, y)
    assert_array_equal(model.predict(X), expected)
    assert model.n_features_in_ == X.shape[1]


@pytest.mark.parametrize("n_rows", [50, LARGE])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda A, B: np.ones(len(A)), "one value for each pair"),
        (lambda A, B: rbf(A, B)[1:], "one value for each pair"),
        (lambda A, B: rbf(A, B) * np.nan, "NaN or infinity"),
    ],
)
def test_bad_values_from_the_function_are_refused(n_rows, kernel, message):
    with pytest.raises(ValueError, match=message):
        SVC(kernel=kernel).fit(*make_data(SVC, n_rows))


def test_function_may_itself_use_svmcore():
    X, y = make_data(SVR, LARGE)
    inner = SVR().fit(X[:300], y[:300])

    def kernel(A, B):
        return rbf(inner.predict(A)[:, None], inner.predict(B)[:, None])

    assert_certified(SVR(kernel=kernel).fit(X, y), X, y)
