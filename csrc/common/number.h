/* Reading and writing numbers of every ns_type. */
#ifndef NS_COMMON_NUMBER_H
#define NS_COMMON_NUMBER_H

#include "common/inline.h"

NS_INLINE bool ns_is_float(ns_type type) { return type >= NS_F16; }

NS_INLINE bool ns_is_finite(double value) { return value - value == 0; }

NS_INLINE int64_t ns_type_bytes(ns_type type) {
    if (type == NS_I64 || type == NS_F64) return 8;
    if (type == NS_U32 || type == NS_I32 || type == NS_F32) return 4;
    return type <= NS_I8 ? 1 : 2;
}

/* Converts to double a 16-bit float with `fraction` fraction bits: 10 for float16, 7 for bfloat16.
 */
NS_INLINE double ns_widen(uint16_t bits, int fraction) {
    int top = (1 << (15 - fraction)) - 1, field = (bits >> fraction) & top;
    int digits = bits & ((1 << fraction) - 1);
    double magnitude = digits ? NAN : INFINITY;
    if (field != top) {
        int exponent = (field ? field : 1) - top / 2 - fraction;
        magnitude = (digits + (field ? 1 << fraction : 0)) * ns_power_of_two(exponent);
    }
    return bits >> 15 ? -magnitude : magnitude;
}

/* The reverse of ns_widen. It rounds once, to nearest even, where a detour through float32 would
 * round twice. */
NS_INLINE uint16_t ns_narrow(double value, int fraction) {
    int top = (1 << (15 - fraction)) - 1, bias = top / 2;
    uint64_t bits = ns_bits_of(value);
    int sign = (int)(bits >> 63) << 15;
    if (value != value) return (uint16_t)(top << fraction | 1 << (fraction - 1));
    int exponent = (int)ns_max((int)((bits >> 52) & 0x7ff) - 1023, 1 - bias);
    if (exponent > bias) return (uint16_t)(sign | top << fraction);
    /* The leading digit, and a carry from rounding, add themselves to the exponent field. */
    int digits = (int)rint(fabs(value) * ns_power_of_two(fraction - exponent));
    return (uint16_t)(sign | (((exponent + bias - 1) << fraction) + digits));
}

NS_INLINE int64_t ns_load_integer(const void *data, ns_type type, int64_t i) {
    switch (type) {
    case NS_BOOL: return ((const uint8_t *)data)[i] != 0;
    case NS_U8: return ((const uint8_t *)data)[i];
    case NS_I8: return ((const int8_t *)data)[i];
    case NS_U16: return ((const uint16_t *)data)[i];
    case NS_I16: return ((const int16_t *)data)[i];
    case NS_U32: return ((const uint32_t *)data)[i];
    case NS_I32: return ((const int32_t *)data)[i];
    default: return ((const int64_t *)data)[i];
    }
}

NS_INLINE double ns_load_float(const void *data, ns_type type, int64_t i) {
    switch (type) {
    case NS_F32: return ((const float *)data)[i];
    case NS_F64: return ((const double *)data)[i];
    case NS_F16: return ns_widen(((const uint16_t *)data)[i], 10);
    case NS_BF16: return ns_widen(((const uint16_t *)data)[i], 7);
    default: return (double)ns_load_integer(data, type, i);
    }
}

NS_INLINE void ns_store_integer(void *data, ns_type type, int64_t i, int64_t value) {
    switch (ns_type_bytes(type)) {
    case 1: ((uint8_t *)data)[i] = (uint8_t)value; break;
    case 2: ((uint16_t *)data)[i] = (uint16_t)value; break;
    case 4: ((uint32_t *)data)[i] = (uint32_t)value; break;
    default: ((int64_t *)data)[i] = value;
    }
}

/* Processors disagree on the bits of a NaN that they compute, so one NaN stands for all. */
NS_INLINE void ns_store_float(void *data, ns_type type, int64_t i, double value) {
    if (type == NS_F16 || type == NS_BF16) {
        ((uint16_t *)data)[i] = ns_narrow(value, type == NS_F16 ? 10 : 7);
    } else if (value != value) {
        ns_store_integer(data, type, i, type == NS_F32 ? 0x7fc00000 : 0x7ff8000000000000);
    } else if (type == NS_F32) {
        ((float *)data)[i] = (float)value;
    } else {
        ((double *)data)[i] = value;
    }
}

/* Replaces any NaN by the one that ns_store_float writes. */
NS_INLINE float ns_one_nan(float value) { return value == value ? value : ns_float_of(0x7fc00000); }

/* Rounds a value to the precision of the float type `type`. */
NS_INLINE double ns_rounded(double value, ns_type type) {
    if (type == NS_F32 || type == NS_F64) return type == NS_F32 ? (float)value : value;
    int fraction = type == NS_F16 ? 10 : 7;
    return ns_widen(ns_narrow(value, fraction), fraction);
}

/* A key is an unsigned integer that sorts in the same order as the value that it encodes. */
NS_INLINE uint64_t ns_key_of_integer(int64_t value) { return (uint64_t)value ^ NS_SIGN_BIT; }
NS_INLINE int64_t ns_integer_of_key(uint64_t key) { return (int64_t)(key ^ NS_SIGN_BIT); }

NS_INLINE uint64_t ns_key_of_float(double value) {
    uint64_t bits = ns_bits_of(value);
    return bits & NS_SIGN_BIT ? ~bits : bits | NS_SIGN_BIT;
}

NS_INLINE double ns_float_of_key(uint64_t key) {
    return ns_double_of(key & NS_SIGN_BIT ? key ^ NS_SIGN_BIT : ~key);
}

#endif
