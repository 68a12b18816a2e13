/* What lets one piece of code compile as C11 for the CPU and as CUDA C++ for the device. */
#ifndef NS_COMMON_INLINE_H
#define NS_COMMON_INLINE_H

#include <math.h>
#include <string.h>

#include "nagsample.h"

#ifdef __CUDACC__
#define NS_INLINE static __host__ __device__ __forceinline__
#else
#define NS_INLINE static inline __attribute__((always_inline))
#endif

#define NS_SIGN_BIT ((uint64_t)1 << 63)

NS_INLINE int64_t ns_min(int64_t a, int64_t b) { return a < b ? a : b; }
NS_INLINE int64_t ns_max(int64_t a, int64_t b) { return a > b ? a : b; }
NS_INLINE int64_t ns_ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }

/* Whether 0 <= value < limit. */
NS_INLINE bool ns_within(int64_t value, int64_t limit) { return (uint64_t)value < (uint64_t)limit; }

/* high - low, which may not fit int64. */
NS_INLINE uint64_t ns_gap(int64_t low, int64_t high) { return (uint64_t)high - (uint64_t)low; }

NS_INLINE int ns_popcount(uint64_t word) {
#ifdef __CUDA_ARCH__
    return __popcll(word);
#else
    return __builtin_popcountll(word);
#endif
}

NS_INLINE int ns_bit_width(uint64_t word) {
#ifdef __CUDA_ARCH__
    return 64 - __clzll((long long)word);
#else
    return word ? 64 - __builtin_clzll(word) : 0;
#endif
}

NS_INLINE int ns_lowest_bit(uint32_t bits) { return ns_bit_width(bits & (0 - bits)) - 1; }

/* Sets a flag that other threads may be setting too. On a GPU, a volatile store is a relaxed
 * atomic. */
NS_INLINE void ns_raise_flag(uint8_t *flag) {
#ifdef __CUDA_ARCH__
    *(volatile uint8_t *)flag = 1;
#else
    __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
#endif
}

NS_INLINE uint64_t ns_bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

NS_INLINE double ns_double_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

NS_INLINE uint32_t ns_bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

NS_INLINE float ns_float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

NS_INLINE double ns_power_of_two(int exponent) {
    return ns_double_of((uint64_t)(exponent + 1023) << 52);
}

#endif
