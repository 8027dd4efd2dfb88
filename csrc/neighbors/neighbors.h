/* Reductions of squared distances, for the neighbour methods.
 *
 * The points of a piece have the metric SVM_DISTANCE, and its kernel is SVM_LINEAR.
 */
#ifndef SVM_NEIGHBORS_H
#define SVM_NEIGHBORS_H

#include "svmcore.h"

/* Each row's k nearest columns and their squared distances, nearest first and row-major. Of equally
 * near columns the earlier wins. A place that no finite distance fills gets infinity. */
svm_status svm_nearest(const svm_piece *piece, int32_t k, const svm_monitor *monitor,
                       double *squared, int32_t *columns);

/* For dense matrices, the squared distance from each query to its k chosen rows, from differences.
 * A negative choice gets infinity. */
svm_status svm_chosen_distances(const svm_matrix *rows, const svm_matrix *queries,
                                const int32_t *chosen, int32_t k, const svm_monitor *monitor,
                                double *squared);

/* out = G V, row-major, with G = exp(-gamma (d^2 - the row's least d^2)). The largest entry of each
 * row of G is 1, so the sums cannot underflow. The columns are packed in float64. */
svm_status svm_shifted_sums(const svm_piece *piece, double gamma, const svm_weights *weights,
                            const svm_monitor *monitor, double *out);

#endif
