/* Metrics of points whose coordinates are bytes. One lane of one instruction takes four products
 * with VNNI and otherwise two, and the sums are exact.
 *
 * A point is a run of 32-bit words: its terms as a row and as a column, then its bytes a. Rows lie
 * in panels of words. Columns are row-major, with 128 taken from each byte, since VNNI
 * multiplies unsigned bytes by signed ones.
 */
#ifndef SVM_SIMD_BYTES_H
#define SVM_SIMD_BYTES_H

#include "simd/metric.h"

enum { SVM_ROW_TERM, SVM_COLUMN_TERM, SVM_FIRST_BYTES };

typedef struct {
    /* Round x / step to bytes, and return the squared error in steps. `x` is in the precision of
     * the build, and both arrays are padded to whole vectors. */
    double (*round)(const void *x, int32_t count, double step, uint8_t *bytes);
    /* tile = scale (2 row.column + row term + column term), where the panel's depth is in words. */
    void (*metric)(const svm_panel *panel, const svm_columns *columns, double scale, void *tile);
} svm_byte_kernels;

SVM_DECLARE_BUILDS(const svm_byte_kernels, svm_bytes);

#endif
