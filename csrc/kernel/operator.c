#include "kernel/operator.h"

#include <stdlib.h>
#include <string.h>

enum { DOUBLES_PER_CACHE_LINE = 8 };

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

static void store_tile_and_image(const void *context, const svm_tile *tile)
{
    store_tile(context, tile);
    tile->kernels->reflect(tile->values, tile->count, tile->lanes, (int32_t)tile->first_row,
                           tile->first_column, context);
}

svm_reduction svm_storing(void *const *destinations, bool symmetric)
{
    return (svm_reduction){.consume = symmetric ? store_tile_and_image : store_tile,
                           .context = destinations,
                           .cycles = 0.25,
                           .upper_only = symmetric};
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
    svm_reduction storing = svm_storing(destinations, symmetric);
    if (destinations) svm_sweep(&run, piece, NULL, &storing);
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
