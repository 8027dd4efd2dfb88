/* Variables with the same point, target and group are one variable whose bounds are their sums. */
#ifndef SVM_MERGE_H
#define SVM_MERGE_H

#include "kernel/points.h"

typedef struct {
    svm_problem problem;
    svm_solution solution;
    int32_t *merged_into; /* by original variable */
    svm_arena arena;
} svm_merged;

/* Fill a zeroed or used `merged` from a problem and its starting point. */
bool svm_merge(svm_run *run, const svm_points *points, const svm_problem *problem,
               const svm_solution *start, svm_merged *merged);

/* Share the merged solution out, filling copies one by one so that few are support vectors. */
void svm_unmerge(svm_merged *merged, const svm_problem *problem, svm_solution *solution);

#endif
