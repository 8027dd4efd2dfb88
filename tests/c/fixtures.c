#include "fixtures.h"

char current_case[160];

void fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: %s is false on %s: %s\n", file, line, condition, svm_instruction_set(),
            current_case);
    _Exit(EXIT_FAILURE);
}

void on_each_instruction_set(void (*test)(void))
{
    const char *names[] = {"baseline", "avx2", "avx512"};
    CHECK(svm_choose_instruction_set("baseline"));
    for (int k = 0; k < COUNT(names); k++)
        if (svm_choose_instruction_set(names[k])) test();
}

double draw(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(*state >> 40) / (1 << 23) - 1; /* 24 bits, so float32 holds it exactly */
}

double reference_kernel(const data *d, int32_t row, int32_t column)
{
    const double *x = d->X + (int64_t)row * d->n_features, *z = d->X + (int64_t)column * d->n_features;
    double product = 0, distance = 0;
    for (int32_t k = 0; k < d->n_features; k++) {
        product += x[k] * z[k];
        double gap = fabs(x[k] - z[k]);
        if (d->metric == SVM_CITY_BLOCK) distance += gap;
        else if (gap > 0) distance += gap * gap / (d->metric == SVM_CHI_SQUARED ? x[k] + z[k] : 1);
    }
    double inner = d->formula.gamma * product + d->formula.coef0;
    switch (d->formula.transform) {
    case SVM_POLYNOMIAL: return pow(inner, d->formula.degree);
    case SVM_RBF: return exp(-d->formula.gamma * distance);
    case SVM_SIGMOID: return tanh(inner);
    default: return product;
    }
}

static bool evaluate(void *context, const int32_t *rows, int32_t n_rows, const int32_t *columns,
                     int32_t n_columns, double *out)
{
    const data *d = context;
    for (int32_t j = 0; j < n_columns; j++)
        for (int32_t i = 0; i < n_rows; i++) *out++ = d->table[(int64_t)rows[i] * d->n_rows + columns[j]];
    return true;
}

static void store_sparse(data *d)
{
    int64_t size = (int64_t)d->n_rows * d->n_features, count = 0;
    for (int64_t e = 0; e < size; e++) count += d->X[e] != 0;
    d->stored = NEW(double, count + 1), d->features = NEW(int32_t, count + 1);
    d->row_start = NEW(int64_t, d->n_rows + 1);
    for (int64_t e = count = 0; e < size; e++) {
        if (d->X[e] != 0) d->stored[count] = d->X[e], d->features[count++] = (int32_t)(e % d->n_features);
        d->row_start[e / d->n_features + 1] = count;
    }
}

static void store_table(data *d)
{
    int32_t n = d->n_rows;
    d->table = NEW(double, (int64_t)n * n), d->diagonal = NEW(double, n);
    for (int32_t i = 0; i < n; i++) {
        for (int32_t j = 0; j < n; j++) d->table[(int64_t)i * n + j] = reference_kernel(d, i, j);
        d->diagonal[i] = d->table[(int64_t)i * n + i];
    }
    d->kernel = (svm_kernel){SVM_LINEAR, 1, 0, 1};
}

static bool is_compressed(storage storage)
{
    return storage == BINARY || storage == COMPRESSED || storage == CSR;
}

data *data_new(storage storage, int32_t n_rows, int32_t n_features, svm_transform transform)
{
    data *d = NEW(data, 1);
    int64_t size = (int64_t)n_rows * n_features;
    double density = is_compressed(storage) ? fmin(0.6, 20.0 / n_features) : 1;
    *d = (data){.n_rows = n_rows, .n_features = n_features, .storage = storage};
    d->kernel = d->formula = (svm_kernel){transform, 1.5 / (density * n_features), 0.5, 3};
    d->metric = transform == SVM_RBF ? SVM_DISTANCE : SVM_PRODUCT;
    d->X = NEW(double, size), d->single = NEW(float, size);
    d->centre = NEW(double, n_features), d->all_rows = NEW(int32_t, n_rows);
    d->centre[0] = storage == BYTES || storage == BINARY ? 0 : 0.25;
    uint64_t state = (uint64_t)size;
    for (int64_t e = 0; e < size; e++) {
        if (e / n_features % 16 == 15) d->X[e] = d->X[e - n_features];
        else if (fabs(draw(&state)) <= density) d->X[e] = draw(&state);
        if (storage == BYTES) d->X[e] = floor(fabs(d->X[e]) * 255.9) / 256;
        if (storage == BINARY) d->X[e] = d->X[e] != 0 ? 0.5 : 0;
        d->single[e] = (float)d->X[e];
    }
    for (int32_t i = 0; i < n_rows; i++) d->all_rows[i] = i;
    if (storage == CSR) store_sparse(d);
    if (storage == TABLE || storage == FUNCTION) store_table(d);
    CHECK(data_make_points(d, NULL) == SVM_OK);
    return d;
}

svm_status data_make_points(data *d, const svm_monitor *monitor)
{
    svm_points_free(d->points);
    d->points = NULL;
    if (d->storage == TABLE)
        return svm_points_from_table(&(svm_table){SVM_FLOAT64, d->table, 1, d->n_rows}, d->n_rows,
                                     d->diagonal, &d->points);
    if (d->storage == FUNCTION)
        return svm_points_from_function(&(svm_function){evaluate, d}, d->n_rows, d->diagonal, &d->points);
    svm_matrix matrix = {d->n_rows, d->n_features, SVM_FLOAT64, d->X, d->features, d->row_start};
    if (d->storage == CSR) matrix.values = d->stored;
    if (d->storage == DENSE_FLOAT32) matrix.precision = SVM_FLOAT32, matrix.values = d->single;
    bool compress = is_compressed(d->storage);
    svm_status status = svm_points_from_matrix(&matrix, d->centre, d->metric, compress, monitor, &d->points);
    bool binary = d->storage == BINARY && d->metric == SVM_DISTANCE;
    if (status != SVM_OK || !(binary || d->storage == BYTES)) return status;
    status = svm_points_find_bytes(d->points, binary ? 0.5 : 1.0 / 256, SVM_FLOAT64, monitor);
    CHECK(status != SVM_OK || svm_points_use_bytes(d->points, SVM_FLOAT64));
    return status;
}

void data_free(data *d)
{
    svm_points_free(d->points);
    void *arrays[] = {d->X,      d->centre,   d->table,    d->diagonal,  d->stored,
                      d->single, d->features, d->all_rows, d->row_start, d};
    for (int k = 0; k < COUNT(arrays); k++) free(arrays[k]);
}

instance instance_new(const data *d, task task, int32_t n_rows, double tol)
{
    int32_t size = task == NU_REGRESSION ? 2 * n_rows : n_rows, *index = NEW(int32_t, size);
    double *target = NEW(double, size), *low = NEW(double, size), *high = NEW(double, size), total = 0;
    for (int32_t i = 0; i < size; i++) {
        int32_t row = index[i] = i % n_rows;
        uint64_t state = (uint64_t)row * 7919;
        double y = 2 * d->X[(int64_t)row * d->n_features] + draw(&state) / 2, bound = (row + 1) % 7 / 4.0;
        bool positive = task == CLASSIFICATION ? y > 0 : i < n_rows;
        target[i] = task == CLASSIFICATION ? (positive ? 1 : -1) : task == ONE_CLASS ? 0 : y;
        low[i] = task == REGRESSION || !positive ? -bound : 0;
        high[i] = positive ? bound : 0;
        total += high[i];
    }
    svm_problem problem = {size, n_rows, index, target, low, high, .tol = tol, .max_steps = 10000000};
    problem.epsilon = task == REGRESSION ? 0.1 : 0;
    problem.sum[0] = task == ONE_CLASS || task == NU_REGRESSION ? total / 4 : 0;
    problem.sum[1] = task == NU_REGRESSION ? -total / 4 : 0;
    return (instance){problem, {NEW(double, size), NEW(double, size), .rounding = -1}};
}

void instance_free(instance *i)
{
    const void *arrays[] = {i->problem.index, i->problem.target, i->problem.low,
                            i->problem.high,  i->solution.beta,  i->solution.outputs};
    for (int k = 0; k < COUNT(arrays); k++) free((void *)arrays[k]);
}

svm_status instance_solve(const data *d, instance *i, size_t cache_bytes, const svm_monitor *monitor)
{
    svm_settings settings = {.cache_bytes = cache_bytes, .shrinking = true};
    return svm_solve(d->points, &d->kernel, &settings, &i->problem, 1, monitor, &i->solution);
}

double reference_gap(const data *d, const instance *instance)
{
    const svm_problem *p = &instance->problem;
    const double *beta = instance->solution.beta;
    double sum[2] = {0, 0}, rise[2] = {-INFINITY, -INFINITY}, fall[2] = {INFINITY, INFINITY};
    for (int32_t i = 0; i < p->size; i++) {
        CHECK(p->low[i] <= beta[i] && beta[i] <= p->high[i]);
        double residual = p->target[i];
        for (int32_t j = 0; j < p->size; j++)
            if (beta[j] != 0) residual -= reference_kernel(d, p->index[i], p->index[j]) * beta[j];
        int g = i >= p->split;
        sum[g] += beta[i];
        if (beta[i] < p->high[i]) rise[g] = fmax(rise[g], residual - (beta[i] >= 0 ? 1 : -1) * p->epsilon);
        if (beta[i] > p->low[i]) fall[g] = fmin(fall[g], residual - (beta[i] > 0 ? 1 : -1) * p->epsilon);
    }
    CHECK(fabs(sum[0] - p->sum[0]) < 1e-9 && fabs(sum[1] - p->sum[1]) < 1e-9);
    return fmax(0, fmax(rise[0] - fall[0], rise[1] - fall[1]));
}

bool same_bits(const instance *a, const instance *b)
{
    return memcmp(a->solution.beta, b->solution.beta, a->problem.size * sizeof(double)) == 0 &&
           a->solution.multiplier[0] == b->solution.multiplier[0] && a->solution.steps == b->solution.steps;
}
