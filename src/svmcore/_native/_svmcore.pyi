from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from svmcore._native.linear import *  # noqa: F403
from svmcore._native.neighbors import *  # noqa: F403
from svmcore._typing import Array, Matrix

_Transform: TypeAlias = tuple[str, float, int, float]

FAR: int
MOST_BINARY_FEATURES: int
MOST_ONES: int

def get_threads() -> int: ...
def set_threads(count: int) -> None: ...
def as_caller(function: Callable[..., Any], *arguments: Any) -> Any: ...
def without_subnormals(function: Callable[..., Any], *arguments: Any) -> Any: ...
def instruction_set() -> str: ...
def choose_instruction_set(name: str) -> bool: ...
def byte_speed() -> float: ...

class Points:
    count: int
    largest_norm: float
    byte_precision: int

class Columns:
    count: int
    dtype: Any
    def __init__(self, points: Points, index: Array, dtype: DTypeLike) -> None: ...

class Weights:
    def __init__(self, V: Matrix) -> None: ...

def points_from_matrix(X: Matrix, centre: Array, metric: str, compress: bool) -> Points: ...
def points_from_bytes(
    X: Any, centre: Array, metric: str, compress: bool, step: float, precision: int
) -> Points: ...
def points_from_table(K: Array, diagonal: Array | None = None) -> Points: ...
def points_from_function(
    function: Callable[[Array, Array], Array], count: int, diagonal: Array | None = None
) -> Points: ...
def block(
    transform: _Transform, points: Points, rows: Array, columns: Columns, symmetric: bool = False
) -> Array: ...
def apply(
    transform: _Transform,
    points: Points,
    rows: Array,
    columns: Columns,
    weights: Weights,
    symmetric: bool = False,
) -> Array: ...
def near_pairs(
    points: Points, rows: Array, gamma: float, floor: float, most_bytes: float
) -> tuple[Array, Array, Array] | None: ...

class KeptCache: ...

def solve(
    transform: _Transform,
    points: Points,
    problems: Any,
    max_steps: Array,
    beta: Array,
    outputs: Array,
    rounding: Array,
    cache_bytes: int,
    shrinking: bool,
    report: Callable[[int, float], None] | None,
    kept: KeptCache | None,
) -> Array: ...
def pivot(
    K: Array,
    factor: Array,
    size: int,
    group: Array,
    low: Array,
    high: Array,
    pull: Array,
    beta: Array,
    least: float,
    budget: float,
    watch: Callable[[], None],
) -> tuple[Array, Array, float, bool]: ...
def tally(decisions: Array, n_classes: int, bar: float) -> Array: ...
def couple(wins: Array, out: Array) -> None: ...
