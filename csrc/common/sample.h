/* The rules of sampling: how many, which ones, and by what weight. */
#ifndef NS_COMMON_SAMPLE_H
#define NS_COMMON_SAMPLE_H

#include "common/number.h"
#include "common/random.h"

NS_INLINE int64_t ns_sample_count(int64_t size, ns_quota quota) {
    if (size <= 0) return 0;
    if (quota.n_max == 0) return (int64_t)rint(sqrt((double)size));
    if (size <= quota.n_min) return size;
    float most = (float)quota.n_max;
    float wanted = most * (float)ns_tanh((float)size / most);
    return wanted >= 0x1p63F ? size : ns_min(ns_max((int64_t)wanted, quota.n_min), size);
}

/* A uniform subset, by Floyd's method: step j proposes a rank up to base + j, and takes base + j
 * itself if the proposal was taken before. Proposals do not depend on one another, so a device can
 * make them all at once. Where most ranks are wanted, the steps draw those to leave out. */
typedef struct {
    uint64_t stream;
    int64_t base, steps;
    bool leaves_out;
} ns_subset;

NS_INLINE ns_subset ns_plan_subset(uint64_t seed, int64_t id, int64_t size, int64_t count) {
    ns_subset subset;
    subset.stream = ns_stream(seed, id);
    subset.steps = ns_min(count, size - count);
    subset.base = size - subset.steps;
    subset.leaves_out = subset.steps != count;
    return subset;
}

NS_INLINE int64_t ns_proposal(ns_subset subset, int64_t step) {
    return ns_draw_below(subset.stream, step, subset.base + step + 1);
}

NS_INLINE bool ns_is_weight(double weight) { return (weight >= 0) & ns_is_finite(weight); }

#define NS_NEVER UINT64_MAX

/* When an element arrives in a race of exponential clocks; the first k to arrive are k successive
 * weighted draws (Efraimidis and Spirakis). The key is a float with a 12-bit exponent and no sign,
 * so that no weight is too small or too large for it. */
NS_INLINE uint64_t ns_arrival_for(double unit, double weight) {
    bool tiny = weight < 0x1p-1022;
    uint64_t bits = ns_bits_of(weight * (tiny ? 0x1p64 : 1));
    uint64_t field = bits >> 52;
    double time = -ns_log(unit) / ns_double_of(bits - ((field - 1023) << 52));
    uint64_t key = ns_bits_of(time) + (((tiny ? (uint64_t)2047 + 64 : 2047) - field) << 52);
    return weight > 0 ? key : NS_NEVER;
}

NS_INLINE uint64_t ns_arrival(uint64_t stream, int64_t counter, double weight) {
    return ns_arrival_for(ns_draw_unit(stream, counter), weight);
}

NS_INLINE double ns_size_term(int64_t size) {
    return size > 0 ? ns_expm1(0.333 * ns_log((double)size)) + 1 : 0;
}

NS_INLINE double ns_class_term(int64_t count) {
    return count > 0 ? 1 / (sqrt((double)count) + 1) : 0;
}

/* A term that is zero for every node is left out. */
NS_INLINE double ns_add_term(double weight, double term, double total, bool proportional) {
    if (total == 0) return weight;
    return proportional ? weight * (term / total) : weight + term / total;
}

#endif
