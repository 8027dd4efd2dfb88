/* The product of a panel with a few columns, summed in registers. */
#ifndef SVM_REGISTER_TILE_H
#define SVM_REGISTER_TILE_H

#include "simd/tile.h"
#include "simd/vector.h"

enum {
    PANEL = SVM_PANEL_BYTES / sizeof(real),
    /* STRIP x GROUP sums, with their operands, fill the register file. */
    STRIP = REGISTERS / 8,
    GROUP = SVM_GROUP_COLUMNS,
    /* So many independent sums hide the latency of a multiply-add. */
    CHAINS = 8,
    /* A strip for one column at a time. */
    LONG_STRIP = PANEL / LANES < CHAINS ? PANEL / LANES : CHAINS,
};

INLINE vec add_term(svm_summand by, vec x, vec z, vec sum)
{
    vec gap = x - z;
    switch (by) {
    case SVM_PRODUCTS: return multiply_add(x, z, sum);
    case SVM_SQUARES: return multiply_add(gap, gap, sum);
    case SVM_ABSOLUTES: return sum + (vec)((vec_whole)gap & ~(vec_whole)splat(-0.0f));
    default: return multiply_add(gap, gap / (x + (z + REAL_MIN)), sum); /* two zeros add 0 */
    }
}

/* sums[c][v] += the summands of lines and column c, over `depth` lines. The summand and both
 * extents are constants wherever this is inlined. */
INLINE void register_tile(svm_summand by, int group, int strip, const real *lines,
                          const real *columns, int64_t stride, int64_t depth,
                          vec sums[GROUP][LONG_STRIP])
{
    for (const real *end = columns + depth; columns < end; columns++, lines += PANEL) {
        vec x[LONG_STRIP];
        UNROLL for (int v = 0; v < strip; v++) x[v] = load(lines + v * LANES);
        UNROLL for (int c = 0; c < group; c++) {
            vec z = splat(columns[c * stride]);
            UNROLL for (int v = 0; v < strip; v++)
                sums[c][v] = add_term(by, x[v], z, sums[c][v]);
        }
    }
}

#endif
