/* The micro-kernels of the kernel operator; tile.h states their contracts. */
#include "simd/tile.h"

#include "simd/elementary.h"

enum {
    PANEL = SVM_PANEL_BYTES / sizeof(real),
    /* A register tile of STRIP x GROUP sums, with its operands, fills the register file. */
    STRIP = REGISTERS / 8,
    GROUP = 6,
    /* Features packed at a time, so that the lines being written stay in the L1 cache. */
    PACKED_FEATURES = 64,
};

/* ---- Packing ---- */

INLINE real centred(const void *row, bool single, const double *centre, int64_t k)
{
    return (real)((single ? ((const float *)row)[k] : ((const double *)row)[k]) - centre[k]);
}

INLINE const void *row_of(const svm_matrix *matrix, bool single, int64_t row)
{
    return (const char *)matrix->values + row * matrix->n_features * (single ? 4 : 8);
}

typedef real quad __attribute__((vector_size(4 * sizeof(real)), aligned(sizeof(real))));

INLINE void centre_quad(const void *row, bool single, const double *centre, int64_t k, quad *out)
{
    typedef float floats __attribute__((vector_size(16), aligned(4), may_alias));
    typedef double doubles __attribute__((vector_size(32), aligned(8), may_alias));
    doubles x = single ? __builtin_convertvector(*(const floats *)((const float *)row + k), doubles)
                       : *(const doubles *)((const double *)row + k);
    *out = __builtin_convertvector(x - *(const doubles *)(centre + k), quad);
}

/* Four rows by four features at a time, transposed in registers. */
INLINE void pack_panel_from(const svm_matrix *matrix, bool single, const double *centre,
                            const int32_t *rows, int32_t lanes, real *restrict lines)
{
    int64_t depth = matrix->n_features;
    int32_t padded = (lanes + LANES - 1) / LANES * LANES;
    for (int64_t begin = 0; begin < depth; begin += PACKED_FEATURES) {
        int64_t end = begin + PACKED_FEATURES < depth ? begin + PACKED_FEATURES : depth;
        for (int32_t lane = 0; lane < padded; lane += 4) {
            const void *row[4];
            UNROLL for (int r = 0; r < 4; r++)
                row[r] = row_of(matrix, single, rows[lane + r < lanes ? lane + r : 0]);
            int64_t k = begin;
            for (; k + 4 <= end; k += 4) {
                quad x[4];
                UNROLL for (int r = 0; r < 4; r++) centre_quad(row[r], single, centre, k, &x[r]);
                UNROLL for (int f = 0; f < 4; f++)
                    *(quad *)(lines + (k + f) * PANEL + lane) =
                        (quad){x[0][f], x[1][f], x[2][f], x[3][f]};
            }
            for (; k < end; k++)
                UNROLL for (int r = 0; r < 4; r++)
                    lines[k * PANEL + lane + r] = centred(row[r], single, centre, k);
        }
    }
}

static void pack_panel(const svm_matrix *matrix, const double *centre, const int32_t *rows,
                       int32_t lanes, void *lines)
{
    if (matrix->precision == SVM_FLOAT32) pack_panel_from(matrix, true, centre, rows, lanes, lines);
    else pack_panel_from(matrix, false, centre, rows, lanes, lines);
}

static void pack_rows(const svm_matrix *matrix, const double *centre, const int32_t *rows,
                      int32_t count, void *values)
{
    int64_t depth = matrix->n_features;
    bool single = matrix->precision == SVM_FLOAT32;
    for (int32_t i = 0; i < count; i++) {
        const void *row = row_of(matrix, single, rows[i]);
        real *restrict to = (real *)values + i * depth;
        if (single)
            for (int64_t k = 0; k < depth; k++) to[k] = centred(row, true, centre, k);
        else
            for (int64_t k = 0; k < depth; k++) to[k] = centred(row, false, centre, k);
    }
}

/* ---- Metrics ---- */

/* sums[c][v] += the product (or squared difference) of lines and column c, over `depth` lines.
 * The flag and both extents are constants wherever this is inlined. */
INLINE void register_tile(bool differences, int group, int strip, const real *lines,
                          const real *columns, int64_t depth, vec sums[GROUP][STRIP])
{
    for (int64_t k = 0; k < depth; k++) {
        vec x[STRIP];
        UNROLL for (int v = 0; v < strip; v++) x[v] = load(lines + k * PANEL + v * LANES);
        UNROLL for (int c = 0; c < group; c++) {
            vec z = splat(columns[c * depth + k]);
            UNROLL for (int v = 0; v < strip; v++)
                sums[c][v] = differences ? multiply_add(x[v] - z, x[v] - z, sums[c][v])
                                         : multiply_add(x[v], z, sums[c][v]);
        }
    }
}

INLINE void metric_strip(bool differences, int group, int strip, const svm_panel *panel,
                         const svm_columns *columns, int32_t first, int32_t lane, real *tile)
{
    const real *row_terms = (const real *)panel->terms + lane;
    const real *column_terms = (const real *)columns->terms + first;
    vec sums[GROUP][STRIP];
    UNROLL for (int c = 0; c < group; c++)
        UNROLL for (int v = 0; v < strip; v++)
            sums[c][v] = differences ? splat(0) : load(row_terms + v * LANES) + column_terms[c];
    register_tile(differences, group, strip, (const real *)panel->lines + lane,
                  (const real *)columns->values + (int64_t)first * panel->depth, panel->depth,
                  sums);
    UNROLL for (int c = 0; c < group; c++)
        UNROLL for (int v = 0; v < strip; v++)
            store(tile + (first + c) * PANEL + lane + v * LANES,
                  differences ? sums[c][v] * (real)-0.5 : sums[c][v]);
}

INLINE void metric_lanes(bool differences, int group, const svm_panel *panel,
                         const svm_columns *columns, int32_t first, real *tile)
{
    int32_t lane = 0;
    for (; lane + (STRIP - 1) * LANES < panel->lanes; lane += STRIP * LANES)
        metric_strip(differences, group, STRIP, panel, columns, first, lane, tile);
    for (; lane < panel->lanes; lane += LANES)
        metric_strip(differences, group, 1, panel, columns, first, lane, tile);
}

INLINE void metric_group(int group, const svm_panel *panel, const svm_columns *columns,
                         int32_t first, real far, real *tile)
{
    bool any_far = false;
    UNROLL for (int c = 0; c < group; c++)
        any_far |= ((const real *)columns->terms)[first + c] < far;
    if (any_far) metric_lanes(true, group, panel, columns, first, tile);
    else metric_lanes(false, group, panel, columns, first, tile);
}

static void dense_metric(const svm_panel *panel, const svm_columns *columns, double far, void *tile)
{
    const svm_panel rows = *panel; /* copies, which stores to the tile cannot alias */
    const svm_columns these = *columns;
    int32_t first = 0;
    for (; first + GROUP <= these.count; first += GROUP)
        metric_group(GROUP, &rows, &these, first, (real)far, tile);
    for (; first + 2 <= these.count; first += 2)
        metric_group(2, &rows, &these, first, (real)far, tile);
    if (first < these.count) metric_group(1, &rows, &these, first, (real)far, tile);
}

/* Even and odd entries have their own sums, which hides the latency of the additions. */
INLINE void sparse_strip(int strip, const svm_panel *panel, const int32_t *line_of,
                         const svm_columns *columns, int32_t lane, real *tile)
{
    const real *lines = (const real *)panel->lines + lane, *values = columns->values;
    const real *row_terms = (const real *)panel->terms + lane, *column_terms = columns->terms;
    const int32_t *features = columns->features, count = columns->count, n_parts = columns->n_parts;
    for (int32_t part = 0; part < n_parts; part++) {
        const int64_t *start = columns->start + part;
        for (int32_t c = 0; c < count; c++, start += n_parts + 1) {
            real *sums = tile + c * PANEL + lane;
            vec even[4], odd[4];
            UNROLL for (int v = 0; v < strip; v++) {
                even[v] =
                    part ? load(sums + v * LANES) : load(row_terms + v * LANES) + column_terms[c];
                odd[v] = splat(0);
            }
            for (int64_t e = start[0], end = start[1]; e < end; e += 2) {
                const real *first =
                    lines + (int64_t)(line_of ? line_of[features[e]] : features[e]) * PANEL;
                const real *second =
                    lines + (int64_t)(line_of ? line_of[features[e + 1]] : features[e + 1]) * PANEL;
                UNROLL for (int v = 0; v < strip; v++) {
                    even[v] = multiply_add(load(first + v * LANES), splat(values[e]), even[v]);
                    odd[v] = multiply_add(load(second + v * LANES), splat(values[e + 1]), odd[v]);
                }
            }
            UNROLL for (int v = 0; v < strip; v++) store(sums + v * LANES, even[v] + odd[v]);
        }
    }
}

static void sparse_metric(const svm_panel *panel, const int32_t *line_of,
                          const svm_columns *columns, void *tile)
{
    if (panel->lanes <= LANES) {
        sparse_strip(1, panel, line_of, columns, 0, tile);
        return;
    }
    for (int32_t lane = 0; lane < panel->lanes; lane += 4 * LANES) {
        if (line_of) sparse_strip(4, panel, line_of, columns, lane, tile);
        else sparse_strip(4, panel, NULL, columns, lane, tile);
    }
}

/* ---- Transforms ---- */

INLINE vec whole_power(vec base, int32_t degree)
{
    vec result = degree & 1 ? base : splat(1);
    while (degree >>= 1) {
        base *= base;
        if (degree & 1) result *= base;
    }
    return result;
}

INLINE void transform_as(svm_transform transform, int32_t degree, const svm_kernel *kernel,
                         int32_t count, int32_t lanes, real *tile)
{
    vec gamma = splat((real)(kernel->gamma * (transform == SVM_RBF ? 2 * LOG2_E : 1)));
    vec coef0 = splat((real)kernel->coef0);
    /* Full lines follow each other without a gap, so one loop covers them all. */
    if (lanes > PANEL - LANES) lanes = count * PANEL, count = 1;
    for (real *line = tile; line < tile + count * PANEL; line += PANEL) {
        _Pragma("GCC unroll 4") for (int32_t lane = 0; lane < lanes; lane += LANES) {
            vec s = load(line + lane);
            store(line + lane, transform == SVM_RBF ? vector_exp2(s * gamma)
                               : transform == SVM_SIGMOID
                                   ? vector_tanh(multiply_add(s, gamma, coef0))
                                   : whole_power(multiply_add(s, gamma, coef0), degree));
        }
    }
}

static void transform(const svm_kernel *kernel, int32_t count, int32_t lanes, void *tile)
{
    if (kernel->transform == SVM_LINEAR) return;
    if (kernel->transform == SVM_RBF) transform_as(SVM_RBF, 0, kernel, count, lanes, tile);
    else if (kernel->transform == SVM_SIGMOID)
        transform_as(SVM_SIGMOID, 0, kernel, count, lanes, tile);
    else if (kernel->degree == 2) transform_as(SVM_POLYNOMIAL, 2, kernel, count, lanes, tile);
    else if (kernel->degree == 3) transform_as(SVM_POLYNOMIAL, 3, kernel, count, lanes, tile);
    else transform_as(SVM_POLYNOMIAL, kernel->degree, kernel, count, lanes, tile);
}

/* ---- Reductions ---- */

INLINE void reduce_strip(int group, int strip, const real *tile, const real *weights, int32_t count,
                         double *sums)
{
    vec partial[GROUP][STRIP];
    UNROLL for (int c = 0; c < group; c++)
        UNROLL for (int v = 0; v < strip; v++) partial[c][v] = splat(0);
    register_tile(false, group, strip, tile, weights, count, partial);
    UNROLL for (int c = 0; c < group; c++)
        UNROLL for (int v = 0; v < strip; v++)
            add_widened(sums + c * PANEL + v * LANES, partial[c][v], 1);
}

/* The tile acts as a panel whose features are the columns of K. */
INLINE void reduce_group(int group, const real *tile, int32_t count, int32_t lanes,
                         const double *weights, int64_t n_columns, double *sums)
{
    real narrowed[GROUP * SVM_TILE_COLUMNS];
    UNROLL for (int c = 0; c < group; c++)
        for (int32_t j = 0; j < count; j++)
            narrowed[c * count + j] = (real)weights[c * n_columns + j];
    int32_t lane = 0;
    for (; lane + (STRIP - 1) * LANES < lanes; lane += STRIP * LANES)
        reduce_strip(group, STRIP, tile + lane, narrowed, count, sums + lane);
    for (; lane < lanes; lane += LANES)
        reduce_strip(group, 1, tile + lane, narrowed, count, sums + lane);
}

static void reduce_sparse(const real *tile, int32_t count, int32_t lanes,
                          const svm_weights *weights, int64_t first, double *sums)
{
    for (int32_t j = 0; j < count; j++) {
        for (int64_t e = weights->row_start[first + j]; e < weights->row_start[first + j + 1];
             e++) {
            double *line = sums + (int64_t)weights->outputs[e] * PANEL, weight = weights->values[e];
            for (int32_t lane = 0; lane < lanes; lane += LANES)
                add_widened(line + lane, load(tile + j * PANEL + lane), weight);
        }
    }
}

static void reduce(const void *tile, int32_t count, int32_t lanes, const svm_weights *weights,
                   int64_t first, int64_t n_columns, double *sums)
{
    if (weights->outputs) {
        reduce_sparse(tile, count, lanes, weights, first, sums);
        return;
    }
    const double *values = weights->values + first;
    int64_t k = 0, n_outputs = weights->n_outputs;
    for (; k + GROUP <= n_outputs; k += GROUP)
        reduce_group(GROUP, tile, count, lanes, values + k * n_columns, n_columns,
                     sums + k * PANEL);
    for (; k + 2 <= n_outputs; k += 2)
        reduce_group(2, tile, count, lanes, values + k * n_columns, n_columns, sums + k * PANEL);
    if (k < n_outputs)
        reduce_group(1, tile, count, lanes, values + k * n_columns, n_columns, sums + k * PANEL);
}

INLINE void combine_group(int group, void *const *columns, const double *weights, int32_t begin,
                          int32_t end, double *sums)
{
    const real *from[8];
    vec weight[8];
    UNROLL for (int c = 0; c < group; c++)
        from[c] = columns[c], weight[c] = splat((real)weights[c]);
    for (int32_t i = begin; i < end; i += LANES) {
        vec sum = splat(0);
        UNROLL for (int c = 0; c < group; c++)
            sum = multiply_add(load(from[c] + i), weight[c], sum);
        add_widened(sums + i, sum, 1);
    }
}

/* Eight columns at a time is as many streams as a prefetcher follows well. */
static void combine(void *const *columns, const double *weights, int32_t count, int32_t begin,
                    int32_t end, double *sums)
{
    int32_t j = 0;
    for (; j + 8 <= count; j += 8) combine_group(8, columns + j, weights + j, begin, end, sums);
    for (; j < count; j++) combine_group(1, columns + j, weights + j, begin, end, sums);
}

const svm_tile_kernels SVM_NAME(svm_tile) = {
    .pack_panel = pack_panel,
    .pack_rows = pack_rows,
    .dense_metric = dense_metric,
    .sparse_metric = sparse_metric,
    .transform = transform,
    .reduce = reduce,
    .combine = combine,
};
