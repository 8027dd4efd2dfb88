#include "kernel/chord.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool svm_bound_by_chord(svm_run *run, const svm_points *points, double gamma, const int32_t *rows,
                        int32_t n_rows, const int32_t *columns, const double *weights,
                        int32_t n_columns, double *out)
{
    double *w = svm_allocate(run, points->matrix.n_features, sizeof *w), total = 0;
    if (!w) return false;
    memset(w, 0, points->matrix.n_features * sizeof *w);
    for (int32_t j = 0; j < n_columns; j++) {
        svm_vector z = svm_point(points, columns[j], NULL);
        double weight = weights[j] * exp(-gamma * points->norm[columns[j]]);
        for (int64_t e = 0; e < z.count; e++) w[z.features[e]] += weight * fabs(z.values[e]);
        total += weight;
    }
    double end = points->largest_norm, slope = end > 0 ? expm1(2 * gamma * end) / end : 0;
    for (int32_t i = 0; i < n_rows; i++) {
        svm_vector x = svm_point(points, rows[i], NULL);
        double t = 0;
        for (int64_t e = 0; e < x.count; e++) t += fabs(x.values[e]) * w[x.features[e]];
        out[i] = exp(-gamma * points->norm[rows[i]]) * (total + slope * t);
    }
    free(w);
    return true;
}
