"""What this installation runs on."""

from __future__ import annotations

import platform
from importlib.metadata import version

from svmcore._native import core


def show_config() -> None:
    """Print the instruction set and the threads in use, and the versions of the libraries."""
    facts = {
        "svmcore": version("svmcore"),
        "instruction set": core.instruction_set(),
        "threads": core.get_threads(),
        "platform": platform.platform(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    }
    for name, value in facts.items():
        print(f"{name + ':':17}{value}")
