"""``python -m svmcore script.py ARGS`` runs a script with scikit-learn patched."""

from __future__ import annotations

import argparse
import runpy
import sys
from pathlib import Path

from svmcore import __version__
from svmcore.exchange import patch_sklearn

_PARSER = argparse.ArgumentParser(
    prog="python -m svmcore",
    usage="%(prog)s [-h] [--version] [-m] script [argument ...]",
    description="Run a script with svmcore's estimators in place of scikit-learn's.",
)
_PARSER.add_argument("--version", action="version", version=f"svmcore {__version__}")
_PARSER.add_argument("-m", dest="module", action="store_true", help="the script is a module's name")
_PARSER.add_argument("script", help="a Python file; all that follows is passed on to it")


def main() -> None:
    words = sys.argv[1:]
    end = next((i + 1 for i, word in enumerate(words) if not word.startswith("-")), len(words))
    options = _PARSER.parse_args(words[:end])
    if not (options.module or Path(options.script).exists()):
        _PARSER.error(f"can't open file {options.script!r}: no such file")
    sys.argv = [options.script, *words[end:]]
    patch_sklearn()
    if options.module:
        runpy.run_module(options.script, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:  # As under plain python, the script can import its neighbours.
        sys.path[0] = str(Path(options.script).resolve().parent)
    runpy.run_path(options.script, run_name="__main__")


if __name__ == "__main__":
    main()
