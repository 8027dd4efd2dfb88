/* The same bits for any threads and any company, and cancellation from the calling thread. */
#include <pthread.h>
#include <stdatomic.h>

#include "fixtures.h"

enum { N_ROWS = 1100, N_PROBLEMS = 5, N_CALLERS = 3, CACHE_BYTES = 8 << 20 };

typedef struct {
    const data *data;
    instance instances[N_PROBLEMS];
} batch;

static void *solve_batch(void *argument)
{
    batch *b = argument;
    svm_problem problems[N_PROBLEMS];
    svm_solution solutions[N_PROBLEMS];
    for (int k = 0; k < N_PROBLEMS; k++) {
        b->instances[k] = instance_new(b->data, (task)(k % N_TASKS), N_ROWS >> k, 1e-3);
        problems[k] = b->instances[k].problem, solutions[k] = b->instances[k].solution;
    }
    svm_settings settings = {.cache_bytes = CACHE_BYTES, .shrinking = true};
    CHECK(svm_solve(b->data->points, &b->data->kernel, &settings, problems, N_PROBLEMS, NULL, solutions) == SVM_OK);
    for (int k = 0; k < N_PROBLEMS; k++) {
        b->instances[k].solution = solutions[k];
        CHECK(solutions[k].outcome == SVM_OPTIMAL);
    }
    return NULL;
}

static void compare_and_free(batch *found, const batch *expected)
{
    for (int k = 0; k < N_PROBLEMS; k++) {
        CHECK(same_bits(&found->instances[k], &expected->instances[k]));
        instance_free(&found->instances[k]);
    }
}

static void check_same_bits(storage storage, int32_t n_features)
{
    NAME_CASE("storage %d, %d features", storage, n_features);
    data *d = data_new(storage, N_ROWS, n_features, SVM_RBF);
    batch alone = {.data = d}, others[N_CALLERS];
    svm_set_threads(1);
    solve_batch(&alone);
    svm_set_threads(N_CALLERS + 2);
    pthread_t callers[N_CALLERS];
    for (int k = 0; k < N_CALLERS; k++) {
        others[k] = (batch){.data = d};
        CHECK(pthread_create(&callers[k], NULL, solve_batch, &others[k]) == 0);
    }
    for (int k = 0; k < N_CALLERS; k++) {
        CHECK(pthread_join(callers[k], NULL) == 0);
        compare_and_free(&others[k], &alone);
    }
    for (int k = 0; k < N_PROBLEMS; k++) instance_free(&alone.instances[k]);
    data_free(d);
}

static void test_same_bits(void)
{
    check_same_bits(DENSE, 5);
    check_same_bits(DENSE, 64);
    check_same_bits(CSR, 300);
}

typedef struct {
    pthread_t caller;
    atomic_int calls;
} witness;

static bool cancel(void *context, const svm_progress *progress)
{
    witness *w = context;
    CHECK(pthread_equal(pthread_self(), w->caller) && progress->finished == 0);
    w->calls++;
    return true;
}

static bool refuse(void *context, const int32_t *rows, int32_t n_rows, const int32_t *columns,
                   int32_t n_columns, double *out)
{
    (void)rows, (void)n_rows, (void)columns, (void)n_columns, (void)out;
    return !cancel(context, &(svm_progress){0});
}

static void test_cancelling(void)
{
    NAME_CASE("cancelling");
    enum { MANY = 200000 }; /* many seconds of work */
    svm_set_threads(3);
    data *d = data_new(DENSE, MANY, 8, SVM_RBF);
    witness w = {.caller = pthread_self()};
    svm_monitor monitor = {cancel, &w};
    instance i = instance_new(d, REGRESSION, MANY, 1e-9);
    CHECK(instance_solve(d, &i, CACHE_BYTES, &monitor) == SVM_CANCELLED && w.calls == 1);

    svm_pack *pack;
    CHECK(svm_pack_columns(d->points, d->all_rows, MANY, SVM_FLOAT64, NULL, &pack) == SVM_OK);
    svm_piece piece = {d->kernel, d->points, d->all_rows, MANY, pack};
    svm_weights weights = {1, i.problem.target, NULL, NULL};
    CHECK(svm_apply(&piece, &weights, &monitor, i.solution.outputs) == SVM_CANCELLED && w.calls == 2);
    svm_pack_free(pack);

    svm_points_free(d->points);
    d->kernel.transform = SVM_LINEAR;
    CHECK(svm_points_from_function(&(svm_function){refuse, &w}, MANY, i.problem.high, &d->points) == SVM_OK);
    CHECK(instance_solve(d, &i, CACHE_BYTES, NULL) == SVM_CANCELLED && w.calls == 3);
    instance_free(&i);
    data_free(d);
}

int main(void)
{
    test_cancelling();
    on_each_instruction_set(test_same_bits);
}
