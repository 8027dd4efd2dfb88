/* K V for a symmetric K, from half of its entries.
 *
 * K is cut into blocks. Sweep s takes the block s places to the right of the diagonal in each row
 * of blocks, wrapping around, and uses it for its mirror image too. No two blocks of a sweep share
 * rows or columns, so threads need no sums of their own and the result does not depend on them.
 */
#include <stdlib.h>
#include <string.h>

#include "kernel/operator.h"
#include "runtime/pool.h"
#include "simd/mirror.h"

/* A block's side is whole panels and whole tiles. So many blocks keep the threads evenly busy. */
enum { LEAST_SIDE = 192, MOST_BLOCKS = 48 };

typedef struct {
    svm_product product; /* first, so that the steps of `adding` can take this task for it */
    svm_reduction adding;
    int32_t side, n_blocks, shift;
    double *mirrored; /* column-major, with whole blocks of rows */
} mirroring;

static svm_range columns_of_block(const void *context, int32_t block)
{
    const mirroring *task = context;
    int32_t other = (block + task->shift) % task->n_blocks;
    /* Half-way round, each block would meet its own mirror image. */
    if (2 * task->shift == task->n_blocks && other < block) return (svm_range){0, 0};
    return (svm_range){other * (int64_t)task->side, (other + 1) * (int64_t)task->side};
}

static void add_tile_and_image(const void *context, const svm_tile *tile)
{
    const mirroring *task = context;
    const svm_weights *V = &task->product.weights;
    task->adding.consume(task, tile);
    SVM_PICK(svm_mirror, tile->precision)(tile->values, tile->count, tile->lanes, V->n_outputs,
                                          V->values + tile->first_row, tile->n_columns,
                                          task->mirrored + tile->first_column,
                                          (int64_t)task->side * task->n_blocks);
}

static bool sweep_blocks(svm_run *run, const svm_piece *piece, mirroring *task)
{
    /* Spread into panels, sparse rows could take many times their size. */
    svm_pack rows = {0}, *packed = piece->points->kind == SVM_DENSE ? &rows : NULL;
    bool going = !packed || svm_pack_fill(run, packed, piece->points, piece->rows, piece->n_rows,
                                          piece->columns->precision, SVM_AS_ROWS);
    svm_reduction reduction = task->adding = svm_adding(&task->product);
    reduction.block_side = task->side, reduction.columns_of_block = columns_of_block;
    for (; going && 2 * task->shift <= task->n_blocks; task->shift++) {
        going = svm_sweep(run, piece, packed, &reduction);
        reduction.consume = add_tile_and_image, reduction.weights = NULL;
    }
    svm_arena_free(&rows.arena);
    return going;
}

bool svm_add_symmetric(svm_run *run, const svm_piece *piece, const svm_product *product)
{
    int64_t count = piece->n_rows, n_outputs = product->weights.n_outputs;
    mirroring task = {.product = *product};
    task.side = LEAST_SIDE * (int32_t)(1 + count / (LEAST_SIDE * MOST_BLOCKS));
    task.n_blocks = (int32_t)svm_chunks(count, task.side);
    int64_t stride = (int64_t)task.side * task.n_blocks;
    task.mirrored = svm_allocate(run, stride * n_outputs, sizeof *task.mirrored);
    if (!task.mirrored) return false;
    memset(task.mirrored, 0, stride * n_outputs * sizeof *task.mirrored);
    bool done = sweep_blocks(run, piece, &task);
    for (int64_t i = 0; done && i < count; i++)
        for (int64_t k = 0; k < n_outputs; k++)
            product->out[i * n_outputs + k] += task.mirrored[k * stride + i];
    free(task.mirrored);
    return done;
}

svm_status svm_apply_symmetric(const svm_piece *piece, const svm_weights *weights,
                               const svm_monitor *monitor, double *out)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    memset(out, 0, (size_t)piece->n_rows * weights->n_outputs * sizeof *out);
    svm_add_symmetric(&run, piece, &(svm_product){*weights, out});
    return svm_run_end(&run);
}
