"""Support vector machines and kernel methods with scikit-learn's interface.

Imports point one way: estimators → `solvers` → `kernels` → `_native` → the C core.
"""

from importlib.metadata import version

from svmcore._config import show_config
from svmcore.linear import *  # noqa: F403
from svmcore.methods import *  # noqa: F403

__version__ = version("svmcore")

__all__ = [
    "show_config",
]
