/* Closing the gaps in keys that come in clusters, as the cells of an outdoor scan do. The range is
 * cut into blocks, and the empty ones are left out. The keys keep their order. */
#ifndef NS_CPU_KEY_COMPACTION_H
#define NS_CPU_KEY_COMPACTION_H

#include "cpu/primitives/rank_bitmap.h"

typedef struct {
    ns_set blocks; /* The occupied ones. Its `words` are NULL if the keys were not squeezed. */
    int64_t low;
    int shift;
} ns_squeeze;

/* Squeezes the keys into `out`, which may be `keys`, and makes the set of those. It does nothing
 * unless a cheap pass narrows their range to `widest`. */
ns_status ns_squeeze_keys(ns_context *context, const int64_t *keys, int64_t count, ns_bounds bounds,
                          int64_t widest, int64_t *out, ns_squeeze *squeeze, ns_set *set);

/* Turns squeezed keys back into the given ones. */
ns_status ns_restore_keys(ns_context *context, const ns_squeeze *squeeze, int64_t *keys,
                          int64_t count);

#endif
