"""scikit-learn's estimator checks, and what all kernel methods promise alike."""

import doctest
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import svmcore
from svmcore import methods

ESTIMATORS = [
    svmcore.KernelRidge(),
    svmcore.KernelRidge(kernel="rbf", alpha=0.1),
    svmcore.KernelPCA(),
    svmcore.KernelPCA(2, kernel="rbf"),
    svmcore.KernelLogisticRegression(),
    svmcore.KernelNeighborsClassifier(),
    svmcore.KernelNeighborsClassifier(3),
    svmcore.KernelNeighborsRegressor(),
    svmcore.KernelNeighborsRegressor(3, bandwidth=np.inf),
    svmcore.LocallyWeightedRegression(),
    svmcore.LandmarkFeatures(),
]


@parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", methods.__all__)
def test_examples_in_docstrings(name):
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(getattr(svmcore, name), name, module=False):
        runner.run(test)
    assert runner.failures == 0
    assert runner.tries > 0 or name == "MercerCheck"


def problem(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 4))
    return X, (X[:, 0] > X[:, 1] ** 2).astype(int)


def outputs(model, X):
    names = ("predict_proba", "predict", "transform")
    return next(getattr(model, name) for name in names if hasattr(model, name))(X)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_a_fitted_model_stands_alone(estimator):
    X, y = problem(60)
    queries = X[:9].copy()
    model = clone(estimator).fit(X, y)
    saved, expected = pickle.dumps(model), outputs(model, queries)
    X[:], y[:] = 7, 0
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[:, :2] * np.nan, y)
    assert_array_equal(outputs(model, queries), expected)
    assert_array_equal(outputs(pickle.loads(saved), queries), expected)
    assert b"svmcore." not in saved


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_overflow_says_to_scale(estimator):
    (X, y), model = problem(60), clone(estimator)
    if hasattr(model, "gamma"):
        model.set_params(gamma="scale")
    with pytest.raises(ValueError, match="Scale the data"):
        outputs(model.fit(1e200 * X, y), 1e200 * X)


ITERATIVE = [
    svmcore.KernelRidge(kernel="rbf"),
    svmcore.KernelPCA(2, kernel="rbf"),
    svmcore.KernelLogisticRegression(),
]


@pytest.mark.parametrize("estimator", ITERATIVE, ids=repr)
@pytest.mark.parametrize(("verbose", "n_rows"), [(False, 3000), (True, 3000), (True, 30)])
def test_progress_bar(estimator, verbose, n_rows, capsys):
    clone(estimator).set_params(verbose=verbose).fit(*problem(n_rows))
    shown = capsys.readouterr()
    assert ("100%" in shown.err) if verbose else shown == ("", "")


def test_ctrl_c_ends_long_fits_and_leaves_them_unfitted():
    script = f"""
        import os, signal, threading
        import numpy as np
        from svmcore.methods import *

        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).normal(size=(100_000, 10))
        for model in [{", ".join(map(repr, ITERATIVE))}]:
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                model.fit(X, X[:, 0] > 0)
            except KeyboardInterrupt:
                print(any(name.endswith("_") for name in vars(model)))
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    assert subprocess.check_output(command, text=True, timeout=60).split() == ["False"] * 3
