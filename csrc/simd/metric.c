/* Flags and extents are constants wherever these functions are inlined. */
#include "simd/metric.h"

#include <math.h>

#include "simd/elementary.h"
#include "simd/register_tile.h"

enum {
    PART_FEATURES = 1024, /* a deeper panel leaves the L2 cache, so it is measured in parts */
    LONE_FEATURES = 1024, /* of a lone row, held in the L1 cache at a time */
};

/* Copies of the arguments, which stores to the tile cannot alias. */
typedef struct {
    svm_panel panel;
    svm_columns columns;
    svm_destination to;
    const int32_t *line_of;
    const real *weights;
    real rate;
} task;

/* Deliver the metric of one column for one vector of lanes. */
INLINE void deliver(bool fused, const task *t, vec metric, int64_t column, int64_t lane,
                    vec *total)
{
    if (!fused) store((real *)t->to.tile + column * PANEL + lane, metric);
    else *total = multiply_add(vector_exp2(metric * t->rate), splat(t->weights[column]), *total);
}

INLINE vec row_terms(const task *t, int64_t lane)
{
    return load((const real *)t->panel.terms + lane);
}

INLINE real column_term(const task *t, int64_t column)
{
    return ((const real *)t->columns.terms)[column];
}

/* ---- Dense columns ---- */

typedef struct {
    int64_t begin, end;
    bool is_first; /* a constant, or Clang 14 would keep the sums in memory */
} features;

/* Add a part of the features to the terms, or to what the tile holds from earlier parts. Small sums
 * round less: so the rows' terms come last, and the group's values have subtotals. */
INLINE void dense_group(svm_summand by, bool fused, int group, int strip, const task *t,
                        features part, int64_t first, int64_t lane, vec *totals)
{
    const bool differences = by != SVM_PRODUCTS;
    vec sums[GROUP][LONG_STRIP], subtotals[STRIP] = {{0}};
    UNROLL for (int c = 0; c < group; c++)
        UNROLL for (int v = 0; v < strip; v++)
            sums[c][v] = splat(part.is_first && !differences ? column_term(t, first + c) : 0);
    int64_t depth = t->panel.depth;
    register_tile(by, group, strip,
                  (const real *)t->panel.lines + part.begin * PANEL + lane,
                  (const real *)t->columns.values + first * depth + part.begin, depth,
                  part.end - part.begin, sums);
    UNROLL for (int c = 0; c < group; c++) {
        UNROLL for (int v = 0; v < strip; v++) {
            int64_t column = first + c, at = lane + v * LANES;
            vec metric = differences ? sums[c][v] / -2 : sums[c][v];
            if (!part.is_first) metric += load((const real *)t->to.tile + column * PANEL + at);
            else if (!differences) metric += row_terms(t, at);
            deliver(fused, t, metric, column, at, &subtotals[v]);
        }
    }
    UNROLL for (int v = 0; v < strip; v++) totals[v] += subtotals[v];
}

INLINE void dense_part(svm_summand by, bool fused, int strip, const task *t, features part,
                       int64_t lane, vec *totals)
{
    int64_t first = 0, count = t->columns.count;
    const int group = by == SVM_PRODUCTS ? GROUP : GROUP - 2; /* differences need registers too */
    for (; first + group <= count; first += group)
        dense_group(by, fused, group, strip, t, part, first, lane, totals);
    for (; first + 2 <= count; first += 2)
        dense_group(by, fused, 2, strip, t, part, first, lane, totals);
    if (first < count) dense_group(by, fused, 1, strip, t, part, first, lane, totals);
}

INLINE void dense_strip(svm_summand by, bool fused, int strip, const task *t, int64_t lane,
                        vec *totals)
{
    int64_t depth = t->panel.depth;
    int64_t end = depth < PART_FEATURES ? depth : PART_FEATURES;
    dense_part(by, fused, strip, t, (features){0, end, true}, lane, totals);
    for (int64_t begin = end; !fused && begin < depth; begin = end) {
        end = depth - begin < PART_FEATURES ? depth : begin + PART_FEATURES;
        dense_part(by, false, strip, t, (features){begin, end, false}, lane, totals);
    }
}

/* The sum over the features of x and z. The last vector overlaps the whole ones. */
INLINE real lone_sum(svm_summand by, const real *x, const real *z, int64_t count,
                     vec_whole is_new)
{
    vec odd = splat(0), even = add_term(by, load(x + count - LANES), load(z + count - LANES), odd);
    even = choose(is_new, even, odd);
    int64_t k = 0;
    for (; k + 2 * LANES <= count; k += 2 * LANES) {
        even = add_term(by, load(x + k), load(z + k), even);
        odd = add_term(by, load(x + k + LANES), load(z + k + LANES), odd);
    }
    if (k + LANES <= count) odd = add_term(by, load(x + k), load(z + k), odd);
    return sum_of_lanes(even + odd);
}

INLINE real lone_metric(svm_summand by, const real *x, const real *z, int64_t count,
                        vec_whole is_new)
{
    switch (by) {
    case SVM_PRODUCTS: return lone_sum(SVM_PRODUCTS, x, z, count, is_new);
    case SVM_SQUARES: return lone_sum(SVM_SQUARES, x, z, count, is_new) / -2;
    case SVM_ABSOLUTES: return lone_sum(SVM_ABSOLUTES, x, z, count, is_new) / -2;
    default: return lone_sum(SVM_CHI_SQUARES, x, z, count, is_new) / -2;
    }
}

/* A lone row would leave all lanes but one idle. So the lanes take its features instead, and then
 * the columns. Without weights, the metric goes to the first lane of the tile. */
static bool dense_lone_row(const svm_panel *panel, const svm_columns *columns, svm_summand by,
                           const svm_destination *to)
{
    const real *lines = panel->lines, *values = columns->values, *terms = columns->terms;
    real metrics[SVM_TILE_COLUMNS] = {0}, weights[SVM_TILE_COLUMNS] = {0};
    int64_t depth = panel->depth;
    for (int32_t c = 0; by == SVM_PRODUCTS && c < columns->count; c++)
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
            metrics[c] += lone_metric(by, x, z, count, is_new);
    }
    for (int32_t c = 0; c < columns->count; c++) {
        if (to->weights) weights[c] = (real)to->weights[c];
        else store((real *)to->tile + c * PANEL, splat(metrics[c]));
    }
    if (!to->weights) return false;
    vec total = splat(0), rate = splat((real)(to->gamma * (2 * LOG2_E)));
    for (int32_t c = 0; c < columns->count; c += LANES)
        total = multiply_add(vector_exp2(load(metrics + c) * rate), load(weights + c), total);
    to->sums[0] += sum_of_lanes(total);
    return true;
}

/* A lone column has no group to hide the latency of its sums, so it takes a long strip. */
static void dense_lone_column(const svm_panel *panel, const void *values, void *line)
{
    for (int64_t lane = 0; lane < panel->lanes; lane += LONG_STRIP * LANES) {
        vec sums[GROUP][LONG_STRIP];
        UNROLL for (int v = 0; v < LONG_STRIP; v++) sums[0][v] = splat(0);
        register_tile(SVM_SQUARES, 1, LONG_STRIP, (const real *)panel->lines + lane, values, 0,
                      panel->depth, sums);
        UNROLL for (int v = 0; v < LONG_STRIP; v++)
            store((real *)line + lane + v * LANES, sums[0][v] / -2);
    }
}

/* ---- Sparse columns ---- */

/* In a strip of fewer than CHAINS vectors, even and odd entries have their own sums. The
 * rows' terms come last, as for dense columns. */
INLINE void sparse_part(bool is_last, bool fused, int strip, const task *t, const int32_t *line_of,
                        int32_t part, int64_t lane, vec *totals)
{
    const real *lines = (const real *)t->panel.lines + lane, *values = t->columns.values;
    const int32_t *features = t->columns.features;
    const int64_t *start = t->columns.start + part;
    for (int32_t c = 0; c < t->columns.count; c++, start += t->columns.n_parts + 1) {
        vec even[LONG_STRIP], odd[LONG_STRIP];
        UNROLL for (int v = 0; v < strip; v++) {
            even[v] = part ? load((real *)t->to.tile + c * PANEL + lane + v * LANES)
                           : splat(column_term(t, c));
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
        UNROLL for (int v = 0; v < strip; v++) {
            vec metric = even[v] + odd[v];
            if (is_last) metric += row_terms(t, lane + v * LANES);
            deliver(fused, t, metric, c, lane + v * LANES, &totals[v]);
        }
    }
}

INLINE void sparse_strip(bool fused, int strip, const task *t, const int32_t *line_of,
                         int64_t lane, vec *totals)
{
    int32_t last = t->columns.n_parts - 1;
    for (int32_t part = 0; part < last; part++)
        sparse_part(false, false, strip, t, line_of, part, lane, totals);
    sparse_part(true, fused, strip, t, line_of, last, lane, totals);
}

/* ---- Both ---- */

INLINE void measure_strip(svm_summand by, bool sparse, bool fused, int strip, const task *t,
                          int64_t lane)
{
    vec totals[LONG_STRIP] = {{0}};
    if (!sparse) dense_strip(by, fused, strip, t, lane, totals);
    else if (t->line_of) sparse_strip(fused, strip, t, t->line_of, lane, totals);
    else sparse_strip(fused, strip, t, NULL, lane, totals);
    if (fused)
        UNROLL for (int v = 0; v < strip; v++)
            add_widened(t->to.sums + lane + v * LANES, totals[v], 1);
}

/* A lone vector runs at half speed or less, so two already take a whole strip. */
INLINE void measure_lanes(svm_summand by, bool sparse, bool fused, const task *t)
{
    const int strip = sparse ? LONG_STRIP : STRIP;
    int64_t lane = 0;
    for (; lane + LANES < t->panel.lanes; lane += strip * LANES)
        measure_strip(by, sparse, fused, strip, t, lane);
    if (lane < t->panel.lanes) measure_strip(by, sparse, fused, 1, t, lane);
}

INLINE bool measure(svm_summand by, bool sparse, const svm_panel *panel, const int32_t *line_of,
                    const svm_columns *columns, const svm_destination *to)
{
    real weights[SVM_TILE_COLUMNS];
    const task t = {*panel, *columns, *to, line_of, weights, (real)(to->gamma * (2 * LOG2_E))};
    /* In fewer registers, the dense sums would leave no room for the exponential. */
    bool has_room = REGISTERS >= 32 && panel->depth <= PART_FEATURES && by <= SVM_SQUARES;
    bool fused = to->weights && (sparse || has_room);
    for (int32_t c = 0; fused && c < t.columns.count; c++) weights[c] = (real)to->weights[c];
    if (fused) measure_lanes(by, sparse, true, &t);
    else measure_lanes(by, sparse, false, &t);
    return fused;
}

/* In one function, these would make GCC spill registers in their innermost loops. */
#define DEFINE_DENSE(name, by)                                                                     \
    APART bool name(const svm_panel *panel, const svm_columns *columns, const svm_destination *to) \
    {                                                                                              \
        return measure(by, false, panel, NULL, columns, to);                                       \
    }
DEFINE_DENSE(by_products, SVM_PRODUCTS)
DEFINE_DENSE(by_squares, SVM_SQUARES)
DEFINE_DENSE(by_absolutes, SVM_ABSOLUTES)
DEFINE_DENSE(by_chi_squares, SVM_CHI_SQUARES)

static bool dense_metric(const svm_panel *panel, const svm_columns *columns, svm_summand by,
                         const svm_destination *to)
{
    return (by == SVM_PRODUCTS    ? by_products
            : by == SVM_SQUARES   ? by_squares
            : by == SVM_ABSOLUTES ? by_absolutes
                                  : by_chi_squares)(panel, columns, to);
}

static bool sparse_metric(const svm_panel *panel, const int32_t *line_of,
                          const svm_columns *columns, const svm_destination *to)
{
    return measure(SVM_PRODUCTS, true, panel, line_of, columns, to);
}

const svm_metric_kernels SVM_NAME(svm_metrics) = {
    .dense = dense_metric,
    .lone_row = dense_lone_row,
    .lone_column = dense_lone_column,
    .sparse = sparse_metric,
};
