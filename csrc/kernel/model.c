#include "kernel/model.h"

#include <float.h>
#include <math.h>

/* Products of two such numbers, or of their inverses, stay well inside float32's range. */
static const double FLOAT32_RANGE = 1e12;

/* Writing a value to fresh memory and reading it back takes about this long, ... */
static const double LEAST_CACHED_CYCLES = 1.9;
/* ... unless the columns are so short that those in use stay in the processor's caches. */
enum { FAST_CACHE_ROWS = 4096 };
/* Columns that cost as much as spreading wide sparse rows into a panel, or as calling Python. */
enum { COLUMNS_PER_SETUP = 256 };

double svm_entry_cycles(const svm_points *points, const svm_kernel *kernel, svm_precision precision)
{
    if (points->kind == SVM_TABLE) return 13; /* chosen rows lie apart, so most reads miss */
    if (points->kind == SVM_FUNCTION) return 50;
    double per_feature = points->metric == SVM_CHI_SQUARED  ? 1 / 2.0
                         : points->metric == SVM_CITY_BLOCK ? 1 / 12.0
                         : points->kind == SVM_DENSE        ? 1 / 32.0
                         : svm_is_wide(points)              ? 1 / 14.0
                                                            : 1 / 20.0;
    double width = precision == SVM_FLOAT32 ? 1 : 2;
    double share = !points->bytes.serve[precision] ? width
                   : svm_is_binary(points)         ? 0.25
                                                   : 1 / svm_byte_speed();
    double metric = points->depth * per_feature * share;
    return metric + width * (kernel->transform == SVM_LINEAR ? 0.2 : 0.4);
}

int32_t svm_least_columns(const svm_points *points)
{
    return svm_is_wide(points) || points->kind == SVM_FUNCTION ? COLUMNS_PER_SETUP : 0;
}

bool svm_worth_caching(const svm_points *points, const svm_kernel *kernel, int32_t n_rows)
{
    return n_rows <= FAST_CACHE_ROWS ||
           svm_entry_cycles(points, kernel, SVM_FLOAT32) >= LEAST_CACHED_CYCLES;
}

double svm_magnitude(const svm_points *points, const svm_kernel *kernel, int32_t row)
{
    if (!svm_has_features(points)) return sqrt(fabs(points->diagonal[row]));
    if (kernel->transform == SVM_RBF) return 1;
    double length = sqrt(points->norm[row]) + points->centre_length;
    if (kernel->transform == SVM_LINEAR) return length;
    double base = sqrt(kernel->gamma * length * length + fabs(kernel->coef0));
    return kernel->transform == SVM_SIGMOID ? base : pow(base, kernel->degree);
}

double svm_noise(const svm_points *points, const svm_kernel *kernel, svm_precision precision,
                 int32_t column)
{
    if (!svm_has_features(points)) return 1;
    /* Each of `depth` additions rounds a partial sum, by less than 0.6 roundoffs rms. Sums of
     * bytes are exact, and only their scaling rounds. */
    double in_metric = points->bytes.serve[precision] ? 2 : 0.6 * sqrt(points->depth);
    if (kernel->transform == SVM_POLYNOMIAL) return 1 + in_metric * kernel->degree;
    if (kernel->transform != SVM_RBF) return 1 + in_metric;
    /* A summand moves by at most three times the rounding error of either of its coordinates. */
    if (!svm_is_euclidean(points))
        return 1 + in_metric * SVM_FAR + 4 * kernel->gamma * sqrt(points->norm[column]);
    /* Rounding a far point's coordinates moves it by a roundoff times its distance. */
    double distance = kernel->gamma * points->norm[column];
    return 1 + in_metric * fmin(distance, SVM_FAR) + sqrt(distance);
}

double svm_far_term(const svm_kernel *kernel)
{
    return kernel->transform == SVM_RBF && kernel->gamma > 0 ? -SVM_FAR / (2 * kernel->gamma)
                                                             : -INFINITY;
}

double svm_harmless_metric(const svm_kernel *kernel, svm_precision precision, double term)
{
    /* With a = gamma |z|^2 > 16, a value's error is a roundoffs of it, and a e^(-3 - sqrt(a) / 2)
     * is below 1. The root of a roundoff covers the metric's own error. */
    double a = -2 * kernel->gamma * term;
    double doubt = precision == SVM_FLOAT32 ? sqrt(FLT_EPSILON) : sqrt(DBL_EPSILON);
    return -(3 + sqrt(a) / 2) / (2 * kernel->gamma) + 4 * doubt * term;
}

static bool in_range(double x) { return x < FLOAT32_RANGE && x > 1 / FLOAT32_RANGE; }

bool svm_fits_float32(const svm_points *points, const svm_kernel *kernel, double magnitude)
{
    /* A function's values cost too much to ask for again in the certificate. */
    if (!svm_has_features(points))
        return points->kind == SVM_TABLE && in_range(magnitude * magnitude);
    return in_range(magnitude * magnitude) &&
           in_range(sqrt(points->largest_norm) + points->centre_length) &&
           (kernel->transform == SVM_LINEAR || in_range(sqrt(kernel->gamma)));
}
