#include "kernel/pack.h"

#include <stdlib.h>
#include <string.h>

#include "kernel/binary.h"
#include "kernel/bytes.h"
#include "runtime/pool.h"
#include "simd/packing.h"

/* Cycles to fetch and place one feature, and one point. */
static const double FEATURE_CYCLES = 2, POINT_CYCLES = 30;
enum { FEATURES_PER_CHUNK = 1 << 12 };

/* Lines of a panel that fit in the L1 cache beside a tile; entries that make a part worth having.
 */
enum { FEATURES_PER_PART = 112, ENTRIES_PER_PART = 12 };

typedef struct {
    svm_pack *pack;
    svm_role role;
    bool as_csr;
    int32_t points_per_chunk;
} packing;

double svm_packing_cycles(const svm_points *points)
{
    return FEATURE_CYCLES * points->depth + POINT_CYCLES;
}

double svm_row_bytes(const svm_points *points, svm_precision precision)
{
    double size = (double)svm_size_of(precision);
    return 8 * size + (svm_is_wide(points) ? 2 * points->depth * size
                                           : (double)svm_dense_bytes(points, precision));
}

static int32_t count_parts(const svm_points *points)
{
    if (points->kind != SVM_SPARSE || svm_is_wide(points) || svm_is_binary(points)) return 1;
    int64_t wanted = svm_chunks(points->matrix.n_features, FEATURES_PER_PART);
    return (int32_t)svm_max(1, svm_min(wanted, (int64_t)points->depth / ENTRIES_PER_PART));
}

/* Room for a point with each of its parts padded to an even length, or to whole runs. */
static int64_t csr_room(const svm_points *points, int32_t row, int32_t n_parts)
{
    int64_t padding = svm_is_binary(points) ? SVM_BINARY_RUN - 1 : n_parts;
    return points->matrix.row_start[row + 1] - points->matrix.row_start[row] + padding;
}

static void pack_csr_point(svm_pack *pack, int32_t i)
{
    svm_vector x = svm_point(pack->points, pack->index[i], NULL);
    int64_t *start = pack->start + (int64_t)i * (pack->n_parts + 1), at = start[0], e = 0;
    int64_t per_part = svm_chunks(pack->points->matrix.n_features, pack->n_parts);
    svm_precision precision = pack->precision;
    int32_t *features = pack->features;
    void *values = pack->values;
    for (int32_t part = 0, n_parts = pack->n_parts; part < n_parts; part++) {
        for (; e < x.count && x.features[e] < (part + 1) * per_part; e++, at++) {
            features[at] = x.features[e];
            svm_write(values, precision, at, x.values[e]);
        }
        if ((at - start[part]) % 2) {
            features[at] = features[at - 1];
            svm_write(values, precision, at++, 0);
        }
        start[part + 1] = at;
    }
}

static void spread_panel(const svm_pack *pack, const int32_t *index, int32_t lanes, void *lines)
{
    svm_precision precision = pack->precision;
    int64_t width = svm_panel_lanes(precision);
    memset(lines, 0, (size_t)pack->points->matrix.n_features * SVM_PANEL_BYTES);
    for (int32_t lane = 0; lane < lanes; lane++) {
        svm_vector x = svm_point(pack->points, index[lane], NULL);
        for (int64_t e = 0; e < x.count; e++)
            svm_write(lines, precision, x.features[e] * width + lane, x.values[e]);
    }
}

static void pack_panel(const packing *task, int32_t first, int32_t lanes)
{
    svm_pack *pack = task->pack;
    const svm_points *points = pack->points;
    const int32_t *index = pack->index + first;
    for (int32_t i = 0; i < svm_panel_lanes(pack->precision); i++)
        svm_write(pack->terms, pack->precision, first + i, i < lanes ? points->term[index[i]] : 0);
    if (task->as_csr) {
        for (int32_t i = 0; i < lanes; i++)
            (svm_is_binary(points) ? svm_pack_binary_column : pack_csr_point)(pack, first + i);
        return;
    }
    const svm_packing_kernels *kernels = SVM_PICK(svm_packing, pack->precision);
    void *to = pack->values + first * svm_dense_bytes(points, pack->precision);
    if (svm_is_binary(points)) svm_pack_binary_rows(points, index, lanes, pack->precision, to);
    else if (points->kind == SVM_SPARSE) spread_panel(pack, index, lanes, to);
    else if (points->bytes.serve[pack->precision])
        svm_pack_bytes(points, index, lanes, pack->precision, task->role, to);
    else if (task->role == SVM_AS_ROWS)
        kernels->pack_panel(&points->matrix, points->centre, index, lanes, to);
    else kernels->pack_rows(&points->matrix, points->centre, index, lanes, to);
}

static void pack_chunks(void *context, svm_job *job)
{
    const packing *task = context;
    int32_t lanes = svm_panel_lanes(task->pack->precision);
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        int64_t end = svm_min((chunk + 1) * task->points_per_chunk, task->pack->count);
        for (int64_t first = chunk * task->points_per_chunk; first < end; first += lanes)
            pack_panel(task, (int32_t)first, (int32_t)svm_min(lanes, end - first));
    }
}

bool svm_pack_fill(svm_run *run, svm_pack *pack, const svm_points *points, const int32_t *index,
                   int32_t count, svm_precision precision, svm_role role)
{
    bool as_csr = points->kind == SVM_SPARSE && (role == SVM_AS_COLUMNS || svm_is_wide(points));
    size_t size = svm_size_of(precision);
    size_t dense_bytes = as_csr ? 0 : svm_padded(count) * svm_dense_bytes(points, precision);
    int64_t n_entries = 0;
    int32_t n_parts = count_parts(points);
    for (int32_t i = 0; as_csr && i < count; i++) n_entries += csr_room(points, index[i], n_parts);
    pack->points = points;
    pack->precision = precision;
    pack->count = count;
    pack->n_parts = n_parts;
    if (!SVM_CARVE(run, &pack->arena, SVM_ARRAY(pack->index, count),
                   SVM_BYTES(pack->terms, svm_padded(count) * size),
                   SVM_BYTES(pack->values, dense_bytes + n_entries * size),
                   SVM_ARRAY(pack->features, n_entries),
                   SVM_ARRAY(pack->start, as_csr ? count * (n_parts + 1L) : 0)))
        return false;
    if (count > 0) memcpy(pack->index, index, count * sizeof *index);
    if (!svm_has_features(points)) return true;
    for (int64_t i = 0, at = 0; as_csr && i < count; i++) {
        pack->start[i * (n_parts + 1)] = at;
        at += csr_room(points, index[i], n_parts);
    }
    packing task = {pack, role, as_csr,
                    (int32_t)svm_padded(1 + FEATURES_PER_CHUNK / (points->depth + 8))};
    return svm_parallel(run, svm_chunks(count, task.points_per_chunk),
                        count * svm_packing_cycles(points), pack_chunks,
                        &task);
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
