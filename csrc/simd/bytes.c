#include "simd/bytes.h"

#include "simd/register_tile.h"

enum {
    WORDS = VECTOR_BYTES / sizeof(uint32_t),
    WORD_STRIP = STRIP * WORDS < PANEL ? STRIP : PANEL / WORDS,
#ifdef HAS_BYTE_PRODUCTS
    WORD_GROUP = GROUP,
#else
    WORD_GROUP = 4, /* leaves registers for the products on their way to the sums */
#endif
};

static double round_to_bytes(const void *x, int32_t count, double step, uint8_t *bytes)
{
    typedef int32_t integers __attribute__((vector_size(LANES * sizeof(int32_t))));
    typedef uint8_t octets __attribute__((vector_size(LANES)));
    vec errors = splat(0);
    for (int32_t k = 0; k < count; k += LANES) {
        vec value = load((const real *)x + k) / (real)step;
        vec rounded = smaller(larger(value + ROUNDER - ROUNDER, splat(0)), splat(UINT8_MAX));
        errors += (value - rounded) * (value - rounded);
        octets narrow = __builtin_convertvector(__builtin_convertvector(rounded, integers), octets);
        memcpy(bytes + k, &narrow, sizeof narrow);
    }
    return sum_of_lanes(errors);
}

INLINE vec_words load_words(const uint32_t *from)
{
    vec_words words;
    memcpy(&words, from, sizeof words);
    return words;
}

typedef uint16_t vec_halves __attribute__((vector_size(VECTOR_BYTES)));
typedef enum { ALL_BYTES, LOW_BYTES, HIGH_BYTES } bytes_taken; /* of each half of a word */

INLINE void add_products(int group, bytes_taken taken, const uint32_t *lines,
                         const uint32_t *columns, int64_t stride, int64_t depth,
                         vec_words sums[WORD_GROUP][WORD_STRIP])
{
    for (int64_t k = 0; k < depth; k++) {
        vec_words x[WORD_STRIP];
        UNROLL for (int v = 0; v < WORD_STRIP; v++) {
            vec_halves both = (vec_halves)load_words(lines + k * PANEL + v * WORDS);
            x[v] = (vec_words)(taken == ALL_BYTES   ? both
                               : taken == LOW_BYTES ? both & UINT8_MAX
                                                    : both >> 8);
        }
        UNROLL for (int c = 0; c < group; c++)
            UNROLL for (int v = 0; v < WORD_STRIP; v++)
                sums[c][v] =
                    multiply_add_words(x[v], columns[c * stride + k] + (vec_words){0}, sums[c][v]);
    }
}

#ifndef HAS_BYTE_PRODUCTS
/* Widen the columns' bytes to 16 bits beforehand, and the rows' as they are loaded. This reads
 * up to a vector past a column's end, as the arena of a pack allows. */
INLINE void add_widened_products(int group, const uint32_t *lines, const uint32_t *columns,
                                 int64_t stride, int64_t depth,
                                 vec_words sums[WORD_GROUP][WORD_STRIP])
{
    enum { PART = 256 }; /* words of each column that stay in the L1 cache */
    typedef int16_t signed_halves __attribute__((vector_size(VECTOR_BYTES)));
    for (int64_t begin = 0; begin < depth; begin += PART) {
        int64_t count = depth - begin < PART ? depth - begin : PART;
        _Alignas(64) uint32_t low[WORD_GROUP * PART], high[WORD_GROUP * PART];
        for (int64_t k = 0; k < count; k += WORDS) {
            UNROLL for (int c = 0; c < group; c++) {
                vec_halves both = (vec_halves)load_words(columns + c * stride + begin + k);
                signed_halves first = (signed_halves)(both << 8) >> 8;
                signed_halves second = (signed_halves)both >> 8;
                memcpy(low + c * PART + k, &first, sizeof first);
                memcpy(high + c * PART + k, &second, sizeof second);
            }
        }
        add_products(group, LOW_BYTES, lines + begin * PANEL, low, PART, count, sums);
        add_products(group, HIGH_BYTES, lines + begin * PANEL, high, PART, count, sums);
    }
}
#endif

INLINE void metric_group(int group, const uint32_t *lines, const uint32_t *columns, int64_t depth,
                         real scale, real *tile)
{
    typedef int32_t integers __attribute__((vector_size(VECTOR_BYTES)));
    typedef real reals __attribute__((vector_size(WORDS * sizeof(real)), aligned(sizeof(real))));
    vec_words sums[WORD_GROUP][WORD_STRIP];
    UNROLL for (int c = 0; c < group; c++)
        UNROLL for (int v = 0; v < WORD_STRIP; v++) sums[c][v] = (vec_words){0};
    const uint32_t *x = lines + SVM_FIRST_BYTES * PANEL, *z = columns + SVM_FIRST_BYTES;
#ifdef HAS_BYTE_PRODUCTS
    add_products(group, ALL_BYTES, x, z, depth, depth - SVM_FIRST_BYTES, sums);
#else
    add_widened_products(group, x, z, depth, depth - SVM_FIRST_BYTES, sums);
#endif
    UNROLL for (int c = 0; c < group; c++) {
        UNROLL for (int v = 0; v < WORD_STRIP; v++) {
            vec_words total = 2 * sums[c][v] + columns[c * depth + SVM_COLUMN_TERM] +
                              load_words(lines + SVM_ROW_TERM * PANEL + v * WORDS);
            *(reals *)(tile + c * PANEL + v * WORDS) =
                __builtin_convertvector((integers)total, reals) * scale;
        }
    }
}

/* A lone row would leave all lanes but one idle. Here compilers spread its features over them. */
static void lone_row_metric(const svm_panel *panel, const svm_columns *columns, real scale,
                            real *tile)
{
    uint32_t row[SVM_FIRST_BYTES + SVM_MOST_BYTES / sizeof(uint32_t)];
    int64_t depth = panel->depth;
    for (int64_t k = 0; k < depth; k++) row[k] = ((const uint32_t *)panel->lines)[k * PANEL];
    for (int32_t c = 0; c < columns->count; c++) {
        const uint32_t *column = (const uint32_t *)columns->values + c * depth;
        const uint8_t *x = (const uint8_t *)(row + SVM_FIRST_BYTES);
        const int8_t *z = (const int8_t *)(column + SVM_FIRST_BYTES);
        int32_t sum = 0;
        for (size_t k = 0; k < (depth - SVM_FIRST_BYTES) * sizeof *row; k++) sum += x[k] * z[k];
        uint32_t total = 2 * (uint32_t)sum + column[SVM_COLUMN_TERM] + row[SVM_ROW_TERM];
        store(tile + c * PANEL, splat((real)(int32_t)total * scale));
    }
}

static void byte_metric(const svm_panel *panel, const svm_columns *columns, double scale,
                        void *tile)
{
    if (panel->lanes == 1) {
        lone_row_metric(panel, columns, (real)scale, tile);
        return;
    }
    int64_t depth = panel->depth;
    for (int32_t lane = 0; lane < panel->lanes; lane += WORD_STRIP * WORDS) {
        const uint32_t *lines = (const uint32_t *)panel->lines + lane, *values = columns->values;
        real *to = (real *)tile + lane;
        int32_t c = 0;
        for (; c + WORD_GROUP <= columns->count; c += WORD_GROUP)
            metric_group(WORD_GROUP, lines, values + c * depth, depth, (real)scale, to + c * PANEL);
        for (; c < columns->count; c++)
            metric_group(1, lines, values + c * depth, depth, (real)scale, to + c * PANEL);
    }
}

const svm_byte_kernels SVM_NAME(svm_bytes) = {.round = round_to_bytes, .metric = byte_metric};
