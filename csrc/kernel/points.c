#include "kernel/points.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cpu.h"
#include "runtime/pool.h"
#include "runtime/select.h"
#include "simd/packing.h"

enum { ENTRIES_PER_CHUNK = 1 << 14, PARTIAL_SUMS = 8 };

svm_vector svm_point(const svm_points *points, int32_t row, double *scratch)
{
    const svm_matrix *matrix = &points->matrix;
    if (points->kind == SVM_DENSE) {
        SVM_PICK(svm_packing, SVM_FLOAT64)->pack_rows(matrix, points->centre, &row, 1, scratch);
        return (svm_vector){scratch, NULL, matrix->n_features};
    }
    int64_t begin = matrix->row_start[row];
    return (svm_vector){(const double *)matrix->values + begin, matrix->features + begin,
                        matrix->row_start[row + 1] - begin};
}

double *svm_point_scratch(svm_run *run, const svm_points *points)
{
    return svm_allocate(run, points->kind == SVM_DENSE ? points->matrix.n_features : 0,
                        sizeof(double));
}

double svm_dot(svm_vector x, const double *w)
{
    double partial[PARTIAL_SUMS] = {0}, sum = 0;
    int64_t k = 0;
    for (; !x.features && k + PARTIAL_SUMS <= x.count; k += PARTIAL_SUMS)
        for (int p = 0; p < PARTIAL_SUMS; p++) partial[p] += x.values[k + p] * w[k + p];
    for (; k < x.count; k++) sum += x.values[k] * w[x.features ? x.features[k] : k];
    for (int p = 0; p < PARTIAL_SUMS; p++) sum += partial[p];
    return sum;
}

double svm_sparse_distance(svm_vector x, svm_vector z)
{
    double sum = 0;
    for (int64_t i = 0, j = 0; i < x.count || j < z.count;) {
        int32_t in_x = i < x.count ? x.features[i] : INT32_MAX;
        int32_t in_z = j < z.count ? z.features[j] : INT32_MAX;
        double difference = (in_x <= in_z ? x.values[i++] : 0) - (in_z <= in_x ? z.values[j++] : 0);
        sum += difference * difference;
    }
    return sum;
}

bool svm_points_equal(const svm_points *points, int32_t a, int32_t b)
{
    if (a == b) return true;
    if (!svm_has_features(points) || points->hash[a] != points->hash[b]) return false;
    if (points->kind == SVM_DENSE) {
        size_t bytes = (size_t)points->matrix.n_features * svm_size_of(points->matrix.precision);
        const char *values = points->matrix.values;
        return memcmp(values + a * bytes, values + b * bytes, bytes) == 0;
    }
    svm_vector x = svm_point(points, a, NULL), z = svm_point(points, b, NULL);
    return x.count == z.count && memcmp(x.values, z.values, x.count * sizeof *x.values) == 0 &&
           memcmp(x.features, z.features, x.count * sizeof *x.features) == 0;
}

typedef struct {
    svm_run *run;
    svm_points *points;
    const svm_matrix *source;
    int32_t rows_per_chunk;
    /* For compression: the features whose centre is not zero, and the CSR copy. */
    int32_t *shifted, n_shifted;
    int64_t *row_start;
    int32_t *features;
    double *values;
    int64_t longest_row;
} preparation;

/* ---- Compression ---- */

/* Write the non-zero entries of a source row less the centre, and return their number. Room is
 * needed for one entry more. */
static int64_t compress_row(const preparation *task, int32_t row, int32_t *features, double *values)
{
    const svm_matrix *source = task->source;
    const double *centre = task->points->centre;
    int64_t count = 0;
    if (!source->features) {
        SVM_PICK(svm_packing, SVM_FLOAT64)->pack_rows(source, centre, &row, 1, values);
        for (int32_t k = 0; k < source->n_features; k++) {
            double value = values[k];
            features[count] = k, values[count] = value;
            count += value != 0;
        }
        return count;
    }
    int64_t e = source->row_start[row], end = source->row_start[row + 1];
    for (int32_t s = 0; e < end || s < task->n_shifted;) {
        int32_t stored = e < end ? source->features[e] : INT32_MAX;
        int32_t shifted = s < task->n_shifted ? task->shifted[s] : INT32_MAX;
        double value = stored <= shifted ? svm_read(source->values, source->precision, e++) : 0;
        if (shifted <= stored) value -= centre[task->shifted[s++]];
        features[count] = stored < shifted ? stored : shifted, values[count] = value;
        count += value != 0;
    }
    return count;
}

/* Counts each row's entries while there is nowhere to put them, and stores them afterwards. */
static void compress_rows(void *context, svm_job *job)
{
    const preparation *task = context;
    svm_arena scratch = {0};
    int32_t *features;
    double *values;
    if (!SVM_CARVE(task->run, &scratch, SVM_ARRAY(features, task->longest_row + 1),
                   SVM_ARRAY(values, task->longest_row + 1)))
        return;
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        int64_t end = svm_min((chunk + 1) * task->rows_per_chunk, task->source->n_rows);
        for (int32_t row = (int32_t)(chunk * task->rows_per_chunk); row < end; row++) {
            int64_t count = compress_row(task, row, features, values);
            if (!task->values) {
                task->row_start[row + 1] = count;
                continue;
            }
            memcpy(task->features + task->row_start[row], features, count * sizeof *features);
            memcpy(task->values + task->row_start[row], values, count * sizeof *values);
        }
    }
    svm_arena_free(&scratch);
}

static bool for_all_rows(preparation *task, svm_body *body)
{
    int64_t n_chunks = svm_chunks(task->source->n_rows, task->rows_per_chunk);
    return svm_parallel(task->run, n_chunks, (double)n_chunks * ENTRIES_PER_CHUNK, body, task);
}

static bool compress_points(preparation *task)
{
    const svm_matrix *source = task->source;
    svm_points *points = task->points;
    task->longest_row = source->n_features;
    if (source->features) {
        int64_t longest = 0;
        for (int32_t i = 0; i < source->n_rows; i++)
            longest = svm_max(longest, source->row_start[i + 1] - source->row_start[i]);
        task->longest_row = longest + task->n_shifted;
    }
    if (!for_all_rows(task, compress_rows)) return false;
    task->row_start[0] = 0;
    for (int32_t i = 0; i < source->n_rows; i++) task->row_start[i + 1] += task->row_start[i];
    int64_t total = task->row_start[source->n_rows];
    if (!SVM_CARVE(task->run, &points->entries, SVM_ARRAY(task->features, total),
                   SVM_ARRAY(task->values, total)))
        return false;
    points->matrix = (svm_matrix){source->n_rows, source->n_features, SVM_FLOAT64,
                                  task->values,   task->features,     task->row_start};
    points->depth = (double)total / (double)svm_max(source->n_rows, 1);
    return for_all_rows(task, compress_rows);
}

/* ---- Norms, terms and hashes ---- */

static void describe_point(svm_points *points, int32_t row, svm_vector x)
{
    double norm = svm_dot((svm_vector){x.values, NULL, x.count}, x.values), along_centre = 0;
    if (points->centre_length > 0) /* c.(x - c) + c.c / 2 */
        along_centre =
            svm_dot(x, points->centre) + points->centre_length * points->centre_length / 2;
    uint64_t hash = 0;
    for (int64_t k = 0; k < x.count; k++) {
        uint64_t bits, feature = x.features ? x.features[k] : k;
        memcpy(&bits, &x.values[k], sizeof bits);
        hash += (bits ^ (bits >> 32) ^ feature) * (0x9e3779b97f4a7c15u * (2 * feature + 1));
    }
    points->norm[row] = norm;
    points->term[row] = points->metric == SVM_DISTANCE ? -norm / 2 : along_centre;
    points->hash[row] = hash;
}

static void describe_points(void *context, svm_job *job)
{
    const preparation *task = context;
    svm_points *points = task->points;
    double *scratch = svm_point_scratch(task->run, points);
    for (int64_t chunk; (chunk = svm_claim(job)) >= 0;) {
        int64_t end = svm_min((chunk + 1) * task->rows_per_chunk, points->count);
        for (int32_t row = (int32_t)(chunk * task->rows_per_chunk); row < end; row++)
            describe_point(points, row, svm_point(points, row, scratch));
    }
    free(scratch);
}

static bool prepare(svm_run *run, svm_points *points, const svm_matrix *source)
{
    int32_t n = source->n_rows, d = source->n_features;
    int64_t per_row = source->features ? source->row_start[n] / svm_max(n, 1) : d;
    preparation task = {.run = run, .points = points, .source = source};
    task.rows_per_chunk = (int32_t)svm_chunks(ENTRIES_PER_CHUNK, per_row + 1);
    bool sparse = points->kind == SVM_SPARSE;
    if (!SVM_CARVE(run, &points->per_point, SVM_ARRAY(points->term, n), SVM_ARRAY(points->norm, n),
                   SVM_ARRAY(points->hash, n), SVM_ARRAY(task.row_start, sparse ? n + 1L : 0),
                   SVM_ARRAY(task.shifted, d)))
        return false;
    double centre_norm = 0;
    for (int32_t k = 0; k < d; k++) {
        if (points->centre[k] == 0) continue;
        task.shifted[task.n_shifted++] = k;
        centre_norm += points->centre[k] * points->centre[k];
    }
    points->centre_length = points->metric == SVM_PRODUCT ? sqrt(centre_norm) : 0;
    if ((sparse && !compress_points(&task)) || !for_all_rows(&task, describe_points)) return false;
    for (int32_t i = 0; i < n; i++)
        if (points->norm[i] > points->largest_norm) points->largest_norm = points->norm[i];
    return true;
}

/* ---- The interface ---- */

static svm_status create(svm_points contents, svm_points **points)
{
    if (!(*points = svm_try_allocate(sizeof contents))) return SVM_OUT_OF_MEMORY;
    **points = contents;
    return SVM_OK;
}

svm_status svm_points_from_matrix(const svm_matrix *matrix, const double *centre, svm_metric metric,
                                  bool compress, const svm_monitor *monitor, svm_points **points)
{
    svm_points contents = {.kind = compress ? SVM_SPARSE : SVM_DENSE,
                           .count = matrix->n_rows,
                           .matrix = *matrix,
                           .centre = centre,
                           .metric = metric,
                           .depth = matrix->n_features};
    if (create(contents, points) != SVM_OK) return SVM_OUT_OF_MEMORY;
    svm_run run;
    svm_run_begin(&run, monitor);
    if (!prepare(&run, *points, matrix)) {
        svm_points_free(*points);
        *points = NULL;
    }
    return svm_run_end(&run);
}

svm_status svm_points_from_table(const svm_table *table, int32_t count, const double *diagonal,
                                 svm_points **points)
{
    return create(
        (svm_points){.kind = SVM_TABLE, .count = count, .table = *table, .diagonal = diagonal},
        points);
}

svm_status svm_points_from_function(const svm_function *function, int32_t count,
                                    const double *diagonal, svm_points **points)
{
    return create(
        (svm_points){
            .kind = SVM_FUNCTION, .count = count, .function = *function, .diagonal = diagonal},
        points);
}

void svm_points_free(svm_points *points)
{
    if (!points) return;
    svm_arena_free(&points->per_point);
    svm_arena_free(&points->entries);
    free(points->bytes.words);
    free(points);
}

double svm_points_largest_norm(const svm_points *points) { return points->largest_norm; }
