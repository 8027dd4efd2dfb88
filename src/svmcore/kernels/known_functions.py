"""scikit-learn's kernel functions that the C core can stand in for.

Its SVMs have no name for the Laplacian and chi-squared kernels, so users pass these functions.
"""

from __future__ import annotations

import functools
import math
from numbers import Real
from typing import Any

from scipy import sparse
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel

from svmcore._typing import Input
from svmcore.kernels.parameters import Kernel


def built_in_form(kernel: Kernel, X: Input) -> Kernel:
    """Return the named kernel that equals this function on X, or else the kernel itself.

    The function may be a `functools.partial` that sets gamma.
    """
    function: Any = kernel.name
    keywords = {}
    if isinstance(function, functools.partial) and not function.args:
        function, keywords = function.func, dict(function.keywords)
    if function is not laplacian_kernel and function is not chi2_kernel:
        return kernel
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if sparse.issparse(X) or len(shape) != 2 or 0 in shape:
        return kernel
    if function is chi2_kernel:
        name, gamma = "chi2", keywords.pop("gamma", 1.0)
    else:
        name, gamma = "laplacian", keywords.pop("gamma", None)
        gamma = 1 / shape[1] if gamma is None else gamma
    # The function has its own words for a bad argument.
    if keywords or not (isinstance(gamma, Real) and 0 < float(gamma) < math.inf):
        return kernel
    return Kernel(name, float(gamma))
