# From a value for each pair of classes, (0, 1), (0, 2), ..., to one for each class.


def tally(const double[:, ::1] decisions, Py_ssize_t n_classes, double bar):
    """Return each class's votes and summed decision values. Above `bar`, a pair's first wins."""
    cdef Py_ssize_t row, first, second, pair
    cdef double value, won, total
    require(decisions.shape[1] == n_classes * (n_classes - 1) // 2, "One value a pair is needed.")
    result = np.zeros((2, decisions.shape[0], n_classes))
    cdef double[:, ::1] votes = result[0], sums = result[1]
    with nogil:
        for row in range(decisions.shape[0]):
            pair = 0
            for first in range(n_classes):
                won = total = 0
                for second in range(first + 1, n_classes):
                    value = decisions[row, pair]
                    won += value > bar
                    total += value
                    votes[row, second] += value <= bar
                    sums[row, second] -= value
                    pair += 1
                votes[row, first] += won
                sums[row, first] += total
    return result


# LAPACK takes a lock in each call, which costs threads more than a system of this order does.
cdef enum:
    LARGEST_OWN_ORDER = 24


@cython.cdivision(True)
cdef inline void eliminate(double *Q, double *x, int64_t order) noexcept nogil:
    """Overwrite x with Q⁻¹x, for a definite Q given as a row-major upper triangle."""
    cdef int64_t i, j, k
    cdef double factor
    cdef double *line
    for k in range(order):
        line = Q + k * order
        line[k] = 1 / line[k]
        for i in range(k + 1, order):
            factor = line[i] * line[k]
            x[i] -= factor * x[k]
            for j in range(i, order):
                Q[i * order + j] -= factor * line[j]
    for k in range(order - 1, -1, -1):
        line, factor = Q + k * order, x[k]
        for j in range(k + 1, order):
            factor -= line[j] * x[j]
        x[k] = factor * line[k]


def couple(const double[:, ::1] wins not None, double[:, ::1] out not None):
    """Solve the system of `couple` in solvers/probability.py for each row, up to a factor."""
    cdef int64_t row, i, j, pair, order = out.shape[1], one = 1, failure = 0
    cdef double win, loss, own
    require(wins.shape[0] == out.shape[0] and 0 < wins.shape[1] == order * (order - 1) // 2,
            "One value a pair is needed.")
    cdef double[:, ::1] Q = np.empty((order, order))
    cdef double *p
    with nogil:
        for row in range(wins.shape[0]):
            p, pair = &out[row, 0], 0
            for i in range(order):
                p[i] = 1  # Gathers the diagonal, and is then the right-hand side.
            for i in range(order):
                own = p[i]
                for j in range(i + 1, order):
                    win = wins[row, pair]
                    loss = 1 - win
                    Q[i, j] = 1 - win * loss
                    own += loss * loss
                    p[j] += win * win
                    pair += 1
                Q[i, i], p[i] = own, 1
            if order <= LARGEST_OWN_ORDER:
                eliminate(&Q[0, 0], p, order)
            else:
                dpotrf(b"L", &order, &Q[0, 0], &order, &failure)
                dpotrs(b"L", &order, &one, &Q[0, 0], &order, p, &order, &failure)
