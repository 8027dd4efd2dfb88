/* Tiles hold the closeness s = -d^2 / 2. Both reductions first take each row's largest s in a tile:
 * after the first few tiles it seldom beats what the row has seen, and then there is little to do.
 */
#include "neighbors/neighbors.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernel/operator.h"
#include "neighbors/heap.h"
#include "runtime/pool.h"
#include "simd/extremes.h"
#include "simd/packing.h"

enum { PANEL = SVM_PANEL_BYTES / sizeof(double) };

/* ---- The k nearest ---- */

static void clear_heaps(const void *context, const svm_tile *tile)
{
    double *to_beat = tile->scratch;
    for (int32_t lane = 0; lane < tile->lanes; lane++) {
        svm_heap_clear(svm_heap_of(context, tile->first_row + lane));
        to_beat[lane] = -INFINITY;
    }
}

static inline void select_from(const void *heaps, const svm_tile *tile, svm_precision precision)
{
    _Alignas(64) char best[SVM_PANEL_BYTES];
    double *to_beat = tile->scratch;
    SVM_PICK(svm_extremes, precision)->largest(tile->values, tile->count, tile->lanes, best);
    for (int32_t lane = 0; lane < tile->lanes; lane++) {
        if (svm_read(best, precision, lane) <= to_beat[lane]) continue;
        svm_heap row = svm_heap_of(heaps, tile->first_row + lane);
        for (int32_t c = 0; c < tile->count; c++) {
            double squared = -2 * svm_read(tile->values + c * SVM_PANEL_BYTES, precision, lane);
            if (squared < row.squared[0])
                svm_heap_replace_top(row, squared, tile->first_column + c);
        }
        to_beat[lane] = row.squared[0] / -2;
    }
}

static void select_tile(const void *context, const svm_tile *tile)
{
    if (tile->precision == SVM_FLOAT32) select_from(context, tile, SVM_FLOAT32);
    else select_from(context, tile, SVM_FLOAT64);
}

static void sort_heaps(const void *context, const svm_tile *tile)
{
    for (int32_t lane = 0; lane < tile->lanes; lane++)
        svm_heap_sort(svm_heap_of(context, tile->first_row + lane));
}

svm_status svm_nearest(const svm_piece *piece, int32_t k, const svm_monitor *monitor,
                       double *squared, int32_t *columns)
{
    svm_heap all = {squared, columns, k};
    svm_reduction selecting = {.begin = clear_heaps,
                               .consume = select_tile,
                               .end = sort_heaps,
                               .context = &all,
                               .scratch_bytes = svm_padded(1) * sizeof(double),
                               .cycles = 0.25};
    return svm_reduce(piece, monitor, selecting);
}

/* ---- Chosen distances ---- */

typedef struct {
    svm_run *run;
    const svm_matrix *rows, *queries;
    const int32_t *chosen;
    int32_t k;
    double *squared;
} measuring;

static void measure_queries(void *context, svm_job *job)
{
    const measuring *task = context;
    const svm_packing_kernels *kernels = SVM_PICK(svm_packing, SVM_FLOAT64);
    int64_t d = task->rows->n_features;
    double *z = svm_allocate(task->run, d, sizeof *z);
    for (int64_t query; (query = svm_claim(job)) >= 0;) {
        for (int64_t f = 0; f < d; f++)
            z[f] = svm_read(task->queries->values, task->queries->precision, query * d + f);
        for (int64_t at = query * task->k; at < (query + 1) * task->k; at++) {
            task->squared[at] = INFINITY;
            if (task->chosen[at] >= 0)
                kernels->measure_rows(task->rows, z, task->chosen + at, 1, task->squared + at);
        }
    }
    free(z);
}

svm_status svm_chosen_distances(const svm_matrix *rows, const svm_matrix *queries,
                                const int32_t *chosen, int32_t k, const svm_monitor *monitor,
                                double *squared)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    measuring task = {&run, rows, queries, chosen, k, squared};
    double cycles = (double)queries->n_rows * k * rows->n_features / 2;
    svm_parallel(&run, queries->n_rows, cycles, measure_queries, &task);
    return svm_run_end(&run);
}

/* ---- Shifted sums ---- */

typedef struct {
    svm_product product; /* first, so that `adding` can take this task for its context */
    svm_reduction adding;
    double rate;
} shifting;

/* In the scratch space, after the line of sums that `adding` keeps for each output. */
typedef struct {
    double shift[PANEL], weights[SVM_TILE_COLUMNS * PANEL];
} shifted_panel;

/* A row that meets a nearer column rescales its sums (Milakov and Gimelshein 2018). */
static void add_shifted_tile(const void *context, const svm_tile *tile)
{
    const shifting *task = context;
    const svm_extreme_kernels *kernels = SVM_PICK(svm_extremes, SVM_FLOAT64);
    shifted_panel *panel = (shifted_panel *)((char *)tile->scratch + task->adding.scratch_bytes);
    double best[PANEL], *sums = tile->scratch;
    bool first = tile->first_column == 0;
    kernels->largest(tile->values, tile->count, tile->lanes, first ? panel->shift : best);
    for (int32_t lane = 0; !first && lane < tile->lanes; lane++) {
        if (!(best[lane] > panel->shift[lane])) continue;
        double decay = exp(task->rate * (panel->shift[lane] - best[lane]));
        for (int64_t k = 0; k < task->product.weights.n_outputs; k++)
            sums[k * PANEL + lane] *= decay;
        panel->shift[lane] = best[lane];
    }
    kernels->shifted_exp(tile->values, tile->count, tile->lanes, panel->shift, task->rate,
                         panel->weights);
    svm_tile weights = *tile;
    weights.values = (const char *)panel->weights;
    task->adding.consume(task, &weights);
}

svm_status svm_shifted_sums(const svm_piece *piece, double gamma, const svm_weights *weights,
                            const svm_monitor *monitor, double *out)
{
    memset(out, 0, (size_t)piece->n_rows * weights->n_outputs * sizeof *out);
    shifting task = {.product = {*weights, out}, .rate = 2 * gamma};
    svm_reduction shifted = task.adding = svm_adding(&task.product);
    shifted.consume = add_shifted_tile, shifted.weights = NULL;
    shifted.scratch_bytes += sizeof(shifted_panel), shifted.cycles += 0.75;
    return svm_reduce(piece, monitor, shifted);
}
