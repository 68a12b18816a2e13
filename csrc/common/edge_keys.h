/* Undirected edges as integers, which sort by the lower end and then by the higher. */
#ifndef NS_COMMON_EDGE_KEYS_H
#define NS_COMMON_EDGE_KEYS_H

#include "common/inline.h"

/* The bits that each end takes. */
NS_INLINE int ns_end_bits(int64_t nodes) { return ns_bit_width((uint64_t)ns_max(nodes - 1, 0)); }

NS_INLINE uint64_t ns_edge_key(int64_t source, int64_t target, int bits) {
    return (uint64_t)ns_min(source, target) << bits | (uint64_t)ns_max(source, target);
}

NS_INLINE uint64_t ns_largest_edge_key(int64_t nodes) {
    int64_t last = ns_max(nodes - 1, 0);
    return ns_edge_key(last, last, ns_end_bits(nodes));
}

NS_INLINE int64_t ns_lower_end(uint64_t key, int bits) { return (int64_t)(key >> bits); }

NS_INLINE int64_t ns_higher_end(uint64_t key, int bits) {
    return (int64_t)(key & (((uint64_t)1 << bits) - 1));
}

NS_INLINE bool ns_is_self_loop(uint64_t key, int bits) {
    return ns_lower_end(key, bits) == ns_higher_end(key, bits);
}

#endif
