# The inner loop of solvers/l1.py, where NumPy's calls would cost the most on small problems.


def solve_by_signs(const double[:, :] hessian not None, const double[::1] coef not None,
                   const double[::1] pull not None, int guesses, double least_pivot):
    """Minimise ½ dᵀHd − pullᵀd + ‖coef + d‖₁ by guessing signs; return coef + d, or None.

    Given the signs, d solves a linear system, whose solution suggests better signs (Hintermüller,
    Ito and Kunisch 2002). `hessian` is a lower triangle.
    """
    cdef int64_t guess, i, a, b, count, size = coef.shape[0], one = 1, failure = 0
    cdef double left, sign
    cdef bint settled = False
    require(hessian.shape[0] == hessian.shape[1] == pull.shape[0] == size > 0,
            "A matrix has the wrong shape.")
    work = np.empty((size + 3, size))
    cdef double[:, ::1] lines = work
    cdef double *new = &lines[0, 0]
    cdef double *signs = &lines[1, 0]
    cdef double *step = &lines[2, 0]
    cdef double *factor = &lines[3, 0]
    cdef int64_t[::1] held = np.empty(size, dtype=np.int64)
    with nogil:
        for i in range(size):
            left = coef[i] or pull[i]
            signs[i] = (left > 0) - (left < 0)
        for guess in range(guesses):
            count = 0
            for i in range(size):
                new[i], held[count] = coef[i] if signs[i] else 0, i
                count += signs[i] != 0
            for a in range(count):
                step[a] = pull_after(hessian, coef, pull, new, held[a]) - signs[held[a]]
                for b in range(a, count):
                    factor[a * count + b] = hessian[held[b], held[a]]
            if count:
                dpotrf(b"L", &count, factor, &count, &failure)
                for a in range(count):
                    i = held[a]
                    failure |= not factor[a * count + a] ** 2 > least_pivot * hessian[i, i]
                if failure:
                    break
                dpotrs(b"L", &count, &one, factor, &count, step, &count, &failure)
            for a in range(count):
                new[held[a]] += step[a]
            settled = True
            for i in range(size):
                if signs[i]:
                    sign = signs[i] * (signs[i] * new[i] > 0)
                else:
                    left = pull_after(hessian, coef, pull, new, i)
                    sign = (left > 1) - (left < -1)
                settled &= sign == signs[i]
                signs[i] = sign
            if settled:
                break
    return work[0].copy() if settled else None


cdef inline double pull_after(const double[:, :] hessian, const double[::1] coef,
                              const double[::1] pull, const double *new, int64_t i) noexcept nogil:
    """Return entry i of pull − H (new − coef)."""
    cdef double left = pull[i]
    cdef int64_t j
    for j in range(coef.shape[0]):
        left -= hessian[max(i, j), min(i, j)] * (new[j] - coef[j])
    return left
