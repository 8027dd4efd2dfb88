# Threads, instruction sets, and the monitor through which C polls for Ctrl-C.

cdef extern from "svmcore.h" nogil:
    ctypedef bint bool

    ctypedef enum svm_status:
        SVM_OK, SVM_OUT_OF_MEMORY, SVM_CANCELLED, SVM_OVERFLOW

    ctypedef enum svm_precision:
        SVM_FLOAT32, SVM_FLOAT64

    ctypedef struct svm_progress:
        int64_t finished
        double gap

    ctypedef struct svm_monitor:
        bool (*poll)(void *context, const svm_progress *progress) noexcept
        void *context

    int svm_get_threads()
    void svm_set_threads(int count)
    void svm_pool_count_caller(int change)
    const char *svm_instruction_set()
    bool svm_choose_instruction_set(const char *name)
    double svm_byte_speed()

cdef extern from "runtime/cpu.h" nogil:
    unsigned svm_flush_subnormals()
    void svm_restore_subnormals(unsigned mode)


def get_threads():
    return svm_get_threads()


def set_threads(int count):
    svm_set_threads(count)


def as_caller(function, *arguments):
    """Call a function, with this thread counted against the limit between the core's calls too."""
    svm_pool_count_caller(1)
    try:
        return function(*arguments)
    finally:
        svm_pool_count_caller(-1)


def without_subnormals(function, *arguments):
    """Call a function, with subnormal numbers taken as zero on this thread."""
    cdef unsigned mode = svm_flush_subnormals()
    try:
        return function(*arguments)
    finally:
        svm_restore_subnormals(mode)


def instruction_set():
    return svm_instruction_set().decode()


def choose_instruction_set(str name):
    return True if svm_choose_instruction_set(name.encode()) else False


def byte_speed():
    return svm_byte_speed()


cdef class Monitor:
    """Watches one call into C, and keeps the exception that cancelled it."""

    cdef svm_monitor c
    cdef object report, error

    def __cinit__(self, report=None):
        self.c.poll = poll_monitor
        self.c.context = <void *>self
        self.report = report

    cdef int check(self, svm_status status) except -1:
        if status == SVM_OUT_OF_MEMORY:
            raise MemoryError("svmcore ran out of memory. Lower cache_size or use fewer rows.")
        if status == SVM_OVERFLOW:
            raise OverflowError("kernel values exceed the range of float64")
        if status == SVM_CANCELLED:
            error, self.error = self.error, None
            raise error
        return 0


cdef bool poll_monitor(void *context, const svm_progress *progress) noexcept with gil:
    cdef Monitor monitor = <Monitor>context
    try:
        PyErr_CheckSignals()
        if monitor.report is not None:
            monitor.report(progress.finished, progress.gap)
    except BaseException as error:
        monitor.error = error
        return True
    return False
