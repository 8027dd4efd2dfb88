/* Fail each allocation in turn. A call must then report it, or do without and still be right; the
 * address sanitizer adds that nothing leaks. The linker sends the core's allocations here. */
#include <errno.h>
#include <stdatomic.h>

#include "fixtures.h"
#include "neighbors/tree.h"

enum { CACHE_BYTES = 1 << 20, N_QUERIES = 70 };

static atomic_long until_failure = -1;

int __real_posix_memalign(void **memory, size_t alignment, size_t bytes);

int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes)
{
    return atomic_fetch_sub(&until_failure, 1) == 0 ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);
}

/* From the data to predictions, as an estimator goes. */
static svm_status fit_and_predict(data *d, instance *i, double *values)
{
    svm_pack *pack = NULL;
    double *all = NEW(double, d->n_rows);
    svm_status status = data_make_points(d, NULL);
    if (status == SVM_OK) status = instance_solve(d, i, CACHE_BYTES, NULL);
    if (status == SVM_OK) status = svm_pack_columns(d->points, d->all_rows, d->n_rows, SVM_FLOAT64, NULL, &pack);
    if (status == SVM_OK) {
        svm_piece piece = {d->kernel, d->points, d->all_rows, N_QUERIES, pack};
        svm_weights beta = {1, i->solution.beta, NULL, NULL};
        status = svm_apply(&piece, &beta, NULL, values);
        piece.n_rows = d->n_rows;
        if (status == SVM_OK) status = svm_apply_symmetric(&piece, &beta, NULL, all);
        for (int k = 0; status == SVM_OK && k < N_QUERIES; k++) CHECK(fabs(all[k] - values[k]) < 1e-8);
    }
    free(all);
    svm_pack_free(pack);
    return status;
}

static void fail_each_allocation(data *d)
{
    int32_t n_rows = d->n_rows;
    double expected[N_QUERIES], found[N_QUERIES];
    instance i = instance_new(d, CLASSIFICATION, n_rows, 1e-3);
    CHECK(fit_and_predict(d, &i, expected) == SVM_OK);
    long n_reported = 0;
    for (long victim = 0, left = -1; left < 0; victim++) {
        NAME_CASE("storage %d, transform %d, allocation %ld", d->storage, d->formula.transform, victim);
        instance_free(&i);
        i = instance_new(d, CLASSIFICATION, n_rows, 1e-3);
        until_failure = victim;
        svm_status status = fit_and_predict(d, &i, found);
        left = atomic_exchange(&until_failure, -1);
        n_reported += status == SVM_OUT_OF_MEMORY;
        CHECK(status == SVM_OK || (status == SVM_OUT_OF_MEMORY && left < 0));
        for (int k = 0; status == SVM_OK && k < N_QUERIES; k++) CHECK(fabs(found[k] - expected[k]) < 0.02);
    }
    CHECK(n_reported > 5);
    instance_free(&i);
    data_free(d);
}

/* Each row is its own nearest neighbour. */
static void fail_each_allocation_of_a_tree(int32_t k)
{
    enum { N_ROWS = 20001, N_FEATURES = 3 };
    double *values = NEW(double, N_ROWS * N_FEATURES), *squared = NEW(double, N_QUERIES * k);
    int32_t *rows = NEW(int32_t, N_QUERIES * k);
    uint64_t state = 1;
    for (int e = 0; e < N_ROWS * N_FEATURES; e++) values[e] = draw(&state);
    svm_matrix all = {N_ROWS, N_FEATURES, SVM_FLOAT64, values, NULL, NULL}, queries = all;
    queries.n_rows = N_QUERIES;
    for (long victim = 0, left = -1; left < 0; victim++) {
        NAME_CASE("tree, k %d, allocation %ld", k, victim);
        until_failure = victim;
        svm_tree *tree;
        svm_status status = svm_tree_build(&all, NULL, &tree);
        if (status == SVM_OK) status = svm_tree_search(tree, &queries, k, NULL, squared, rows);
        left = atomic_exchange(&until_failure, -1);
        CHECK(status == (left < 0 ? SVM_OUT_OF_MEMORY : SVM_OK));
        for (int i = 0; status == SVM_OK && i < N_QUERIES; i++) CHECK(rows[i * k] == i && squared[i * k] == 0);
        svm_tree_free(tree);
    }
    free(values), free(squared), free(rows);
}

int main(void)
{
    for (int threads = 1; threads <= 3; threads += 2) {
        svm_set_threads(threads);
        fail_each_allocation_of_a_tree(48);
        fail_each_allocation_of_a_tree(49);
        fail_each_allocation(data_new(DENSE, 1100, 4, SVM_RBF));
        fail_each_allocation(data_new(DENSE, 300, 70, SVM_LINEAR));
        fail_each_allocation(data_new(DENSE, 300, 200, SVM_RBF));
        data *narrow = data_new(DENSE, 400, 4, SVM_RBF);
        narrow->kernel.gamma = 500;
        fail_each_allocation(narrow);
        for (storage storage = DENSE_FLOAT32; storage < N_STORAGES; storage++)
            fail_each_allocation(data_new(storage, 200, 70, SVM_RBF));
    }
}
