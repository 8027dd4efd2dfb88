"""patch_sklearn and ``python -m svmcore``."""

import pickle
import subprocess
import sys

import pytest
import sklearn.decomposition
import sklearn.kernel_ridge
import sklearn.svm
from numpy.testing import assert_allclose

import svmcore

SVMS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"]
PLACES = [(sklearn.svm, name) for name in SVMS] + [
    (sklearn.kernel_ridge, "KernelRidge"),
    (sklearn.decomposition, "KernelPCA"),
]
X, y = [[0.0], [1.0], [3.0]], [0, 1, 1]


@pytest.fixture(autouse=True)
def _unpatch():
    yield
    svmcore.unpatch_sklearn()


@pytest.mark.parametrize(("module", "name"), PLACES)
def test_patching_twice_is_undone_at_once(module, name):
    original = getattr(module, name)
    svmcore.patch_sklearn()
    svmcore.patch_sklearn()
    assert getattr(module, name) is getattr(svmcore, name)
    svmcore.unpatch_sklearn()
    assert getattr(module, name) is original


@pytest.mark.parametrize(("module", "name"), PLACES)
def test_a_patched_script_loads_the_models_it_saved_before(module, name):
    model = getattr(module, name)().fit(X, y)
    method = "transform" if name == "KernelPCA" else "predict"
    saved, expected = pickle.dumps(model), getattr(model, method)(X)
    svmcore.patch_sklearn()
    assert_allclose(getattr(pickle.loads(saved), method)(X), expected, atol=1e-12)


def test_to_sklearn_is_not_fooled_by_the_patch():
    original = sklearn.svm.SVC
    svmcore.patch_sklearn()
    assert type(svmcore.to_sklearn(sklearn.svm.SVC().fit(X, y))) is original


def run(*arguments, cwd=None):
    command = [sys.executable, "-m", "svmcore", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


@pytest.mark.parametrize("as_module", [False, True])
def test_a_script_runs_as_under_python(as_module, tmp_path):
    (tmp_path / "neighbour.py").write_text("from sklearn.svm import SVC")
    (tmp_path / "script.py").write_text(
        "import pickle, sys, neighbour\n"
        "class Own: pass\n"
        "pickle.dumps(Own())\n"
        "print(__name__, neighbour.SVC.__module__, *sys.argv[1:])\n"
        "sys.exit(3)"
    )
    start = ["-m", "script"] if as_module else [tmp_path / "script.py"]
    result = run(*start, "--", "--help", "-m", "a", cwd=tmp_path if as_module else None)
    assert (result.returncode, result.stdout) == (3, "__main__ svmcore -- --help -m a\n")


def test_a_missing_script_is_named():
    result = run("missing.py")
    assert result.returncode == 2
    assert "'missing.py': no such file" in result.stderr
