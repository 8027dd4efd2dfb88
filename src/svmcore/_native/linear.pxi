# Bindings to csrc/linear.

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
)
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport sqrt
from libc.string cimport strcmp

include "lapack.pxi"
include "signs.pxi"
include "saddle.pxi"

cdef extern from "linear/linear.h" nogil:
    ctypedef struct svm_design:
        svm_matrix matrix
        const int32_t *index
        int32_t size, split, n_offsets
        double offset_scale

    ctypedef enum svm_summand:
        SVM_SUM_ROWS, SVM_SUM_SQUARES, SVM_SUM_NORMAL, SVM_SUM_OUTER

    ctypedef struct svm_loss:
        int32_t size
        const double *weight
        const double *low
        const double *high
        double epsilon, softness

    ctypedef struct svm_measures:
        double loss, gap, violation

    ctypedef struct svm_rows:
        double *residual
        double *beta
        double *curvature

    ctypedef struct svm_goal:
        double violation, relative_gap
        int32_t max_epochs
        double max_passes

    ctypedef struct svm_descent_result:
        int32_t epochs
        bool converged
        double objective, gap

    ctypedef struct svm_descent:
        svm_design design
        svm_loss loss
        const double *target
        const double *norms
        bool free_offsets
        double sum[2]
        svm_goal goal
        double *beta
        double *coef
        svm_descent_result result

    ctypedef struct svm_joint_loss:
        int32_t size, n_classes
        const double *weight
        const int32_t *label

    double svm_design_entries(const svm_design *)
    svm_status svm_design_product(const svm_design *, const double *, const svm_monitor *, double *)
    svm_status svm_design_sum(const svm_design *, svm_summand, const double *, const double *,
                              const svm_monitor *, double *)
    svm_status svm_design_precise_sum(const svm_design *, const double *, const svm_monitor *,
                                      double *)
    void svm_design_take(const svm_design *, const int32_t *, const double *, int32_t, double *)
    void svm_design_take_columns(const svm_design *, const int32_t *, const double *, int32_t,
                                 const int32_t *, int32_t, double *)
    svm_measures svm_loss_measure(const svm_loss *, const double *, const double *)
    svm_status svm_loss_search(const svm_loss *, const svm_rows *, const double *, double, double,
                               const svm_monitor *, double *)
    svm_status svm_loss_advance(const svm_loss *, const svm_rows *, double, double *,
                                const svm_monitor *, int64_t *)
    svm_status svm_descend(svm_descent *, int32_t, const svm_monitor *)
    svm_status svm_joint_project(const svm_joint_loss *, const double *, const svm_monitor *,
                                 double *)
    svm_status svm_joint_search(const svm_joint_loss *, const double *, const double *,
                                const double *, double, double, const svm_monitor *, double *)
    svm_status svm_joint_descend(const svm_design *, const svm_joint_loss *, const svm_goal *,
                                 const svm_monitor *, double *, double *, int64_t,
                                 svm_descent_result *)


cdef const double *vector_of(vector, int64_t length, int flags=0) except? NULL:
    """Return a float64 vector's data. A typed memoryview would cost more than a small pass."""
    cdef Py_buffer view
    require(vector is not None, "A vector has the wrong length.")
    PyObject_GetBuffer(vector, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | flags)
    try:
        require(view.ndim == 1 and view.shape[0] == length, "A vector has the wrong length.")
        require(strcmp(view.format + (view.format[0] == b"<"), b"d") == 0,
                "A vector must hold aligned float64.")
        return <const double *>view.buf
    finally:
        PyBuffer_Release(&view)


cdef double *output_of(vector, int64_t length) except? NULL:
    return <double *>vector_of(vector, length, PyBUF_WRITABLE)


include "design.pxi"


cdef class Loss:
    """The losses of all rows: svm_loss."""

    cdef svm_loss c
    cdef tuple borrowed

    def __cinit__(self, weight, low, high, double epsilon, double softness):
        cdef int64_t size = len(weight)
        require_count(size)
        self.borrowed = weight, low, high
        self.c = svm_loss(size, vector_of(weight, size), vector_of(low, size),
                          vector_of(high, size), epsilon, softness)

    def measure(self, residual, beta):
        cdef svm_measures found = svm_loss_measure(
            &self.c, vector_of(residual, self.c.size), vector_of(beta, self.c.size)
        )
        return found.loss, found.gap, found.violation


cdef class LossRows:
    """The residuals of a smooth loss, with its derivatives there: svm_rows."""

    cdef svm_rows c
    cdef Loss loss
    cdef readonly object residual, beta, curvature

    def __cinit__(self, Loss loss not None, residual):
        """Take over `residual`."""
        cdef int32_t size = loss.c.size
        require(loss.c.softness > 0, "The loss must be smooth.")
        self.loss, self.residual = loss, residual
        self.beta, self.curvature = np.zeros(size), np.zeros(size)
        self.c = svm_rows(output_of(residual, size), output_of(self.beta, size),
                          output_of(self.curvature, size))
        self.advance(0.0, np.zeros(size))

    def search(self, slope, double descent, double bend):
        cdef const double *slopes = vector_of(slope, self.loss.c.size)
        cdef Monitor monitor = Monitor()
        cdef svm_status status
        cdef double step
        with nogil:
            status = svm_loss_search(&self.loss.c, &self.c, slopes, descent, bend, &monitor.c, &step)
        monitor.check(status)
        return step

    def advance(self, double step, slope):
        cdef double *slopes = output_of(slope, self.loss.c.size)
        cdef Monitor monitor = Monitor()
        cdef svm_status status
        cdef int64_t crossings
        with nogil:
            status = svm_loss_advance(&self.loss.c, &self.c, step, slopes, &monitor.c, &crossings)
        monitor.check(status)
        return crossings


cdef svm_goal as_goal(tuple goal) except *:
    violation, relative_gap, max_epochs, max_passes = goal
    return svm_goal(violation, relative_gap, min(max_epochs, LARGEST_COUNT), max_passes)


cdef tuple outcome_of(svm_descent_result result):
    return result.objective, result.gap, result.epochs, True if result.converged else False


cdef int fill_descent(svm_descent *c, tuple problem) except -1:
    cdef DesignRows design = <DesignRows?>problem[0]
    cdef Loss loss = <Loss?>problem[1]
    target, norms, sums, goal, beta, coef = problem[2:]
    require(design is not None and loss is not None and loss.c.size == design.size,
            "The loss needs one term for each row.")
    c.design, c.loss, c.goal = design.c, loss.c, as_goal(goal)
    c.target, c.norms = vector_of(target, design.size), vector_of(norms, design.size)
    c.beta, c.coef = output_of(beta, design.size), output_of(coef, design.width)
    c.free_offsets = sums is not None
    c.sum[0], c.sum[1] = (0, 0) if sums is None else (sums[0], sums[len(sums) - 1])
    return 0


def descend(tuple problems, report=None):
    """Run svm_descend on tuples (design, loss, target, norms, sums, goal, beta, coef)."""
    cdef int32_t k, count = len(problems)
    cdef Monitor monitor = Monitor(report)
    cdef svm_status status
    cdef svm_descent *batch = <svm_descent *>PyMem_Malloc(count * sizeof(svm_descent))
    if batch == NULL:
        raise MemoryError
    try:
        for k in range(count):
            fill_descent(batch + k, problems[k])
        with nogil:
            status = svm_descend(batch, count, &monitor.c)
        monitor.check(status)
        return [outcome_of(batch[k].result) for k in range(count)]
    finally:
        PyMem_Free(batch)


cdef class JointLoss:
    """Crammer and Singer's loss: svm_joint_loss."""

    cdef svm_joint_loss c
    cdef object borrowed

    def __cinit__(self, weight, const int32_t[::1] labels not None, int32_t n_classes):
        cdef int64_t size = labels.shape[0]
        require_count(size)
        require(n_classes > 0, "There must be a class.")
        require_indices(labels, n_classes)
        self.borrowed = weight, labels
        self.c = svm_joint_loss(size, n_classes, vector_of(weight, size), &labels[0])

    cdef double *table(self, double[:, ::1] matrix, int32_t length) except? NULL:
        require(matrix is not None and matrix.shape[0] == self.c.n_classes
                and matrix.shape[1] == length, "A matrix has the wrong shape.")
        return &matrix[0, 0]

    def project(self, gains):
        cdef const double *source = self.table(gains, self.c.size)
        cdef Monitor monitor = Monitor()
        cdef svm_status status
        shares = np.empty_like(gains)
        cdef double *out = self.table(shares, self.c.size)
        with nogil:
            status = svm_joint_project(&self.c, source, &monitor.c, out)
        monitor.check(status)
        return shares

    def search(self, gains, shares, slope, double descent, double bend):
        cdef const double *start = self.table(gains, self.c.size)
        cdef const double *held = self.table(shares, self.c.size)
        cdef const double *along = self.table(slope, self.c.size)
        cdef Monitor monitor = Monitor()
        cdef svm_status status
        cdef double step
        with nogil:
            status = svm_joint_search(&self.c, start, held, along, descent, bend, &monitor.c, &step)
        monitor.check(status)
        return step

    def descend(self, DesignRows design not None, tuple goal, shares,
                double[::1] coef not None, int32_t stride, report=None):
        """Update `shares` and `coef`; return the epochs and whether they converged."""
        require(design.size == self.c.size, "The loss needs one term for each row.")
        cdef svm_goal limits = as_goal(goal)
        cdef double *held = self.table(shares, self.c.size)
        require(stride > 0 and (self.c.n_classes - 1) * <int64_t>stride + design.width
                == coef.shape[0], "The weights have the wrong length.")
        cdef Monitor monitor = Monitor(report)
        cdef svm_descent_result result
        cdef svm_status status
        with nogil:
            status = svm_joint_descend(
                &design.c, &self.c, &limits, &monitor.c, held, &coef[0], stride, &result
            )
        monitor.check(status)
        return outcome_of(result)[2:]
