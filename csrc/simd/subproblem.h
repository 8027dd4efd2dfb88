/* SMO on a working set whose block of K is in memory, with all other variables held fixed. */
#ifndef SVM_SUBPROBLEM_H
#define SVM_SUBPROBLEM_H

#include "runtime/cpu.h"

enum {
    SVM_SUBPROBLEM_CAPACITY = 1024, /* a power of two */
    SVM_SUBPROBLEM_ALIGN = 16,      /* groups are padded to this with variables that cannot move */
};

/* Rounding leaves the sum of beta a little off. A variable that ends within this share of a bound
 * is put on it, or it would count as free and fix the multiplier at one end of its interval. */
#define SVM_RESIDUE 2e-13

typedef struct {
    int32_t n_groups, group_start[3];
    const void *block; /* in the precision of the build */
    int32_t stride;
    const double *low, *high, *residual;
    double epsilon;
    double gap, goal; /* the gap now, and the one to stop at */
    int64_t max_steps;
    double *beta;    /* in and out */
    double level[2]; /* in and out: the middle of each group's gap */
} svm_subproblem;

/* Returns the number of steps taken. */
typedef int64_t svm_subproblem_solver(svm_subproblem *problem);

SVM_DECLARE_BUILDS(svm_subproblem_solver, svm_solve_subproblem);

#endif
