/* The vector type of this build, and the few operations that C's operators do not cover.
 *
 * Everything in this folder is compiled once for each instruction set and precision; only this
 * file knows which. SVM_BITS is 32 or 64, and SVM_BUILD is the suffix of exported names.
 */
#ifndef SVM_VECTOR_H
#define SVM_VECTOR_H

#include <float.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define SVM_JOIN_(a, b) a##_##b
#define SVM_JOIN(a, b) SVM_JOIN_(a, b)
#define SVM_NAME(name) SVM_JOIN(name, SVM_BUILD)

#define INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))
/* Loops are unrolled whole once inlining has fixed their extents. Given a count, Clang 14 and 16
 * unroll before that, and the arrays that should be registers stay in memory. */
#if defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

#if SVM_BITS == 32
typedef float real;
typedef int32_t whole;
#define REAL_EPSILON FLT_EPSILON
#define REAL_MIN FLT_MIN
#define REAL_MAX FLT_MAX
#define X86_SUFFIX ps
enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };
#else
typedef double real;
typedef int64_t whole;
#define REAL_EPSILON DBL_EPSILON
#define REAL_MIN DBL_MIN
#define REAL_MAX DBL_MAX
#define X86_SUFFIX pd
enum { MANTISSA_BITS = 52, EXPONENT_BIAS = 1023 };
#endif

#if defined(__AVX512F__)
#define X86_PREFIX _mm512
enum { VECTOR_BYTES = 64, REGISTERS = 32 };
#elif defined(__AVX2__)
#define X86_PREFIX _mm256
enum { VECTOR_BYTES = 32, REGISTERS = 16 };
#elif defined(__SSE2__)
#define X86_PREFIX _mm
enum { VECTOR_BYTES = 16, REGISTERS = 16 };
#else
enum { VECTOR_BYTES = 16, REGISTERS = 32 };
#endif

#if defined(X86_PREFIX)
#include <immintrin.h>
#define X86(operation) SVM_JOIN(SVM_JOIN(X86_PREFIX, operation), X86_SUFFIX)
#elif defined(__aarch64__)
#include <arm_neon.h>
#define NEON(operation) SVM_JOIN(operation, SVM_JOIN_BITS(SVM_BITS))
#define SVM_JOIN_BITS_(bits) f##bits
#define SVM_JOIN_BITS(bits) SVM_JOIN_BITS_(bits)
#endif

enum { LANES = VECTOR_BYTES / sizeof(real) };

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef whole vec_whole __attribute__((vector_size(VECTOR_BYTES)));
typedef real quad __attribute__((vector_size(4 * sizeof(real)), aligned(sizeof(real))));

INLINE vec splat(real x) { return x - (vec){0}; }

INLINE vec load(const real *from)
{
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store(real *to, vec v) { memcpy(to, &v, sizeof v); }

/* sums[lane] += weight * v[lane], in float64. GCC would store a vector that is wider than a
 * register by way of the stack, so this goes in parts. */
INLINE void add_widened(double *restrict sums, vec v, double weight)
{
    typedef double widened __attribute__((vector_size(LANES * sizeof(double))));
    typedef double part __attribute__((vector_size(VECTOR_BYTES), aligned(8)));
    widened all = __builtin_convertvector(v, widened);
    part parts[sizeof all / VECTOR_BYTES];
    memcpy(parts, &all, sizeof all);
    UNROLL for (size_t p = 0; p < sizeof all / VECTOR_BYTES; p++)
        ((part *)sums)[p] += parts[p] * weight;
}

/* `mask` is the result of a comparison. */
INLINE vec choose(vec_whole mask, vec if_set, vec if_clear)
{
    return (vec)((mask & (vec_whole)if_set) | (~mask & (vec_whole)if_clear));
}

/* a * b + c */
INLINE vec multiply_add(vec a, vec b, vec c)
{
#if defined(X86) && defined(__FMA__)
    return X86(fmadd)(a, b, c);
#elif defined(NEON)
    return NEON(vfmaq)(c, a, b);
#else
    return a * b + c;
#endif
}

/* Both return b if b is NaN. */
INLINE vec larger(vec a, vec b)
{
#if defined(X86)
    return X86(max)(a, b);
#elif defined(NEON)
    return NEON(vmaxq)(a, b);
#else
    return choose(a > b, a, b);
#endif
}

INLINE vec smaller(vec a, vec b)
{
#if defined(X86)
    return X86(min)(a, b);
#elif defined(NEON)
    return NEON(vminq)(a, b);
#else
    return choose(a < b, a, b);
#endif
}

INLINE real largest_lane(vec v)
{
#if defined(__AVX512F__)
    return X86(reduce_max)(v);
#else
    real lanes[LANES];
    store(lanes, v);
    UNROLL for (int half = LANES / 2; half > 0; half /= 2)
        UNROLL for (int i = 0; i < half; i++)
            lanes[i] = lanes[i] > lanes[i + half] ? lanes[i] : lanes[i + half];
    return lanes[0];
#endif
}

/* Bit k is set if a[k] >= b[k]. */
INLINE unsigned bits_not_below(vec a, vec b)
{
#if defined(__AVX512F__)
    return SVM_JOIN(X86(cmp), mask)(a, b, _CMP_GE_OQ);
#elif defined(X86)
    return (unsigned)X86(movemask)((vec)(a >= b));
#else
    unsigned bits = 0;
    vec_whole not_below = a >= b;
    UNROLL for (int lane = 0; lane < LANES; lane++) bits |= (unsigned)not_below[lane] & 1u << lane;
    return bits;
#endif
}

/* Going through the narrowest vectors lets compilers add in registers. */
INLINE real sum_of_lanes(vec v)
{
    enum { PIECE_BYTES = 16 };
    typedef real piece __attribute__((vector_size(PIECE_BYTES)));
    piece pieces[VECTOR_BYTES / PIECE_BYTES];
    memcpy(pieces, &v, sizeof v);
    UNROLL for (int p = 1; p < VECTOR_BYTES / PIECE_BYTES; p++) pieces[0] += pieces[p];
    real sum = pieces[0][0];
    UNROLL for (size_t lane = 1; lane < PIECE_BYTES / sizeof(real); lane++) sum += pieces[0][lane];
    return sum;
}

/* The sums of lanes that are `distance` apart, a power of two: a's in the lower lane of each pair,
 * and b's in the upper. Unlike a general shuffle, these are cheap with AVX2. */
INLINE vec add_pairs(vec a, vec b, int distance)
{
#if defined(__clang__) /* It finds the shuffles itself, and lacks GCC's built-in. */
    vec own, other;
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        own[lane] = (lane & distance ? b : a)[lane];
        other[lane] = (lane & distance ? b : a)[lane ^ distance];
    }
    return own + other;
#else
    vec_whole own;
    UNROLL for (int lane = 0; lane < LANES; lane++)
        own[lane] = lane & distance ? lane + LANES : lane;
    return __builtin_shuffle(a, b, own) + __builtin_shuffle(a, b, own ^ distance);
#endif
}

typedef uint32_t vec_words __attribute__((vector_size(VECTOR_BYTES)));

#if defined(__AVX512VNNI__)
#define HAS_BYTE_PRODUCTS

/* In each word, c + the products of a's four unsigned bytes with b's signed ones. */
INLINE vec_words multiply_add_words(vec_words a, vec_words b, vec_words c)
{
    return (vec_words)_mm512_dpbusd_epi32((__m512i)c, (__m512i)a, (__m512i)b);
}
#else
/* In each word, c + the products of a's two signed halves with b's. */
INLINE vec_words multiply_add_words(vec_words a, vec_words b, vec_words c)
{
#if defined(X86)
    typedef long long operand __attribute__((vector_size(VECTOR_BYTES)));
    return c + (vec_words)SVM_JOIN(X86_PREFIX, madd_epi16)((operand)a, (operand)b);
#else
    UNROLL for (int shift = 0; shift < 32; shift += 16)
        c += (((a >> shift & 0xffff) ^ 0x8000) - 0x8000) *
             (((b >> shift & 0xffff) ^ 0x8000) - 0x8000);
    return c;
#endif
}
#endif

/* Adding this rounds a small number to a whole one, which lands in the low bits. */
#define ROUNDER ((real)((whole)3 << (MANTISSA_BITS - 1)))

/* Split x, which is at most a little above zero, into a whole part and a fraction in [-1/2, 1/2].
 * The whole part is in the form that times_power_of_two takes. */
INLINE vec split_fraction(vec x, vec *whole_part)
{
#if defined(__AVX512F__)
    vec fraction = X86(reduce)(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    *whole_part = x - fraction;
    return fraction;
#else
    x = larger(splat(-EXPONENT_BIAS), x); /* there the exponent field, and so the result, is 0 */
    *whole_part = x + (ROUNDER + EXPONENT_BIAS);
    return x - (*whole_part - (ROUNDER + EXPONENT_BIAS));
#endif
}

/* Sixteen numbers fill one or two registers, and one instruction looks up any of them. */
#if defined(__AVX512F__)
#define HAS_LOOK_UP

/* table[index % 16] */
INLINE vec look_up(const real table[16], vec_whole index)
{
#if SVM_BITS == 32
    return X86(permutexvar)((__m512i)index, load(table));
#else
    return X86(permutex2var)(load(table), (__m512i)index, load(table + LANES));
#endif
}
#endif

#if defined(HAS_LOOK_UP) && SVM_BITS == 64
#define HAS_TABLES

/* Split x into n + k / 16 + a fraction in [-1/32, 1/32], and look up table[k]. */
INLINE vec split_by_table(vec x, const real table[16], vec *entry, vec *whole_part)
{
    vec fraction = X86(reduce)(x, 4 << 4 | _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    *entry = look_up(table, (vec_whole)(x + ROUNDER / 16));
    *whole_part = x - fraction; /* scalef rounds this down to n */
    return fraction;
}
#endif

INLINE vec times_power_of_two(vec v, vec whole_part)
{
#if defined(__AVX512F__)
    return X86(scalef)(v, whole_part);
#else
    return v * (vec)((vec_whole)whole_part << MANTISSA_BITS);
#endif
}

#endif
