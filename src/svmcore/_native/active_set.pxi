# The inner loop of solvers/margin.py: an active-set method on a block of K (Scheinberg 2006).
#
# The variables of the basis are at their optimum together. A violator enters, the basis moves
# towards its new optimum, and whichever variable meets a bound on the way leaves. The Cholesky
# factor L of the basis's block follows each change in quadratic time.

from libc.math cimport sqrt
from libc.string cimport memmove

cdef enum:
    # So many violators compete to enter. The worst of all would be a poor choice: it tends to lie
    # where the basis must extrapolate, so that a bound soon ends its step.
    CHOICES = 4
    # A search for them may cost as much as the pivots, and so many passes over the block.
    SPARE_SCANS = 2
    # Rows of `solved`, after one for each group.
    PULL = 2


cdef inline double dot(int64_t count, const double *a, const double *b) noexcept nogil:
    cdef int64_t one = 1
    return ddot(&count, a, &one, b, &one)


@cython.cdivision(True)
cdef double remove_part(int64_t count, const double *along, double *vector) noexcept nogil:
    """Make `vector` orthogonal to `along`, and return the multiple of it that was taken away."""
    cdef double norm = dot(count, along, along)
    cdef double share = dot(count, along, vector) / norm if norm else 0
    cdef int64_t i
    for i in range(count):
        vector[i] -= share * along[i]
    return share


@cython.final
@cython.internal
cdef class Basis:
    cdef const double[::1, :] K
    cdef double[::1, :] L
    cdef const int32_t[::1] group
    cdef const double[::1] low, high, pull
    cdef double[::1] beta, moved, direction, shifts
    cdef double[:, ::1] solved  # L⁻¹ times each group's indicator, and times the basis's pull
    cdef int32_t[::1] members
    cdef signed char[::1] is_member
    cdef int64_t size, cursor
    cdef double pivoting, scanning  # entries of L and of K that have been read

    cdef double cost(self) noexcept nogil:
        return self.pivoting + self.scanning

    cdef void solve(self, const char *transposed, double *vector) noexcept nogil:
        cdef int64_t stride = self.L.shape[0], one = 1
        dtrsv(b"L", transposed, b"N", &self.size, &self.L[0, 0], &stride, vector, &one)
        self.pivoting += 0.5 * self.size * self.size

    @cython.cdivision(True)
    cdef void aim(self) noexcept nogil:
        """Find the move to the basis's optimum, and shift the levels so that it keeps the sums."""
        cdef int64_t i, size = self.size
        cdef double *d = &self.direction[0]
        cdef double *pull = &self.solved[PULL, 0]
        cdef double[2] sums = [0, 0], counts = [0, 0]
        memmove(d, &self.solved[1, 0], size * sizeof(double))
        cdef double overlap = remove_part(size, &self.solved[0, 0], d)
        cdef double first = remove_part(size, &self.solved[0, 0], pull)
        cdef double second = remove_part(size, d, pull)
        self.shifts[0] += first - overlap * second
        self.shifts[1] += second
        memmove(d, pull, size * sizeof(double))
        self.solve(b"T", d)
        # Without its rounding errors, the last member of a group stays where it is.
        for i in range(size):
            sums[self.group[self.members[i]]] += d[i]
            counts[self.group[self.members[i]]] += 1
        for i in range(size):
            d[i] -= sums[self.group[self.members[i]]] / counts[self.group[self.members[i]]]

    cdef double bound_ahead(self, int64_t place) noexcept nogil:
        cdef int32_t j = self.members[place]
        return self.high[j] if self.direction[place] > 0 else self.low[j]

    @cython.cdivision(True)
    cdef int64_t advance(self) noexcept nogil:
        """Move as far as the bounds allow. Return the place of the member that met one, or −1."""
        cdef int64_t i, j, blocked = -1
        cdef double room, length = 1
        for i in range(self.size):
            room = abs(self.bound_ahead(i) - self.beta[self.members[i]])
            if room < length * abs(self.direction[i]):
                length, blocked = room / abs(self.direction[i]), i
        for i in range(self.size):
            j = self.members[i]
            self.moved[j] += length * self.direction[i]
            self.beta[j] += length * self.direction[i]
            self.beta[j] = min(max(self.beta[j], self.low[j]), self.high[j])
            self.solved[PULL, i] *= 1 - length
        if blocked >= 0:
            self.beta[self.members[blocked]] = self.bound_ahead(blocked)
        return blocked

    @cython.cdivision(True)
    cdef void leave(self, int64_t place) noexcept nogil:
        """Strike a row from L, and make it triangular again by Givens rotations."""
        cdef int64_t c, count, one = 1, n_solved = PULL + 1, stride = self.solved.shape[1]
        cdef double length, cosine, sine
        self.is_member[self.members[place]] = False
        self.size -= 1
        for c in range(place + 1):
            memmove(&self.L[place, c], &self.L[place + 1, c], (self.size - place) * sizeof(double))
        for c in range(place, self.size):
            self.members[c], count = self.members[c + 1], self.size - c
            memmove(&self.L[c, c + 1], &self.L[c + 1, c + 1], count * sizeof(double))
            length = sqrt(self.L[c, c] * self.L[c, c] + self.L[c, c + 1] * self.L[c, c + 1])
            cosine, sine = self.L[c, c] / length, self.L[c, c + 1] / length
            drot(&count, &self.L[c, c], &one, &self.L[c, c + 1], &one, &cosine, &sine)
            drot(&n_solved, &self.solved[0, c], &stride, &self.solved[0, c + 1], &stride,
                 &cosine, &sine)
        self.pivoting += 0.75 * (self.size - place) * (self.size + place)

    cdef double pull_on(self, int64_t j) noexcept nogil:
        self.scanning += self.K.shape[0]
        return (self.pull[j] - self.shifts[self.group[j]]
                - dot(self.K.shape[0], &self.K[0, j], &self.moved[0]))

    cdef int64_t choose(self, double least) noexcept nogil:
        """Return the worst of the next few variables that violate by more than `least`, or −1."""
        cdef int64_t _, j, best = -1, n_found = 0
        cdef double pull, worst = least
        for _ in range(self.K.shape[0]):
            j = self.cursor = self.cursor + 1 if self.cursor + 1 < self.K.shape[0] else 0
            if self.is_member[j]:
                continue
            pull = self.pull_on(j)
            if self.beta[j] == (self.high[j] if pull > 0 else self.low[j]):
                continue
            if abs(pull) > worst:
                best, worst = j, abs(pull)
            n_found += abs(pull) > least
            if n_found == CHOICES:
                break
        return best

    @cython.cdivision(True)
    cdef bint enter(self, int64_t j) noexcept nogil:
        """Add a row to L, unless the block would not be positive definite."""
        cdef int64_t i, g, size = self.size
        cdef double *row = &self.direction[0]
        for i in range(size):
            row[i] = self.K[self.members[i], j]
        self.solve(b"N", row)
        cdef double pivot = sqrt(self.K[j, j] - dot(size, row, row))
        if not pivot > 0:
            return False
        for i in range(size):
            self.L[size, i] = row[i]
        self.L[size, size] = pivot
        for g in range(2):
            self.solved[g, size] = (self.group[j] == g) - dot(size, row, &self.solved[g, 0])
            self.solved[g, size] /= pivot
        self.solved[PULL, size] = self.pull_on(j) / pivot
        self.members[size], self.is_member[j] = j, True
        self.size += 1
        return True


def pivot(const double[::1, :] K not None, double[::1, :] factor not None, int64_t size,
          const int32_t[::1] group not None, const double[::1] low not None,
          const double[::1] high not None, const double[::1] pull not None,
          double[::1] beta not None, double least, double budget, watch):
    """Lower ½ dᵀKd − pullᵀd by moves d of `beta` that keep the sums of groups 0 and 1.

    The first `size` variables are the basis, and `factor` begins with its L. The pivots end when
    no violation exceeds `least`, or after reading about `budget` entries. `watch()` may raise.

    Returns the new basis, the shifts of the groups' levels, the entries read, and whether K proved
    indefinite.
    """
    cdef int64_t g, place, count = K.shape[0], entrant = -1
    require(0 <= size <= count == K.shape[1] == group.shape[0] == low.shape[0] == high.shape[0]
            == pull.shape[0] == beta.shape[0] and 0 < count <= factor.shape[0] == factor.shape[1],
            "A matrix has the wrong shape.")
    require_indices(group, 2)
    cdef Basis basis = Basis.__new__(Basis)
    basis.K, basis.L, basis.size, basis.group, basis.beta = K, factor, size, group, beta
    basis.low, basis.high, basis.pull, basis.shifts = low, high, pull, np.zeros(2)
    basis.moved, basis.direction = np.zeros((2, count))
    basis.solved = np.array([np.equal(group, 0), np.equal(group, 1), pull], dtype=np.float64)
    basis.members = members = np.arange(count, dtype=np.int32)
    basis.is_member = (members < size).view(np.int8)
    cdef double before = 0, watched = 0, spare = SPARE_SCANS * <double>count * count
    cdef bint indefinite = False
    with nogil:
        for g in range(PULL + 1):
            basis.solve(b"N", &basis.solved[g, 0])
        while basis.cost() < budget:
            if basis.cost() > watched + WATCHED_ENTRIES:
                watched = basis.cost()
                with gil:
                    PyErr_CheckSignals()
                    watch()
            basis.aim()
            place = basis.advance()
            if place >= 0:
                basis.leave(place)
                continue
            # Only rounding errors send an entrant straight back, and they would do so again.
            if entrant >= 0 and not basis.is_member[entrant] and basis.moved[entrant] == before:
                break
            entrant = basis.choose(least) if basis.scanning < basis.pivoting + spare else -1
            if entrant < 0:
                break
            before = basis.moved[entrant]
            indefinite = not basis.enter(entrant)
            if indefinite:
                break
    return members[: basis.size], np.asarray(basis.shifts), basis.cost(), indefinite
