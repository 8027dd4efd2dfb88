# SciPy's BLAS and LAPACK without Python's lock, which scipy.linalg holds, so that several problems
# can factorise side by side. Integers are held in 64 bits, which suits either width of theirs on a
# little-endian CPU. Symmetric matrices are column-major lower triangles.

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer

from scipy.linalg import cython_blas, cython_lapack


cdef void *routine(module, str name) except NULL:
    capsule = module.__pyx_capi__[name]
    return PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


ctypedef double (*dot_routine)(void *, const double *, void *, const double *,
                               void *) noexcept nogil
ctypedef void (*rot_routine)(void *, double *, void *, double *, void *, double *,
                             double *) noexcept nogil
ctypedef void (*trsv_routine)(const char *, const char *, const char *, void *, const double *,
                              void *, double *, void *) noexcept nogil
ctypedef void (*syrk_routine)(const char *, const char *, void *, void *, double *, const double *,
                              void *, double *, double *, void *) noexcept nogil
ctypedef void (*potrf_routine)(const char *, void *, double *, void *, void *) noexcept nogil
ctypedef void (*potrs_routine)(const char *, void *, void *, const double *, void *, double *,
                               void *, void *) noexcept nogil

cdef dot_routine ddot = <dot_routine>routine(cython_blas, "ddot")
cdef rot_routine drot = <rot_routine>routine(cython_blas, "drot")
cdef trsv_routine dtrsv = <trsv_routine>routine(cython_blas, "dtrsv")
cdef syrk_routine dsyrk = <syrk_routine>routine(cython_blas, "dsyrk")
cdef potrf_routine dpotrf = <potrf_routine>routine(cython_lapack, "dpotrf")
cdef potrs_routine dpotrs = <potrs_routine>routine(cython_lapack, "dpotrs")


def add_products(const double[:, ::1] A not None, double[::1, :] matrix not None):
    """Add A Aᵀ."""
    cdef int64_t order = A.shape[0], depth = A.shape[1]
    cdef double one = 1
    require(matrix.shape[0] == matrix.shape[1] == order, "A matrix has the wrong shape.")
    require_count(max(order, depth))
    if order and depth:
        with nogil:
            dsyrk(b"L", b"T", &order, &depth, &one, &A[0, 0], &depth, &one, &matrix[0, 0], &order)


def cholesky(double[::1, :] matrix not None, diagonal, double least_pivot):
    """Add `diagonal` to the matrix and overwrite it with its factor.

    Returns whether each squared pivot kept the share `least_pivot` of its diagonal entry.
    """
    cdef int64_t k, order = matrix.shape[0], failure = 0
    require(matrix.shape[1] == order > 0, "A matrix has the wrong shape.")
    cdef const double *added = vector_of(diagonal, order)
    kept = np.empty(order)
    cdef double *before = output_of(kept, order)
    with nogil:
        for k in range(order):
            matrix[k, k] += added[k]
            before[k] = matrix[k, k]
        dpotrf(b"L", &order, &matrix[0, 0], &order, &failure)
        for k in range(order):
            failure |= not matrix[k, k] * matrix[k, k] > least_pivot * before[k]
    return not failure
