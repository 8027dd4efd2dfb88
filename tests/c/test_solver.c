/* The solver's outcomes against the KKT gap from the plain kernel. */
#include "fixtures.h"

enum { AMPLE_CACHE = 64 << 20 };

static void check_optimal(const data *d, const instance *i)
{
    double gap = reference_gap(d, i);
    CHECK(i->solution.outcome == SVM_OPTIMAL);
    CHECK(gap <= i->problem.tol + 1e-12);
    CHECK(fabs(gap - i->solution.gap) <= 1e-11);
}

static void solve_and_check(const data *d, task task, int32_t n_rows, double tol, size_t cache_bytes)
{
    NAME_CASE("storage %d, transform %d, task %d, %d rows, tol %g, cache %zu", d->storage,
              d->formula.transform, task, n_rows, tol, cache_bytes);
    instance i = instance_new(d, task, n_rows, tol);
    CHECK(instance_solve(d, &i, cache_bytes, NULL) == SVM_OK);
    check_optimal(d, &i);
    instance_free(&i);
}

static void test_each_task_storage_and_size(void)
{
    const int32_t sizes[] = {1, 2, 17, 64, 129, 200};
    for (storage storage = 0; storage < N_STORAGES; storage++) {
        for (task task = 0; task < N_TASKS; task++) {
            data *d = data_new(storage, 200, 6, (svm_transform)((storage + task) % 4));
            for (int k = 0; k < COUNT(sizes); k++)
                solve_and_check(d, task, sizes[k], k % 2 ? 1e-3 : 1e-9, AMPLE_CACHE);
            data_free(d);
        }
    }
}

static void test_growing_subsets_and_shrinking(void)
{
    data *d = data_new(DENSE, 2200, 3, SVM_RBF);
    solve_and_check(d, CLASSIFICATION, 2200, 1e-3, AMPLE_CACHE);
    solve_and_check(d, REGRESSION, 1100, 1e-7, AMPLE_CACHE);
    solve_and_check(d, NU_REGRESSION, 600, 1e-3, AMPLE_CACHE);
    data_free(d);
}

/* From no column at all, through constant eviction, to the whole matrix. */
static void test_cache_sizes(void)
{
    const size_t sizes[] = {0, 5000, 200000, AMPLE_CACHE};
    const storage costly[] = {DENSE, CSR, FUNCTION};
    for (int s = 0; s < COUNT(costly); s++) {
        data *d = data_new(costly[s], 560, costly[s] == FUNCTION ? 5 : 70, SVM_RBF);
        for (int k = 0; k < COUNT(sizes); k++) solve_and_check(d, (task)((s + k) % 3), 560, 1e-5, sizes[k]);
        data_free(d);
    }
}

/* The gap is known to within what the graph leaves out. */
static void test_narrow_kernels(void)
{
    for (storage storage = 0; storage < TABLE; storage++) {
        data *d = data_new(storage, 450, 70, SVM_RBF);
        d->kernel.gamma = d->formula.gamma *= storage == BYTES || storage == BINARY ? 150 : 50;
        task task = storage % N_TASKS;
        NAME_CASE("narrow kernel, storage %d, task %d", storage, task);
        instance i = instance_new(d, task, 450, 1e-5);
        CHECK(instance_solve(d, &i, AMPLE_CACHE, NULL) == SVM_OK);
        CHECK(i.solution.outcome == SVM_OPTIMAL && i.solution.gap <= 1e-5);
        CHECK(fabs(reference_gap(d, &i) - i.solution.gap) <= 1e-7);
        CHECK(i.solution.entries < 450 * 450);
        instance_free(&i);
        data_free(d);
    }
}

static void test_stopping_and_resuming(void)
{
    data *d = data_new(DENSE, 300, 6, SVM_RBF);
    for (task task = 0; task < N_TASKS; task++) {
        NAME_CASE("resuming task %d", task);
        instance i = instance_new(d, task, 300, 1e-6);
        for (int32_t k = 0; k < i.problem.size; k++) i.solution.beta[k] = k % 5 - 2; /* not feasible */
        i.problem.max_steps = 20;
        CHECK(instance_solve(d, &i, AMPLE_CACHE, NULL) == SVM_OK);
        CHECK(i.solution.outcome == SVM_STEP_LIMIT && i.solution.steps == 20);
        CHECK(fabs(reference_gap(d, &i) - i.solution.gap) <= 1e-11);
        i.problem.max_steps = 10000000;
        CHECK(instance_solve(d, &i, AMPLE_CACHE, NULL) == SVM_OK);
        check_optimal(d, &i);
        instance_free(&i);
    }
    data_free(d);
}

static void test_limits_of_float64(void)
{
    NAME_CASE("the limits of float64");
    data *d = data_new(DENSE, 200, 6, SVM_POLYNOMIAL);
    instance i = instance_new(d, CLASSIFICATION, 200, 1e-30);
    CHECK(instance_solve(d, &i, AMPLE_CACHE, NULL) == SVM_OK);
    CHECK(i.solution.outcome == SVM_STALLED && reference_gap(d, &i) < 1e-10);
    d->kernel.gamma = 1e200;
    CHECK(instance_solve(d, &i, AMPLE_CACHE, NULL) == SVM_OVERFLOW);
    instance_free(&i);
    data_free(d);
}

int main(void)
{
    svm_set_threads(2);
    on_each_instruction_set(test_each_task_storage_and_size);
    on_each_instruction_set(test_growing_subsets_and_shrinking);
    on_each_instruction_set(test_cache_sizes);
    on_each_instruction_set(test_narrow_kernels);
    on_each_instruction_set(test_stopping_and_resuming);
    on_each_instruction_set(test_limits_of_float64);
}
