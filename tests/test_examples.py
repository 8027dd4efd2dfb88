"""The scripts in examples/, and the examples in the docstrings and the manual, all run."""

import doctest
import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot as plt
from sklearn import datasets

import svmcore
from svmcore import dask, plot

ROOT = Path(__file__).resolve().parents[1]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (svmcore, plot, dask)
    for name in module.__all__
    if callable(getattr(module, name))
}
# What each script is there to show.
CLAIMS = {
    "iris_search": r"rbf, .*: 8\d%",
    "kernel_methods": r"all points: 9\d",
    "kernel_trick": r"features: 100%\nrbf: valid.*\nsigmoid: invalid",
    "margins": r"C = inf: margin 1\.\d+, duality gap (0e\+00|-?\de-(0[6-9]|1\d))",
    "moons": r"straight line: 8\d%.*\ncubic features: 9\d%",
    "quickstart": r"\nsvmcore .* (1\.0e-03|\d\.\de-0[4-9]) ",
    "regression": r"\nSVR: RMS error 0\.[01]",
    "text_and_novelty": r"texts: [89]\d% right\n.*\[-1 -1 -1 -1\]",
}


@pytest.fixture(autouse=True)
def _no_traces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: plt.gcf().canvas.draw())
    yield
    plt.close("all")
    svmcore.unpatch_sklearn()


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_script(script, capsys, monkeypatch):
    if script.stem == "quickstart":  # .ci/packaging runs it in full, waiting for scikit-learn.
        make = datasets.make_classification
        monkeypatch.setattr(datasets, "make_classification", lambda _, **rest: make(12_000, **rest))
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(CLAIMS[script.stem], capsys.readouterr().out)
    if plt.get_fignums():
        assert f"images/{script.stem}.png" in (ROOT / "docs/examples.md").read_text("utf-8")


@pytest.mark.parametrize("name", [name for name, item in PUBLIC.items() if ">>>" in item.__doc__])
def test_docstring(name):
    test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.DocTestRunner(optionflags=flags).run(test).failed == 0


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert set(re.findall(r"\.\. auto\w+:: (\S+)", reference)) == set(PUBLIC)


@pytest.mark.filterwarnings("ignore:.*prob[AB]_:FutureWarning")
@pytest.mark.parametrize("page", ["guide", "exchange", "examples"])
def test_manual(page):
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    if "skl2onnx" in text:
        pytest.importorskip("skl2onnx")
    blocks = re.findall(r"^```python\n(.*?)^```", text, flags=re.DOTALL | re.MULTILINE)
    assert blocks
    exec("\n".join(blocks), {})
