/* Sparse points whose entries all equal one step; simd/binary.h has their layout. */
#ifndef SVM_BINARY_H
#define SVM_BINARY_H

#include "kernel/pack.h"

/* Let the points be served as binary ones, if they are such. */
void svm_find_binary(svm_points *points, double step);

/* Fill the lines of one panel. */
void svm_pack_binary_rows(const svm_points *points, const int32_t *index, int32_t lanes,
                          svm_precision precision, void *lines);

/* List the features of the pack's column i, from its start on. */
void svm_pack_binary_column(svm_pack *pack, int32_t i);

#endif
