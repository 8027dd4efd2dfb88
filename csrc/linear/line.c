/* The derivative is increasing and piecewise linear, so Newton's iteration ends on the right piece.
 * A trial outside the bracket gives way to bisection of the logarithm. */
#include "linear/line.h"

#include <math.h>

/* A nearly exact search makes the rows that block a step join the next Hessian. */
static const double SEARCH_PRECISION = 1e-3;
/* Longer steps arise only where the objective is flat to rounding error. */
static const double LONGEST_STEP = 1e3;
/* Enough to fall thirty decades and then bisect to the last bit. */
enum { MOST_TRIALS = 100 };

typedef struct {
    const svm_line *line;
    svm_run *run;
    double step;
    int64_t n_chunks;
    svm_derivatives parts[SVM_MOST_ROW_CHUNKS];
} trial;

static void differentiate(void *context, svm_job *job)
{
    trial *t = context;
    const svm_line *line = t->line;
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;)
        t->parts[chunk] = line->derivatives(line->context, t->run, t->step,
                                            svm_chunk_start(line->size, chunk, t->n_chunks),
                                            svm_chunk_start(line->size, chunk + 1, t->n_chunks));
}

svm_status svm_line_search(const svm_line *line, double descent, double bend,
                           const svm_monitor *monitor, double *step)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    double cycles = line->cycles_per_row * line->size, below = 0, above = LONGEST_STEP;
    trial t = {.line = line, .run = &run, .step = 1, .n_chunks = svm_row_chunks(cycles)};
    for (int count = 0; count < MOST_TRIALS; count++) {
        if (!svm_parallel(&run, t.n_chunks, cycles, differentiate, &t)) break;
        double first = descent + t.step * bend, second = bend;
        for (int64_t chunk = 0; chunk < t.n_chunks; chunk++)
            first += t.parts[chunk].first, second += t.parts[chunk].second;
        if (fabs(first) <= SEARCH_PRECISION * fmin(-descent, second * t.step)) break;
        *(first < 0 ? &below : &above) = t.step;
        double next = t.step - first / second;
        if (!(next > below && next < above)) next = below > 0 ? sqrt(below * above) : above / 8;
        if (next == below || next == above) break;
        t.step = next;
    }
    *step = t.step;
    return svm_run_end(&run);
}
