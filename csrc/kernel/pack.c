#include "kernel/pack.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/pool.h"

/* Cycles to fetch and place one feature, and one point. */
static const double FEATURE_CYCLES = 2, POINT_CYCLES = 10;
enum { FEATURES_PER_CHUNK = 1 << 13 };

typedef struct {
    svm_pack *pack;
    svm_role role;
    int32_t points_per_chunk;
} packing;

static void pack_sparse_point(svm_pack *pack, int32_t i)
{
    svm_vector x = svm_point(pack->points, pack->index[i], NULL);
    int64_t at = pack->start[i];
    memcpy(pack->features + at, x.features, x.count * sizeof *x.features);
    for (int64_t e = 0; e < x.count; e++) svm_write(pack->values, pack->precision, at + e, x.values[e]);
    if (x.count % 2 == 0) return;
    pack->features[at + x.count] = x.features[x.count - 1];
    svm_write(pack->values, pack->precision, at + x.count, 0);
}

static void pack_panel(svm_pack *pack, svm_role role, int32_t first, int32_t lanes)
{
    const svm_points *points = pack->points;
    const int32_t *index = pack->index + first;
    for (int32_t i = 0; i < svm_panel_lanes(pack->precision); i++)
        svm_write(pack->terms, pack->precision, first + i, i < lanes ? points->term[index[i]] : 0);
    if (points->kind == SVM_SPARSE) {
        for (int32_t i = 0; i < lanes; i++) pack_sparse_point(pack, first + i);
        return;
    }
    const svm_tile_kernels *kernels = SVM_PICK(svm_tile, pack->precision);
    char *to = pack->values + svm_size_of(pack->precision) * first * points->matrix.n_features;
    (role == SVM_AS_ROWS ? kernels->pack_panel : kernels->pack_rows)(&points->matrix, points->centre,
                                                                     index, lanes, to);
}

static void pack_chunks(void *context, svm_job *job)
{
    const packing *task = context;
    int32_t lanes = svm_panel_lanes(task->pack->precision);
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        int64_t end = svm_min((chunk + 1) * task->points_per_chunk, task->pack->count);
        for (int64_t first = chunk * task->points_per_chunk; first < end; first += lanes)
            pack_panel(task->pack, task->role, (int32_t)first, (int32_t)svm_min(lanes, end - first));
    }
}

static int64_t even_length(const svm_points *points, int32_t row)
{
    return (points->matrix.row_start[row + 1] - points->matrix.row_start[row] + 1) & ~(int64_t)1;
}

bool svm_pack_fill(svm_run *run, svm_pack *pack, const svm_points *points, const int32_t *index,
                   int32_t count, svm_precision precision, svm_role role)
{
    bool sparse = points->kind == SVM_SPARSE;
    size_t size = svm_size_of(precision);
    int64_t n_values = points->kind == SVM_DENSE ? svm_padded(count) * points->matrix.n_features : 0;
    for (int32_t i = 0; sparse && i < count; i++) n_values += even_length(points, index[i]);
    pack->points = points;
    pack->precision = precision;
    pack->count = count;
    if (!SVM_CARVE(run, &pack->arena, SVM_ARRAY(pack->index, count),
                   SVM_BYTES(pack->terms, svm_padded(count) * size),
                   SVM_BYTES(pack->values, n_values * size),
                   SVM_ARRAY(pack->features, sparse ? n_values : 0),
                   SVM_ARRAY(pack->start, sparse ? count + 1L : 1)))
        return false;
    if (count > 0) memcpy(pack->index, index, count * sizeof *index);
    if (!svm_has_features(points)) return true;
    pack->start[0] = 0;
    for (int32_t i = 0; sparse && i < count; i++)
        pack->start[i + 1] = pack->start[i] + even_length(points, index[i]);
    packing task = {pack, role, (int32_t)svm_padded(1 + FEATURES_PER_CHUNK / (points->depth + 8))};
    return svm_parallel(run, svm_chunks(count, task.points_per_chunk),
                        FEATURE_CYCLES * (double)n_values + POINT_CYCLES * count, pack_chunks, &task);
}

svm_status svm_pack_columns(const svm_points *points, const int32_t *index, int32_t count,
                            svm_precision precision, const svm_monitor *monitor, svm_pack **pack)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    if ((*pack = svm_allocate(&run, 1, sizeof **pack))) {
        **pack = (svm_pack){0};
        if (!svm_pack_fill(&run, *pack, points, index, count, precision, SVM_AS_COLUMNS)) {
            svm_pack_free(*pack);
            *pack = NULL;
        }
    }
    return svm_run_end(&run);
}

void svm_pack_free(svm_pack *pack)
{
    if (pack) svm_arena_free(&pack->arena);
    free(pack);
}
