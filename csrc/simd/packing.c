#include "simd/packing.h"

#include "simd/register_tile.h"

/* Features packed at a time, so that the lines being written stay in the L1 cache. */
enum { PACKED_FEATURES = 64 };

INLINE real centred(const void *row, bool single, const double *centre, int64_t k)
{
    return (real)((single ? ((const float *)row)[k] : ((const double *)row)[k]) - centre[k]);
}

INLINE const void *row_of(const svm_matrix *matrix, bool single, int64_t row)
{
    return (const char *)matrix->values + row * matrix->n_features * (single ? 4 : 8);
}

INLINE void centre_quad(const void *row, bool single, const double *centre, int64_t k, quad *out)
{
    typedef float floats __attribute__((vector_size(16), aligned(4), may_alias));
    typedef double doubles __attribute__((vector_size(32), aligned(8), may_alias));
    doubles x = single ? __builtin_convertvector(*(const floats *)((const float *)row + k), doubles)
                       : *(const doubles *)((const double *)row + k);
    *out = __builtin_convertvector(x - *(const doubles *)(centre + k), quad);
}

/* Four rows by four features at a time, transposed in registers. */
INLINE void pack_panel_from(const svm_matrix *matrix, bool single, const double *centre,
                            const int32_t *rows, int32_t lanes, real *restrict lines)
{
    int64_t depth = matrix->n_features;
    int32_t padded = (lanes + LANES - 1) / LANES * LANES;
    for (int64_t begin = 0; begin < depth; begin += PACKED_FEATURES) {
        int64_t end = begin + PACKED_FEATURES < depth ? begin + PACKED_FEATURES : depth;
        for (int32_t lane = 0; lane < padded; lane += 4) {
            const void *row[4];
            UNROLL for (int r = 0; r < 4; r++)
                row[r] = row_of(matrix, single, rows[lane + r < lanes ? lane + r : 0]);
            int64_t k = begin;
            for (; k + 4 <= end; k += 4) {
                quad x[4];
                UNROLL for (int r = 0; r < 4; r++) centre_quad(row[r], single, centre, k, &x[r]);
                UNROLL for (int f = 0; f < 4; f++)
                    *(quad *)(lines + (k + f) * PANEL + lane) =
                        (quad){x[0][f], x[1][f], x[2][f], x[3][f]};
            }
            for (; k < end; k++)
                UNROLL for (int r = 0; r < 4; r++)
                    lines[k * PANEL + lane + r] = centred(row[r], single, centre, k);
        }
    }
}

static void pack_panel(const svm_matrix *matrix, const double *centre, const int32_t *rows,
                       int32_t lanes, void *lines)
{
    if (matrix->precision == SVM_FLOAT32) pack_panel_from(matrix, true, centre, rows, lanes, lines);
    else pack_panel_from(matrix, false, centre, rows, lanes, lines);
}

static void pack_rows(const svm_matrix *matrix, const double *centre, const int32_t *rows,
                      int32_t count, void *values)
{
    int64_t depth = matrix->n_features;
    bool single = matrix->precision == SVM_FLOAT32;
    for (int32_t i = 0; i < count; i++) {
        const void *row = row_of(matrix, single, rows[i]);
        real *restrict to = (real *)values + i * depth;
        if (single)
            for (int64_t k = 0; k < depth; k++) to[k] = centred(row, true, centre, k);
        else
            for (int64_t k = 0; k < depth; k++) to[k] = centred(row, false, centre, k);
    }
}

INLINE double squared_length(const void *row, bool single, const double *centre, int64_t depth)
{
    vec sums = splat(0);
    int64_t k = 0;
    for (; k + LANES <= depth; k += LANES) {
        vec x;
        UNROLL for (int i = 0; i < LANES; i++) x[i] = centred(row, single, centre, k + i);
        sums = multiply_add(x, x, sums);
    }
    real sum = sum_of_lanes(sums);
    for (; k < depth; k++) sum += centred(row, single, centre, k) * centred(row, single, centre, k);
    return sum;
}

static void measure_rows(const svm_matrix *matrix, const double *centre, const int32_t *rows,
                         int32_t count, double *squared)
{
    bool single = matrix->precision == SVM_FLOAT32;
    for (int32_t i = 0; i < count; i++) {
        const void *row = row_of(matrix, single, rows[i]);
        squared[i] = single ? squared_length(row, true, centre, matrix->n_features)
                            : squared_length(row, false, centre, matrix->n_features);
    }
}

const svm_packing_kernels SVM_NAME(svm_packing) = {
    .pack_panel = pack_panel,
    .pack_rows = pack_rows,
    .measure_rows = measure_rows,
};
