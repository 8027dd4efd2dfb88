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

INLINE vec add_term(bool differences, vec x, vec z, vec sum)
{
    return differences ? multiply_add(x - z, x - z, sum) : multiply_add(x, z, sum);
}

/* sums[c][v] += the product (or squared difference) of lines and column c, over `depth` lines.
 * The flag and both extents are constants wherever this is inlined. */
INLINE void register_tile(bool differences, int group, int strip, const real *lines,
                          const real *columns, int64_t stride, int64_t depth,
                          vec sums[GROUP][LONG_STRIP])
{
    for (const real *end = columns + depth; columns < end; columns++, lines += PANEL) {
        vec x[LONG_STRIP];
        UNROLL for (int v = 0; v < strip; v++) x[v] = load(lines + v * LANES);
        UNROLL for (int c = 0; c < group; c++) {
            vec z = splat(columns[c * stride]);
            UNROLL for (int v = 0; v < strip; v++)
                sums[c][v] = add_term(differences, x[v], z, sums[c][v]);
        }
    }
}

#endif
