# The two hot loops of solvers/narrow.py, which states their maths.
#
# The matrix is in CSR form with three lines for each row of K: its near, middle and faint entries.

from libc.math cimport fabs

cdef enum:
    TIERS = 3


def split_tiers(const double[::1, :] block, double near, double middle, double faint):
    """Return the sizes, columns and values of each column's tiers."""
    cdef Py_ssize_t n = block.shape[0], count = block.shape[1], c, i, k, tier, used = 0, n_kept
    cdef double value, above, below
    result = (np.zeros(TIERS * count, np.int64), np.empty(n * count + 1, np.int32),
              np.empty(n * count + 1))
    cdef int64_t[::1] sizes = result[0]
    cdef int32_t[::1] columns = result[1], kept = np.empty(n + 1, np.int32)
    cdef double[::1] values = result[2]
    cdef double[TIERS + 1] levels = [np.inf, near, middle, faint]
    cdef const double *column
    with nogil:
        for c in range(count):
            column, n_kept = &block[0, c], 0
            for i in range(n):
                kept[n_kept] = i
                n_kept += column[i] > faint
            for tier in range(TIERS):
                above, below = levels[tier], levels[tier + 1]
                sizes[TIERS * c + tier] = -used
                for k in range(n_kept):
                    value = column[kept[k]]
                    columns[used], values[used] = kept[k], value
                    used += (value > below) & (value <= above)
                sizes[TIERS * c + tier] += used
    return result[0], result[1][:used].copy(), result[2][:used].copy()


ctypedef struct Narrow:
    const int32_t *start
    const int32_t *columns
    const double *values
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
    cdef int32_t e, first = s.start[TIERS * i], last = s.start[TIERS * i + 2]
    cdef double change = sign * length
    cdef const int32_t *columns = s.columns  # Copies, which the stores below cannot alias.
    cdef const double *values = s.values
    cdef double *residual = s.residual
    s.beta[i] = narrow_stop(s, i, sign) if length == narrow_room(s, i, sign) else s.beta[i] + change
    s.excess += change
    s.work += last - first
    for e in range(first, last):
        residual[columns[e]] -= change * values[e]


cdef inline void narrow_step(Narrow *s, int32_t i, double sign, double level,
                             double penalty) noexcept nogil:
    """Move i alone, or against the near neighbour with which it gains most."""
    cdef double own = narrow_slope(s, i, sign, level), room = narrow_room(s, i, sign)
    cdef double length = min(own / (1 + penalty), room), best = length * (own - length / 2)
    cdef double slope, curvature, step
    cdef int32_t e, j, partner = -1
    for e in range(s.start[TIERS * i], s.start[TIERS * i + 1]):
        j = s.columns[e]
        slope, curvature = own + narrow_slope(s, j, -sign, level), max(2 - 2 * s.values[e], 1e-12)
        step = max(min(slope / curvature, room, narrow_room(s, j, -sign)), 0)
        if step * (slope - curvature * step / 2) > best and j != i:
            best, length, partner = step * (slope - curvature * step / 2), step, j
    narrow_move(s, i, sign, length)
    if partner >= 0:
        narrow_move(s, partner, -sign, length)


def descend_narrow(tiers, const int32_t[::1] rows, double[:, ::1] state, double epsilon,
                   double excess, double level, double penalty, double tol, int64_t max_work,
                   int max_sweeps):
    """Sweep over `rows`; return whether no violation above `tol` is left.

    `tiers` must come from `split_tiers`. The lines of `state` are low, high, beta and residual.
    """
    cdef const int32_t[::1] start = tiers.indptr, columns = tiers.indices
    cdef const double[::1] values = tiers.data
    cdef Py_ssize_t k, n = state.shape[1], count = rows.shape[0], moved
    cdef double threshold = np.inf, worst, rise, fall, shifted
    cdef int32_t i
    cdef bint converged = False
    require(state.shape[0] == 4 and tiers.shape == (TIERS * n, n), "The state does not match K.")
    require_indices(rows, n)
    cdef Narrow s = Narrow(&start[0], &columns[0], &values[0], &state[0, 0], &state[1, 0],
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
