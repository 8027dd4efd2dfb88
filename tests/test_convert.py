"""to_sklearn and from_sklearn keep a model's outputs, and open the road to ONNX."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmcore
from svmcore import SVC, from_sklearn, to_sklearn
from svmcore.exchange import convert

pytestmark = pytest.mark.filterwarnings("ignore:.*(probability|prob[AB]_):FutureWarning")
KERNEL_SVMS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
SVMS = [*KERNEL_SVMS, "LinearSVC", "LinearSVR"]
HAS_PROBABILITY = "probability" in sklearn.svm.SVC().get_params()
COUPLING_ERROR = 5e-3  # Where LIBSVM stops its iteration for probabilities.
both_ways = pytest.mark.parametrize(
    ("library", "converted"), [(svmcore, to_sklearn), (sklearn.svm, from_sklearn)]
)


def problem(model, n_classes=3):
    X = np.random.default_rng(0).normal(size=(150, 4))
    y = X[:, 0] + np.sin(3 * X[:, 1])
    if is_classifier(model):
        y = np.array(["c", "a", "b"])[y.argsort().argsort() * n_classes // len(y)]
    X += 1  # A linear one-class SVM separates the rows from the origin.
    return X[:90], y[:90], X[90:]


def assert_same_outputs(model, other, X):
    for method in ("predict", "decision_function", "score_samples", "predict_proba"):
        assert hasattr(model, method) == hasattr(other, method)
        if hasattr(model, method):
            expected, found = getattr(model, method)(X), getattr(other, method)(X)
            if expected.dtype.kind != "f":
                assert_array_equal(found, expected)
            else:
                allowed = COUPLING_ERROR if method == "predict_proba" else 1e-9
                assert_allclose(found, expected, atol=allowed)


def cubic(A, B):
    return (A @ B.T / 4 + 1) ** 3


@both_ways
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("form", ["linear", "poly", "rbf", "sigmoid", "precomputed", cubic, "csr"])
@pytest.mark.parametrize("name", KERNEL_SVMS)
def test_kernel_svms(name, form, n_classes, library, converted):
    model = getattr(library, name)(kernel="rbf" if form == "csr" else form, degree=2, coef0=0.2)
    if is_classifier(model) and HAS_PROBABILITY:
        model.set_params(probability=True, random_state=0)
    if name == "NuSVC":
        model.set_params(nu=0.7)
    X, y, queries = problem(model, n_classes)
    if form == "precomputed":
        X, queries = cubic(X, X), cubic(queries, X)
    if form == "csr":
        X, queries = sparse.csr_matrix(X), sparse.csr_matrix(queries)
    other = pickle.loads(pickle.dumps(converted(model.fit(X, y))))
    assert type(other).__name__ == name
    assert type(other) is not type(model)
    assert_same_outputs(model, other, queries)
    assert other.n_support_.sum() == len(model.support_)
    if form == "linear":
        assert_allclose(other.coef_, model.coef_, atol=1e-9)


@both_ways
@pytest.mark.parametrize("name", SVMS)
def test_a_pipeline_on_named_columns(name, library, converted):
    svm = getattr(library, name)(max_iter=10**5)
    X, y, queries = problem(svm)
    X, queries = (pd.DataFrame(rows, columns=list("wxyz")) for rows in (X, queries))
    model = make_pipeline(StandardScaler().set_output(transform="pandas"), svm).fit(X, y)
    before = pickle.dumps(model)
    other = converted(model)
    assert type(other[-1]) is not type(svm)
    assert_same_outputs(model, other, queries)
    assert other[-1].feature_names_in_.tolist() == list("wxyz")
    assert (b"svmcore" in pickle.dumps(other)) == (converted is from_sklearn)
    other[-1].intercept_ += 1
    other.fit(X[:60], y[:60])
    assert pickle.dumps(model) == before


@both_ways
@pytest.mark.parametrize(
    "wrap",
    [OneVsRestClassifier, CalibratedClassifierCV, lambda svm: GridSearchCV(svm, {"C": [1, 9]})],
)
def test_other_meta_estimators(wrap, library, converted):
    X, y, queries = problem(SVC())
    model = wrap(library.SVC()).fit(X, y)
    other = converted(model)
    assert_same_outputs(model, other, queries)
    assert (b"sklearn.svm" in pickle.dumps(other)) == (converted is to_sklearn)
    assert (b"svmcore" in pickle.dumps(other)) == (converted is from_sklearn)


@both_ways
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_a_model_without_support_vectors(container, library, converted):
    X, y, queries = problem(svmcore.SVR())
    model = library.SVR(epsilon=100).fit(container(X), y)
    assert_same_outputs(model, converted(model), container(queries))


@both_ways
def test_a_kernel_on_texts(library, converted):
    def letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A], dtype=float)

    model = library.SVC(kernel=letters).fit(["ab", "abc", "xy", "xyz", "abcd"], [0, 0, 1, 1, 0])
    assert_same_outputs(model, converted(model), ["ax", "yz", "bc"])


@both_ways
def test_an_unfitted_model_keeps_its_parameters(library, converted):
    other = converted(library.SVC(C=3, class_weight={0: 2}))
    assert repr(clone(other)) == "SVC(C=3, class_weight={0: 2})"
    assert not hasattr(other, "support_")


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_a_dask_model(name):
    model = getattr(pytest.importorskip("svmcore.dask"), name)()
    X, y, queries = problem(model)
    other = to_sklearn(model.fit(X, y))
    assert type(other) is getattr(sklearn.svm, name)
    assert_same_outputs(model, other, queries)


@pytest.mark.parametrize("name", ["SVC", "LinearSVC"])
def test_a_converted_model_can_be_certified_and_resumed(name):
    X, y, _ = problem(SVC())
    model = from_sklearn(getattr(sklearn.svm, name)(tol=1e-8, class_weight={"a": 3}).fit(X, y))
    assert np.abs(svmcore.certify(model, X, y).duality_gap).max() < 1e-4
    before = model.decision_function(X)
    assert_allclose(
        model.set_params(warm_start=True).fit(X, y).decision_function(X), before, atol=1e-3
    )


def test_lost_probabilities_are_announced(monkeypatch):
    class Future(sklearn.svm.SVC):
        def __init__(self, *, C=1.0):
            super().__init__(C=C)

    monkeypatch.setitem(convert._THEIRS, SVC, Future)
    X, y, queries = problem(SVC())
    model = SVC(probability=True).fit(X, y)
    with pytest.warns(UserWarning, match="no probabilities"):
        other = to_sklearn(model)
    assert_array_equal(other.predict(queries), model.predict(queries))


def test_what_cannot_be_converted_is_named():
    with pytest.raises(TypeError, match="KernelPCA is not one"):
        to_sklearn(make_pipeline(svmcore.KernelPCA(), SVC()))
    with pytest.raises(TypeError, match="best_estimator_"):
        to_sklearn(svmcore.PathSearchCV(SVC(), {"C": [1]}).fit(*problem(SVC())[:2]))
    with pytest.raises(TypeError, match="StandardScaler"):
        from_sklearn(StandardScaler())


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", [*SVMS, "probability", "from a file"])
def test_the_road_to_onnx(name, n_classes, tmp_path):
    skl2onnx, onnxruntime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    if name == "probability" and not HAS_PROBABILITY:
        pytest.skip("this scikit-learn has no probability")
    svm = getattr(svmcore, name)() if name in SVMS else SVC(probability=name == "probability")
    X, y, queries = problem(svm, n_classes)
    model = make_pipeline(StandardScaler(), svm).fit(X, y)
    if name == "from a file":
        svmcore.write_libsvm_model(svm.fit(X, np.unique(y, return_inverse=True)[1]), tmp_path / "m")
        model = svmcore.read_libsvm_model(tmp_path / "m")
    queries = queries.astype(np.float32)
    # Without options of its own, skl2onnx refuses a LinearSVC that is in a pipeline.
    options = {sklearn.svm.LinearSVC: {"raw_scores": True}}
    graph = skl2onnx.to_onnx(to_sklearn(model), queries[:1], options=options)
    outputs = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": queries})
    if is_classifier(svm):
        assert_array_equal(outputs[0], model.predict(queries))
    else:
        assert_allclose(outputs[0].ravel(), model.predict(queries), atol=1e-4)
    if name == "probability":
        assert_allclose(pd.DataFrame(outputs[1]), model.predict_proba(queries), atol=COUPLING_ERROR)
