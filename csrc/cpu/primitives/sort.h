/* Radix sorting over the bits in use. Equal keys end up in no set order. */
#ifndef NS_CPU_SORT_H
#define NS_CPU_SORT_H

#include "cpu/primitives/scan.h"

typedef struct {
    uint64_t key;
    int64_t value;
} ns_pair;

/* Spare pairs for each thread of ns_share. Runs that fit are sorted through them, which is faster
 * than in place. */
typedef struct {
    ns_pair *pairs;
    int64_t each;
} ns_sort_room;

ns_status ns_make_sort_room(ns_context *context, int64_t count, ns_sort_room *room);

/* Sorts pairs by key on the calling thread. `part` is that thread's number, which picks its spare
 * pairs in `room`. */
void ns_sort_pairs(ns_pair *pairs, int64_t count, ns_sort_room room, int part);

/* Stores (key - bounds.low, position) in ascending order of key, in new scratch. */
ns_status ns_sort_keys(ns_context *context, const int64_t *keys, int64_t count, ns_bounds bounds,
                       ns_pair **sorted);

#endif
