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
/* Kernel values, and rows, asked of a function in one call. */
enum { FUNCTION_ENTRIES = 1 << 20, FUNCTION_ROWS = 1 << 15 };
/* How far ahead a table is prefetched. */
enum { LINES_AHEAD = 4 };

typedef struct {
    svm_run *run;
    const svm_piece *piece;
    const svm_pack *packed;
    const svm_reduction *reduction;
    svm_range rows, columns; /* the part to sweep */
    int32_t rows_per_chunk, tiles_per_check;
    double far;
    const double *evaluated; /* a function's values for that part */
} sweep;

/* A thread's panel: the rows of `pack` from `first` on. */
typedef struct {
    const svm_pack *pack;
    int32_t first;
    svm_pack own;
    svm_sparse_panel sparse;
} row_panel;

/* Hardware cannot foresee these addresses, so each read asks for its place in a later line. */
static inline void gather_line(const char *from, const char *later, svm_precision stored,
                               const int64_t *places, int32_t lanes, svm_precision precision,
                               void *restrict line)
{
    for (int32_t i = 0; i < lanes; i++) {
        __builtin_prefetch(later + places[i] * (int64_t)svm_size_of(stored));
        svm_write(line, precision, i, svm_read(from, stored, places[i]));
    }
}

static void gather_tile(const svm_piece *piece, const svm_tile *tile, char *line)
{
    const svm_table table = piece->points->table;
    const int32_t *columns = piece->columns->index, lanes = tile->lanes;
    int64_t places[SVM_PANEL_BYTES / sizeof(float)];
    int64_t step = table.column_stride * (int64_t)svm_size_of(table.precision);
    for (int32_t i = 0; i < lanes; i++)
        places[i] = piece->rows[tile->first_row + i] * table.row_stride;
    for (int32_t c = tile->first_column, end = c + tile->count; c < end; c++) {
        const char *from = (const char *)table.values + columns[c] * step;
        const char *later = (const char *)table.values +
                            columns[svm_min(c + LINES_AHEAD, tile->n_columns - 1)] * step;
        if (table.precision == SVM_FLOAT32)
            gather_line(from, later, SVM_FLOAT32, places, lanes, tile->precision, line);
        else gather_line(from, later, SVM_FLOAT64, places, lanes, tile->precision, line);
        line += SVM_PANEL_BYTES;
    }
}

/* From a table, or from what a function has returned. */
static void read_tile(const sweep *task, const svm_tile *tile, char *values)
{
    if (tile->lanes < svm_panel_lanes(tile->precision))
        memset(values, 0, (size_t)tile->count * SVM_PANEL_BYTES);
    if (!task->evaluated) {
        gather_tile(task->piece, tile, values);
        return;
    }
    int64_t height = task->rows.end - task->rows.begin;
    const double *from = task->evaluated + (tile->first_column - task->columns.begin) * height +
                         (tile->first_row - task->rows.begin);
    for (int32_t c = 0; c < tile->count; c++, from += height, values += SVM_PANEL_BYTES)
        for (int32_t i = 0; i < tile->lanes; i++) svm_write(values, tile->precision, i, from[i]);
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
    SVM_PICK(svm_metrics, tile->precision)->lone_column(panel, values, line);
}

/* Of so many columns from `first` on, as far as there are any. */
static bool any_is_far(const sweep *task, int32_t first, int32_t count)
{
    const svm_pack *columns = task->piece->columns;
    if (-columns->points->largest_norm / 2 >= task->far) return false;
    bool any = false;
    for (int64_t c = first, end = svm_min(c + count, columns->count); c < end; c++)
        any |= svm_read(columns->terms, columns->precision, c) < task->far;
    return any;
}

/* For the same columns. Products would cancel at a far one. */
static svm_summand summand_of(const sweep *task, int32_t first, int32_t count)
{
    svm_metric metric = task->piece->points->metric;
    if (metric == SVM_CITY_BLOCK) return SVM_ABSOLUTES;
    if (metric == SVM_CHI_SQUARED) return SVM_CHI_SQUARES;
    return any_is_far(task, first, count) ? SVM_SQUARES : SVM_PRODUCTS;
}

/* Only groups with a far column take squares. Each run of like groups goes in one call. */
static bool measure_dense(const sweep *task, const svm_panel *panel, const svm_tile *tile,
                          const svm_columns *these, const svm_destination *to)
{
    const svm_metric_kernels *metrics = SVM_PICK(svm_metrics, tile->precision);
    const int32_t column = tile->first_column, group = SVM_GROUP_COLUMNS;
    svm_summand by = summand_of(task, column, tile->count);
    if (by != SVM_SQUARES) return metrics->dense(panel, these, by, to);
    size_t size = svm_size_of(tile->precision);
    bool fused = false;
    for (int32_t first = 0, end; first < tile->count; first = end) {
        by = summand_of(task, column + first, group);
        for (end = first + group; end < tile->count; end += group)
            if (summand_of(task, column + end, group) != by) break;
        svm_columns run = {.values = (const char *)these->values + first * size * panel->depth,
                           .terms = (const char *)these->terms + first * size,
                           .count = (int32_t)svm_min(end, tile->count) - first};
        svm_destination part = {(char *)to->tile + first * SVM_PANEL_BYTES,
                                to->weights ? to->weights + first : NULL, to->gamma, to->sums};
        fused = metrics->dense(panel, &run, by, &part);
    }
    return fused;
}

/* NaN counts as above. */
static bool any_above(const void *line, int32_t lanes, svm_precision precision, double bar)
{
    int32_t below = 0;
    if (precision == SVM_FLOAT32)
        for (int32_t i = 0; i < lanes; i++) below += ((const float *)line)[i] < (float)bar;
    else
        for (int32_t i = 0; i < lanes; i++) below += ((const double *)line)[i] < bar;
    return below < lanes;
}

/* Returns true if the metric has also done the work of the transform and the reduction. */
static bool measure_tile(const sweep *task, const row_panel *loaded, const svm_tile *tile,
                         char *values)
{
    const svm_pack *rows = loaded->pack, *columns = task->piece->columns;
    const svm_sparse_panel *sparse = &loaded->sparse;
    const svm_kernel *kernel = &task->piece->kernel;
    const svm_metric_kernels *metrics = SVM_PICK(svm_metrics, tile->precision);
    size_t size = svm_size_of(tile->precision);
    int32_t depth = rows->points->matrix.n_features;
    int32_t first = loaded->first, column = tile->first_column;
    bool wide = svm_is_wide(rows->points);
    size_t point_bytes = svm_dense_bytes(rows->points, tile->precision);
    svm_panel panel = {wide ? sparse->lines : rows->values + first * point_bytes,
                       rows->terms + size * first, depth, tile->lanes};
    svm_columns these = {.terms = columns->terms + size * column, .count = tile->count};
    svm_destination to = {values, NULL, kernel->gamma, tile->scratch};
    if (kernel->transform == SVM_RBF && task->reduction->weights)
        to.weights = task->reduction->weights + column;
    if (rows->points->kind == SVM_DENSE) {
        these.values = columns->values + column * point_bytes;
        if (rows->points->bytes.serve[tile->precision]) {
            double step = rows->points->bytes.step;
            panel.depth = rows->points->bytes.depth;
            svm_pick_bytes(tile->precision)->metric(&panel, &these, step * step / 2, values);
            return false;
        }
        if (task->piece->n_rows == 1 && depth >= SVM_LONE_FEATURES)
            return metrics->lone_row(&panel, &these, summand_of(task, column, tile->count), &to);
        return measure_dense(task, &panel, tile, &these, &to);
    }
    these.values = columns->values;
    these.features = columns->features;
    these.n_parts = columns->n_parts;
    these.start = columns->start + column * (columns->n_parts + 1L);
    if (svm_is_binary(rows->points)) {
        double step = rows->points->bytes.step;
        SVM_PICK(svm_binary, tile->precision)->metric(&panel, &these, step * step / 2, &to);
        return to.weights != NULL;
    }
    bool any_far = any_is_far(task, column, tile->count);
    if (any_far) to.weights = NULL;
    bool fused = metrics->sparse(&panel, sparse->line_of, &these, &to);
    for (int32_t c = 0; any_far && c < tile->count; c++) {
        char *line = values + c * SVM_PANEL_BYTES;
        double term = svm_read(these.terms, tile->precision, c);
        if (term >= task->far) continue;
        double harmless = svm_harmless_metric(kernel, tile->precision, term);
        if (!any_above(line, tile->lanes, tile->precision, harmless)) continue;
        if (wide)
            svm_sparse_distances(rows, first, tile->lanes, columns, column + c, harmless, line);
        else measure_far_column(columns, column + c, &panel, tile, line);
    }
    return fused;
}

static bool load_panel(const sweep *task, const svm_tile *tile, row_panel *panel)
{
    const svm_piece *piece = task->piece;
    panel->pack = task->packed ? task->packed : &panel->own;
    panel->first = task->packed ? (int32_t)tile->first_row : 0;
    if (!task->packed && !svm_pack_fill(task->run, &panel->own, piece->points,
                                        piece->rows + tile->first_row, tile->lanes, tile->precision,
                                        SVM_AS_ROWS))
        return false;
    return !svm_is_wide(piece->points) ||
           svm_sparse_panel_load(task->run, &panel->sparse, panel->pack, panel->first);
}

/* The columns that the panel from this row on meets. */
static svm_range columns_of(const sweep *task, int64_t first)
{
    const svm_reduction *reduction = task->reduction;
    if (reduction->upper_only) return (svm_range){first, task->columns.end};
    if (!reduction->block_side) return task->columns;
    int32_t block = (int32_t)(first / reduction->block_side);
    svm_range met = reduction->columns_of_block(reduction->context, block);
    return (svm_range){met.begin, svm_min(met.end, task->columns.end)};
}

static void sweep_panel(const sweep *task, int64_t first, row_panel *panel, void *scratch)
{
    _Alignas(64) char values[SVM_TILE_COLUMNS * SVM_PANEL_BYTES];
    const svm_piece *piece = task->piece;
    svm_precision precision = piece->columns->precision;
    svm_tile tile = {.kernels = SVM_PICK(svm_tile, precision),
                     .precision = precision,
                     .values = values,
                     .first_row = first,
                     .lanes = (int32_t)svm_min(svm_panel_lanes(precision), task->rows.end - first),
                     .n_columns = piece->columns->count,
                     .scratch = scratch};
    const svm_reduction *reduction = task->reduction;
    if (reduction->begin) reduction->begin(reduction->context, &tile);
    bool measured = svm_has_features(piece->points);
    if (measured && !load_panel(task, &tile, panel)) return;
    int32_t until_check = task->tiles_per_check;
    svm_range columns = columns_of(task, first);
    for (int64_t column = columns.begin; column < columns.end; column += tile.count) {
        tile.first_column = (int32_t)column;
        tile.count = (int32_t)svm_min(SVM_TILE_COLUMNS, columns.end - column);
        if (!measured) read_tile(task, &tile, values);
        if (!measured || !measure_tile(task, panel, &tile, values)) {
            tile.kernels->transform(&piece->kernel, tile.count, tile.lanes, values);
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
    row_panel panel = {0};
    void *scratch = svm_allocate(task->run, task->reduction->scratch_bytes, 1);
    int32_t lanes = svm_panel_lanes(task->piece->columns->precision);
    unsigned mode = svm_flush_subnormals();
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        int64_t first = task->rows.begin + chunk * task->rows_per_chunk;
        int64_t end = svm_min(first + task->rows_per_chunk, task->rows.end);
        for (; first < end; first += lanes) sweep_panel(task, first, &panel, scratch);
    }
    svm_restore_subnormals(mode);
    svm_arena_free(&panel.own.arena);
    svm_sparse_panel_free(&panel.sparse);
    free(scratch);
}

static bool run_sweep(sweep *task)
{
    const svm_piece *piece = task->piece;
    const svm_pack *columns = piece->columns;
    int32_t lanes = svm_panel_lanes(columns->precision), side = task->reduction->block_side;
    int64_t n_rows = task->rows.end - task->rows.begin;
    double entry = svm_entry_cycles(columns->points, &piece->kernel, columns->precision) +
                   task->reduction->cycles;
    double row = entry * (side ? side : task->columns.end - task->columns.begin + 1) +
                 (task->packed ? 0 : svm_packing_cycles(piece->points));
    task->rows_per_chunk = side ? side : lanes * (1 + (int32_t)(CHUNK_CYCLES / (row * lanes)));
    task->tiles_per_check = 1 + (int32_t)(CHECK_CYCLES / (entry * lanes * SVM_TILE_COLUMNS));
    return svm_parallel(task->run, svm_chunks(n_rows, task->rows_per_chunk), row * n_rows,
                        sweep_chunks, task);
}

static bool sweep_function(sweep *task)
{
    const svm_piece *piece = task->piece;
    const svm_function *function = &piece->points->function;
    int64_t height = svm_min(piece->n_rows, FUNCTION_ROWS), n_columns = piece->columns->count;
    int64_t width = svm_min(svm_chunks(FUNCTION_ENTRIES, height), n_columns);
    double *values = svm_allocate(task->run, height * width, sizeof *values);
    task->evaluated = values;
    for (int64_t i = 0; i < piece->n_rows; i += height) {
        for (int64_t j = 0; j < n_columns && !svm_run_stopped(task->run); j += width) {
            int32_t down = (int32_t)svm_min(height, piece->n_rows - i);
            int32_t across = (int32_t)svm_min(width, n_columns - j);
            task->rows = (svm_range){i, i + down};
            task->columns = (svm_range){j, j + across};
            if (function->evaluate(function->context, piece->rows + i, down,
                                   piece->columns->index + j, across, values))
                run_sweep(task);
            else svm_run_fail(task->run, SVM_CANCELLED);
        }
    }
    free(values);
    return !svm_run_stopped(task->run);
}

bool svm_sweep(svm_run *run, const svm_piece *piece, const svm_pack *packed,
               const svm_reduction *reduction)
{
    if (piece->n_rows == 0 || piece->columns->count == 0) return true;
    sweep task = {.run = run,
                  .piece = piece,
                  .packed = packed,
                  .reduction = reduction,
                  .rows.end = piece->n_rows,
                  .columns.end = piece->columns->count,
                  .far = svm_far_term(&piece->kernel)};
    return piece->points->kind == SVM_FUNCTION ? sweep_function(&task) : run_sweep(&task);
}

svm_status svm_reduce(const svm_piece *piece, const svm_monitor *monitor, svm_reduction reduction)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    svm_sweep(&run, piece, NULL, &reduction);
    return svm_run_end(&run);
}
