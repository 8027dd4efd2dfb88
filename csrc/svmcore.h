/* The C interface of svmcore: one kernel operator and one dual solver.
 *
 * Functions return a status; none prints or aborts. Arrays belong to the caller, who vouches for
 * their sizes and indices. Any number of threads may call at once, and may share points and packs.
 */
#ifndef SVMCORE_H
#define SVMCORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- Runtime ---- */

typedef enum { SVM_OK, SVM_OUT_OF_MEMORY, SVM_CANCELLED, SVM_OVERFLOW } svm_status;

typedef enum { SVM_FLOAT32, SVM_FLOAT64 } svm_precision;

typedef struct {
    int64_t finished; /* problems of the batch that are solved */
    double gap;       /* the latest gap of any problem, in units of its tolerance */
} svm_progress;

/* `poll` runs on the calling thread about every 50 ms; returning true cancels the call. */
typedef struct {
    bool (*poll)(void *context, const svm_progress *progress);
    void *context;
} svm_monitor;

/* Threads that one call may use, the caller included. Exported for threadpoolctl. */
__attribute__((visibility("default"))) int svm_get_threads(void);
__attribute__((visibility("default"))) void svm_set_threads(int count);
/* Callers count against that limit, so concurrent calls do not oversubscribe. A thread that is busy
 * between its calls can stay counted, from a `change` of 1 to one of -1. These nest. */
void svm_pool_count_caller(int change);

/* "avx512", "avx2" or "baseline". Choosing fails if this CPU or build lacks the set. */
const char *svm_instruction_set(void);
bool svm_choose_instruction_set(const char *name);
/* The speed of products of bytes over that of float32; 1 if they gain nothing. They always work. */
double svm_byte_speed(void);

/* ---- Points: the rows of a data set, as kernels see them ---- */

/* Row-major if `features` is NULL; else CSR with sorted, distinct features in each row. */
typedef struct {
    int32_t n_rows, n_features;
    svm_precision precision;
    const void *values;
    const int32_t *features;
    const int64_t *row_start;
} svm_matrix;

/* What is measured between x and z. With x' = x - centre, the first three are x'.z' + term(x) +
 * term(z). The others need dense points, and the last a centre of zero and no negative entry. */
typedef enum {
    SVM_DISTANCE,        /* -|x - z|^2 / 2 */
    SVM_PRODUCT,         /* x.z */
    SVM_CENTRED_PRODUCT, /* x'.z' */
    SVM_CITY_BLOCK,      /* -sum |x - z| / 2 */
    SVM_CHI_SQUARED      /* -sum (x - z)^2 / (x + z) / 2 */
} svm_metric;

/* Kernel values held in a matrix: K(row, column) = values[row * row_stride + column * ...]. */
typedef struct {
    svm_precision precision;
    const void *values;
    int64_t row_stride, column_stride;
} svm_table;

/* Kernel values from a function, which runs on the calling thread. It writes K(rows[i], columns[j])
 * to out[j * n_rows + i], and returns false to cancel. */
typedef struct {
    bool (*evaluate)(void *context, const int32_t *rows, int32_t n_rows, const int32_t *columns,
                     int32_t n_columns, double *out);
    void *context;
} svm_function;

typedef struct svm_points svm_points;

/* `compress` stores only the entries that differ from the centre; CSR input requires it. The
 * matrix and the centre must outlive the points. */
svm_status svm_points_from_matrix(const svm_matrix *matrix, const double *centre, svm_metric metric,
                                  bool compress, const svm_monitor *monitor, svm_points **points);
/* `diagonal` holds K(i, i). Only the solver reads it; without the solver it may be NULL. */
svm_status svm_points_from_table(const svm_table *table, int32_t count, const double *diagonal,
                                 svm_points **points);
svm_status svm_points_from_function(const svm_function *function, int32_t count,
                                    const double *diagonal, svm_points **points);
void svm_points_free(svm_points *points);

enum { SVM_MOST_BYTES = 16384 }; /* features whose sums fit 32 bits */
/* Binary points: a wider panel outgrows the cache, and more ones could differ in 256 places. */
enum { SVM_MOST_BINARY_FEATURES = 4096, SVM_MOST_ONES = 127 };

/* If dense points are centre + step * bytes, to the rounding error of a precision up to `highest`,
 * compute kernels of that precision from the bytes. Compressed points must have the distance metric
 * and bytes of exactly 0 or 1. Call it at most once, before other use. */
svm_status svm_points_find_bytes(svm_points *points, double step, svm_precision highest,
                                 const svm_monitor *monitor);
bool svm_points_use_bytes(const svm_points *points, svm_precision precision);

/* The largest |x - centre|^2. */
double svm_points_largest_norm(const svm_points *points);

/* ---- The kernel operator ---- */

/* With s the metric: s, (gamma s + coef0)^degree, exp(2 gamma s), tanh(gamma s + coef0). Tables
 * and functions take SVM_LINEAR. */
typedef enum { SVM_LINEAR, SVM_POLYNOMIAL, SVM_RBF, SVM_SIGMOID } svm_transform;

typedef struct {
    svm_transform transform;
    double gamma, coef0;
    int32_t degree;
} svm_kernel;

/* Beyond this gamma |z - centre|^2, the RBF kernel takes a column's distances from differences. It
 * is about 1 with gamma="scale", so only outliers and narrow kernels pass. */
enum { SVM_FAR = 16 };

/* Chosen points, laid out in one precision to serve as the columns of K. */
typedef struct svm_pack svm_pack;

svm_status svm_pack_columns(const svm_points *points, const int32_t *index, int32_t count,
                            svm_precision precision, const svm_monitor *monitor, svm_pack **pack);
void svm_pack_free(svm_pack *pack);

/* A piece of K. Rows and columns may come from two sets of points that agree in kind, features,
 * centre, metric and use of bytes; the table or function is that of the rows. */
typedef struct {
    svm_kernel kernel;
    const svm_points *points;
    const int32_t *rows;
    int32_t n_rows;
    const svm_pack *columns;
} svm_piece;

/* A matrix V with a row for each column of K. If `outputs` is NULL, V is dense and column-major;
 * else it is CSR. */
typedef struct {
    int32_t n_outputs;
    const double *values;
    const int32_t *outputs;
    const int64_t *row_start;
} svm_weights;

/* out = K, column-major, in the precision of the columns. If the rows are the columns, and not a
 * function's, `symmetric` computes the upper triangle and mirrors it. */
svm_status svm_block(const svm_piece *piece, bool symmetric, const svm_monitor *monitor, void *out);

/* out = K V, row-major, without storing K. */
svm_status svm_apply(const svm_piece *piece, const svm_weights *weights, const svm_monitor *monitor,
                     double *out);

/* The same from half of the entries, if the rows are the columns, and not a function's. V is dense.
 */
svm_status svm_apply_symmetric(const svm_piece *piece, const svm_weights *weights,
                               const svm_monitor *monitor, double *out);

/* ---- The dual problem ----
 *
 *     minimise  b'Kb / 2 - target'b + epsilon |b|_1   over  low <= b <= high,
 *
 * with b summing to sum[g] in each group g. Variable i stands for the point index[i]. Bounds are
 * finite, with low <= 0 <= high. Group 0 is the first `split` variables; any others are group 1.
 *
 * Let rise(i) and fall(i) be minus the objective's right and left derivative in b(i). The KKT gap
 * is the largest, over the groups, of max rise - min fall, each over the variables that are free
 * to move that way. At the optimum it is at most zero.
 */
typedef struct {
    int32_t size, split;
    const int32_t *index;
    const double *target, *low, *high;
    double epsilon, sum[2];
    double tol;        /* the KKT gap to reach */
    bool relative_tol; /* reach tol * (multiplier[1] - multiplier[0]) / 2 instead */
    int64_t max_steps;
} svm_problem;

typedef enum {
    SVM_OPTIMAL,    /* the gap, checked in float64 over all variables, is within tol */
    SVM_STEP_LIMIT, /* max_steps were taken; the solution is feasible and can be resumed */
    SVM_STALLED     /* float64 cannot resolve a smaller gap */
} svm_outcome;

/* `beta` goes in as the starting point, which need not be feasible. If `rounding` goes in as zero
 * or more, `outputs` goes in as K beta, and no kernel values are spent on recomputing it. */
typedef struct {
    double *beta, *outputs;
    double rounding; /* |error of outputs[i]| <= rounding * sqrt(|K(i, i)|), roughly */
    double multiplier[2], gap;
    svm_outcome outcome;
    int64_t steps, entries;  /* SMO steps taken and kernel values computed */
    double seconds_in_apply; /* reported only; no decision depends on time */
} svm_solution;

/* Cached kernel values that one solve leaves to the next, which uses them if its variables have the
 * same points. All its solves must have one kernel and data set, and run one at a time. */
typedef struct svm_kept_cache svm_kept_cache;
svm_kept_cache *svm_kept_cache_new(void); /* NULL if out of memory */
void svm_kept_cache_free(svm_kept_cache *kept_cache);

typedef struct {
    size_t cache_bytes; /* for the whole batch */
    bool shrinking;
    svm_kept_cache *kept_cache; /* may be NULL; only a batch of one problem uses it */
} svm_settings;

/* Solve a batch of problems over the same points. Results do not depend on the thread count. */
svm_status svm_solve(const svm_points *points, const svm_kernel *kernel,
                     const svm_settings *settings, const svm_problem *problems, int32_t n_problems,
                     const svm_monitor *monitor, svm_solution *solutions);

#endif
