/* The rules of the greedy matching. Nodes take turns, in a random order. One that is still free
 * pairs up along its heaviest edge to another free node, and draws lots among equal edges. */
#ifndef NS_COMMON_MATCHING_H
#define NS_COMMON_MATCHING_H

#include "common/errors.h"
#include "common/number.h"
#include "common/random.h"

/* The node with the highest priority goes first. No two nodes have the same. */
NS_INLINE uint64_t ns_priority_of_node(uint64_t seed, int64_t node) {
    return ns_draw(ns_stream(seed, 0), node);
}

/* The edge with the highest lot wins a tie. No two edges have the same. */
NS_INLINE uint64_t ns_lot_of_edge(uint64_t seed, int64_t edge) {
    return ns_draw(ns_stream(seed, 1), edge);
}

/* A key in the order of the weights. It is 0 for a negative weight, whose edge pairs nothing. */
NS_INLINE uint64_t ns_heft_of_edge(ns_matrix weights, int64_t edge) {
    double weight = weights.data ? ns_load_float(weights.data, weights.type, edge) : 0;
    return weight >= 0 ? ns_bits_of(fabs(weight)) + 1 : 0;
}

static inline ns_status ns_fail_nan_weight(ns_context *context, int64_t edge) {
    return NS_FAIL(context, NS_BAD_VALUE, "weight[%" PRId64 "] is nan", edge);
}

#endif
