#include "kernel/binary.h"

#include <string.h>

void svm_find_binary(svm_points *points, double step)
{
    const svm_matrix *matrix = &points->matrix;
    const double *values = matrix->values;
    if (points->metric != SVM_DISTANCE || matrix->n_features > SVM_MOST_BINARY_FEATURES) return;
    for (int32_t i = 0; i < matrix->n_rows; i++)
        if (matrix->row_start[i + 1] - matrix->row_start[i] > SVM_MOST_ONES) return;
    for (int64_t e = 0; e < matrix->row_start[matrix->n_rows]; e++)
        if (values[e] != step) return;
    points->bytes.step = step;
    points->bytes.serve[SVM_FLOAT32] = points->bytes.serve[SVM_FLOAT64] = true;
}

void svm_pack_binary_rows(const svm_points *points, const int32_t *index, int32_t lanes,
                          svm_precision precision, void *lines)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a word starts with its low byte");
    size_t size = svm_size_of(precision), words = SVM_BINARY_LINE_BYTES / size;
    size_t n_features = (size_t)points->matrix.n_features;
    memset(lines, 0, (n_features + 2) * SVM_BINARY_LINE_BYTES);
    for (int32_t lane = 0; lane < lanes; lane++) {
        uint8_t *bytes = (uint8_t *)lines + lane % words * size + lane / words;
        svm_vector x = svm_point(points, index[lane], NULL);
        for (int64_t e = 0; e < x.count; e++) bytes[x.features[e] * SVM_BINARY_LINE_BYTES] = 1;
        bytes[(n_features + 1) * SVM_BINARY_LINE_BYTES] = (uint8_t)x.count;
    }
}

void svm_pack_binary_column(svm_pack *pack, int32_t i)
{
    svm_vector x = svm_point(pack->points, pack->index[i], NULL);
    int64_t *start = pack->start + 2 * (int64_t)i;
    int32_t *offsets = pack->features + start[0];
    for (int64_t e = 0; e < x.count; e++) offsets[e] = x.features[e] * SVM_BINARY_LINE_BYTES;
    for (int64_t e = x.count; e < x.count + SVM_BINARY_RUN - 1; e++)
        offsets[e] = pack->points->matrix.n_features * SVM_BINARY_LINE_BYTES;
    start[1] = start[0] + x.count;
}
