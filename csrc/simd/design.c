#include "simd/design.h"

#include <math.h>

#include "simd/vector.h"

enum { WIDE_LANES = VECTOR_BYTES / sizeof(double), LINE_BYTES = 64 };

/* Rows are picked a block at a time, so that no branch depends on which have a zero factor. */
enum { PICK_BLOCK = 256 };
/* Rows read out of order are requested this many ahead; past their first lines the CPU takes over. */
enum { ROWS_AHEAD = 4, LINES_AHEAD = 4 };
/* Dense rows go this many at a time, and share their loads of w and their stores of a sum. */
enum { ABREAST = 4 };

typedef double wide __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
typedef real narrow __attribute__((vector_size(WIDE_LANES * sizeof(real)), aligned(4), may_alias));

INLINE wide widen(const real *x) { return __builtin_convertvector(*(const narrow *)x, wide); }

/* Fewer values than a vector holds, followed by zeros. */
INLINE wide widen_some(const real *x, int32_t count)
{
#if defined(__AVX512F__) && SVM_BITS == 64
    return _mm512_maskz_loadu_pd((__mmask8)((1 << count) - 1), x);
#else
    wide lanes = {0};
    UNROLL for (int k = 0; k < WIDE_LANES - 1; k++) lanes[k] = k < count ? x[k] : 0;
    return lanes;
#endif
}

INLINE double total(wide v)
{
#if defined(__AVX512F__)
    return _mm512_reduce_add_pd(v);
#else
    double sum = v[0];
    UNROLL for (int lane = 1; lane < WIDE_LANES; lane++) sum += v[lane];
    return sum;
#endif
}

/* ---- One row ---- */

typedef struct {
    const real *values;
    const int32_t *features; /* NULL if dense */
    int32_t count;
} row;

INLINE row row_at(const svm_matrix *matrix, int64_t start, int32_t count)
{
    const int32_t *features = matrix->features ? matrix->features + start : NULL;
    return (row){(const real *)matrix->values + start, features, count};
}

INLINE row row_of(const svm_design *design, int32_t i)
{
    svm_span span = svm_span_of(design, i);
    return row_at(&design->matrix, span.start, span.count);
}

INLINE int32_t feature_of(row x, int32_t k) { return x.features ? x.features[k] : k; }

INLINE int32_t offset_column(const svm_design *design, int32_t i)
{
    return design->matrix.n_features + (i >= design->split);
}

INLINE void prefetch(row x)
{
    UNROLL for (uintptr_t byte = 0; byte < LINES_AHEAD * LINE_BYTES; byte += LINE_BYTES) {
        __builtin_prefetch((const void *)((uintptr_t)x.values + byte));
        if (x.features) __builtin_prefetch((const void *)((uintptr_t)x.features + byte / 2));
    }
}

INLINE double dot(row x, const double *w)
{
    int32_t k = 0;
    if (x.features) {
        double sums[4] = {0};
        for (; k + 4 <= x.count; k += 4)
            UNROLL for (int j = 0; j < 4; j++) sums[j] += x.values[k + j] * w[x.features[k + j]];
        for (; k < x.count; k++) sums[0] += x.values[k] * w[x.features[k]];
        return (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    wide even = {0}, odd = {0};
    for (; k + 2 * WIDE_LANES <= x.count; k += 2 * WIDE_LANES) {
        even += widen(x.values + k) * *(const wide *)(w + k);
        odd += widen(x.values + k + WIDE_LANES) * *(const wide *)(w + k + WIDE_LANES);
    }
    if (k + WIDE_LANES <= x.count) {
        even += widen(x.values + k) * *(const wide *)(w + k);
        k += WIDE_LANES;
    }
    double rest = 0;
    for (; k < x.count; k++) rest += x.values[k] * w[k];
    return total(even + odd) + rest;
}

INLINE double squared_norm(row x)
{
    wide sums = {0};
    int32_t k = 0;
    for (; k + WIDE_LANES <= x.count; k += WIDE_LANES)
        sums += widen(x.values + k) * widen(x.values + k);
    double rest = 0;
    for (; k < x.count; k++) rest += (double)x.values[k] * x.values[k];
    return total(sums) + rest;
}

/* out += factor x */
INLINE void add(row x, double factor, double *restrict out)
{
    int32_t k = 0;
    if (x.features) {
        for (; k < x.count; k++) out[x.features[k]] += factor * x.values[k];
        return;
    }
    for (; k + WIDE_LANES <= x.count; k += WIDE_LANES)
        *(wide *)(out + k) += widen(x.values + k) * factor;
    for (; k < x.count; k++) out[k] += factor * x.values[k];
}

/* ---- Passes over the rows ---- */

INLINE double offset_term(const svm_design *design, int32_t i, const double *w)
{
    return design->n_offsets ? design->offset_scale * w[offset_column(design, i)] : 0;
}

INLINE double output(const svm_design *design, int32_t i, const double *w)
{
    return dot(row_of(design, i), w) + offset_term(design, i, w);
}

INLINE void dense_product(const svm_design *design, const double *w, int32_t begin, int32_t end,
                          double *out)
{
    int32_t rest = design->matrix.n_features % WIDE_LANES, whole = design->matrix.n_features - rest;
    wide last = {0};
    memcpy(&last, w + whole, rest * sizeof *w);
    for (int64_t first = begin; first < end; first += ABREAST) {
        const real *x[ABREAST];
        int32_t rows[ABREAST];
        wide sums[ABREAST];
        UNROLL for (int j = 0; j < ABREAST; j++) {
            rows[j] = first + j < end ? (int32_t)first + j : end - 1;
            x[j] = row_of(design, rows[j]).values;
            sums[j] = widen_some(x[j] + whole, rest) * last;
        }
        for (int32_t k = 0; k < whole; k += WIDE_LANES) {
            wide weights = *(const wide *)(w + k);
            UNROLL for (int j = 0; j < ABREAST; j++) sums[j] += widen(x[j] + k) * weights;
        }
        UNROLL for (int j = 0; j < ABREAST; j++)
            out[rows[j]] = total(sums[j]) + offset_term(design, rows[j], w);
    }
}

static void product(const svm_design *shared, const double *w, int32_t begin, int32_t end,
                    double *out)
{
    const svm_design design = *shared; /* a copy, which stores cannot alias */
    if (w) {
        if (!design.matrix.features) dense_product(&design, w, begin, end, out);
        else for (int32_t i = begin; i < end; i++) out[i] = output(&design, i, w);
        return;
    }
    double offset = design.n_offsets ? design.offset_scale * design.offset_scale : 0;
    for (int32_t i = begin; i < end; i++) out[i] = squared_norm(row_of(&design, i)) + offset;
}

INLINE void add_summand(const svm_design *design, svm_summand summand, int32_t i, double factor,
                        const double *w, double *out)
{
    row x = row_of(design, i);
    double scale = design->offset_scale;
    int64_t width = svm_design_width(design), offset = offset_column(design, i);
    if (summand == SVM_SUM_SQUARES) {
        for (int32_t k = 0; k < x.count; k++)
            out[feature_of(x, k)] += factor * x.values[k] * x.values[k];
        if (design->n_offsets) out[offset] += factor * scale * scale;
    } else if (summand == SVM_SUM_OUTER) {
        for (int32_t k = 0; k < x.count; k++) {
            double *line = out + feature_of(x, k) * width, times = factor * x.values[k];
            add(x.features ? (row){x.values + k, x.features + k, x.count - k} : x, times, line);
            if (design->n_offsets) line[offset] += times * scale;
        }
        if (design->n_offsets) out[offset * width + offset] += factor * scale * scale;
    } else {
        if (summand == SVM_SUM_NORMAL) factor *= output(design, i, w);
        add(x, factor, out);
        if (design->n_offsets) out[offset] += factor * scale;
    }
}

/* Add f[j] times the dense rows x[j], from a feature on, and the offset column that they share. */
INLINE void add_abreast(const svm_design *design, const real *const *x, const double *f, int32_t k,
                        int32_t offset, double *restrict out)
{
    int32_t count = design->matrix.n_features;
    for (; k + WIDE_LANES <= count; k += WIDE_LANES)
        *(wide *)(out + k) += (widen(x[0] + k) * f[0] + widen(x[1] + k) * f[1]) +
                              (widen(x[2] + k) * f[2] + widen(x[3] + k) * f[3]);
    for (; k < count; k++)
        out[k] += (x[0][k] * f[0] + x[1][k] * f[1]) + (x[2][k] * f[2] + x[3][k] * f[3]);
    if (design->n_offsets) out[offset] += design->offset_scale * (f[0] + f[1] + f[2] + f[3]);
}

INLINE void add_summands(const svm_design *design, svm_summand summand, const int32_t *rows,
                         const double *factor, double *out)
{
    const real *x[ABREAST];
    double f[ABREAST], times[ABREAST], scale = design->offset_scale;
    UNROLL for (int j = 0; j < ABREAST; j++)
        x[j] = row_of(design, rows[j]).values, f[j] = factor[rows[j]];
    int32_t offset = offset_column(design, *rows), width = svm_design_width(design);
    if (summand == SVM_SUM_ROWS) {
        add_abreast(design, x, f, 0, offset, out);
        return;
    }
    for (int32_t k = 0; k < design->matrix.n_features; k++) {
        UNROLL for (int j = 0; j < ABREAST; j++) times[j] = f[j] * x[j][k];
        add_abreast(design, x, times, k - k % WIDE_LANES, offset, out + k * width);
    }
    if (design->n_offsets)
        out[offset * width + offset] += scale * scale * (f[0] + f[1] + f[2] + f[3]);
}

static void sum(const svm_design *shared, svm_summand summand, const double *factor,
                const double *w, int32_t begin, int32_t end, double *out)
{
    const svm_design design = *shared;
    for (int32_t first = begin; first < end; first += PICK_BLOCK) {
        int32_t picked[PICK_BLOCK], count = 0;
        int32_t last = end - first < PICK_BLOCK ? end : first + PICK_BLOCK;
        for (int32_t i = first; i < last; i++) {
            picked[count] = i;
            count += factor[i] != 0;
        }
        bool scattered = 4 * count < PICK_BLOCK;
        bool abreast = (summand == SVM_SUM_ROWS || summand == SVM_SUM_OUTER) &&
                       !design.matrix.features && (last <= design.split || first >= design.split);
        int32_t j = 0;
        for (; abreast && j + ABREAST <= count; j += ABREAST)
            add_summands(&design, summand, picked + j, factor, out);
        for (; j < count; j++) {
            if (scattered && j + ROWS_AHEAD < count)
                prefetch(row_of(&design, picked[j + ROWS_AHEAD]));
            add_summand(&design, summand, picked[j], factor[picked[j]], w, out);
        }
    }
}

static void take(const svm_design *shared, const int32_t *rows, const double *scale, int32_t count,
                 double *out)
{
    const svm_design design = *shared;
    size_t width = (size_t)svm_design_width(&design);
    memset(out, 0, (size_t)count * width * sizeof *out);
    for (int32_t j = 0; j < count; j++) {
        if (j + ROWS_AHEAD < count) prefetch(row_of(&design, rows[j + ROWS_AHEAD]));
        add_summand(&design, SVM_SUM_ROWS, rows[j], scale[j], NULL, out + (size_t)j * width);
    }
}

/* ---- Coordinate descent ---- */

static double row_product(const svm_design *design, int32_t i, const double *w)
{
    return output(design, i, w);
}

static void add_row(const svm_design *design, int32_t i, double factor, double *w)
{
    add_summand(design, SVM_SUM_ROWS, i, factor, NULL, w);
}

INLINE double greater(double a, double b) { return a > b ? a : b; }

static void run_epoch(const svm_matrix *shared, svm_epoch *state)
{
    const svm_matrix matrix = *shared;
    svm_epoch epoch = *state;
    int32_t kept = 0;
    epoch.violation = 0, epoch.n_hot = 0;
    for (int32_t j = 0; j < epoch.count; j++) {
        if (j + 2 * ROWS_AHEAD < epoch.count) {
            __builtin_prefetch(epoch.coordinates + epoch.order[j + 2 * ROWS_AHEAD]);
            const svm_coordinate *soon = epoch.coordinates + epoch.order[j + ROWS_AHEAD];
            prefetch(row_at(&matrix, soon->start, soon->count));
        }
        svm_coordinate *c = epoch.coordinates + epoch.order[j];
        row x = row_at(&matrix, c->start, c->count);
        double beta = c->beta;
        double pull = c->target - epoch.offset[c->group] - c->ridge * beta - dot(x, epoch.coef);
        double up = beta < c->high ? pull - (beta >= 0 ? epoch.epsilon : -epoch.epsilon) : -INFINITY;
        double down = beta > c->low ? (beta > 0 ? epoch.epsilon : -epoch.epsilon) - pull : -INFINITY;
        double violation = greater(up, down);
        epoch.hot[epoch.n_hot] = epoch.order[kept] = epoch.order[j];
        epoch.n_hot += violation > epoch.hot_above;
        kept += violation >= -epoch.shrink_beyond;
        if (violation <= 0) continue;
        epoch.violation = greater(violation, epoch.violation);
        c->beta = svm_stepped(c, pull, epoch.epsilon);
        add(x, c->beta - beta, epoch.coef);
        epoch.offset[c->group] += epoch.offset_gain * (c->beta - beta);
    }
    epoch.count = kept;
    *state = epoch;
}

const svm_design_kernels SVM_NAME(svm_design) = {
    .product = product,
    .sum = sum,
    .take = take,
    .row_product = row_product,
    .add_row = add_row,
    .epoch = run_epoch,
};
