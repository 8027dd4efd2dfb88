#include "kernel/operator.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/pool.h"

enum { DOUBLES_PER_CACHE_LINE = 8 };
enum { REFLECTED_COLUMNS = 16 }; /* a cache line of each row that they read */

static void store_tile(const void *context, const svm_tile *tile)
{
    void *const *destinations = (void *const *)context + tile->first_column;
    size_t size = svm_size_of(tile->precision), bytes = tile->lanes * size;
    for (int32_t c = 0; c < tile->count; c++) {
        char *to = (char *)destinations[c] + tile->first_row * size;
        const char *from = tile->values + c * SVM_PANEL_BYTES;
        if (bytes == SVM_PANEL_BYTES) memcpy(to, from, SVM_PANEL_BYTES); /* inlined */
        else memcpy(to, from, bytes);
    }
}

svm_reduction svm_storing(void *const *destinations)
{
    return (svm_reduction){.consume = store_tile, .context = destinations, .cycles = 0.25};
}

typedef struct {
    void *const *columns;
    int32_t count;
    svm_precision precision;
} reflecting;

static inline void reflect_rows(reflecting task, svm_precision precision, int32_t first,
                                int32_t begin, int32_t end)
{
    for (int32_t i = begin; i < end; i++)
        for (int32_t c = first; c < first + REFLECTED_COLUMNS && c < i; c++)
            svm_write(task.columns[c], precision, i, svm_read(task.columns[i], precision, c));
}

/* Squares go through a buffer: columns often lie a power of two apart, and share a cache set. */
static inline void reflect_columns(reflecting task, svm_precision precision, int32_t first)
{
    enum { SIDE = REFLECTED_COLUMNS };
    _Alignas(double) char square[SIDE][SIDE * sizeof(double)];
    size_t size = svm_size_of(precision);
    int32_t i = first + SIDE;
    for (; i + SIDE <= task.count; i += SIDE) {
        for (int32_t k = 0; k < SIDE; k++) {
            const void *from = task.columns[i + k];
            for (int32_t c = 0; c < SIDE; c++)
                svm_write(square[c], precision, k, svm_read(from, precision, first + c));
        }
        for (int32_t c = 0; c < SIDE; c++)
            memcpy((char *)task.columns[first + c] + i * size, square[c], SIDE * size);
    }
    reflect_rows(task, precision, first, first, (int32_t)svm_min(first + SIDE, task.count));
    reflect_rows(task, precision, first, i, task.count);
}

static void reflect_chunks(void *context, svm_job *job)
{
    const reflecting *task = context;
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        int32_t first = (int32_t)chunk * REFLECTED_COLUMNS;
        if (task->precision == SVM_FLOAT32) reflect_columns(*task, SVM_FLOAT32, first);
        else reflect_columns(*task, SVM_FLOAT64, first);
    }
}

bool svm_reflect(svm_run *run, void *const *columns, int32_t count, svm_precision precision)
{
    reflecting task = {columns, count, precision};
    return svm_parallel(run, svm_chunks(count, REFLECTED_COLUMNS), (double)count * count,
                        reflect_chunks, &task);
}

static void clear_sums(const void *context, const svm_tile *tile)
{
    const svm_product *product = context;
    int64_t n_outputs = product->weights.n_outputs;
    memset(tile->scratch, 0, n_outputs * svm_panel_lanes(tile->precision) * sizeof(double));
    /* In a solver, another core's cache is likely to hold these rows' outputs. */
    for (int32_t lane = 0; n_outputs == 1 && lane < tile->lanes; lane += DOUBLES_PER_CACHE_LINE)
        __builtin_prefetch(product->out + tile->first_row + lane, 1);
}

static void add_tile(const void *context, const svm_tile *tile)
{
    const svm_product *product = context;
    tile->kernels->reduce(tile->values, tile->count, tile->lanes, &product->weights,
                          tile->first_column, tile->n_columns, tile->scratch);
}

static void add_sums(const void *context, const svm_tile *tile)
{
    const svm_product *product = context;
    int64_t n_outputs = product->weights.n_outputs, width = svm_panel_lanes(tile->precision);
    const double *restrict sums = tile->scratch;
    double *restrict out = product->out + tile->first_row * n_outputs;
    if (n_outputs == 1)
        for (int32_t lane = 0; lane < tile->lanes; lane++) out[lane] += sums[lane];
    else
        for (int32_t lane = 0; lane < tile->lanes; lane++)
            for (int64_t k = 0; k < n_outputs; k++)
                out[lane * n_outputs + k] += sums[k * width + lane];
}

svm_reduction svm_adding(const svm_product *product)
{
    const svm_weights *weights = &product->weights;
    size_t n_outputs = weights->n_outputs;
    return (svm_reduction){.begin = clear_sums,
                           .consume = add_tile,
                           .end = add_sums,
                           .context = product,
                           .scratch_bytes = n_outputs * svm_padded(1) * sizeof(double),
                           .weights = n_outputs == 1 && !weights->outputs ? weights->values : NULL,
                           .cycles = weights->outputs ? 0.5 : (double)n_outputs / 32};
}

/* With thousands of outputs, clearing and filling a line of sums for each would cost the most. */
static void add_lone_row(const void *context, const svm_tile *tile)
{
    const svm_product *product = context;
    const svm_weights weights = product->weights;
    double *restrict out = product->out;
    const int64_t *start = weights.row_start + tile->first_column;
    for (int32_t c = 0; c < tile->count; c++) {
        double value = svm_read(tile->values + c * SVM_PANEL_BYTES, tile->precision, 0);
        for (int64_t e = start[c]; e < start[c + 1]; e++)
            out[weights.outputs[e]] += value * weights.values[e];
    }
}

svm_status svm_block(const svm_piece *piece, bool symmetric, const svm_monitor *monitor, void *out)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    const svm_pack *columns = piece->columns;
    size_t column_bytes = piece->n_rows * svm_size_of(columns->precision);
    void **destinations = svm_allocate(&run, columns->count, sizeof *destinations);
    for (int32_t j = 0; destinations && j < columns->count; j++)
        destinations[j] = (char *)out + j * column_bytes;
    svm_reduction storing = svm_storing(destinations);
    storing.upper_only = symmetric;
    if (destinations && svm_sweep(&run, piece, NULL, &storing) && symmetric)
        svm_reflect(&run, destinations, columns->count, columns->precision);
    free(destinations);
    return svm_run_end(&run);
}

svm_status svm_apply(const svm_piece *piece, const svm_weights *weights, const svm_monitor *monitor,
                     double *out)
{
    memset(out, 0, (size_t)piece->n_rows * weights->n_outputs * sizeof *out);
    svm_product product = {*weights, out};
    svm_reduction lone = {.consume = add_lone_row, .context = &product};
    bool is_lone = piece->n_rows == 1 && weights->outputs;
    return svm_reduce(piece, monitor, is_lone ? lone : svm_adding(&product));
}
