/* The work of a Newton step that is done row by row: the line search and the move. */
#include "simd/loss.h"

static const double CYCLES_PER_ROW = 3;

typedef struct {
    const svm_loss *loss;
    const svm_rows *rows;
    const double *slope;
} search;

static svm_derivatives differentiate(const void *context, svm_run *run, double step, int32_t begin,
                                     int32_t end)
{
    (void)run;
    const search *s = context;
    return SVM_PICK(svm_loss, SVM_FLOAT64)->derivatives(s->loss, s->rows, s->slope, step, begin, end);
}

svm_status svm_loss_search(const svm_loss *loss, const svm_rows *rows, const double *slope,
                           double descent, double bend, const svm_monitor *monitor, double *step)
{
    search s = {loss, rows, slope};
    svm_line line = {differentiate, &s, loss->size, CYCLES_PER_ROW};
    return svm_line_search(&line, descent, bend, monitor, step);
}

typedef struct {
    const svm_loss *loss;
    const svm_rows *rows;
    double *slope, step;
    int64_t n_chunks;
    atomic_llong crossings;
} advance;

static void move(void *context, svm_job *job)
{
    advance *a = context;
    const svm_loss_kernels *kernels = SVM_PICK(svm_loss, SVM_FLOAT64);
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        int32_t begin = svm_chunk_start(a->loss->size, chunk, a->n_chunks);
        int32_t end = svm_chunk_start(a->loss->size, chunk + 1, a->n_chunks);
        atomic_fetch_add(&a->crossings,
                         kernels->advance(a->loss, a->rows, a->slope, a->step, begin, end));
    }
}

svm_status svm_loss_advance(const svm_loss *loss, const svm_rows *rows, double step, double *slope,
                            const svm_monitor *monitor, int64_t *crossings)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    double cycles = CYCLES_PER_ROW * loss->size;
    advance a = {loss, rows, slope, step, svm_row_chunks(cycles), 0};
    svm_parallel(&run, a.n_chunks, cycles, move, &a);
    *crossings = atomic_load(&a.crossings);
    return svm_run_end(&run);
}

svm_measures svm_loss_measure(const svm_loss *loss, const double *residual, const double *beta)
{
    return SVM_PICK(svm_loss, SVM_FLOAT64)->measure(loss, residual, beta);
}
