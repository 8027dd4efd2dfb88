/* A k-d tree over the rows of a dense matrix, whose distances come from differences. */
#ifndef SVM_TREE_H
#define SVM_TREE_H

#include "svmcore.h"

typedef struct svm_tree svm_tree;

/* The tree holds a float64 copy of the rows, of which there must be at least one. */
svm_status svm_tree_build(const svm_matrix *matrix, const svm_monitor *monitor, svm_tree **tree);
void svm_tree_free(svm_tree *tree);

/* As svm_nearest, for dense queries. A tie for the last place goes to the row that is met first. */
svm_status svm_tree_search(const svm_tree *tree, const svm_matrix *queries, int32_t k,
                           const svm_monitor *monitor, double *squared, int32_t *rows);

#endif
