/* Products with a design matrix, spread over the threads. */
#include "simd/design.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/memory.h"
#include "runtime/pool.h"

/* Values of the matrix in a chunk: some ten microseconds of work. */
static const double CHUNK_ENTRIES = 32768;
/* What visiting a row costs besides its values, in values. */
static const double ROW_OVERHEAD = 8;
/* Each chunk of a sum has its own total. Clearing and adding those stays below this share of the
 * work, and within MOST_TOTALS_BYTES. */
static const double TOTALS_SHARE = 0.125, MOST_TOTALS_BYTES = 64 << 20;
enum { MOST_TOTALS = 64 };
/* Rows between two looks for Ctrl-C in a serial pass. */
enum { POLL_ROWS = 1024 };

typedef struct {
    const svm_design *design;
    const svm_design_kernels *kernels;
    int64_t rows_per_chunk;
    svm_summand summand;
    const double *factor, *w;
    double *out;
    size_t length, stride; /* of each chunk's total */
} pass;

static pass pass_over(const svm_design *design, int64_t n_chunks, const double *w, double *out)
{
    return (pass){.design = design,
                  .kernels = svm_kernels_of(design),
                  .rows_per_chunk = svm_max(svm_chunks(design->size, n_chunks), 1),
                  .w = w,
                  .out = out};
}

static int32_t first_row(const pass *p, int64_t chunk)
{
    return (int32_t)svm_min(chunk * p->rows_per_chunk, p->design->size);
}

static double work_of(const svm_design *design)
{
    return svm_design_entries(design) + ROW_OVERHEAD * design->size;
}

static void multiply(void *context, svm_job *job)
{
    const pass *p = context;
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;)
        p->kernels->product(p->design, p->w, first_row(p, chunk), first_row(p, chunk + 1), p->out);
}

svm_status svm_design_product(const svm_design *design, const double *w, const svm_monitor *monitor,
                              double *out)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    double work = work_of(design);
    int64_t n_chunks = 1 + (int64_t)(work / CHUNK_ENTRIES);
    pass p = pass_over(design, n_chunks, w, out);
    svm_parallel(&run, n_chunks, work / 2, multiply, &p);
    return svm_run_end(&run);
}

static void add_up(void *context, svm_job *job)
{
    const pass *p = context;
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        double *total = p->out + (size_t)chunk * p->stride;
        memset(total, 0, p->length * sizeof *total);
        p->kernels->sum(p->design, p->summand, p->factor, p->w, first_row(p, chunk),
                        first_row(p, chunk + 1), total);
    }
}

/* A power of two, which divides evenly among the usual numbers of threads. */
static int64_t count_totals(double work, size_t length)
{
    double entries = fmin(TOTALS_SHARE * work, MOST_TOTALS_BYTES / sizeof(double));
    double most = fmin(fmin(work / CHUNK_ENTRIES, MOST_TOTALS), entries / (double)length);
    int64_t count = 1;
    while (2.0 * (double)count <= most) count *= 2;
    return count;
}

svm_status svm_design_sum(const svm_design *design, svm_summand summand, const double *factor,
                          const double *w, const svm_monitor *monitor, double *out)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    size_t length = (size_t)svm_design_width(design);
    double work = work_of(design);
    if (summand == SVM_SUM_OUTER) {
        length *= length;
        work *= 1 + svm_design_entries(design) / (2.0 * design->size + 1);
    }
    int64_t n_chunks = count_totals(work, length);
    size_t stride = (length + 31) / 16 * 16; /* no two totals share a pair of cache lines */
    double *totals = n_chunks > 1 ? svm_allocate(&run, (size_t)n_chunks * stride, sizeof *out) : out;
    pass p = pass_over(design, n_chunks, w, totals);
    p.summand = summand, p.factor = factor, p.length = length, p.stride = stride;
    if (totals && svm_parallel(&run, n_chunks, work / 2, add_up, &p) && totals != out) {
        memcpy(out, totals, length * sizeof *out);
        for (size_t chunk = 1; chunk < (size_t)n_chunks; chunk++)
            for (size_t k = 0; k < length; k++) out[k] += totals[chunk * stride + k];
    }
    if (totals != out) free(totals);
    return svm_run_end(&run);
}

/* Add a b to the sum, and what both operations round away to `error` (Ogita, Rump and Oishi 2005). */
static void add_product(double a, double b, double *sum, double *error)
{
    double product = a * b, total = *sum + product, taken = total - *sum;
    *error += fma(a, b, -product) + ((*sum - (total - taken)) + (product - taken));
    *sum = total;
}

svm_status svm_design_precise_sum(const svm_design *design, const double *factor,
                                  const svm_monitor *monitor, double *out)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    const svm_matrix *matrix = &design->matrix;
    size_t width = (size_t)svm_design_width(design);
    double *errors = svm_allocate(&run, width, sizeof *errors);
    if (!errors) return svm_run_end(&run);
    for (size_t k = 0; k < width; k++) out[k] = errors[k] = 0;
    for (int32_t i = 0; i < design->size && (i % POLL_ROWS || !svm_run_stopped(&run)); i++) {
        if (factor[i] == 0) continue;
        svm_span span = svm_span_of(design, i);
        for (int32_t k = 0; k < span.count; k++) {
            int32_t feature = matrix->features ? matrix->features[span.start + k] : k;
            double value = svm_read(matrix->values, matrix->precision, span.start + k);
            add_product(factor[i], value, out + feature, errors + feature);
        }
        int32_t offset = matrix->n_features + (i >= design->split);
        if (design->n_offsets)
            add_product(factor[i], design->offset_scale, out + offset, errors + offset);
    }
    for (size_t k = 0; k < width; k++) out[k] += errors[k];
    free(errors);
    return svm_run_end(&run);
}

void svm_design_take(const svm_design *design, const int32_t *rows, const double *scale,
                     int32_t count, double *out)
{
    svm_kernels_of(design)->take(design, rows, scale, count, out);
}

void svm_design_take_columns(const svm_design *design, const int32_t *rows, const double *scale,
                             int32_t count, const int32_t *features, int32_t n_features,
                             double *out)
{
    enum { TOGETHER = 16 }; /* rows that fill whole cache lines of `out` */
    const svm_matrix matrix = design->matrix;
    for (int64_t first = 0; first < count; first += TOGETHER) {
        int64_t start[TOGETHER], size = svm_min(count - first, TOGETHER);
        for (int64_t j = 0; j < size; j++) start[j] = svm_span_of(design, rows[first + j]).start;
        for (int64_t k = 0; k < n_features; k++) {
            int32_t feature = features[k], offset = feature - matrix.n_features;
            for (int64_t j = 0; j < size; j++) {
                double value = 0;
                if (offset < 0)
                    value = svm_read(matrix.values, matrix.precision, start[j] + feature);
                else if (offset == (rows[first + j] >= design->split))
                    value = design->offset_scale;
                out[k * count + first + j] = scale[first + j] * value;
            }
        }
    }
}
