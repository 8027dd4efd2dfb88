/* The transposed product of a tile; mirror.h states its contract. */
#include "simd/mirror.h"

#include "simd/register_tile.h"

static void column_sums(const void *tile, int32_t count, int32_t lanes, const double *weights,
                        double *out)
{
    const real *line = tile;
    if (lanes < PANEL) { /* The rest of each line may hold anything. */
        for (int32_t c = 0; c < count; c++, line += PANEL) {
            out[c] = 0;
            for (int32_t lane = 0; lane < lanes; lane++) out[c] += line[lane] * weights[lane];
        }
        return;
    }
    real narrowed[PANEL];
    for (int32_t lane = 0; lane < PANEL; lane++) narrowed[lane] = (real)weights[lane];
    for (int32_t c = 0; c < count; c++, line += PANEL) {
        vec sum = load(line) * load(narrowed);
        UNROLL for (int lane = LANES; lane < PANEL; lane += LANES)
            sum = multiply_add(load(line + lane), load(narrowed + lane), sum);
        out[c] = sum_of_lanes(sum);
    }
}

const svm_mirror_kernels SVM_NAME(svm_mirror) = {.column_sums = column_sums};
