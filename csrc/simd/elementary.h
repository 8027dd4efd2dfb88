/* 2^x and tanh x on vectors, to about one unit in the last place. */
#ifndef SVM_ELEMENTARY_H
#define SVM_ELEMENTARY_H

#include "simd/vector.h"

#define LOG2_E 1.4426950408889634

INLINE vec polynomial(const real *coefficients, size_t count, vec r)
{
    vec sum = splat(coefficients[0]);
    UNROLL for (size_t k = 1; k < count; k++) sum = multiply_add(sum, r, splat(coefficients[k]));
    return sum;
}

/* q(r) = (2^r - 1) / r on [-1/2, 1/2]. The coefficients minimise the largest relative error of
 * 1 + r q(r), which is 9.2e-8 in float32 and 2.3e-16 in float64. */
INLINE vec exp2_slope(vec r)
{
    static const real coefficients[] = {
#if SVM_BITS == 32
        1.3264708407152094e-3f, 9.671513926006823e-3f, 5.550733805731397e-2f,
        2.402224205732537e-1f,  6.931469775556357e-1f,
#else
        7.038183678439454e-9,  1.0208323792209512e-7, 1.3215653576687206e-6, 1.5252659423067633e-5,
        1.5403529994264457e-4, 1.3333558225809333e-3, 9.618129107983146e-3,  5.550410866448175e-2,
        2.40226506959091e-1,   6.931471805599492e-1,
#endif
    };
    return polynomial(coefficients, sizeof coefficients / sizeof(real), r);
}

/* For x up to a little above zero. */
INLINE vec vector_exp2(vec x)
{
#ifdef HAS_TABLES
    /* 2^(k / 16), and q on [-1/32, 1/32] with an error of 7e-18 (Tang 1989). */
    static const real powers[16] = {
        1.0000000000000000, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916,
        1.1892071150027210, 1.2418578120734840, 1.2968395546510096, 1.3542555469368927,
        1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
        1.6817928305074290, 1.7562521603732995, 1.8340080864093424, 1.9152065613971474};
    static const real slope[6] = {1.5403804589687824e-4, 1.3333818799261489e-3,
                                  9.618129105862488e-3,  5.5504108652095784e-2,
                                  2.4022650695910105e-1, 6.931471805599468e-1};
    vec n, power, r = split_by_table(x, powers, &power, &n);
    return times_power_of_two(multiply_add(polynomial(slope, 6, r), r * power, power), n);
#else
    vec n, r = split_fraction(x, &n);
    return times_power_of_two(multiply_add(exp2_slope(r), r, splat(1)), n);
#endif
}

/* tanh |x| = -m / (m + 2) with m = exp(-2 |x|) - 1, formed so that it stays accurate near 0. */
INLINE vec vector_tanh(vec x)
{
    vec_whole sign = (vec_whole)x & (vec_whole)splat(-0.0f);
    vec n, r = split_fraction((vec)((vec_whole)x ^ sign) * (real)(-2 * LOG2_E), &n);
    vec power = times_power_of_two(splat(1), n);
    vec m = multiply_add(exp2_slope(r) * r, power, power - 1);
    return (vec)((vec_whole)((0 - m) / (m + 2)) | sign);
}

#endif
