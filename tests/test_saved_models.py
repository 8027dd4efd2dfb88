"""Models saved in every format version still load. scripts/save_models.py makes the files."""

import pickle
from pathlib import Path

import joblib
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import svmcore
from svmcore import _base

FOLDER = Path(__file__).parent / "saved_models"
CURRENT = FOLDER / f"format-{_base.FORMAT_VERSION}"


def each(paths):
    return pytest.mark.parametrize("path", sorted(paths), ids=lambda p: f"{p.parent.name}-{p.stem}")


class PublicNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        if module == "svmcore.dask":
            pytest.importorskip("distributed")
        else:
            assert not module.startswith("svmcore."), f"{module}.{name} is free to move"
        return super().find_class(module, name)


def load(path):
    with path.open("rb") as file:
        return PublicNamesOnly(file).load()


def assert_outputs(model, X, outputs):
    for method, expected in outputs.items():
        assert_allclose(getattr(model, method)(X), expected, rtol=1e-7, atol=1e-9)


def test_each_version_has_its_files_and_each_estimator_a_file():
    assert all((FOLDER / f"format-{n + 1}").is_dir() for n in range(_base.FORMAT_VERSION))
    estimators = {name for name in svmcore.__all__ if hasattr(getattr(svmcore, name), "fit")}
    assert estimators <= {path.stem for path in CURRENT.iterdir()}


@each(FOLDER.glob("*/*.pickle"))
def test_a_saved_model_gives_its_saved_outputs(path):
    model, X, _, outputs = load(path)
    assert_outputs(model, X, outputs)


@each(CURRENT.glob("*.pickle"))
def test_the_format_changes_only_with_its_version(path):
    model, X, y, _ = load(path)
    assert vars(clone(model).fit(X, y)).keys() == vars(model).keys()


@each(CURRENT.glob("*.pickle"))
def test_joblib_can_map_a_model_read_only(path, tmp_path):
    model, X, _, outputs = load(path)
    joblib.dump(model, tmp_path / "model")
    assert_outputs(joblib.load(tmp_path / "model", mmap_mode="r"), X, outputs)


@each(CURRENT.glob("*.pickle"))
def test_a_model_from_a_newer_svmcore_is_refused(path, monkeypatch):
    model = load(path)[0]
    with monkeypatch.context() as future:
        future.setattr(_base, "FORMAT_VERSION", _base.FORMAT_VERSION + 1)
        state = model.__getstate__()
    with pytest.raises(ValueError, match="was saved in format"):
        clone(model).__setstate__(state)
