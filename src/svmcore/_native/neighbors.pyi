from svmcore._native._svmcore import Columns, Points, Weights
from svmcore._typing import Array, Matrix

def nearest(points: Points, rows: Array, columns: Columns, k: int) -> tuple[Array, Array]: ...
def shifted_sums(
    points: Points, rows: Array, columns: Columns, gamma: float, weights: Weights
) -> Array: ...
def split_tiers(
    block: Array, near: float, middle: float, faint: float
) -> tuple[Array, Array, Array]: ...
def descend_narrow(
    tiers: Matrix,
    rows: Array,
    state: Array,
    epsilon: float,
    excess: float,
    level: float,
    penalty: float,
    tol: float,
    max_work: int,
    max_sweeps: int,
) -> bool: ...
