"""A cache that outlives a solve saves kernel values, and never serves another matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from svmcore._native import core
from svmcore.kernels import Kernel, KernelOperator
from svmcore.solvers.dual import DualProblems, Outcome, Start
from svmcore.solvers.smo import Settings, smo

X = np.random.default_rng(0).normal(size=(1300, 6))
Y = np.sign(X[:, 0] + np.random.default_rng(1).normal(size=1300))
FIRST = KernelOperator(Kernel("rbf", 0.2), X)
ROWS = np.arange(1200)


def entries_of_solve(operator, rows, settings, C=1.0):
    """Solve, check the outputs against the operator, and return the kernel values computed."""
    bound = C * Y[rows]
    problem = DualProblems.of(rows, Y[rows], np.minimum(bound, 0), np.maximum(bound, 0), tol=1e-3)
    found = smo(operator, problem, Start.at(problem), np.array([10**6]), settings)
    assert found.outcome[0] == Outcome.OPTIMAL
    assert_allclose(found.outputs, operator.apply(found.beta, rows, rows), atol=1e-4)
    return found.entries[0]


def test_the_next_solve_computes_fewer_entries():
    kept = Settings(kept_cache=core.KeptCache())
    entries_of_solve(FIRST, ROWS, kept)
    assert entries_of_solve(FIRST, ROWS, kept, 2) < entries_of_solve(FIRST, ROWS, Settings(), 2) / 2


def test_the_graph_of_a_narrow_kernel_is_kept_too():
    narrow, kept = FIRST.with_kernel(Kernel("rbf", 30.0)), Settings(kept_cache=core.KeptCache())
    entries_of_solve(narrow, ROWS, kept)
    assert entries_of_solve(narrow, ROWS, kept, 2) == 0
    assert entries_of_solve(narrow, ROWS + 100, kept) > 0


@pytest.mark.parametrize(
    ("operator", "rows", "cache_size"),
    [
        (FIRST, ROWS + 100, 200),
        (FIRST, ROWS[:-1], 200),
        (FIRST, ROWS, 4),
        (FIRST.with_kernel(Kernel("rbf", 0.3)), ROWS, 200),
        (KernelOperator(Kernel("rbf", 0.2), X[::-1]), ROWS, 200),
    ],
    ids=["rows", "size", "budget", "gamma", "data"],
)
def test_another_matrix_starts_afresh(operator, rows, cache_size):
    kept = Settings(kept_cache=core.KeptCache())
    entries_of_solve(FIRST, ROWS, kept)
    fresh = entries_of_solve(operator, rows, Settings(cache_size))
    assert entries_of_solve(operator, rows, kept._replace(cache_size=cache_size)) == fresh
