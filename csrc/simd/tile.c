#include "simd/tile.h"

#include "simd/elementary.h"
#include "simd/register_tile.h"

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

INLINE void reduce_strip(int group, int strip, const real *tile, const real *weights,
                         int64_t stride, int32_t count, double *sums)
{
    /* Shorter sums round less, and for a lone output their cost does not show. */
    const int32_t run = SVM_BITS == 32 && group == 1 ? SVM_TILE_COLUMNS / 3 : SVM_TILE_COLUMNS;
    for (int32_t j = 0; j < count; j += run) {
        vec partial[GROUP][LONG_STRIP];
        UNROLL for (int c = 0; c < group; c++)
            UNROLL for (int v = 0; v < strip; v++) partial[c][v] = splat(0);
        register_tile(SVM_PRODUCTS, group, strip, tile + j * PANEL, weights + j, stride,
                      count - j < run ? count - j : run, partial);
        UNROLL for (int c = 0; c < group; c++)
            UNROLL for (int v = 0; v < strip; v++)
                add_widened(sums + c * PANEL + v * LANES, partial[c][v], 1);
    }
}

/* The tile acts as a panel whose features are the columns of K. */
INLINE void reduce_group(int group, const real *tile, int32_t count, int32_t lanes,
                         const double *weights, int64_t n_columns, double *sums)
{
    real narrowed[GROUP * SVM_TILE_COLUMNS];
    UNROLL for (int c = 0; c < group; c++) {
        const double *from = weights + c * n_columns;
        for (int32_t j = 0; SVM_BITS == 32 && j < count; j++)
            narrowed[c * count + j] = (real)from[j];
        /* Each output is a stream of its own, and hardware follows only a few. */
        UNROLL for (int j = 0; j < SVM_TILE_COLUMNS; j += 8) __builtin_prefetch(from + count + j);
    }
    const real *factors = SVM_BITS == 32 ? narrowed : (const real *)weights;
    int64_t stride = SVM_BITS == 32 ? count : n_columns;
    int32_t lane = 0;
    const int strip = group == 1 ? LONG_STRIP : group * STRIP < CHAINS ? CHAINS / group : STRIP;
    for (; lane + (strip - 1) * LANES < lanes; lane += strip * LANES)
        reduce_strip(group, strip, tile + lane, factors, stride, count, sums + lane);
    for (; lane < lanes; lane += LANES)
        reduce_strip(group, 1, tile + lane, factors, stride, count, sums + lane);
}

INLINE void reduce_sparse(int strip, const real *tile, int32_t count, const svm_weights weights,
                          int64_t first, double *sums)
{
    for (int64_t j = first, e = weights.row_start[first]; j < first + count; j++, tile += PANEL) {
        vec values[PANEL / LANES];
        UNROLL for (int v = 0; v < strip; v++) values[v] = load(tile + v * LANES);
        for (int64_t end = weights.row_start[j + 1]; e < end; e++) {
            double *line = sums + (int64_t)weights.outputs[e] * PANEL, weight = weights.values[e];
            UNROLL for (int v = 0; v < strip; v++) add_widened(line + v * LANES, values[v], weight);
        }
    }
}

static void reduce(const void *tile, int32_t count, int32_t lanes, const svm_weights *weights,
                   int64_t first, int64_t n_columns, double *sums)
{
    if (weights->outputs) {
        if (lanes <= LANES) reduce_sparse(1, tile, count, *weights, first, sums);
        else reduce_sparse(PANEL / LANES, tile, count, *weights, first, sums);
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

/* Four rows at a time, and above the diagonal four columns too, transposed in registers. */
static void reflect(const void *tile, int32_t count, int32_t lanes, int32_t first_row,
                    int32_t first_column, void *const *columns)
{
    for (int32_t lane = 0; lane < lanes; lane += 4) {
        const real *from = (const real *)tile + lane;
        int32_t row = first_row + lane, height = lanes - lane < 4 ? lanes - lane : 4;
        for (int32_t c = row > first_column ? row - first_column : 0; c < count; c += 4) {
            int32_t column = first_column + c;
            if (height == 4 && c + 4 <= count && column >= row + 4) {
                quad x[4];
                UNROLL for (int k = 0; k < 4; k++) x[k] = *(const quad *)(from + (c + k) * PANEL);
                UNROLL for (int r = 0; r < 4; r++)
                    *(quad *)((real *)columns[row + r] + column) =
                        (quad){x[0][r], x[1][r], x[2][r], x[3][r]};
                continue;
            }
            for (int32_t k = 0; k < 4 && c + k < count; k++)
                for (int32_t r = 0; r < height && row + r < column + k; r++)
                    ((real *)columns[row + r])[column + k] = from[(c + k) * PANEL + r];
        }
    }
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

static void compare(const void *tile, int32_t count, int32_t lanes, const double *bars,
                    uint64_t *above)
{
    for (int32_t c = 0; c < count; c++) {
        const real *line = (const real *)tile + c * PANEL;
        vec bar = splat((real)bars[c]);
        uint64_t bits = 0;
        UNROLL for (int lane = 0; lane < PANEL; lane += LANES)
            if (lane < lanes) bits |= (uint64_t)bits_not_below(load(line + lane), bar) << lane;
        above[c] = bits;
    }
}

const svm_tile_kernels SVM_NAME(svm_tile) = {
    .transform = transform,
    .reduce = reduce,
    .compare = compare,
    .reflect = reflect,
    .combine = combine,
};
