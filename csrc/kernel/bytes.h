/* Points that are centre + step * bytes, as the pixels of images are. simd/bytes.h has the layout.
 */
#ifndef SVM_BYTES_H
#define SVM_BYTES_H

#include "kernel/pack.h"
#include "simd/bytes.h"

const svm_byte_kernels *svm_pick_bytes(svm_precision precision);

/* Copy `count` points into one panel of rows, or as columns. */
void svm_pack_bytes(const svm_points *points, const int32_t *index, int32_t count,
                    svm_precision precision, svm_role role, uint32_t *to);

#endif
