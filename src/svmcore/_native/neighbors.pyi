from svmcore._native._svmcore import Columns, Points, Weights
from svmcore._typing import Array

def nearest(points: Points, rows: Array, columns: Columns, k: int) -> tuple[Array, Array]: ...
def shifted_sums(
    points: Points, rows: Array, columns: Columns, gamma: float, weights: Weights
) -> Array: ...
