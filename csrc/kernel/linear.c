#include "kernel/linear.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/pool.h"

enum { ROWS_PER_CHUNK = 256 };

static double cycles_per_row(const svm_points *points)
{
    return 15 + points->depth * (points->kind == SVM_DENSE ? 0.75 : 2);
}

double svm_linear_cycles(const svm_points *points, const svm_kernel *kernel)
{
    bool linear = kernel->transform == SVM_LINEAR && svm_has_features(points);
    return linear ? cycles_per_row(points) : INFINITY;
}

typedef struct {
    svm_run *run;
    const svm_points *points;
    const int32_t *rows;
    int32_t n_rows;
    const double *w;
    double total_weight, weighted_terms;
    double *out;
} product;

static void add_rows(void *context, svm_job *job)
{
    const product *task = context;
    double *scratch = svm_point_scratch(task->run, task->points);
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        int64_t end = svm_min((chunk + 1) * ROWS_PER_CHUNK, task->n_rows);
        for (int64_t i = chunk * ROWS_PER_CHUNK; i < end; i++) {
            int32_t row = task->rows[i];
            task->out[i] += svm_dot(svm_point(task->points, row, scratch), task->w) +
                            task->total_weight * task->points->term[row] + task->weighted_terms;
        }
    }
    free(scratch);
}

bool svm_add_linear(svm_run *run, const svm_points *points, const int32_t *rows, int32_t n_rows,
                    const int32_t *columns, const double *weights, int32_t n_columns, double *out)
{
    double *w = svm_allocate(run, points->matrix.n_features, sizeof *w);
    double *scratch = svm_point_scratch(run, points);
    bool done = w && scratch;
    if (done) {
        product task = {run, points, rows, n_rows, w, 0, 0, out};
        memset(w, 0, points->matrix.n_features * sizeof *w);
        for (int32_t j = 0; j < n_columns; j++) {
            svm_vector z = svm_point(points, columns[j], scratch);
            double weight = weights[j];
            if (z.features)
                for (int64_t k = 0; k < z.count; k++) w[z.features[k]] += weight * z.values[k];
            else
                for (int64_t k = 0; k < z.count; k++) w[k] += weight * z.values[k];
            task.total_weight += weight;
            task.weighted_terms += weight * points->term[columns[j]];
        }
        done = svm_parallel(run, svm_chunks(n_rows, ROWS_PER_CHUNK),
                            n_rows * cycles_per_row(points), add_rows, &task);
    }
    free(w);
    free(scratch);
    return done;
}
