/* Flags and extents are constants wherever these functions are inlined. */
#include "simd/metric.h"

#include <math.h>

#include "simd/elementary.h"
#include "simd/register_tile.h"

enum {
    LONE_FEATURES = 1024, /* of a lone row, held in the L1 cache at a time */
};

/* Copies of the arguments, which stores to the tile cannot alias. */
typedef struct {
    svm_panel panel;
    svm_columns columns;
    svm_destination to;
    const int32_t *line_of;
    const real *weights;
    real rate, far;
} task;

INLINE vec row_terms(const task *t, int32_t lane)
{
    return load((const real *)t->panel.terms + lane);
}

/* What the products of a column start from. If fused, the rows' terms may come `late`, in the
 * exponent: that saves an addition, and the smaller partial sums round less. */
INLINE vec first_terms(bool late, const task *t, int32_t column, int32_t lane)
{
    vec term = splat(((const real *)t->columns.terms)[column]);
    return late ? term : term + row_terms(t, lane);
}

/* Deliver the metric of one column for one vector of lanes. */
INLINE void deliver(bool fused, bool late, const task *t, vec metric, int32_t column, int32_t lane,
                    vec *total)
{
    vec rate = splat(t->rate);
    vec exponent = late ? multiply_add(metric, rate, row_terms(t, lane) * rate) : metric * rate;
    if (!fused) store((real *)t->to.tile + column * PANEL + lane, metric);
    else *total = multiply_add(vector_exp2(exponent), splat(t->weights[column]), *total);
}

/* ---- Dense columns ---- */

typedef struct {
    int64_t begin, end;
} features;

/* Add a part of the features to what the tile holds from earlier ones. */
INLINE void dense_group_by(bool differences, bool fused, int group, int strip, const task *t,
                           features part, int32_t first, int32_t lane, vec *totals)
{
    const real *tile = (const real *)t->to.tile + first * PANEL + lane;
    const real scale = differences ? -0.5 : 1;
    const bool late = fused && !differences;
    vec sums[GROUP][STRIP];
    UNROLL for (int c = 0; c < group; c++)
        UNROLL for (int v = 0; v < strip; v++)
            sums[c][v] = differences ? splat(0) : first_terms(late, t, first + c, lane + v * LANES);
    if (part.begin > 0) /* Clang 14 keeps the sums in memory if this is in the loop above. */
        UNROLL for (int c = 0; c < group; c++)
            UNROLL for (int v = 0; v < strip; v++)
                sums[c][v] = load(tile + c * PANEL + v * LANES) / scale;
    int64_t depth = t->panel.depth;
    register_tile(differences, group, strip,
                  (const real *)t->panel.lines + part.begin * PANEL + lane,
                  (const real *)t->columns.values + first * depth + part.begin, depth,
                  part.end - part.begin, sums);
    /* Terms added one by one to the larger totals would round up to twice as much. */
    vec subtotals[STRIP] = {{0}};
    UNROLL for (int c = 0; c < group; c++)
        UNROLL for (int v = 0; v < strip; v++)
            deliver(fused, late, t, sums[c][v] * scale, first + c, lane + v * LANES, &subtotals[v]);
    UNROLL for (int v = 0; v < strip; v++) totals[v] += subtotals[v];
}

INLINE void dense_group(bool fused, int group, int strip, const task *t, features part,
                        int32_t first, int32_t lane, vec *totals)
{
    bool any_far = false;
    UNROLL for (int c = 0; c < group; c++)
        any_far |= ((const real *)t->columns.terms)[first + c] < t->far;
    if (any_far) dense_group_by(true, fused, group, strip, t, part, first, lane, totals);
    else dense_group_by(false, fused, group, strip, t, part, first, lane, totals);
}

INLINE void dense_part(bool fused, int strip, const task *t, features part, int32_t lane,
                       vec *totals)
{
    int32_t first = 0, count = t->columns.count;
    for (; first + GROUP <= count; first += GROUP)
        dense_group(fused, GROUP, strip, t, part, first, lane, totals);
    for (; first + 2 <= count; first += 2)
        dense_group(fused, 2, strip, t, part, first, lane, totals);
    if (first < count) dense_group(fused, 1, strip, t, part, first, lane, totals);
}

INLINE void dense_strip(bool fused, int strip, const task *t, int32_t lane, vec *totals)
{
    int64_t depth = t->panel.depth;
    if (fused) {
        dense_part(true, strip, t, (features){0, depth}, lane, totals);
        return;
    }
    for (int64_t begin = 0; begin < depth; begin += SVM_PART_FEATURES) {
        int64_t end = depth - begin < SVM_PART_FEATURES ? depth : begin + SVM_PART_FEATURES;
        dense_part(false, strip, t, (features){begin, end}, lane, totals);
    }
}

/* The product of x and z, or their squared distance. The last vector overlaps the whole ones. */
INLINE real lone_sum(bool differences, const real *x, const real *z, int64_t count,
                     vec_whole is_new)
{
    vec odd = splat(0), even = add_term(differences, load(x + count - LANES),
                                        load(z + count - LANES), odd);
    even = choose(is_new, even, odd);
    int64_t k = 0;
    for (; k + 2 * LANES <= count; k += 2 * LANES) {
        even = add_term(differences, load(x + k), load(z + k), even);
        odd = add_term(differences, load(x + k + LANES), load(z + k + LANES), odd);
    }
    if (k + LANES <= count) odd = add_term(differences, load(x + k), load(z + k), odd);
    return sum_of_lanes(even + odd);
}

/* A lone row would leave all lanes but one idle. So the lanes take its features instead, and then
 * the columns. Without weights, the metric goes to the first lane of the tile. */
static void dense_lone_row(const svm_panel *panel, const svm_columns *columns, bool differences,
                           const svm_destination *to)
{
    const real *lines = panel->lines, *values = columns->values, *terms = columns->terms;
    real metrics[SVM_TILE_COLUMNS] = {0}, weights[SVM_TILE_COLUMNS] = {0};
    int64_t depth = panel->depth;
    for (int32_t c = 0; !differences && c < columns->count; c++)
        metrics[c] = *(const real *)panel->terms + terms[c];
    for (int64_t begin = 0, count; begin < depth; begin += count) {
        real x[LONE_FEATURES + LANES];
        count = depth - begin < LONE_FEATURES + LANES ? depth - begin : LONE_FEATURES;
        for (int64_t k = 0; k < count; k++) x[k] = lines[(begin + k) * PANEL];
        vec_whole is_new;
        UNROLL for (int lane = 0; lane < LANES; lane++)
            is_new[lane] = -(lane + count % LANES >= LANES);
        const real *z = values + begin;
        for (int32_t c = 0; c < columns->count; c++, z += depth)
            metrics[c] += differences ? lone_sum(true, x, z, count, is_new) / -2
                                      : lone_sum(false, x, z, count, is_new);
    }
    for (int32_t c = 0; c < columns->count; c++) {
        if (to->weights) weights[c] = (real)to->weights[c];
        else store((real *)to->tile + c * PANEL, splat(metrics[c]));
    }
    if (!to->weights) return;
    vec total = splat(0), rate = splat((real)(to->gamma * (2 * LOG2_E)));
    for (int32_t c = 0; c < columns->count; c += LANES)
        total = multiply_add(vector_exp2(load(metrics + c) * rate), load(weights + c), total);
    to->sums[0] += sum_of_lanes(total);
}

/* ---- Sparse columns ---- */

/* In a strip of fewer than CHAINS vectors, even and odd entries have their own sums. */
INLINE void sparse_part(bool fused, int strip, const task *t, const int32_t *line_of,
                        int32_t part, int32_t lane, vec *totals)
{
    const real *lines = (const real *)t->panel.lines + lane, *values = t->columns.values;
    const int32_t *features = t->columns.features;
    const int64_t *start = t->columns.start + part;
    for (int32_t c = 0; c < t->columns.count; c++, start += t->columns.n_parts + 1) {
        vec even[LONG_STRIP], odd[LONG_STRIP];
        UNROLL for (int v = 0; v < strip; v++) {
            even[v] = part ? load((real *)t->to.tile + c * PANEL + lane + v * LANES)
                           : first_terms(false, t, c, lane + v * LANES);
            odd[v] = splat(-0.0);
        }
        for (int64_t e = start[0], end = start[1]; e < end; e += 2) {
            const real *first =
                lines + (int64_t)(line_of ? line_of[features[e]] : features[e]) * PANEL;
            const real *second =
                lines + (int64_t)(line_of ? line_of[features[e + 1]] : features[e + 1]) * PANEL;
            UNROLL for (int v = 0; v < strip; v++) {
                even[v] = multiply_add(load(first + v * LANES), splat(values[e]), even[v]);
                vec *sum = strip < CHAINS ? &odd[v] : &even[v];
                *sum = multiply_add(load(second + v * LANES), splat(values[e + 1]), *sum);
            }
        }
        UNROLL for (int v = 0; v < strip; v++)
            deliver(fused, false, t, even[v] + odd[v], c, lane + v * LANES, &totals[v]);
    }
}

INLINE void sparse_strip(bool fused, int strip, const task *t, const int32_t *line_of,
                         int32_t lane, vec *totals)
{
    int32_t last = t->columns.n_parts - 1;
    for (int32_t part = 0; part < last; part++)
        sparse_part(false, strip, t, line_of, part, lane, totals);
    sparse_part(fused, strip, t, line_of, last, lane, totals);
}

/* ---- Both ---- */

INLINE void measure_strip(bool sparse, bool fused, int strip, const task *t, int32_t lane)
{
    vec totals[LONG_STRIP] = {{0}};
    if (!sparse) dense_strip(fused, strip, t, lane, totals);
    else if (t->line_of) sparse_strip(fused, strip, t, t->line_of, lane, totals);
    else sparse_strip(fused, strip, t, NULL, lane, totals);
    if (fused)
        UNROLL for (int v = 0; v < strip; v++)
            add_widened(t->to.sums + lane + v * LANES, totals[v], 1);
}

/* A lone vector runs at half speed or less, so two already take a whole strip. */
INLINE void measure_lanes(bool sparse, bool fused, const task *t)
{
    const int strip = sparse ? LONG_STRIP : STRIP;
    int32_t lane = 0;
    for (; lane + LANES < t->panel.lanes; lane += strip * LANES)
        measure_strip(sparse, fused, strip, t, lane);
    if (lane < t->panel.lanes) measure_strip(sparse, fused, 1, t, lane);
}

INLINE void measure(bool sparse, const svm_panel *panel, const int32_t *line_of,
                    const svm_columns *columns, double far, const svm_destination *to)
{
    real weights[SVM_TILE_COLUMNS];
    real rate = (real)(to->gamma * (2 * LOG2_E));
    const task t = {*panel, *columns, *to, line_of, weights, rate, (real)far};
    for (int32_t c = 0; to->weights && c < t.columns.count; c++) weights[c] = (real)to->weights[c];
    if (to->weights) measure_lanes(sparse, true, &t);
    else measure_lanes(sparse, false, &t);
}

static void dense_metric(const svm_panel *panel, const svm_columns *columns, double far,
                         const svm_destination *to)
{
    measure(false, panel, NULL, columns, far, to);
}

static void sparse_metric(const svm_panel *panel, const int32_t *line_of,
                          const svm_columns *columns, const svm_destination *to)
{
    measure(true, panel, line_of, columns, -INFINITY, to);
}

const svm_metric_kernels SVM_NAME(svm_metrics) = {
    .dense = dense_metric,
    .lone_row = dense_lone_row,
    .sparse = sparse_metric,
};
