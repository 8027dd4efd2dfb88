/* The work of a Newton step that is done row by row: the line search and the move. */
#include "simd/loss.h"

#include <math.h>

#include "runtime/pool.h"

enum { LEAST_CHUNK_ROWS = 4096, MOST_CHUNKS = 64 };
static const double CYCLES_PER_ROW = 3;

/* A nearly exact search makes the rows that block a step join the next Hessian. */
static const double SEARCH_PRECISION = 1e-3;
/* Longer steps arise only where the objective is flat to rounding error. */
static const double LONGEST_STEP = 1e3;
/* Enough to fall thirty decades and then bisect to the last bit. */
enum { MOST_TRIALS = 100 };

typedef struct {
    const svm_loss_kernels *kernels;
    const svm_loss *loss;
    const svm_rows *rows;
    const double *slope;
    double *change;
    double step;
    int64_t n_chunks;
    svm_derivatives parts[MOST_CHUNKS];
    atomic_llong crossings;
} line;

static void begin_line(line *l, const svm_loss *loss, const svm_rows *rows)
{
    l->kernels = SVM_PICK(svm_loss, SVM_FLOAT64);
    l->loss = loss, l->rows = rows;
    l->n_chunks = svm_min(1 + loss->size / LEAST_CHUNK_ROWS, MOST_CHUNKS);
    atomic_init(&l->crossings, 0);
}

static int32_t first_row(const line *l, int64_t chunk)
{
    return (int32_t)(l->loss->size * chunk / l->n_chunks);
}

static void differentiate(void *context, svm_job *job)
{
    line *l = context;
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;)
        l->parts[chunk] = l->kernels->derivatives(l->loss, l->rows, l->slope, l->step,
                                                  first_row(l, chunk), first_row(l, chunk + 1));
}

/* The derivative is increasing and piecewise linear, so Newton's iteration ends on the right piece.
 * A trial outside the bracket gives way to bisection of the logarithm. */
svm_status svm_loss_search(const svm_loss *loss, const svm_rows *rows, const double *slope,
                           double descent, double bend, const svm_monitor *monitor, double *step)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    line l;
    begin_line(&l, loss, rows);
    l.slope = slope, l.step = 1;
    double below = 0, above = LONGEST_STEP;
    for (int trial = 0; trial < MOST_TRIALS; trial++) {
        if (!svm_parallel(&run, l.n_chunks, CYCLES_PER_ROW * loss->size, differentiate, &l)) break;
        double first = descent + l.step * bend, second = bend;
        for (int64_t chunk = 0; chunk < l.n_chunks; chunk++)
            first += l.parts[chunk].first, second += l.parts[chunk].second;
        if (fabs(first) <= SEARCH_PRECISION * fmin(-descent, second * l.step)) break;
        *(first < 0 ? &below : &above) = l.step;
        double next = l.step - first / second;
        if (!(next > below && next < above)) next = below > 0 ? sqrt(below * above) : above / 8;
        if (next == below || next == above) break;
        l.step = next;
    }
    *step = l.step;
    return svm_run_end(&run);
}

static void move(void *context, svm_job *job)
{
    line *l = context;
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;)
        atomic_fetch_add(&l->crossings,
                         l->kernels->advance(l->loss, l->rows, l->change, l->step,
                                             first_row(l, chunk), first_row(l, chunk + 1)));
}

svm_status svm_loss_advance(const svm_loss *loss, const svm_rows *rows, double step, double *slope,
                            const svm_monitor *monitor, int64_t *crossings)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    line l;
    begin_line(&l, loss, rows);
    l.change = slope, l.step = step;
    svm_parallel(&run, l.n_chunks, CYCLES_PER_ROW * loss->size, move, &l);
    *crossings = atomic_load(&l.crossings);
    return svm_run_end(&run);
}

svm_measures svm_loss_measure(const svm_loss *loss, const double *residual, const double *beta)
{
    return SVM_PICK(svm_loss, SVM_FLOAT64)->measure(loss, residual, beta);
}
