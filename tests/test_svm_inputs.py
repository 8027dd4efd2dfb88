"""Every container of data gives the same model, and comes back untouched."""

import copy
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from svm_cases import (
    assert_certified,
    assert_same_function,
    dense,
    each_estimator,
    make_data,
    make_sparse_data,
    outputs,
)

from svmcore import SVC, SVR

FORMATS = ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"]
NAMES = list("abcde")


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    shifted = np.zeros(X.nbytes + 1, dtype=np.uint8)[1:].view(X.dtype).reshape(X.shape)
    shifted[:] = X
    return shifted


CONTAINERS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": unaligned,
    "read-only": read_only,
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "long double": lambda X: X.astype(np.longdouble),
    "int8": lambda X: X.astype(np.int8),
    "object": lambda X: X.astype(object),
    "list": lambda X: X.tolist(),
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "pandas without names": pd.DataFrame,
    "pandas nullable": lambda X: pd.DataFrame(X, columns=NAMES).astype("Int64"),
    "pandas mixed": lambda X: pd.DataFrame(X, columns=NAMES).astype({"a": int, "b": "float32"}),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES),
}


@each_estimator
@pytest.mark.parametrize("container", CONTAINERS)
def test_dense_containers(Model, container):
    X, y = make_data(Model, 150)
    X = (10 * X).round()  # Exact in every type.
    wrapped = CONTAINERS[container](X)
    model, expected = Model(tol=1e-9).fit(wrapped, read_only(y)), Model(tol=1e-9).fit(X, y)
    values = outputs(model, wrapped)
    assert type(values) is np.ndarray
    assert values.dtype == model.support_vectors_.dtype == np.float64
    assert_allclose(values, outputs(expected, X), atol=1e-7)
    assert_array_equal(np.asarray(wrapped, dtype=float), X)


@pytest.mark.parametrize("n_rows", [10, 100])
@pytest.mark.parametrize(
    "types", [("bool", "float32"), ("bool", "int8"), ("boolean", "Float64"), ("category", "int64")]
)
def test_frames_with_flags_beside_numbers(n_rows, types):
    y = np.arange(n_rows) % 2
    X = np.column_stack([np.arange(n_rows) % 3 == 0, np.arange(n_rows) % 7 + 3 * y]).astype(float)
    frame = pd.DataFrame(X, columns=["flag", "count"])
    frame = frame.astype(dict(zip(frame.columns, types, strict=True)))
    model, expected = SVC(tol=1e-9).fit(frame, y), SVC(tol=1e-9).fit(X, y)
    assert_allclose(outputs(model, frame), outputs(expected, X), atol=1e-6)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(frame.assign(count=pd.array([None] * n_rows, "Int64")))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64])
def test_sparse_counts_are_converted_in_a_copy(dtype):
    X, y = make_sparse_data(SVC, 250, 400, 8)
    counts = abs(X).ceil().astype(dtype)
    model, expected = SVC().fit(counts, y), SVC().fit(counts.astype(float), y)
    assert_array_equal(outputs(model, counts), outputs(expected, counts.astype(float)))
    assert counts.dtype == dtype


@each_estimator
def test_memory_mapped_input(Model, tmp_path):
    X, y = make_data(Model)
    for name, array in {"X": X, "y": y, "w": np.ones(len(y))}.items():
        np.save(tmp_path / name, array)
    mapped = [np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in "Xyw"]
    model = Model().fit(*mapped)
    assert type(model.support_vectors_) is np.ndarray
    assert_array_equal(outputs(model, mapped[0]), outputs(Model().fit(X, y), X))


@each_estimator
def test_model_keeps_no_view_of_its_input(Model):
    X, y = make_data(Model)
    queries, model = X.copy(), Model().fit(X, y)
    expected = outputs(copy.deepcopy(model), queries)
    X[:], y[:] = 0, 0
    assert_array_equal(outputs(model, queries), expected)


@each_estimator
def test_large_float32_input_is_solved_and_predicted_within_tol(Model):
    X, y = make_data(Model, 1500, 20, n_classes=2)
    X = X.astype(np.float32)
    model = Model().fit(X, y)
    assert_certified(model, X, y)
    assert_allclose(outputs(model, X), outputs(model, X.astype(float)), rtol=0, atol=model.tol / 4)


@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_feature_names_are_recorded_and_checked(Frame):
    X, y = make_data(SVC)
    frame = Frame(dict(zip(NAMES, X.T, strict=True)))
    model = SVC().fit(frame, y)
    assert model.feature_names_in_.tolist() == NAMES
    assert model.feature_names_in_.dtype == object
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[NAMES[::-1]])
    with pytest.raises(ValueError, match="missing"):
        model.predict(frame[NAMES[1:]])
    with pytest.raises(ValueError, match="NaN"):
        model.predict(Frame(dict(zip(NAMES, X.T * np.nan, strict=True))))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(frame)


@pytest.mark.parametrize(
    "wrap", [pd.Series, pl.Series, list, lambda y: pd.Series(y, dtype="category")]
)
def test_labels_in_series(wrap):
    X, y = make_data(SVC)
    labels = np.array(["low", "middle", "high"])[y]
    model = SVC().fit(X, wrap(labels), sample_weight=pd.Series(np.ones(len(y)), index=-y))
    assert_array_equal(model.predict(X), SVC().fit(X, labels).predict(X))


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("name", FORMATS)
def test_sparse_formats(name, kind):
    X, y = make_sparse_data(SVC, 250, 400, 8)
    wrapped = getattr(sparse, f"{name}_{kind}")(X)
    model, expected = SVC(tol=1e-9).fit(wrapped, y), SVC(tol=1e-9).fit(X.toarray(), y)
    assert_allclose(outputs(model, wrapped), outputs(expected, X.toarray()), atol=1e-6)
    assert_same_function(model, expected, X.toarray())


@each_estimator
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_sparse_attributes_are_scikit_learns(Model, kernel):
    X, y = make_sparse_data(Model, 200, 1000, 20)
    parameters = {"kernel": kernel, "gamma": 1.0, "coef0": 1.0, "tol": 1e-8}
    ours = Model(**parameters).fit(X, y)
    theirs = getattr(sklearn.svm, Model.__name__)(**parameters).fit(X, y)
    for name in ["support_vectors_", "dual_coef_"] + ["coef_"] * (kernel == "linear"):
        assert type(getattr(ours, name)) is type(getattr(theirs, name))
        assert_allclose(dense(getattr(ours, name)), dense(getattr(theirs, name)), atol=1e-4)
    assert_same_function(ours, theirs, X, atol=1e-4)


@pytest.mark.parametrize("Format", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_unsorted_repeated_and_zero_entries_are_summed_in_a_copy(Format, index_type, dtype):
    rng = np.random.default_rng(0)
    n, stored = 300, 20
    values, indices = rng.integers(3, size=n * stored), rng.integers(60, size=n * stored) * 5
    X = Format((values.astype(dtype), indices, np.arange(n + 1) * stored), shape=(n, n))
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    before = copy.deepcopy((X.data, X.indices, X.indptr))
    plain, y = X.copy().toarray(), rng.normal(size=n)
    model = SVR(tol=1e-9).fit(X, y)
    assert_allclose(model.predict(X), SVR(tol=1e-9).fit(plain, y).predict(plain), atol=1e-6)
    assert_certified(model, X, y)
    for now, then in zip((X.data, X.indices, X.indptr), before, strict=True):
        assert_array_equal(now, then, strict=True)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_wide_sparse_data_stays_sparse(kernel):
    X, y = make_sparse_data(SVC, 1000, 1_000_000, 30, n_classes=4)
    queries, _ = make_sparse_data(SVC, 100, 1_000_000, 30, seed=1)
    tracemalloc.start()
    try:
        model = SVC(kernel=kernel, gamma=1.0, tol=1e-8).fit(X, y)
        values = model.decision_function(queries)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 15 * 8 * X.shape[1]  # A dense row for each pair of classes, and little more.
    expected = sklearn.svm.SVC(kernel=kernel, gamma=1.0, tol=1e-8).fit(X, y)
    assert_allclose(values, expected.decision_function(queries), atol=1e-4)


@pytest.mark.parametrize("n_queries", [5, 1000])
def test_queries_may_have_features_that_no_training_row_has(n_queries):
    X, y = make_sparse_data(SVC, 200, 100_000, 30)
    queries = (
        make_sparse_data(SVC, n_queries, 100_000, 30, seed=1)[0] + X[np.arange(n_queries) % 200]
    )
    model, expected = (M(gamma=0.05, tol=1e-8).fit(X, y) for M in (SVC, sklearn.svm.SVC))
    assert_allclose(
        model.decision_function(queries), expected.decision_function(queries), atol=1e-5
    )


@each_estimator
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_one_hot_data_gives_the_dense_model(Model, kernel):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(k)[rng.integers(k, size=700)] for k in (2, 2, 5, 30, 80)])
    _, y = make_data(Model, 700, n_classes=2)
    X[:, 0] += y / 2
    model = Model(kernel=kernel, tol=1e-6).fit(sparse.csr_array(X), y)
    assert_certified(model, X, y, rounding=1e-9)
    assert_same_function(model, Model(kernel=kernel, tol=1e-6).fit(X, y), X, atol=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("n_features", [3, 100_000])
def test_sparse_data_without_entries(kernel, n_features):
    X, y = sparse.csr_array((7, n_features)), np.arange(7.0)
    assert_allclose(SVR(kernel=kernel).fit(X, y).predict(X), 3, atol=0.1 + 1e-9)


@pytest.mark.parametrize("Format", [sparse.csr_array, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize("index", [-1, 10**8])
def test_sparse_indices_outside_the_shape_are_refused(Format, index):
    X, y = make_sparse_data(SVC, 100, 1000, 5)
    model, broken = SVC().fit(X, y), Format(X, copy=True)
    (broken.row if Format is sparse.coo_array else broken.indices)[7] = index
    with pytest.raises(ValueError, match="outside"):
        model.predict(broken)
    with pytest.raises(ValueError, match="outside"):
        model.fit(broken, y)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("place", [0, -1])
def test_every_part_of_a_large_array_is_scanned(order, place):
    X = np.zeros((3000, 1000), order=order)
    X[place, place] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        SVC().fit(X, np.arange(3000) % 2)
