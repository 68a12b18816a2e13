/* Passes over an array of integers: bounds, range checks and prefix sums. */
#ifndef NS_CPU_SCAN_H
#define NS_CPU_SCAN_H

#include "cpu/primitives/runtime.h"

/* A range with both ends included. If it is empty, low is above high. */
typedef struct {
    int64_t low, high;
} ns_bounds;

NS_INLINE ns_bounds ns_no_bounds(void) { return (ns_bounds){INT64_MAX, INT64_MIN}; }

NS_INLINE ns_bounds ns_join(ns_bounds a, ns_bounds b) {
    return (ns_bounds){ns_min(a.low, b.low), ns_max(a.high, b.high)};
}

NS_INLINE ns_bounds ns_bounds_of_block(const int64_t *values, int64_t count) {
    /* Two halves at once, as a 64-bit vector minimum is a slow chain of compare and blend. */
    ns_bounds front = ns_no_bounds(), back = ns_no_bounds();
    int64_t half = (count + 1) / 2;
    const int64_t *rest = values + (count - half);
    for (int64_t i = 0; i < half; i++) {
        front = ns_join(front, (ns_bounds){values[i], values[i]});
        back = ns_join(back, (ns_bounds){rest[i], rest[i]});
    }
    return ns_join(front, back);
}

/* out[slots[i]] = values[i], in order. Four slots are loaded before any store, so that no load
 * waits for a store's address. */
NS_INLINE void ns_scatter(int64_t *out, const int64_t *slots, const int64_t *values,
                          int64_t count) {
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        int64_t a = slots[i], b = slots[i + 1], c = slots[i + 2], d = slots[i + 3];
        out[a] = values[i];
        out[b] = values[i + 1];
        out[c] = values[i + 2];
        out[d] = values[i + 3];
    }
    for (; i < count; i++) out[slots[i]] = values[i];
}

/* memset to 0, on all threads. */
void ns_clear(ns_context *context, void *data, int64_t bytes);

ns_bounds ns_bounds_of(ns_context *context, const int64_t *values, int64_t count);

/* Fails at the first value outside [0, limit), or with NS_INFER at the first negative one. */
ns_status ns_check_bounds(ns_context *context, ns_ints values, ns_bounds bounds, int64_t limit);

/* The same, finding the bounds first. `bounds` may be NULL. */
ns_status ns_check_indices(ns_context *context, ns_ints values, int64_t limit, ns_bounds *bounds);

/* Replaces each value by the sum of those before it, and returns the total. */
int64_t ns_prefix_sum(ns_context *context, int64_t *values, int64_t count);

/* The same on the calling thread, for the few results of a task's parts. */
int64_t ns_prefix_sum_serial(int64_t *values, int64_t count);

#endif
