#include "simd/binary.h"

#include "simd/elementary.h"
#include "simd/register_tile.h"

enum { WORDS = SVM_BINARY_LINE_BYTES / sizeof(real), ROWS_PER_WORD = PANEL / WORDS };

/* No byte carries into the next, so whole words can be added. */
#if SVM_BITS == 32
typedef uint32_t word;
#else
typedef uint64_t word;
#endif
typedef word counts __attribute__((vector_size(VECTOR_BYTES), may_alias));

/* The features in which the rows of these words differ from column c. */
INLINE counts count_differences(const char *lines, int64_t depth, const svm_columns *columns,
                                int32_t c)
{
    const int64_t begin = columns->start[2 * c], end = columns->start[2 * c + 1];
    counts shared = {0};
    for (int64_t e = begin; e < end; e += SVM_BINARY_RUN)
        UNROLL for (int k = 0; k < SVM_BINARY_RUN; k++)
            shared += *(const counts *)(lines + columns->features[e + k]);
    counts own = *(const counts *)(lines + (depth + 1) * SVM_BINARY_LINE_BYTES);
    return own + (word)(end - begin) * 0x01010101 - (shared + shared);
}

/* Small whole numbers land in the low bits of the rounder. */
INLINE vec low_byte(counts v) { return (vec)((v & 0xff) | (counts)splat(ROUNDER)) - ROUNDER; }

static void store_metrics(const char *lines, int64_t depth, const svm_columns columns, real scale,
                          real *tile)
{
    for (int32_t c = 0; c < columns.count; c++, tile += PANEL) {
        counts differences = count_differences(lines, depth, &columns, c);
        UNROLL for (int b = 0; b < ROWS_PER_WORD; b++)
            store(tile + b * WORDS, low_byte(differences >> 8 * b) * -scale);
    }
}

/* 2^(rate k) for the byte k, as the product of a power for each of its halves. */
typedef struct {
    real rate, low[16], high[16];
} powers;

INLINE powers powers_of(real rate)
{
    powers table = {.rate = rate};
#ifdef HAS_LOOK_UP
    static const real digits[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    UNROLL for (int k = 0; k < 16; k += LANES) {
        store(table.low + k, vector_exp2(load(digits + k) * rate));
        store(table.high + k, vector_exp2(load(digits + k) * 16 * rate));
    }
#endif
    return table;
}

INLINE vec power_of_low_byte(const powers *table, counts v)
{
#ifdef HAS_LOOK_UP
    return look_up(table->low, (vec_whole)v) * look_up(table->high, (vec_whole)(v >> 4));
#else
    return vector_exp2(low_byte(v) * table->rate);
#endif
}

static void add_values(const char *lines, int64_t depth, const svm_columns columns, real rate,
                       const real *weights, double *sums)
{
    const powers table = powers_of(rate);
    vec totals[ROWS_PER_WORD] = {{0}};
    for (int32_t c = 0; c < columns.count; c++) {
        counts differences = count_differences(lines, depth, &columns, c);
        UNROLL for (int b = 0; b < ROWS_PER_WORD; b++)
            totals[b] = multiply_add(power_of_low_byte(&table, differences >> 8 * b),
                                     splat(weights[c]), totals[b]);
    }
    UNROLL for (int b = 0; b < ROWS_PER_WORD; b++) add_widened(sums + b * WORDS, totals[b], 1);
}

static void binary_metric(const svm_panel *panel, const svm_columns *columns, double scale,
                          const svm_destination *to)
{
    real weights[SVM_TILE_COLUMNS];
    for (int32_t c = 0; to->weights && c < columns->count; c++) weights[c] = (real)to->weights[c];
    real rate = (real)(to->gamma * scale * (-2 * LOG2_E));
    for (int32_t first = 0; first < WORDS && first < panel->lanes; first += LANES) {
        const char *lines = (const char *)panel->lines + first * sizeof(word);
        if (to->weights) add_values(lines, panel->depth, *columns, rate, weights, to->sums + first);
        else store_metrics(lines, panel->depth, *columns, (real)scale, (real *)to->tile + first);
    }
}

const svm_binary_kernels SVM_NAME(svm_binary) = {.metric = binary_metric};
