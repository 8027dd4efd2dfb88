# The SMO solver.

from libc.math cimport isfinite
from libc.stdlib cimport calloc, free

cdef extern from "svmcore.h" nogil:
    ctypedef struct svm_problem:
        int32_t size, split
        const int32_t *index
        const double *target
        const double *low
        const double *high
        double epsilon
        double sum[2]
        double tol
        bool relative_tol
        int64_t max_steps

    ctypedef struct svm_solution:
        double *beta
        double *outputs
        double rounding
        double multiplier[2]
        double gap
        int outcome
        int64_t steps, entries
        double seconds_in_apply

    ctypedef struct svm_kept_cache

    ctypedef struct svm_settings:
        size_t cache_bytes
        bool shrinking
        svm_kept_cache *kept_cache

    svm_kept_cache *svm_kept_cache_new()
    void svm_kept_cache_free(svm_kept_cache *)
    svm_status svm_solve(const svm_points *, const svm_kernel *, const svm_settings *,
                         const svm_problem *, int32_t, const svm_monitor *, svm_solution *)


cdef int describe_problems(problems, const int64_t[::1] max_steps, int32_t n_points,
                           svm_problem *out) except -1:
    """Point `out` into the arrays of a DualProblems, which must outlive it."""
    cdef const int64_t[::1] offsets = problems.offsets, split = problems.split
    cdef const int32_t[::1] index = problems.index
    cdef const double[::1] target = problems.target, low = problems.low, high = problems.high
    cdef const double[::1] epsilon = problems.epsilon, tol = problems.tol
    cdef const double[:, ::1] sums = problems.sums
    cdef Py_ssize_t k, i, first, count = max_steps.shape[0], total = index.shape[0]
    cdef bint relative_tol = problems.relative_tol, valid = True
    require(
        target.shape[0] == low.shape[0] == high.shape[0] == total and sums.shape[1] == 2
        and split.shape[0] == epsilon.shape[0] == tol.shape[0] == sums.shape[0] == count,
        "The arrays of the dual problems differ in length.",
    )
    require_offsets(offsets, count, total)
    require_indices(index, n_points)
    for i in range(total):
        valid &= (low[i] <= 0) & (high[i] >= 0) & isfinite(target[i] + (high[i] - low[i]))
    if not valid:
        raise OverflowError("targets or bounds of the dual problem are not finite")
    for k in range(count):
        first = offsets[k]
        require_count(offsets[k + 1] - first)
        out[k].size, out[k].split = offsets[k + 1] - first, split[k]
        require(0 < split[k] <= out[k].size, "A dual problem has an empty first group.")
        out[k].index, out[k].target = &index[first], &target[first]
        out[k].low, out[k].high = &low[first], &high[first]
        out[k].sum[0], out[k].sum[1] = sums[k, 0], sums[k, 1]
        out[k].epsilon, out[k].tol, out[k].max_steps = epsilon[k], tol[k], max_steps[k]
        out[k].relative_tol = relative_tol and split[k] < out[k].size
    return 0


cdef class KeptCache:
    """Kernel values that a solve leaves to the next. It serves one thread at a time."""

    cdef svm_kept_cache *c
    cdef tuple kernel

    def __dealloc__(self):
        svm_kept_cache_free(self.c)

    cdef svm_kept_cache *of(self, tuple transform, Points points) except NULL:
        if self.c == NULL or self.kernel != (transform, points):
            svm_kept_cache_free(self.c)
            self.c, self.kernel = svm_kept_cache_new(), (transform, points)
        if self.c == NULL:
            raise MemoryError
        return self.c


def solve(tuple transform, Points points not None, problems, const int64_t[::1] max_steps,
          double[::1] beta, double[::1] outputs, double[::1] rounding, size_t cache_bytes,
          bint shrinking, report, KeptCache kept):
    """Update beta, outputs and rounding in place; return a row of figures for each problem."""
    cdef Py_ssize_t k, count = max_steps.shape[0]
    cdef const int64_t[::1] offsets = problems.offsets
    cdef svm_kernel kernel = as_kernel(transform)
    cdef svm_settings settings = svm_settings(cache_bytes, shrinking, NULL)
    if kept is not None:
        settings.kept_cache = kept.of(transform, points)
    cdef Monitor monitor = Monitor(report)
    cdef svm_status status
    require(points.solvable, "The solver needs a square kernel with a known diagonal.")
    require(beta.shape[0] == outputs.shape[0] == len(problems.index) and rounding.shape[0] == count,
            "The starting point does not match the dual problems.")
    result = np.empty((7, count))
    cdef double[:, ::1] figures = result
    cdef svm_problem *batch = <svm_problem *>calloc(count + 1, sizeof(svm_problem))
    cdef svm_solution *solutions = <svm_solution *>calloc(count + 1, sizeof(svm_solution))
    try:
        if batch == NULL or solutions == NULL:
            monitor.check(SVM_OUT_OF_MEMORY)
        describe_problems(problems, max_steps, points.count, batch)
        for k in range(count):
            solutions[k].beta, solutions[k].outputs = &beta[offsets[k]], &outputs[offsets[k]]
            solutions[k].rounding = rounding[k]
        with nogil:
            status = svm_solve(points.c, &kernel, &settings, batch, count, &monitor.c, solutions)
        points.check(monitor, status)
        for k in range(count):
            rounding[k] = solutions[k].rounding
            figures[0, k], figures[1, k] = solutions[k].multiplier[0], solutions[k].multiplier[1]
            figures[2, k], figures[3, k] = solutions[k].gap, solutions[k].outcome
            figures[4, k], figures[5, k] = solutions[k].steps, solutions[k].entries
            figures[6, k] = solutions[k].seconds_in_apply
    finally:
        free(batch)
        free(solutions)
    return result
