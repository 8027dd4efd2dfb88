#include "kernel/bytes.h"

#include <float.h>
#include <string.h>

#include "kernel/binary.h"
#include "runtime/pool.h"

enum { ENTRIES_PER_CHUNK = 1 << 14 };
/* Words moved at a time, so that the lines being written stay in the L1 cache. */
enum { PACKED_WORDS = 32 };
/* Rounding goes on to the end of a vector. */
enum { SPARE_FEATURES = 8 };
/* The distance from a point to its bytes, as a share of its length, that passes for rounding. */
static const double FLOAT32_SLACK = FLT_EPSILON, FLOAT64_SLACK = 4 * DBL_EPSILON;

const svm_byte_kernels *svm_pick_bytes(svm_precision precision)
{
    /* Some CPUs with AVX-512 lack the instruction that its build uses. */
    return svm_chosen_isa() == SVM_AVX512 && svm_byte_speed() == 1
               ? SVM_BUILD_OF(svm_bytes, baseline, precision)
               : SVM_PICK(svm_bytes, precision);
}

typedef struct {
    svm_run *run;
    svm_points *points;
    int32_t rows_per_chunk;
    atomic_bool fits[2]; /* by precision */
} conversion;

/* With a, b the bytes of a row and a column, the words multiply to a.b - 128 sum(a). The terms turn
 * twice that into 2 a.b, or into -|a - b|^2. Unsigned sums may wrap; the result is in range. */
static void set_terms(uint32_t *words, int32_t n_features, svm_metric metric)
{
    const uint8_t *bytes = (const uint8_t *)(words + SVM_FIRST_BYTES);
    uint32_t sum = 0, norm = 0;
    for (int32_t k = 0; k < n_features; k++) sum += bytes[k], norm += bytes[k] * bytes[k];
    words[SVM_COLUMN_TERM] = metric == SVM_DISTANCE ? -norm : 0;
    words[SVM_ROW_TERM] = words[SVM_COLUMN_TERM] + 256 * sum;
}

static void convert_rows(void *context, svm_job *job)
{
    conversion *task = context;
    const svm_points *points = task->points;
    int32_t d = points->matrix.n_features, depth = points->bytes.depth;
    double step = points->bytes.step, *x;
    uint8_t *bytes;
    svm_arena scratch = {0};
    if (!SVM_CARVE(task->run, &scratch, SVM_ARRAY(x, d + SPARE_FEATURES),
                   SVM_ARRAY(bytes, d + SPARE_FEATURES)))
        return;
    memset(x + d, 0, SPARE_FEATURES * sizeof *x);
    memset(bytes + d, 0, SPARE_FEATURES);
    for (int64_t chunk; task->fits[SVM_FLOAT32] && (chunk = svm_claim(job)) >= 0;) {
        int64_t end = svm_min((chunk + 1) * task->rows_per_chunk, points->count);
        for (int64_t row = chunk * task->rows_per_chunk; row < end; row++) {
            svm_point(points, (int32_t)row, x);
            double error = svm_pick_bytes(SVM_FLOAT64)->round(x, d, step, bytes);
            double norm = points->norm[row] / step / step;
            for (int p = SVM_FLOAT32; p <= SVM_FLOAT64; p++) {
                double slack = p == SVM_FLOAT32 ? FLOAT32_SLACK : FLOAT64_SLACK;
                if (task->fits[p] && !(error <= slack * slack * norm && error < 1))
                    task->fits[p] = false;
            }
            uint32_t *words = points->bytes.words + row * depth;
            memcpy(words + SVM_FIRST_BYTES, bytes, (depth - SVM_FIRST_BYTES) * sizeof *words);
            set_terms(words, d, points->metric);
        }
    }
    svm_arena_free(&scratch);
}

svm_status svm_points_find_bytes(svm_points *points, double step, svm_precision highest,
                                 const svm_monitor *monitor)
{
    int32_t d = points->matrix.n_features;
    if (points->kind == SVM_SPARSE) svm_find_binary(points, step);
    if (points->kind != SVM_DENSE || points->centre_length > 0 || d > SVM_MOST_BYTES) return SVM_OK;
    svm_run run;
    svm_run_begin(&run, monitor);
    points->bytes.step = step;
    points->bytes.depth = SVM_FIRST_BYTES + (int32_t)svm_chunks(d, sizeof(uint32_t));
    points->bytes.words =
        svm_allocate(&run, (size_t)points->count * points->bytes.depth, sizeof(uint32_t));
    conversion task = {
        &run, points, (int32_t)svm_chunks(ENTRIES_PER_CHUNK, d), {true, highest == SVM_FLOAT64}};
    if (points->bytes.words && svm_parallel(&run, svm_chunks(points->count, task.rows_per_chunk),
                                            (double)points->count * d, convert_rows, &task))
        for (int p = SVM_FLOAT32; p <= SVM_FLOAT64; p++) points->bytes.serve[p] = task.fits[p];
    return svm_run_end(&run);
}

bool svm_points_use_bytes(const svm_points *points, svm_precision precision)
{
    return points->bytes.serve[precision];
}

void svm_pack_bytes(const svm_points *points, const int32_t *index, int32_t count,
                    svm_precision precision, svm_role role, uint32_t *restrict to)
{
    int64_t depth = points->bytes.depth, width = svm_panel_lanes(precision);
    if (role == SVM_AS_COLUMNS) {
        for (int32_t i = 0; i < count; i++, to += depth) {
            memcpy(to, points->bytes.words + index[i] * depth, depth * sizeof *to);
            for (int64_t k = SVM_FIRST_BYTES; k < depth; k++) to[k] ^= 0x80808080;
        }
        return;
    }
    for (int64_t begin = 0; begin < depth; begin += PACKED_WORDS) {
        int64_t end = svm_min(begin + PACKED_WORDS, depth);
        for (int32_t lane = 0; lane < count; lane++) {
            const uint32_t *words = points->bytes.words + index[lane] * depth;
            for (int64_t k = begin; k < end; k++) to[k * width + lane] = words[k];
        }
    }
}
