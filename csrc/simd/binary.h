/* Distances between sparse points whose coordinates are 0 or one common step.
 *
 * A line of a panel gives each row one byte, so a single addition counts a column's feature for all
 * of them. Row r has byte r / n of word r % n, where the n words are as wide as the precision.
 * After the features' lines come one of zeros and one with each row's number of features. A column
 * lists the byte offsets of its features' lines, padded with that of the zeros to whole runs.
 */
#ifndef SVM_SIMD_BINARY_H
#define SVM_SIMD_BINARY_H

#include "simd/metric.h"

enum { SVM_BINARY_LINE_BYTES = 64, SVM_BINARY_RUN = 4 };

typedef struct {
    /* The metric s is -scale times the number of features in which the points differ. */
    void (*metric)(const svm_panel *panel, const svm_columns *columns, double scale,
                   const svm_destination *to);
} svm_binary_kernels;

SVM_DECLARE_BUILDS(const svm_binary_kernels, svm_binary);

#endif
