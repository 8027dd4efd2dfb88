from svmcore._native._svmcore import Columns, Points, Weights
from svmcore._typing import Array, Matrix

class Tree:
    def __init__(self, X: Array) -> None: ...
    def nearest(self, Z: Array, k: int) -> tuple[Array, Array]: ...

def nearest(points: Points, rows: Array, columns: Columns, k: int) -> tuple[Array, Array]: ...
def chosen_distances(X: Array, Z: Array, chosen: Array) -> Array: ...
def shifted_sums(
    points: Points, rows: Array, columns: Columns, gamma: float, weights: Weights
) -> Array: ...
def entries_above(block: Array, least: float, first: int) -> tuple[Array, Array, Array]: ...
def descend_narrow(
    near: Matrix,
    used: Matrix,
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
