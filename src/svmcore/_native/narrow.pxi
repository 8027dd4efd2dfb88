# The two hot loops of solvers/narrow.py, which states their maths.

from libc.math cimport fabs


def entries_above(const double[::1, :] block, double least, int32_t first):
    """Return each column's count of entries above `least`, then their rows and values.

    The block starts on the diagonal, at row `first`; only what lies below the diagonal counts.
    """
    cdef Py_ssize_t n = block.shape[0], count = block.shape[1], c, i, k, used = 0, n_kept
    require(0 < count <= n, "A strip must be no wider than it is tall.")
    cdef Py_ssize_t total = np.count_nonzero(np.asarray(block) > least)
    result = np.empty(count, np.int64), np.empty(total, np.int32), np.empty(total)
    cdef int64_t[::1] sizes = result[0]
    cdef int32_t[::1] rows = result[1], kept = np.empty(n + 1, np.int32)
    cdef double[::1] values = result[2]
    cdef const double *column
    with nogil:
        for c in range(count):
            column, n_kept = &block[0, c], 0
            for i in range(c + 1, n):
                kept[n_kept] = i
                n_kept += column[i] > least
            for k in range(n_kept):
                rows[used + k], values[used + k] = first + kept[k], column[kept[k]]
            sizes[c], used = n_kept, used + n_kept
    return result[0], result[1][:used], result[2][:used]


ctypedef struct Lines:  # A CSR matrix.
    const int32_t *start
    const int32_t *columns
    const double *values


cdef Lines lines_of(matrix, Py_ssize_t n) except *:
    """Point into a matrix that SciPy built, and that outlives the result."""
    cdef const int32_t[::1] start = matrix.indptr, columns = matrix.indices
    cdef const double[::1] values = matrix.data
    require(matrix.format == "csr" and matrix.shape == (n, n), "The state does not match K.")
    return Lines(&start[0], &columns[0], &values[0])


ctypedef struct Narrow:
    Lines near, used  # Neither has the diagonal, which is 1.
    # For each row of K:
    const double *low
    const double *high
    double *beta
    double *residual
    double epsilon, excess
    int64_t work


cdef inline double narrow_stop(const Narrow *s, int32_t i, double sign) noexcept nogil:
    if s.epsilon > 0 and sign * s.beta[i] < 0:
        return 0
    return s.high[i] if sign > 0 else s.low[i]


cdef inline double narrow_slope(const Narrow *s, int32_t i, double sign,
                                double level) noexcept nogil:
    return sign * (s.residual[i] - level) + s.epsilon * (2 * (sign * s.beta[i] < 0) - 1)


cdef inline double narrow_room(const Narrow *s, int32_t i, double sign) noexcept nogil:
    return fabs(narrow_stop(s, i, sign) - s.beta[i])


cdef inline void narrow_move(Narrow *s, int32_t i, double sign, double length) noexcept nogil:
    cdef Lines used = s.used  # Copies, which the stores below cannot alias.
    cdef double *residual = s.residual
    cdef double change = sign * length
    cdef int32_t e, first = used.start[i], last = used.start[i + 1]
    s.beta[i] = narrow_stop(s, i, sign) if length == narrow_room(s, i, sign) else s.beta[i] + change
    s.excess += change
    s.work += last - first + 1
    residual[i] -= change
    for e in range(first, last):
        residual[used.columns[e]] -= change * used.values[e]


cdef inline void narrow_step(Narrow *s, int32_t i, double sign, double level,
                             double penalty) noexcept nogil:
    """Move i alone, or against the near neighbour with which it gains most."""
    cdef double own = narrow_slope(s, i, sign, level), room = narrow_room(s, i, sign)
    cdef double length = min(own / (1 + penalty), room), best = length * (own - length / 2)
    cdef double slope, curvature, step
    cdef int32_t e, j, partner = -1
    for e in range(s.near.start[i], s.near.start[i + 1]):
        j, curvature = s.near.columns[e], max(2 - 2 * s.near.values[e], 1e-12)
        slope = own + narrow_slope(s, j, -sign, level)
        step = max(min(slope / curvature, room, narrow_room(s, j, -sign)), 0)
        if step * (slope - curvature * step / 2) > best:
            best, length, partner = step * (slope - curvature * step / 2), step, j
    narrow_move(s, i, sign, length)
    if partner >= 0:
        narrow_move(s, partner, -sign, length)


def descend_narrow(near, used, const int32_t[::1] rows, double[:, ::1] state, double epsilon,
                   double excess, double level, double penalty, double tol, int64_t max_work,
                   int max_sweeps):
    """Sweep over `rows`; return whether no violation above `tol` is left.

    The lines of `state` are low, high, beta and residual.
    """
    cdef Py_ssize_t k, n = state.shape[1], count = rows.shape[0], moved
    cdef double threshold = np.inf, worst, rise, fall, shifted
    cdef int32_t i
    cdef bint converged = False
    require(state.shape[0] == 4, "The state needs four lines.")
    require_indices(rows, n)
    cdef Narrow s = Narrow(lines_of(near, n), lines_of(used, n), &state[0, 0], &state[1, 0],
                           &state[2, 0], &state[3, 0], epsilon, excess, 0)
    with nogil:
        while max_sweeps > 0 and s.work <= max_work and not converged:
            max_sweeps, moved, worst = max_sweeps - 1, 0, 0
            for k in range(count):
                shifted = level + penalty * s.excess
                i = rows[k]  # Products in place of branches, which would be unpredictable.
                rise = narrow_slope(&s, i, 1, shifted) * (s.beta[i] < s.high[i])
                fall = narrow_slope(&s, i, -1, shifted) * (s.beta[i] > s.low[i])
                worst = max(worst, max(rise, fall))
                if max(rise, fall) > threshold:
                    narrow_step(&s, i, 1 if rise > fall else -1, shifted, penalty)
                    moved += 1
            level += penalty * s.excess
            converged = worst <= tol and fabs(penalty * s.excess) <= tol / 4
            if 16 * moved < count:  # This threshold has little more to give.
                threshold = max(min(threshold, worst) / 2, tol)
    return converged
