/* Cutting a range of keys into buckets by their leading bits. */
#ifndef NS_CPU_DIGIT_H
#define NS_CPU_DIGIT_H

#include "common/inline.h"

typedef struct {
    uint64_t low;
    int shift;
    int64_t buckets;
} ns_digit;

/* The highest `bits` bits in which keys from low to high can differ. */
NS_INLINE ns_digit ns_leading_digit(uint64_t low, uint64_t high, int bits) {
    int shift = (int)ns_max(ns_bit_width(high - low) - bits, 0);
    return (ns_digit){low, shift, (int64_t)((high - low) >> shift) + 1};
}

NS_INLINE int64_t ns_bucket_of(ns_digit by, uint64_t key) {
    return (int64_t)((key - by.low) >> by.shift);
}

#endif
