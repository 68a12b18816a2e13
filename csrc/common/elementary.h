/* Elementary functions from IEEE arithmetic alone: libm and CUDA round theirs differently. */
#ifndef NS_COMMON_ELEMENTARY_H
#define NS_COMMON_ELEMENTARY_H

#include "common/inline.h"

/* ln 2 in two parts; the first has 32 bits, so that its small multiples are exact. */
#define NS_LN2_HIGH 0x1.62e42feep-1
#define NS_LN2_LOW 0x1.a39ef35793c76p-33

/* For normal x > 0. With x = m * 2^e and m near 1, ln m = 2 atanh((m - 1) / (m + 1)). */
NS_INLINE double ns_log(double x) {
    const uint64_t root_half = 0x3fe6a09e667f3bcd;
    int64_t exponent = (int64_t)(ns_bits_of(x) - root_half) >> 52;
    double m = ns_double_of(ns_bits_of(x) - ((uint64_t)exponent << 52));
    double s = (m - 1) / (m + 1), z = s * s, zz = z * z;
    /* Two chains of terms, so that they overlap in the pipeline. */
    double odd = 1.0 / 3 + zz * (1.0 / 7 + zz * (1.0 / 11 + zz * (1.0 / 15 + zz * (1.0 / 19))));
    double even = 1.0 / 5 + zz * (1.0 / 9 + zz * (1.0 / 13 + zz * (1.0 / 17 + zz * (1.0 / 21))));
    double e = (double)(int)exponent;
    return e * NS_LN2_HIGH + (2 * s + (2 * s * (z * odd + zz * even) + e * NS_LN2_LOW));
}

/* e^x - 1 for 0 <= x < 700. With x = k ln 2 + r, Taylor's series gives e^r - 1. */
NS_INLINE double ns_expm1(double x) {
    int k = (int)(x * 1.4426950408889634 + 0.5);
    double r = (x - k * NS_LN2_HIGH) - k * NS_LN2_LOW, z = r * r;
    double even = 1.0 / 40320 + z * (1.0 / 3628800 + z * (1.0 / 479001600 + z / 87178291200.0));
    double odd = 1.0 / 362880 + z * (1.0 / 39916800 + z * (1.0 / 6227020800.0));
    even = 1.0 / 2 + z * (1.0 / 24 + z * (1.0 / 720 + z * even));
    odd = 1.0 / 6 + z * (1.0 / 120 + z * (1.0 / 5040 + z * odd));
    double scale = ns_power_of_two(k);
    return scale * (r + z * (even + r * odd)) + (scale - 1);
}

/* For x >= 0. */
NS_INLINE double ns_tanh(double x) {
    if (x > 20) return 1;
    double grown = ns_expm1(2 * x);
    return grown / (grown + 2);
}

#endif
