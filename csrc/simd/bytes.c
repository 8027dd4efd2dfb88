#include "simd/bytes.h"

#include "simd/register_tile.h"

enum {
    WORDS = VECTOR_BYTES / sizeof(uint32_t),
    WORD_STRIP = STRIP * WORDS < PANEL ? STRIP : PANEL / WORDS,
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

INLINE void metric_group(int group, const uint32_t *lines, const uint32_t *columns, int64_t depth,
                         real scale, real *tile)
{
    typedef int32_t integers __attribute__((vector_size(VECTOR_BYTES)));
    typedef real reals __attribute__((vector_size(WORDS * sizeof(real)), aligned(sizeof(real))));
    vec_words sums[GROUP][WORD_STRIP];
    UNROLL for (int c = 0; c < group; c++)
        UNROLL for (int v = 0; v < WORD_STRIP; v++) sums[c][v] = (vec_words){0};
    for (int64_t k = SVM_FIRST_BYTES; k < depth; k++) {
        vec_words x[WORD_STRIP];
        UNROLL for (int v = 0; v < WORD_STRIP; v++)
            x[v] = load_words(lines + k * PANEL + v * WORDS);
        UNROLL for (int c = 0; c < group; c++)
            UNROLL for (int v = 0; v < WORD_STRIP; v++)
                sums[c][v] =
                    multiply_add_bytes(x[v], columns[c * depth + k] + (vec_words){0}, sums[c][v]);
    }
    UNROLL for (int c = 0; c < group; c++) {
        UNROLL for (int v = 0; v < WORD_STRIP; v++) {
            vec_words total = 2 * sums[c][v] + columns[c * depth + SVM_COLUMN_TERM] +
                              load_words(lines + SVM_ROW_TERM * PANEL + v * WORDS);
            *(reals *)(tile + c * PANEL + v * WORDS) =
                __builtin_convertvector((integers)total, reals) * scale;
        }
    }
}

static void byte_metric(const svm_panel *panel, const svm_columns *columns, double scale,
                        void *tile)
{
    int64_t depth = panel->depth;
    for (int32_t lane = 0; lane < panel->lanes; lane += WORD_STRIP * WORDS) {
        const uint32_t *lines = (const uint32_t *)panel->lines + lane, *values = columns->values;
        real *to = (real *)tile + lane;
        int32_t c = 0;
        for (; c + GROUP <= columns->count; c += GROUP)
            metric_group(GROUP, lines, values + c * depth, depth, (real)scale, to + c * PANEL);
        for (; c < columns->count; c++)
            metric_group(1, lines, values + c * depth, depth, (real)scale, to + c * PANEL);
    }
}

const svm_byte_kernels SVM_NAME(svm_bytes) = {.round = round_to_bytes, .metric = byte_metric};
