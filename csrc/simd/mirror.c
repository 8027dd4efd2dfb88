/* The transposed product of a tile; mirror.h states its contract. */
#include "simd/mirror.h"

#include "simd/vector.h"

enum { PANEL = SVM_PANEL_BYTES / sizeof(real), PIECE_BYTES = 16 };

/* Going through the narrowest vectors lets compilers add in registers. */
INLINE real sum_of_lanes(vec v)
{
    typedef real piece __attribute__((vector_size(PIECE_BYTES)));
    piece pieces[VECTOR_BYTES / PIECE_BYTES];
    memcpy(pieces, &v, sizeof v);
    UNROLL for (int p = 1; p < VECTOR_BYTES / PIECE_BYTES; p++) pieces[0] += pieces[p];
    real sum = pieces[0][0];
    UNROLL for (size_t lane = 1; lane < PIECE_BYTES / sizeof(real); lane++) sum += pieces[0][lane];
    return sum;
}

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
