/* The transposed product of a tile; mirror.h states its contract. */
#include "simd/mirror.h"

#include "simd/register_tile.h"

/* From twice `left` vectors to `left`, each with the sums of two. */
INLINE void fold(vec *partial, int left)
{
    UNROLL for (int c = 0; left < LANES && c < left; c++)
        partial[c] = add_pairs(partial[c], partial[c + left], left);
}

/* Lane c of the result is the product of line c with the weights. */
INLINE vec line_products(const real *lines, const real *weights)
{
    vec partial[LANES];
    UNROLL for (int c = 0; c < LANES; c++) {
        partial[c] = load(lines + c * PANEL) * load(weights);
        UNROLL for (int lane = LANES; lane < PANEL; lane += LANES)
            partial[c] =
                multiply_add(load(lines + c * PANEL + lane), load(weights + lane), partial[c]);
    }
    fold(partial, 8), fold(partial, 4), fold(partial, 2), fold(partial, 1);
    return partial[0];
}

void SVM_NAME(svm_mirror)(const void *tile, int32_t count, int32_t lanes, int32_t n_outputs,
                          const double *weights, int64_t weights_stride, double *sums,
                          int64_t sums_stride)
{
    _Alignas(64) real narrowed[PANEL] = {0}, cleared[SVM_TILE_COLUMNS * PANEL];
    const real *lines = tile;
    if (lanes < PANEL) { /* The rest of each line may hold anything. */
        memset(cleared, 0, sizeof cleared);
        for (int32_t c = 0; c < count; c++)
            memcpy(cleared + c * PANEL, lines + c * PANEL, lanes * sizeof(real));
        lines = cleared;
    }
    for (int32_t k = 0; k < n_outputs; k++, weights += weights_stride, sums += sums_stride) {
        for (int32_t lane = 0; lane < lanes; lane++) narrowed[lane] = (real)weights[lane];
        for (int32_t c = 0; c < count; c += LANES)
            add_widened(sums + c, line_products(lines + c * PANEL, narrowed), 1);
    }
}
