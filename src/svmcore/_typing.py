"""Type aliases."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A two-dimensional NumPy array or a SciPy CSR matrix. SciPy ships no types.
Matrix: TypeAlias = Any
#: Whatever a user may pass for X, y or weights, before validation.
Input: TypeAlias = Any
