// The instructions that take more than one line of C.
#include "runtime.h"

// Floating point.

// Of the 16-bit format with `precision` bits after the point.
static double half_value(u16 bits, int precision) {
    int top = 0x7fff >> precision, exponent = (bits & 0x7fff) >> precision;
    int fraction = bits & ((1 << precision) - 1), lowest = 1 - top / 2 - precision;
    double size = exponent == top ? (fraction ? NAN : INFINITY)
                  : exponent == 0 ? ldexp(fraction, lowest)
                                  : ldexp(fraction + (1 << precision), lowest + exponent - 1);
    return bits >> 15 ? -size : size;
}

// Rounds as the present mode says.
static u16 half_bits(double value, int precision) {
    int top = 0x7fff >> precision, infinity = top << precision, sign = signbit(value) ? 0x8000 : 0;
    if (isnan(value)) return 0x7fff;
    if (isinf(value)) return sign | infinity;
    if (value == 0) return sign;
    int lowest = 1 - top / 2, exponent = ilogb(value) > lowest ? ilogb(value) : lowest;
    int steps = fabs(rint(ldexp(value, precision - exponent)));
    int bits = ((exponent - lowest) << precision) + steps;
    if (bits < infinity) return sign | bits;
    int mode = fegetround();
    bool outward = mode == FE_TONEAREST || mode == (sign ? FE_DOWNWARD : FE_UPWARD);
    return sign | (outward ? infinity : infinity - 1);
}

double f16_value(u16 bits) { return half_value(bits, 10); }
double bf16_value(u16 bits) { return half_value(bits, 7); }
u16 f16_bits(double value) { return half_bits(value, 10); }
u16 bf16_bits(double value) { return half_bits(value, 7); }

float flush_f32(float value) { return fabsf(value) < 0x1p-126f ? copysignf(0, value) : value; }
double flush_f64(double value) { return fabs(value) < 0x1p-1022 ? copysign(0, value) : value; }

// A number wins over NaN, and -0 is less than +0.
double float_min(double a, double b) { return b != b || a < b || (a == b && signbit(a)) ? a : b; }
double float_max(double a, double b) { return b != b || a > b || (a == b && signbit(b)) ? a : b; }

u64 float_to_integer(double value, int width, bool is_signed, u64 if_nan) {
    if (isnan(value)) return if_nan;
    s128 integer = fabs(value) < 0x1p62 ? (s64)value : (s128)fmax(fmin(value, 0x1p65), -0x1p65);
    return saturate(integer, width, is_signed);
}

// Integers.

u64 saturate(s128 value, int width, bool is_signed) {
    s128 high = ((s128)1 << (width - is_signed)) - 1, low = is_signed ? -high - 1 : 0;
    return value < low ? low : value > high ? high : value;
}

u64 reverse_bits(u64 value) {
    u64 reversed = 0;
    for (int bit = 0; bit < 64; bit++) reversed |= (value >> bit & 1) << (63 - bit);
    return reversed;
}

// The offset-th set bit from `base` on, upwards or downwards. An offset of 0 asks for `base`
// itself.
u32 find_set_bit(u32 mask, u32 base, s32 offset) {
    if (offset == 0) return base < 32 && mask >> base & 1 ? base : ~0u;
    for (s32 step = offset > 0 ? 1 : -1; base < 32; base += step)
        if (mask >> base & 1 && (offset -= step) == 0) return base;
    return ~0u;
}

static u64 low_bits(u32 count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }

u64 extract_bits(u64 value, u32 first, u32 count, bool is_signed) {
    s128 extended = is_signed ? (s128)(s64)value : (s128)value;
    u64 field = (u64)(extended >> (first < 64 ? first : 64)) & low_bits(count);
    bool negative = is_signed && count > 0 && count < 64 && field >> (count - 1);
    return negative ? field | ~low_bits(count) : field;
}

u64 insert_bits(u64 field, u64 base, u32 first, u32 count) {
    if (first >= 64) return base;
    u64 mask = low_bits(count) << first;
    return (base & ~mask) | (field << first & mask);
}

u32 permute_bytes(u32 low, u32 high, u32 selectors) {
    u32 result = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        s8 byte = ((u64)high << 32 | low) >> 8 * (selectors & 7);
        result |= (u32)(u8)(selectors & 8 ? byte >> 7 : byte) << 8 * i;
    }
    return result;
}

u32 truth_table(u32 a, u32 b, u32 c, u32 table) {
    u32 result = 0;
    for (int row = 0; row < 8; row++)
        if (table >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}
