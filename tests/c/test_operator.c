/* Blocks of K and products with K against the plain kernel, at sizes around the tile's. */
#include "fixtures.h"
#include "kernel/chord.h"

enum { N_POINTS = 140, N_OUTPUTS = 3 };

static void check_block(const data *d, const svm_piece *piece, const int32_t *columns, int32_t n_columns,
                        svm_precision precision, double error)
{
    int64_t size = (int64_t)piece->n_rows * n_columns;
    void *block = precision == SVM_FLOAT32 ? (void *)NEW(float, size) : NEW(double, size);
    CHECK(svm_block(piece, false, NULL, block) == SVM_OK);
    for (int64_t e = 0; e < size; e++) {
        double found = precision == SVM_FLOAT32 ? ((float *)block)[e] : ((double *)block)[e];
        double expected = reference_kernel(d, piece->rows[e % piece->n_rows], columns[e / piece->n_rows]);
        CHECK(fabs(found - expected) <= error * (1 + fabs(expected)));
    }
    free(block);
}

/* V has one entry in each row, and goes in both dense and as CSR. */
static void check_apply(const data *d, const svm_piece *piece, const int32_t *columns, int32_t n_columns,
                        double error)
{
    double *V = NEW(double, n_columns * N_OUTPUTS), *stored = NEW(double, n_columns);
    double *expected = NEW(double, piece->n_rows * N_OUTPUTS), *found = NEW(double, piece->n_rows * N_OUTPUTS);
    int32_t *outputs = NEW(int32_t, n_columns);
    int64_t *start = NEW(int64_t, n_columns + 1);
    uint64_t state = 1;
    for (int32_t j = 0; j < n_columns; j++) {
        outputs[j] = j / 5 % N_OUTPUTS, start[j + 1] = j + 1;
        V[outputs[j] * n_columns + j] = stored[j] = draw(&state);
        for (int32_t i = 0; i < piece->n_rows; i++)
            expected[i * N_OUTPUTS + outputs[j]] += reference_kernel(d, piece->rows[i], columns[j]) * stored[j];
    }
    svm_weights layouts[] = {{N_OUTPUTS, V, NULL, NULL}, {N_OUTPUTS, stored, outputs, start}};
    for (int k = 0; k < COUNT(layouts); k++) {
        for (int32_t e = 0; e < piece->n_rows * N_OUTPUTS; e++) found[e] = NAN;
        CHECK(svm_apply(piece, &layouts[k], NULL, found) == SVM_OK);
        for (int32_t e = 0; e < piece->n_rows * N_OUTPUTS; e++)
            CHECK(fabs(found[e] - expected[e]) <= error * (n_columns + fabs(expected[e])));
    }
    free(V), free(stored), free(expected), free(found), free(outputs), free(start);
}

static int32_t *scattered_rows(int32_t count, int32_t step)
{
    int32_t *rows = NEW(int32_t, count);
    for (int32_t k = 0; k < count; k++) rows[k] = (k + 1) * step % N_POINTS;
    return rows;
}

static void check_piece(const data *d, int32_t n_rows, int32_t n_columns, svm_precision precision)
{
    NAME_CASE("storage %d, %d features, transform %d, %d x %d, precision %d", d->storage, d->n_features,
              d->formula.transform, n_rows, n_columns, precision);
    int32_t *rows = scattered_rows(n_rows, 3), *columns = scattered_rows(n_columns, 11);
    double error = precision == SVM_FLOAT32 ? 1e-5 : 1e-13;
    svm_pack *pack;
    CHECK(svm_pack_columns(d->points, columns, n_columns, precision, NULL, &pack) == SVM_OK);
    svm_piece piece = {d->kernel, d->points, rows, n_rows, pack};
    check_block(d, &piece, columns, n_columns, precision, error);
    check_apply(d, &piece, columns, n_columns, error);
    svm_pack_free(pack);
    free(rows), free(columns);
}

static void check_symmetric(const data *d, int32_t count, svm_precision precision)
{
    NAME_CASE("storage %d, %d features, symmetric %d, precision %d", d->storage, d->n_features, count, precision);
    int32_t *rows = scattered_rows(count, 3);
    uint32_t size = count * N_OUTPUTS;
    double *V = NEW(double, size), *whole = NEW(double, size);
    double *half = NEW(double, size), error = precision == SVM_FLOAT32 ? 1e-5 : 1e-13;
    uint64_t state = 1;
    for (uint32_t e = 0; e < size; e++) V[e] = draw(&state), half[e] = NAN;
    svm_pack *pack;
    CHECK(svm_pack_columns(d->points, rows, count, precision, NULL, &pack) == SVM_OK);
    svm_piece piece = {d->kernel, d->points, rows, count, pack};
    svm_weights weights = {N_OUTPUTS, V, NULL, NULL};
    CHECK(svm_apply(&piece, &weights, NULL, whole) == SVM_OK);
    CHECK(svm_apply_symmetric(&piece, &weights, NULL, half) == SVM_OK);
    for (uint32_t e = 0; e < size; e++) CHECK(fabs(half[e] - whole[e]) <= error * count);
    svm_pack_free(pack);
    free(rows), free(V), free(whole), free(half);
}

/* One to four blocks, whole and ragged. */
static void test_symmetric_products(void)
{
    const int32_t counts[] = {1, 192, 193, 401, 700};
    for (storage storage = 0; storage <= TABLE; storage++) {
        data *d = data_new(storage, N_POINTS, storage % 2 ? 150 : 9, SVM_RBF);
        for (int s = 0; s < 2 * COUNT(counts); s++) check_symmetric(d, counts[s / 2], (svm_precision)(s % 2));
        data_free(d);
    }
}

static void test_pieces(void)
{
    const int32_t widths[] = {1, 9, 150}, shapes[][2] = {{1, 1}, {1, 130}, {15, 7}, {64, 6}, {65, 13}, {129, 67}};
    for (storage storage = 0; storage < N_STORAGES; storage++) {
        for (int k = 0; k < 4 * COUNT(widths); k++) {
            if (storage >= TABLE && k != SVM_RBF) continue;
            data *d = data_new(storage, N_POINTS, widths[k / 4], (svm_transform)(k % 4));
            for (int s = 0; s < 2 * COUNT(shapes); s++)
                check_piece(d, shapes[s / 2][0], shapes[s / 2][1], (svm_precision)(s % 2));
            data_free(d);
        }
    }
}

static void test_plain_metrics(void)
{
    for (int k = 0; k < 4; k++) {
        data *d = data_new(DENSE, N_POINTS, k / 2 ? 150 : 9, SVM_RBF);
        for (int32_t e = 0; e < N_POINTS * d->n_features; e++) d->X[e] = fmax(d->X[e], 0);
        d->centre[0] = 0, d->metric = k % 2 ? SVM_CITY_BLOCK : SVM_CHI_SQUARED;
        CHECK(data_make_points(d, NULL) == SVM_OK);
        for (int s = 0; s < 4; s++) check_piece(d, s / 2 ? 65 : 1, 67, (svm_precision)(s % 2));
        data_free(d);
    }
}

static void test_chord(void)
{
    data *d = data_new(CSR, N_POINTS, 150, SVM_RBF);
    double weights[N_POINTS], bounds[N_POINTS];
    uint64_t state = 1;
    for (int32_t j = 0; j < N_POINTS; j++) weights[j] = fabs(draw(&state));
    const int32_t counts[] = {1, N_POINTS};
    for (int k = 0; k < COUNT(counts); k++) {
        NAME_CASE("chord, %d columns", counts[k]);
        svm_run run;
        svm_run_begin(&run, NULL);
        CHECK(svm_bound_by_chord(&run, d->points, d->kernel.gamma, d->all_rows, N_POINTS, d->all_rows, weights,
                                 counts[k], bounds));
        CHECK(svm_run_end(&run) == SVM_OK);
        for (int32_t i = 0; i < N_POINTS; i++) {
            double sum = 0;
            for (int32_t j = 0; j < counts[k]; j++) sum += reference_kernel(d, i, j) * weights[j];
            CHECK(sum <= bounds[i] * (1 + 1e-12));
        }
    }
    data_free(d);
}

int main(void)
{
    svm_set_threads(2);
    on_each_instruction_set(test_pieces);
    on_each_instruction_set(test_symmetric_products);
    on_each_instruction_set(test_plain_metrics);
    test_chord();
    CHECK(!svm_choose_instruction_set("none"));
}
