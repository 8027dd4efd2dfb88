#include "kernel/sweep.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernel/bytes.h"
#include "kernel/model.h"
#include "kernel/sparse_panel.h"
#include "runtime/pool.h"
#include "simd/metric.h"

/* Enough work to hide the cost of claiming it. */
static const double CHUNK_CYCLES = 2e4;
/* Within a chunk, look for Ctrl-C about this often. */
static const double CHECK_CYCLES = 2e7;
/* A slab of packed rows stays in the last-level cache and still feeds many threads. */
enum { SLAB_BYTES = 2 << 20, LEAST_SLAB_ROWS = 1024 };
/* Kernel values asked of a function in one call. */
enum { FUNCTION_ENTRIES = 1 << 20 };

typedef struct {
    svm_run *run;
    const svm_kernel *kernel;
    const svm_pack *rows, *columns;
    const svm_reduction *reduction;
    int64_t first_row;
    int32_t begin, end; /* the columns to sweep */
    int32_t rows_per_chunk, tiles_per_check;
    double far;
    const double *evaluated; /* a function's values for those columns */
} sweep;

static void gather_line(const svm_table table, int64_t column, const int32_t *rows, int32_t lanes,
                        svm_precision precision, void *restrict line)
{
    const char *from = (const char *)table.values +
                       column * table.column_stride * (int64_t)svm_size_of(table.precision);
    for (int32_t i = 0; i < lanes; i++)
        svm_write(line, precision, i, svm_read(from, table.precision, rows[i] * table.row_stride));
}

static void gather_tile(const sweep *task, int32_t first, const svm_tile *tile, char *values)
{
    for (int32_t c = 0; c < tile->count; c++) {
        char *line = values + c * SVM_PANEL_BYTES;
        int64_t column = tile->first_column + c;
        if (tile->lanes < svm_panel_lanes(tile->precision)) memset(line, 0, SVM_PANEL_BYTES);
        if (task->evaluated) {
            const double *from =
                task->evaluated + (column - task->begin) * task->rows->count + first;
            for (int32_t i = 0; i < tile->lanes; i++) svm_write(line, tile->precision, i, from[i]);
        } else {
            gather_line(task->rows->points->table, task->columns->index[column],
                        task->rows->index + first, tile->lanes, tile->precision, line);
        }
    }
}

/* Redo one sparse column from differences, as a dense one. */
static void measure_far_column(const svm_pack *columns, int32_t column, const svm_panel *panel,
                               const svm_tile *tile, char *line)
{
    double values[SVM_NARROW_FEATURES];
    svm_vector z = svm_point(columns->points, columns->index[column], NULL);
    memset(values, 0, panel->depth * sizeof *values);
    for (int64_t e = 0; e < z.count; e++)
        svm_write(values, tile->precision, z.features[e], z.values[e]);
    svm_columns dense = {.values = values,
                         .terms = columns->terms + svm_size_of(tile->precision) * column,
                         .count = 1};
    svm_destination to = {.tile = line};
    SVM_PICK(svm_metrics, tile->precision)->dense(panel, &dense, INFINITY, &to);
}

static bool any_is_far(const sweep *task, const svm_columns *these)
{
    if (-task->columns->points->largest_norm / 2 >= task->far) return false;
    bool any = false;
    for (int32_t c = 0; c < these->count; c++)
        any |= svm_read(these->terms, task->columns->precision, c) < task->far;
    return any;
}

/* Returns true if the metric has also done the work of the transform and the reduction. */
static bool measure_tile(const sweep *task, int32_t first, const svm_sparse_panel *sparse,
                               const svm_tile *tile, char *values)
{
    const svm_pack *rows = task->rows, *columns = task->columns;
    const svm_metric_kernels *metrics = SVM_PICK(svm_metrics, tile->precision);
    size_t size = svm_size_of(tile->precision);
    int32_t depth = rows->points->matrix.n_features, column = tile->first_column;
    bool wide = svm_is_wide(rows->points);
    size_t point_bytes = svm_dense_bytes(rows->points, tile->precision);
    svm_panel panel = {wide ? sparse->lines : rows->values + first * point_bytes,
                       rows->terms + size * first, depth, tile->lanes};
    svm_columns these = {.terms = columns->terms + size * column, .count = tile->count};
    svm_destination to = {values, NULL, task->kernel->gamma, tile->scratch};
    if (task->kernel->transform == SVM_RBF && task->reduction->weights)
        to.weights = task->reduction->weights + column;
    if (rows->points->kind == SVM_DENSE) {
        these.values = columns->values + column * point_bytes;
        if (!rows->points->bytes.serve[tile->precision]) {
            metrics->dense(&panel, &these, task->far, &to);
            return to.weights != NULL;
        }
        double step = rows->points->bytes.step;
        panel.depth = rows->points->bytes.depth;
        svm_pick_bytes(tile->precision)->metric(&panel, &these, step * step / 2, values);
        return false;
    }
    these.values = columns->values;
    these.features = columns->features;
    these.n_parts = columns->n_parts;
    these.start = columns->start + column * (columns->n_parts + 1L);
    bool any_far = any_is_far(task, &these);
    if (any_far) to.weights = NULL;
    metrics->sparse(&panel, sparse->line_of, &these, &to);
    for (int32_t c = 0; any_far && c < tile->count; c++) {
        char *line = values + c * SVM_PANEL_BYTES;
        if (svm_read(these.terms, tile->precision, c) >= task->far) continue;
        if (wide)
            svm_sparse_distances(rows, first, tile->lanes, columns, column + c, task->kernel->gamma,
                                 line);
        else measure_far_column(columns, column + c, &panel, tile, line);
    }
    return to.weights != NULL;
}

static void sweep_panel(const sweep *task, int32_t first, svm_sparse_panel *sparse, void *scratch)
{
    _Alignas(64) char values[SVM_TILE_COLUMNS * SVM_PANEL_BYTES];
    const svm_pack *rows = task->rows;
    svm_tile tile = {.kernels = SVM_PICK(svm_tile, rows->precision),
                     .precision = rows->precision,
                     .values = values,
                     .first_row = task->first_row + first,
                     .lanes =
                         (int32_t)svm_min(svm_panel_lanes(rows->precision), rows->count - first),
                     .n_columns = task->columns->count,
                     .scratch = scratch};
    if (svm_is_wide(rows->points) && !svm_sparse_panel_load(task->run, sparse, rows, first))
        return;
    const svm_reduction *reduction = task->reduction;
    if (reduction->begin) reduction->begin(reduction->context, &tile);
    int32_t until_check = task->tiles_per_check;
    for (int32_t column = task->begin; column < task->end; column += tile.count) {
        tile.first_column = column;
        tile.count = (int32_t)svm_min(SVM_TILE_COLUMNS, task->end - column);
        bool done = false;
        if (svm_has_features(rows->points)) done = measure_tile(task, first, sparse, &tile, values);
        else gather_tile(task, first, &tile, values);
        if (!done) {
            tile.kernels->transform(task->kernel, tile.count, tile.lanes, values);
            reduction->consume(reduction->context, &tile);
        }
        if (--until_check > 0) continue;
        if (svm_run_stopped(task->run)) return;
        until_check = task->tiles_per_check;
    }
    if (reduction->end) reduction->end(reduction->context, &tile);
}

static void sweep_chunks(void *context, svm_job *job)
{
    const sweep *task = context;
    svm_sparse_panel sparse = {0};
    void *scratch = svm_allocate(task->run, task->reduction->scratch_bytes, 1);
    int32_t lanes = svm_panel_lanes(task->rows->precision);
    unsigned mode = svm_flush_subnormals();
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        int64_t end = svm_min((chunk + 1) * task->rows_per_chunk, task->rows->count);
        for (int64_t first = chunk * task->rows_per_chunk; first < end; first += lanes)
            sweep_panel(task, (int32_t)first, &sparse, scratch);
    }
    svm_restore_subnormals(mode);
    svm_sparse_panel_free(&sparse);
    free(scratch);
}

static bool run_sweep(sweep *task)
{
    const svm_pack *rows = task->rows;
    int32_t lanes = svm_panel_lanes(rows->precision);
    double entry = svm_entry_cycles(task->columns->points, task->kernel, rows->precision);
    entry += task->reduction->cycles;
    double panel = entry * lanes * (task->end - task->begin + 1);
    task->rows_per_chunk = lanes * (1 + (int32_t)(CHUNK_CYCLES / panel));
    task->tiles_per_check = 1 + (int32_t)(CHECK_CYCLES / (entry * lanes * SVM_TILE_COLUMNS));
    return svm_parallel(task->run, svm_chunks(rows->count, task->rows_per_chunk),
                        panel * rows->count / lanes, sweep_chunks, task);
}

static bool sweep_function(sweep *task)
{
    const svm_pack *rows = task->rows, *columns = task->columns;
    const svm_function *function = &rows->points->function;
    int64_t per_call = svm_min(svm_chunks(FUNCTION_ENTRIES, rows->count), columns->count);
    double *values = svm_allocate(task->run, per_call * rows->count, sizeof *values);
    task->evaluated = values;
    for (; task->begin < columns->count && !svm_run_stopped(task->run); task->begin = task->end) {
        task->end = (int32_t)svm_min(task->begin + per_call, columns->count);
        if (function->evaluate(function->context, rows->index, rows->count,
                               columns->index + task->begin, task->end - task->begin, values))
            run_sweep(task);
        else svm_run_fail(task->run, SVM_CANCELLED);
    }
    free(values);
    return !svm_run_stopped(task->run);
}

bool svm_sweep(svm_run *run, const svm_kernel *kernel, const svm_pack *rows, int64_t first_row,
               const svm_pack *columns, const svm_reduction *reduction)
{
    if (rows->count == 0 || columns->count == 0) return true;
    sweep task = {.run = run,
                  .kernel = kernel,
                  .rows = rows,
                  .columns = columns,
                  .reduction = reduction,
                  .first_row = first_row,
                  .end = columns->count,
                  .far = svm_far_term(kernel)};
    return rows->points->kind == SVM_FUNCTION ? sweep_function(&task) : run_sweep(&task);
}

bool svm_sweep_piece(svm_run *run, const svm_piece *piece, svm_pack *slab,
                     const svm_reduction *reduction)
{
    svm_precision precision = piece->columns->precision;
    double row_bytes = svm_row_bytes(piece->points, precision);
    int64_t per_slab = svm_padded(svm_max(LEAST_SLAB_ROWS, (int64_t)(SLAB_BYTES / row_bytes)));
    for (int64_t first = 0; first < piece->n_rows; first += per_slab) {
        int32_t count = (int32_t)svm_min(per_slab, piece->n_rows - first);
        if (!svm_pack_fill(run, slab, piece->points, piece->rows + first, count, precision,
                           SVM_AS_ROWS) ||
            !svm_sweep(run, &piece->kernel, slab, first, piece->columns, reduction))
            return false;
    }
    return true;
}

svm_status svm_reduce(const svm_piece *piece, const svm_monitor *monitor, svm_reduction reduction)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    svm_pack slab = {0};
    svm_sweep_piece(&run, piece, &slab, &reduction);
    svm_arena_free(&slab.arena);
    return svm_run_end(&run);
}
