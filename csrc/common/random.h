/* Counter-based random numbers: any draw can be made alone, by any thread, in any order. */
#ifndef NS_COMMON_RANDOM_H
#define NS_COMMON_RANDOM_H

#include "common/elementary.h"

#define NS_GOLDEN_GAMMA 0x9e3779b97f4a7c15

/* The output function of SplitMix64 (Steele, Lea and Flood). */
NS_INLINE uint64_t ns_mix(uint64_t word) {
    word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
    word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
    return word ^ (word >> 31);
}

NS_INLINE uint64_t ns_draw(uint64_t stream, int64_t counter) {
    return ns_mix(stream + ((uint64_t)counter + 1) * NS_GOLDEN_GAMMA);
}

/* The stream of one segment or node. The seed is mixed first, so that near seeds share nothing. */
NS_INLINE uint64_t ns_stream(uint64_t seed, int64_t id) { return ns_draw(ns_draw(seed, 0), id); }

/* Uniform below `bound`, by Lemire's multiplication with rejection. */
NS_INLINE int64_t ns_draw_below(uint64_t stream, int64_t counter, int64_t bound) {
    uint64_t word = ns_draw(stream, counter), range = (uint64_t)bound;
    while (word * range < range && word * range < (0 - range) % range) word = ns_draw(word, 0);
    return (int64_t)(((unsigned __int128)word * range) >> 64);
}

/* Uniform strictly between 0 and 1. */
NS_INLINE double ns_draw_unit(uint64_t stream, int64_t counter) {
    return ns_double_of(ns_draw(stream, counter) >> 12 | ns_bits_of(1.0)) - (1 - 0x1p-53);
}

#endif
