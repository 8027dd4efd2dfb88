/* The micro-kernels of a design matrix. The build's precision is that of the matrix; all arithmetic
 * is in float64. */
#ifndef SVM_DESIGN_H
#define SVM_DESIGN_H

#include "linear/linear.h"
#include "runtime/cpu.h"

/* One variable of coordinate descent, with all that a step reads in one cache line. */
typedef struct {
    int64_t start; /* of its row among the matrix's values */
    int32_t count, group;
    double beta, target, low, high;
    double ridge; /* softness / weight */
    double reach; /* the step for a unit of violation */
} svm_coordinate;

/* The best beta for this row alone; `pull` is minus the derivative, but for epsilon |beta|. */
static inline double svm_stepped(const svm_coordinate *c, double pull, double epsilon)
{
    double above = c->beta + (pull - epsilon) * c->reach;
    double below = c->beta + (pull + epsilon) * c->reach;
    double moved = (above > 0 ? above : 0) + (below < 0 ? below : 0);
    moved = moved > c->low ? moved : c->low;
    return moved < c->high ? moved : c->high;
}

/* An epoch visits the variables order[0..count), and drops from that list each one that rests
 * further than `shrink_beyond` from moving. Those with a violation above `hot_above` go to `hot`. */
typedef struct {
    svm_coordinate *coordinates;
    int32_t *order, count, *hot, n_hot;
    double epsilon, shrink_beyond, hot_above;
    double *coef;
    double offset[2], offset_gain; /* a step of b adds offset_gain times as much to its offset */
    double violation;              /* out: the largest met */
} svm_epoch;

typedef struct {
    /* As svm_design_product, for begin <= i < end. */
    void (*product)(const svm_design *design, const double *w, int32_t begin, int32_t end,
                    double *out);
    /* As svm_design_sum, for begin <= i < end, and adding to `out`. */
    void (*sum)(const svm_design *design, svm_summand summand, const double *factor,
                const double *w, int32_t begin, int32_t end, double *out);
    void (*take)(const svm_design *design, const int32_t *rows, const double *scale, int32_t count,
                 double *out);
    /* z(i).w, and w += factor z(i). */
    double (*row_product)(const svm_design *design, int32_t i, const double *w);
    void (*add_row)(const svm_design *design, int32_t i, double factor, double *w);
    void (*epoch)(const svm_matrix *matrix, svm_epoch *epoch);
} svm_design_kernels;

SVM_DECLARE_BUILDS(const svm_design_kernels, svm_design);

/* Sparse rows have no use for 512 bits, and one such instruction slows the rest on Skylake. */
static inline const svm_design_kernels *svm_kernels_of(const svm_design *design)
{
    svm_isa isa = svm_chosen_isa();
    if (isa == SVM_AVX512 && design->matrix.features) isa = SVM_AVX2;
    return SVM_PICK_FOR(isa, svm_design, design->matrix.precision);
}

/* Where row i of a design lies among the matrix's values. */
typedef struct {
    int64_t start;
    int32_t count;
} svm_span;

static inline svm_span svm_span_of(const svm_design *design, int32_t i)
{
    const svm_matrix *matrix = &design->matrix;
    int64_t row = design->index ? design->index[i] : i;
    if (!matrix->features) return (svm_span){row * matrix->n_features, matrix->n_features};
    const int64_t *start = matrix->row_start + row;
    return (svm_span){start[0], (int32_t)(start[1] - start[0])};
}

#endif
