"""Support vector machines and kernel methods with scikit-learn's interface.

Imports point one way: estimators → `solvers` → `kernels` → `_native` → the C core.
"""

from importlib.metadata import version

from svmcore._config import show_config
from svmcore.certificate import Certificate, certify
from svmcore.linear import *  # noqa: F403
from svmcore.methods import *  # noqa: F403
from svmcore.svm.one_class import OneClassSVM
from svmcore.svm.svc import SVC, NuSVC
from svmcore.svm.svr import SVR, NuSVR

__version__ = version("svmcore")

__all__ = [
    "SVC",
    "SVR",
    "Certificate",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "certify",
    "show_config",
]
