/* Seeded data in every storage, plain reference kernels, dual problems and their check. */
#ifndef SVM_TEST_FIXTURES_H
#define SVM_TEST_FIXTURES_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "svmcore.h"

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
/* Zeroed, and exactly this long, so that the sanitizer sees a step past the end. */
#define NEW(type, count) ((type *)calloc((size_t)(count), sizeof(type)))

/* Names the case at hand in the message of a failed check. */
extern char current_case[160];
#define NAME_CASE(...) snprintf(current_case, sizeof current_case, __VA_ARGS__)

_Noreturn void fail(const char *file, int line, const char *condition);
void on_each_instruction_set(void (*test)(void));
/* Uniform on [-1, 1). */
double draw(uint64_t *state);

typedef enum { DENSE, DENSE_FLOAT32, BYTES, BINARY, COMPRESSED, CSR, TABLE, FUNCTION, N_STORAGES } storage;

typedef struct {
    int32_t n_rows, n_features;
    storage storage;
    svm_kernel kernel; /* as the core takes it: linear for a table or function */
    svm_kernel formula;
    svm_metric metric;
    double *X, *centre, *table, *diagonal, *stored;
    float *single;
    int32_t *features, *all_rows;
    int64_t *row_start;
    svm_points *points;
} data;

/* Every 16th row repeats the one before it. */
data *data_new(storage storage, int32_t n_rows, int32_t n_features, svm_transform transform);
svm_status data_make_points(data *d, const svm_monitor *monitor);
void data_free(data *d);
double reference_kernel(const data *d, int32_t row, int32_t column);

typedef enum { CLASSIFICATION, REGRESSION, ONE_CLASS, NU_REGRESSION, N_TASKS } task;

typedef struct {
    svm_problem problem;
    svm_solution solution;
} instance;

/* A problem over the first `n_rows` rows, with uneven and some zero weights, started from zero. */
instance instance_new(const data *d, task task, int32_t n_rows, double tol);
void instance_free(instance *i);
svm_status instance_solve(const data *d, instance *i, size_t cache_bytes, const svm_monitor *monitor);
/* Checks the bounds and sums, and returns the KKT gap from the reference kernel. */
double reference_gap(const data *d, const instance *i);
bool same_bits(const instance *a, const instance *b);

#endif
