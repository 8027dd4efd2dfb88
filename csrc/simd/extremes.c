/* The micro-kernels of the neighbour methods; extremes.h states their contracts. */
#include "simd/extremes.h"

#include <math.h>

#include "simd/elementary.h"

enum { PANEL = SVM_PANEL_BYTES / sizeof(real), STRIP = 4 };

INLINE void largest_strip(int strip, const real *tile, int32_t count, real *line)
{
    vec best[STRIP];
    UNROLL for (int v = 0; v < strip; v++) best[v] = load(tile + v * LANES);
    for (int32_t c = 1; c < count; c++)
        UNROLL for (int v = 0; v < strip; v++)
            best[v] = larger(load(tile + c * PANEL + v * LANES), best[v]);
    UNROLL for (int v = 0; v < strip; v++) store(line + v * LANES, best[v]);
}

static void largest(const void *tile, int32_t count, int32_t lanes, void *line)
{
    int32_t lane = 0;
    for (; lane + (STRIP - 1) * LANES < lanes; lane += STRIP * LANES)
        largest_strip(STRIP, (const real *)tile + lane, count, (real *)line + lane);
    for (; lane < lanes; lane += LANES)
        largest_strip(1, (const real *)tile + lane, count, (real *)line + lane);
}

static void shifted_exp(const void *tile, int32_t count, int32_t lanes, const void *line,
                        double rate, void *out)
{
    vec slope = splat((real)(rate * LOG2_E));
    for (int32_t lane = 0; lane < lanes; lane += LANES) {
        vec shift = load((const real *)line + lane);
        _Pragma("GCC unroll 4") for (int32_t at = lane; at < count * PANEL; at += PANEL)
            store((real *)out + at, vector_exp2((load((const real *)tile + at) - shift) * slope));
    }
}

static double leaf_distances(const void *lines, const void *z, int32_t n_features, void *out)
{
    enum { VECTORS = SVM_LEAF_POINTS / LANES < 8 ? SVM_LEAF_POINTS / LANES : 8 };
    vec least = splat(INFINITY);
    for (int first = 0; first < SVM_LEAF_POINTS; first += VECTORS * LANES) {
        vec sums[VECTORS] = {0};
        for (int64_t k = 0; k < n_features; k++) {
            const real *line = (const real *)lines + k * SVM_LEAF_POINTS + first;
            UNROLL for (int v = 0; v < VECTORS; v++) {
                vec difference = load(line + v * LANES) - ((const real *)z)[k];
                sums[v] = multiply_add(difference, difference, sums[v]);
            }
        }
        UNROLL for (int v = 0; v < VECTORS; v++) {
            store((real *)out + first + v * LANES, sums[v]);
            least = smaller(least, sums[v]);
        }
    }
    return -largest_lane(-least);
}

static void rank(const void *list, int32_t count, void *ranks)
{
    const real *values = list;
    vec_whole lane;
    UNROLL for (int i = 0; i < LANES; i++) lane[i] = i;
    for (int32_t first = 0; first < count; first += LANES) {
        vec own = load(values + first);
        vec_whole below = {0}; /* a true comparison is -1 */
        int32_t j = 0;
        for (; j < first; j++) below -= values[j] < own;
        for (; j < first + LANES && j < count; j++)
            below -= (values[j] < own) | ((values[j] == own) & (lane < j - first));
        for (; j < count; j++) below -= values[j] <= own;
        memcpy((whole *)ranks + first, &below, sizeof below);
    }
}

const svm_extreme_kernels SVM_NAME(svm_extremes) = {
    .largest = largest,
    .shifted_exp = shifted_exp,
    .leaf_distances = leaf_distances,
    .rank = rank,
};
