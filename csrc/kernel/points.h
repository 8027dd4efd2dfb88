/* Points: what the operator knows of a data set before any rows are chosen. */
#ifndef SVM_POINTS_H
#define SVM_POINTS_H

#include "runtime/memory.h"

typedef enum { SVM_DENSE, SVM_SPARSE, SVM_TABLE, SVM_FUNCTION } svm_kind;

struct svm_points {
    svm_kind kind;
    int32_t count;

    /* Dense: the caller's matrix. Sparse: our own float64 CSR copy of x - centre. */
    svm_matrix matrix;
    const double *centre;
    svm_metric metric;
    double *term, *norm; /* the metric's term(x), and |x - centre|^2 */
    uint64_t *hash;      /* equal for equal points */
    double largest_norm, centre_length;
    double depth; /* the mean number of stored features */

    struct {
        uint32_t *words; /* `depth` for each point; see simd/bytes.h */
        int32_t depth;
        double step;
        bool serve[2]; /* by precision */
    } bytes;

    svm_table table;
    svm_function function;
    const double *diagonal;

    svm_arena per_point, entries;
};

static inline bool svm_has_features(const svm_points *points)
{
    return points->kind == SVM_DENSE || points->kind == SVM_SPARSE;
}

/* Whether the metric is a product of features, but for the points' terms. */
static inline bool svm_is_euclidean(const svm_points *points)
{
    return points->metric != SVM_CITY_BLOCK && points->metric != SVM_CHI_SQUARED;
}

/* Sparse points that are served by bytes are binary; see simd/binary.h. */
static inline bool svm_is_binary(const svm_points *points)
{
    return points->kind == SVM_SPARSE && points->bytes.serve[SVM_FLOAT32];
}

/* Narrow sparse rows go into panels like dense ones; wide ones as sparse_panel.h describes. */
enum { SVM_NARROW_FEATURES = 1024 };

static inline bool svm_is_wide(const svm_points *points)
{
    return points->kind == SVM_SPARSE && points->matrix.n_features > SVM_NARROW_FEATURES &&
           !svm_is_binary(points);
}

/* x - centre for one point, as `count` values; `features` is NULL if they are all of them. */
typedef struct {
    const double *values;
    const int32_t *features;
    int64_t count;
} svm_vector;

/* Only dense points need `scratch`, which comes from svm_point_scratch and goes to free(). */
svm_vector svm_point(const svm_points *points, int32_t row, double *scratch);
double *svm_point_scratch(svm_run *run, const svm_points *points);

/* x.w for a dense w. */
double svm_dot(svm_vector x, const double *w);

/* |x - z|^2 for sparse points, from differences. */
double svm_sparse_distance(svm_vector x, svm_vector z);

bool svm_points_equal(const svm_points *points, int32_t a, int32_t b);

#endif
