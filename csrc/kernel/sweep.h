/* The sweep: the one loop over the tiles of K, for every kind of points and every use.
 *
 * Threads take panels of rows. A panel meets the columns in their order, so no result depends on
 * the number of threads.
 */
#ifndef SVM_SWEEP_H
#define SVM_SWEEP_H

#include "kernel/pack.h"

typedef struct {
    const svm_tile_kernels *kernels;
    svm_precision precision;
    const char *values;   /* a line of SVM_PANEL_BYTES for each column */
    int64_t first_row;    /* among all the rows of the piece */
    int32_t first_column; /* likewise */
    int32_t lanes, count; /* the rows and columns of this tile */
    int32_t n_columns;    /* of the whole piece */
    void *scratch;        /* the reduction's own, kept from a panel's first tile to its last */
} svm_tile;

typedef struct {
    int64_t begin, end;
} svm_range;

typedef void svm_tile_step(const void *context, const svm_tile *tile);

/* What becomes of the tiles. A panel's tiles come in runs, each between a `begin` and an `end` if
 * those are given. Only the columns of a function take more than one run. */
typedef struct {
    svm_tile_step *begin, *consume, *end;
    const void *context;
    size_t scratch_bytes;
    /* Given if `consume` only adds tile x weights to the scratch space, so a metric may do it. */
    const double *weights;
    double cycles; /* for each entry */
    /* Whether a panel skips the columns before its first row, as a symmetric piece allows. */
    bool upper_only;
    /* If given, each block of so many rows, in whole panels, meets at most as many columns. */
    int32_t block_side;
    svm_range (*columns_of_block)(const void *context, int32_t block);
} svm_reduction;

/* `packed` holds the piece's rows in the precision of its columns. If it is NULL, each thread packs
 * a panel just before it needs it. */
bool svm_sweep(svm_run *run, const svm_piece *piece, const svm_pack *packed,
               const svm_reduction *reduction);

/* The same as a call of its own. */
svm_status svm_reduce(const svm_piece *piece, const svm_monitor *monitor, svm_reduction reduction);

#endif
