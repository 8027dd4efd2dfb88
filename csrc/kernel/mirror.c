/* Each panel leaves its own share of K'U, and the shares are added in their order, so the result
 * does not depend on the threads. */
#include "kernel/mirror.h"

#include <stdlib.h>
#include <string.h>

#include "kernel/operator.h"
#include "runtime/pool.h"
#include "simd/mirror.h"

typedef struct {
    svm_product product; /* first, so that `adding` can take this task for its context */
    svm_reduction adding;
    const double *U;
    int64_t n_rows, n_outputs;
    double *shares; /* by panel, output and column */
} mirroring;

static void mirror_tile(const void *context, const svm_tile *tile)
{
    const mirroring *task = context;
    task->adding.consume(task, tile);
    int64_t panel = tile->first_row / svm_panel_lanes(tile->precision);
    double *share = task->shares + panel * task->n_outputs * tile->n_columns + tile->first_column;
    for (int64_t k = 0; k < task->n_outputs; k++)
        SVM_PICK(svm_mirror, tile->precision)
            ->column_sums(tile->values, tile->count, tile->lanes,
                          task->U + k * task->n_rows + tile->first_row,
                          share + k * tile->n_columns);
}

static void add_shares(double *restrict total, const double *restrict others, int64_t n_others,
                       int64_t size)
{
    for (int64_t panel = 0; panel < n_others; panel++)
        for (int64_t i = 0; i < size; i++) total[i] += others[panel * size + i];
}

svm_status svm_apply_mirrored(const svm_piece *piece, const svm_weights *V, const double *U,
                              const svm_monitor *monitor, double *out, double *mirrored)
{
    svm_run run;
    svm_run_begin(&run, monitor);
    int64_t n_outputs = V->n_outputs, n_columns = piece->columns->count;
    int64_t n_panels = svm_chunks(piece->n_rows, svm_panel_lanes(piece->columns->precision));
    int64_t size = n_outputs * n_columns;
    memset(out, 0, piece->n_rows * n_outputs * sizeof *out);

    mirroring task = {.product = {*V, out},
                      .U = U,
                      .n_rows = piece->n_rows,
                      .n_outputs = n_outputs,
                      .shares = svm_allocate(&run, n_panels * size, sizeof(double))};
    svm_reduction both = task.adding = svm_adding(&task.product);
    both.consume = mirror_tile, both.weights = NULL, both.cycles *= 4;
    if (task.shares && svm_sweep(&run, piece, NULL, &both)) {
        add_shares(task.shares, task.shares + size, n_panels - 1, size);
        for (int64_t j = 0; j < n_columns; j++)
            for (int64_t k = 0; k < n_outputs; k++)
                mirrored[j * n_outputs + k] = task.shares[k * n_columns + j];
    }
    free(task.shares);
    return svm_run_end(&run);
}
