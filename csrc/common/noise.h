/* Truncated normal noise, by the inverse of its distribution function. With no rejection and only
 * 32-bit arithmetic, it vectorises. The polynomials are Chebyshev interpolants, good to 1e-6. */
#ifndef NS_COMMON_NOISE_H
#define NS_COMMON_NOISE_H

#include "common/number.h"
#include "common/random.h"

/* So many values share a stream. */
enum { NS_NOISE_RUN = 1024 };

typedef struct {
    float mass; /* Of the normal distribution within the bound. */
    float amplitude, bound;
    bool has_tail;
} ns_noise;

/* erf(x), by the series whose terms are all positive. */
static inline double ns_erf(double x) {
    if (x > 6) return 1;
    double sum = 0, term = x;
    for (int n = 3; sum + term != sum; n += 2) {
        sum += term;
        term *= 2 * x * x / n;
    }
    return 1.1283791670955126 * sum / (ns_expm1(x * x) + 1);
}

static inline ns_noise ns_noise_of(double sigma, double trunc) {
    double mass = ns_erf(trunc / sigma * 0.7071067811865476);
    ns_noise noise = {(float)mass, (float)(mass * sigma), (float)trunc, mass > 0.99};
    if (noise.bound > trunc) noise.bound = ns_float_of(ns_bits_of_float(noise.bound) - 1);
    return noise;
}

/* An odd multiple of 2^-24 between -1 and 1. */
NS_INLINE float ns_draw_signed(uint64_t stream, uint32_t counter) {
    uint32_t word = counter * 0x9e3779b9U + (uint32_t)stream;
    word = ((word ^ (word >> 16)) * 0x85ebca6bU) ^ (uint32_t)(stream >> 32);
    word = (word ^ (word >> 13)) * 0xc2b2ae35U;
    word ^= word >> 16;
    return (float)(((int32_t)word >> 7) | 1) * 0x1p-24F;
}

/* For normal x > 0. */
NS_INLINE float ns_short_log(float x) {
    int32_t exponent = (int32_t)(ns_bits_of_float(x) - 0x3f3504f3U) >> 23;
    float m = ns_float_of(ns_bits_of_float(x) - ((uint32_t)exponent << 23)) - 1, z = m * m;
    float even = 0.999999968F + z * (0.33334606F + z * (0.199133479F + z * 0.161262479F));
    float odd = 0.500003751F + z * (0.24968907F + z * (0.172782061F + z * 0.0989535074F));
    return (float)exponent * 0.693147181F + (m * even - z * odd);
}

/* The quantile over x is smooth in w = -log(1 - x^2), and in the tail in its root (M. Giles). */
NS_INLINE float ns_draw_noise(ns_noise noise, uint64_t stream, uint32_t counter) {
    float share = ns_draw_signed(stream, counter), x = share * noise.mass;
    float w = -ns_short_log((1 - x) * (1 + x)), v = w - 2.5F, z = v * v;
    float even = 2.1233131F + z * (-0.00590574539F + z * (0.000307195459F - z * 4.4877881e-06F));
    float odd = 0.348802182F + z * (-0.00177240301F + z * (-6.41128474e-06F + z * 5.03715779e-07F));
    float ratio = even + v * odd;
    if (noise.has_tail) {
        v = sqrtf(fabsf(w)) - 3;
        z = v * v;
        even = 0.00815252563F + z * (0.00182213997F - z * 0.000214633935F);
        even = 4.0064345F + z * (0.0133435513F + z * even);
        odd = 1.41658225F + z * (-0.0107961116F + z * (-0.00513954926F + z * 8.98514605e-05F));
        ratio = w < 5 ? ratio : even + v * odd;
    }
    float value = ratio * share * noise.amplitude;
    value = value < noise.bound ? value : noise.bound;
    return value > -noise.bound ? value : -noise.bound;
}

NS_INLINE void ns_store_noisy(void *out, const void *values, ns_type type, int64_t i, float noise) {
    if (type == NS_F32) {
        ((float *)out)[i] = ns_one_nan(((const float *)values)[i] + noise);
    } else {
        ns_store_float(out, type, i, ns_load_float(values, type, i) + ns_rounded(noise, type));
    }
}

#endif
