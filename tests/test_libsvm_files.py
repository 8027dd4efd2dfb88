"""LIBSVM's model files, against the real svm-train and svm-predict where they are installed."""

import os
import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from svmcore import (
    SVC,
    SVR,
    LinearSVC,
    NuSVC,
    NuSVR,
    OneClassSVM,
    read_libsvm_model,
    write_libsvm_model,
)

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-train"), reason="needs libsvm-tools")
TYPES = [SVC, NuSVC, OneClassSVM, SVR, NuSVR]  # In the order of svm-train's -s and -t.
KERNELS = ["linear", "poly", "rbf", "sigmoid", "precomputed"]
COUPLING_ERROR = 5e-3  # Where LIBSVM stops its iteration for multi-class probabilities.

MODEL = """\
svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 2
total_sv 3
rho 0.25
label 1 -1
nr_sv 1 2
SV
1 1:1 2:-0.5
-0.75 2:2.5e-1
-0.25 1:-1.25
"""


def problem(cls, kernel, labels=(7, -2, 30, 4)):
    """Return training rows, targets and queries. Noisy labels make tied votes common."""
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 5)).round(3) * (random.random((400, 5)) < 0.8)
    y = np.sin(X[:80, 0]) + X[:80, 1]
    if is_classifier(cls()):
        y = np.resize(labels, 80)
        X[:80, 0] += 0.5 * (y == labels[0])
    X = (X + (cls is OneClassSVM)).round(3)  # It separates the rows from the origin.
    if kernel == "precomputed":
        X = X @ X[:80].T
    return X[:80], y, X[80:]


def save_data(path, X, y, kernel):
    with open(path, "w") as file:
        for number, (row, target) in enumerate(zip(X.tolist(), y.tolist(), strict=True), 1):
            first = [f"0:{number}"] if kernel == "precomputed" else []
            print(target, *first, *(f"{i}:{value}" for i, value in enumerate(row, 1)), file=file)


def run(*command):
    subprocess.run([str(word) for word in command], check=True, capture_output=True)


def assert_predicts_like_libsvm(model, path, queries, kernel):
    data, output = path.with_name("queries"), path.with_name("output")
    save_data(data, queries, np.zeros(len(queries)), kernel)
    run("svm-predict", data, path, output)
    assert_allclose(model.predict(queries), np.loadtxt(output), rtol=1e-9, atol=1e-9)
    if is_classifier(model):
        run("svm-predict", "-b", 1, data, path, output)
        labels = np.array(output.read_text().splitlines()[0].split()[1:], dtype=int)
        expected = np.loadtxt(output, skiprows=1)[:, 1:][:, np.argsort(labels)]
        assert_array_equal(model.classes_, np.sort(labels))
        allowed = COUPLING_ERROR if len(labels) > 2 else 1e-5
        assert_allclose(model.predict_proba(queries), expected, atol=allowed)


@needs_libsvm
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("cls", TYPES)
def test_a_model_of_svm_train_predicts_as_in_svm_predict(cls, kernel, tmp_path):
    X, y, queries = problem(cls, kernel)
    data, path = tmp_path / "data", tmp_path / "model"
    save_data(data, X, y, kernel)
    options = "-s", TYPES.index(cls), "-t", KERNELS.index(kernel), "-b", int(cls != OneClassSVM)
    run("svm-train", *options, "-r", 0.3, "-d", 2, "-n", 0.7, data, path)
    model = read_libsvm_model(path, n_features=X.shape[1])
    assert type(model) is cls
    assert_predicts_like_libsvm(model, path, queries, kernel)
    write_libsvm_model(model, path)
    assert_predicts_like_libsvm(model, path, queries, kernel)


@needs_libsvm
@pytest.mark.parametrize("labels", [(1, -1), (0, 1), (5, 2)])
def test_two_classes_in_either_order(labels, tmp_path):
    X, y, queries = problem(SVC, "rbf", labels)
    data, path = tmp_path / "data", tmp_path / "model"
    save_data(data, X, y, "rbf")
    run("svm-train", "-b", 1, data, path)
    model = read_libsvm_model(path)
    assert_predicts_like_libsvm(model, path, queries, "rbf")
    assert_array_equal(model.decision_function(queries) > 0, model.predict(queries) == max(labels))


@needs_libsvm
@pytest.mark.parametrize("labels", [(1, -1), (7, -2, 30, 4)])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("cls", TYPES)
def test_svm_predict_agrees_with_a_written_model(cls, kernel, labels, tmp_path):
    X, y, queries = problem(cls, kernel, labels)
    model = cls(kernel=kernel, degree=2, coef0=0.3)
    if is_classifier(model):
        model.set_params(probability=True, random_state=0)
    if cls is NuSVC:
        model.set_params(nu=0.9)
    write_libsvm_model(model.fit(X, y), tmp_path / "model")
    assert_predicts_like_libsvm(model, tmp_path / "model", queries, kernel)


def read_text(text, tmp_path, **options):
    path = tmp_path / "model"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_libsvm_model(path, **options)


@pytest.mark.parametrize(
    "text",
    [
        MODEL,
        MODEL.replace("\n", " \r\n"),
        MODEL.replace("\n", "\r"),
        MODEL.replace("\n", "\n\n  "),
        MODEL.replace(" ", " \t "),
        MODEL.upper(),
        MODEL.lower(),
        "\ufeff" + MODEL,
    ],
)
def test_a_file_means_its_formula_however_it_was_saved(text, tmp_path):
    x, vectors = np.array([[0.3, 0.1]]), np.array([[1, -0.5], [0, 0.25], [-1.25, 0]])
    expected = np.exp(-0.5 * ((vectors - x) ** 2).sum(axis=1)) @ [1, -0.75, -0.25] - 0.25
    model = read_text(text, tmp_path)
    assert_allclose(model.decision_function(x), expected)
    assert_allclose(model.decision_function(sparse.csr_array(x)), expected)


def test_ties_go_by_the_order_in_the_file_until_a_refit(tmp_path):
    header = "svm_type c_svc\nkernel_type linear\nnr_class 3\ntotal_sv 0\nrho -1 1 -1\n"
    model = read_text(header + "label 5 9 2\nnr_sv 0 0 0\nSV\n", tmp_path)
    assert model.predict([[0.0]]).tolist() == [5]
    write_libsvm_model(model, tmp_path / "again")
    assert "label 5 9 2\n" in (tmp_path / "again").read_text()
    write_libsvm_model(model.fit([[0], [1], [2]], [5, 9, 2]), tmp_path / "again")
    assert "label 2 5 9\n" in (tmp_path / "again").read_text()


@pytest.mark.parametrize("zero_based", [False, True])
def test_a_round_trip_keeps_every_digit_and_empty_columns(zero_based, tmp_path):
    X, y, queries = problem(SVC, "rbf")
    X[:, [0, -1]] = 0
    model = SVC(probability=True, random_state=0).fit(X / 3, y)
    write_libsvm_model(model, tmp_path / "model", zero_based=zero_based)
    again = read_libsvm_model(tmp_path / "model")
    assert_array_equal(again.support_vectors_.toarray(), model.support_vectors_)
    assert_array_equal(again.dual_coef_.toarray(), model.dual_coef_)
    assert_allclose(again.predict_proba(queries), model.predict_proba(queries), rtol=1e-10)
    write_libsvm_model(again, tmp_path / "again")
    assert (tmp_path / "again").read_text() == (tmp_path / "model").read_text()


def test_the_width_and_first_index_can_be_given(tmp_path):
    assert read_text(MODEL, tmp_path, n_features=9).support_vectors_.shape == (3, 9)
    assert read_text(MODEL, tmp_path, zero_based=True).support_vectors_[2, 2] == -0.5
    with pytest.raises(ValueError, match=r"line 10: .* needs 2 features"):
        read_text(MODEL, tmp_path, n_features=1)
    with pytest.raises(ValueError, match=r"line 12: .* index 0"):
        read_text(MODEL.replace("1:-1.25", "0:1"), tmp_path, zero_based=False)


def test_every_truncation_is_refused(tmp_path):
    write_libsvm_model(SVC().fit([[0.125, 1.5], [1.25, 2.75]], [0, 1]), tmp_path / "whole")
    text = (tmp_path / "whole").read_text()
    for size in range(len(text) - 1):
        with pytest.raises(ValueError, match=r"line \d+"):
            read_text(text[:size], tmp_path)


@pytest.mark.parametrize("end", ["", " "])
def test_a_whole_last_line_needs_no_newline(end, tmp_path):
    text = MODEL.replace("1:-1.25\n", "1:-1.25 2:3" + end).replace("\n", end + "\n")
    assert read_text(text, tmp_path).support_vectors_[1, 1] == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("svm_type c_svc", "solver_type L2R_LR", "line 1: .*LIBLINEAR"),
        ("svm_type c_svc", "+1 1:0.5", "line 1: .*load_svmlight_file"),
        ("c_svc", "ranking", "line 1: svm_type must be one of"),
        ("c_svc", "nu_svr", "line 7: label belongs to a classifier"),
        ("rbf", "polynomial", "line 9: .*without degree"),
        ("rbf", "precomputed", "line 10: .*0:row"),
        ("gamma 0.5", "gamma 0,5", "line 3: .*'0,5'"),
        ("gamma 0.5", "gamma -1", "line 3: gamma must be at least 0"),
        ("gamma 0.5", "gamma 0.5\ngamma 1", "line 4: gamma is given a second time"),
        ("nr_class 2", "nr_class 1", "line 4: nr_class must be at least 2"),
        ("nr_class 2", "nr_class 2000000000", "line 7: label has 2 values"),
        ("total_sv 3", "total_sv 1e30", "line 5: total_sv takes whole numbers"),
        ("total_sv 3", "total_sv 4", "line 8: nr_sv sums to 3"),
        ("rho 0.25", "rho nan", "line 6: .*finite"),
        ("rho 0.25", "rho 1 2", "line 6: rho has 2 values"),
        ("rho 0.25", "rho 1\nprobA -1", "line 10: .*without probB"),
        ("label 1 -1", "label 1 1", "line 7: label names a class twice"),
        ("nr_sv 1 2", "nr_sv 4 -1", "line 8: nr_sv must be at least 0"),
        ("SV\n", "", "line 9: expected a header keyword or SV"),
        ("1 1:1", "1:1", "line 10: .*1 coefficient"),
        ("1 1:1", "1 1 1:1", "line 10: expected index:value, found '1'"),
        ("1 1:1", "1 2:1", "line 10: .*ascend"),
        ("1 1:1", "1 1:1e999", "line 10: .*range"),
        ("1 1:1", "1 1:1_0", "line 10: expected index:value"),
        ("2:-0.5", "9999999999:1", "line 10: .*stay below"),
        ("1:-1.25", "1:-1.25\n1 1:1", "line 13: the file goes on"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(old, new, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_text(MODEL.replace(old, new), tmp_path)


def test_a_binary_file_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"line 1: .*not the plain ASCII"):
        read_text(b"\x80\x04" + bytes(range(255, 0, -1)), tmp_path)


def test_huge_claims_allocate_nothing(tmp_path):
    text = MODEL.replace("total_sv 3", "total_sv 2000000001").replace("1 2\n", "1 2000000000\n")
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"line 12: .*3 of total_sv"):
        read_text(text, tmp_path)
    assert read_text(MODEL.replace("2:-0.5", "2000000000:1"), tmp_path).n_features_in_ == 2 * 10**9
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


X2 = [[0.0], [1.0]]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: SVC().fit(X2, ["a", "b"]), ValueError, "LabelEncoder"),
        (lambda: SVC().fit(X2, [0, 2**31]), ValueError, "32-bit"),
        (lambda: SVC(kernel=np.inner).fit(X2, [0, 1]), ValueError, "precomputed"),
        (lambda: LinearSVC().fit(X2, [0, 1]), TypeError, "LinearSVC"),
        (lambda: make_pipeline(SVC()).fit(X2, [0, 1]), TypeError, "last step"),
        (SVC, NotFittedError, "not fitted"),
    ],
)
def test_what_the_format_cannot_hold_leaves_the_old_file(make, error, message, tmp_path):
    path, model = tmp_path / "model", make()
    path.write_text(MODEL)
    with pytest.raises(error, match=message):
        write_libsvm_model(model, path)
    assert (path.read_text(), os.listdir(tmp_path)) == (MODEL, ["model"])


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model"
    path.write_text(MODEL)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model"):
        write_libsvm_model(SVC().fit(X2, [0, 1]), path)
    assert (path.read_text(), os.listdir(tmp_path)) == (MODEL, ["model"])


def test_writing_keeps_links_and_permissions(tmp_path):
    path, link = tmp_path / "model", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    write_libsvm_model(SVC().fit(X2, [False, True]), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert read_libsvm_model(path).predict(X2).tolist() == [0, 1]
