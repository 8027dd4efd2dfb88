"""Save a fitted model of each estimator, with its outputs, for tests/test_saved_models.py.

Run it after adding an estimator or raising FORMAT_VERSION. Existing files stay as they are,
because they stand for models that users have saved; only an unreleased format may be --replace'd.
"""

import argparse
import pickle
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.base import is_regressor

import svmcore
import svmcore.dask
from svmcore._base import FORMAT_VERSION

FOLDER = Path(__file__).resolve().parents[1] / "tests" / "saved_models" / f"format-{FORMAT_VERSION}"
METHODS = ("predict", "predict_proba", "decision_function", "score_samples", "transform")


def cases():
    """Yield a name, an estimator and its training rows."""
    X = np.random.default_rng(0).normal(size=(30, 3))
    for name in svmcore.__all__:
        cls = getattr(svmcore, name)
        if name == "PathSearchCV":
            yield name, cls(svmcore.SVC(), {"C": [0.1, 10.0]}, cv=2), X
        elif hasattr(cls, "fit"):
            yield name, cls(), X
    yield "SVC-dask", svmcore.dask.SVC(), X
    yield "SVR-dask", svmcore.dask.SVR(), X
    yield "SVC-probability", svmcore.SVC(kernel="poly", probability=True, random_state=0), X
    yield "SVC-sparse", svmcore.SVC(kernel="linear"), sparse.csr_matrix(X * (X > 0))
    yield "SVR-precomputed", svmcore.SVR(kernel="precomputed"), X @ X.T
    yield "SVR-callable", svmcore.SVR(kernel=np.inner), X
    yield "KernelRidge-rbf", svmcore.KernelRidge(kernel="rbf"), X
    yield "KernelPCA-inverse", svmcore.KernelPCA(2, kernel="rbf", fit_inverse_transform=True), X


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace", action="store_true", help="overwrite existing files")
    replace = parser.parse_args().replace
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, model, X in cases():
        path = FOLDER / f"{name}.pickle"
        if replace or not path.exists():
            sums = np.asarray(X.sum(axis=1)).ravel()
            y = sums if is_regressor(model) else sums.argsort().argsort() // 10
            model.fit(X, y)
            outputs = {each: getattr(model, each)(X) for each in METHODS if hasattr(model, each)}
            # NumPy 1 cannot load NumPy 2's arrays from protocol 5.
            path.write_bytes(pickle.dumps((model, X, y, outputs), protocol=4))
            print(path)


if __name__ == "__main__":
    main()
