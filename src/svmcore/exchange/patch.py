"""Swapping the estimators in scikit-learn's public namespaces."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

_NAMES = {
    "sklearn.svm": ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"),
    "sklearn.kernel_ridge": ("KernelRidge",),
    "sklearn.decomposition": ("KernelPCA",),
}
_originals: dict[tuple[ModuleType, str], type] = {}


def patch_sklearn() -> None:
    """Put svmcore's estimators in place of scikit-learn's SVMs, KernelRidge and KernelPCA.

    Call it before importing them: names that are already bound keep their class.

    Examples
    --------
    >>> import sklearn.svm, svmcore
    >>> svmcore.patch_sklearn()
    >>> sklearn.svm.SVC is svmcore.SVC
    True
    >>> svmcore.unpatch_sklearn()
    """
    svmcore = import_module("svmcore")
    for path, names in _NAMES.items():
        module = import_module(path)
        for name in names:
            _originals.setdefault((module, name), getattr(module, name))
            setattr(module, name, getattr(svmcore, name))


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`, however often it was called. Existing models keep their class."""
    while _originals:
        (module, name), original = _originals.popitem()
        setattr(module, name, original)
