/* ns_load_float and ns_store_float without a branch, so that loops over any float type vectorise.
 * The type must be a constant, which NS_WITH_FLOAT_TYPE makes of it. */
#ifndef NS_CPU_VECTOR_FLOATS_H
#define NS_CPU_VECTOR_FLOATS_H

#include "common/number.h"

/* Runs the statement with `known` declared as a constant that equals the float type `type`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `known` is declared, not evaluated. */
#define NS_WITH_FLOAT_TYPE(known, type, statement)                                                 \
    do {                                                                                           \
        if ((type) == NS_F16) {                                                                    \
            const ns_type known = NS_F16;                                                          \
            statement;                                                                             \
        } else if ((type) == NS_BF16) {                                                            \
            const ns_type known = NS_BF16;                                                         \
            statement;                                                                             \
        } else if ((type) == NS_F32) {                                                             \
            const ns_type known = NS_F32;                                                          \
            statement;                                                                             \
        } else {                                                                                   \
            const ns_type known = NS_F64;                                                          \
            statement;                                                                             \
        }                                                                                          \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The exponent moves to float32's bias. A subnormal gets a leading 1 that is then subtracted. */
NS_INLINE float ns_float_of_float16(uint32_t bits) {
    int32_t size = (int32_t)(bits & 0x7fff) << 13;
    uint32_t is_subnormal = -(uint32_t)(size < 1 << 23), is_special = -(uint32_t)(size >= 31 << 23);
    uint32_t rebased =
        (uint32_t)size + (112 << 23) + (is_special & 112 << 23) + (is_subnormal & 1 << 23);
    float value = ns_float_of(rebased) - ns_float_of(is_subnormal & 113 << 23);
    return ns_float_of(ns_bits_of_float(value) | (bits & 0x8000) << 16);
}

NS_INLINE double ns_read_float(const void *data, ns_type type, int64_t i) {
    if (type == NS_F32 || type == NS_F64) return ns_load_float(data, type, i);
    uint32_t bits = ((const uint16_t *)data)[i];
    return type == NS_F16 ? ns_float_of_float16(bits) : ns_float_of(bits << 16);
}

/* ns_narrow. Adding a large power of two rounds the value, and leaves its digits in the last bits.
 */
NS_INLINE uint16_t ns_half_of(double value, int fraction) {
    const int top = (1 << (15 - fraction)) - 1, dropped = 52 - fraction;
    const double least = ns_power_of_two(1 - top / 2), beyond = ns_power_of_two(top / 2 + 1);
    double size = fabs(value) < beyond ? fabs(value) : beyond;
    uint64_t power = ns_bits_of(size > least ? size : least) & ns_bits_of(INFINITY);
    uint64_t large = power + ((uint64_t)dropped << 52);
    uint64_t digits = ns_bits_of(size + ns_double_of(large)) - large;
    uint64_t bits = ((power - ns_bits_of(least)) >> dropped) + digits;
    /* A NaN has become infinity, and gets its digit in place of a sign. */
    uint64_t mark = value == value ? ns_bits_of(value) >> 63 << 15 : (uint64_t)1 << (fraction - 1);
    return (uint16_t)(bits | mark);
}

NS_INLINE void ns_write_float(void *data, ns_type type, int64_t i, double value) {
    if (type == NS_F32) {
        ((float *)data)[i] = ns_one_nan((float)value);
    } else if (type == NS_F64) {
        ((double *)data)[i] = value == value ? value : ns_double_of(0x7ff8000000000000);
    } else {
        ((uint16_t *)data)[i] = ns_half_of(value, type == NS_F16 ? 10 : 7);
    }
}

#endif
