/* Finding the k smallest keys by radix selection. Of equal keys, the earlier ones win. */
#ifndef NS_CPU_RADIX_SELECT_H
#define NS_CPU_RADIX_SELECT_H

#include "cpu/primitives/runtime.h"

/* The k smallest keys are those under `key`, and the first `ties` that equal it. */
typedef struct {
    uint64_t key;
    int64_t ties;
} ns_cutoff;

/* On the calling thread, for 0 < k <= count. Overwrites `spare`, which has room for `count`. */
ns_cutoff ns_find_cutoff(const uint64_t *keys, int64_t count, int64_t k, uint64_t *spare);

/* Whether `key` is among the k smallest. Call it for each key in order, as it uses up the ties. */
NS_INLINE bool ns_makes_cutoff(ns_cutoff *cutoff, uint64_t key) {
    if (key == cutoff->key) return cutoff->ties-- > 0;
    return key < cutoff->key;
}

/* Writes the positions of the k smallest keys in ascending order, for 0 < k <= count. No key is
 * below `low`, and the k smallest are at most `high`. */
ns_status ns_list_smallest(ns_context *context, const uint64_t *keys, int64_t count, uint64_t low,
                           uint64_t high, int64_t k, int64_t *positions);

#endif
