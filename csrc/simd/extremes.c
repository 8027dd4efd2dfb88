/* The micro-kernels of the neighbour methods; extremes.h states their contracts. */
#include "simd/extremes.h"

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

const svm_extreme_kernels SVM_NAME(svm_extremes) = {.largest = largest, .shifted_exp = shifted_exp};
