/* All the points within some distance of a query, from which its nearest are then taken. */
#ifndef NS_CPU_CANDIDATES_H
#define NS_CPU_CANDIDATES_H

#include "cpu/neighbors/tree.h"

/* Beyond `capacity` the arrays have room for NS_CANDIDATE_SLACK. */
enum { NS_CANDIDATE_SLACK = NS_LEAF + NS_LANES, NS_MOST_RANKED = 256 };

typedef struct {
    float *squares;
    int32_t *positions;
    int64_t count, capacity;
    float reach; /* A squared distance that no candidate exceeds. */
} ns_candidates;

NS_INLINE void ns_add_candidates(bool with_avx2, ns_candidates *found, const ns_floats *squares,
                                 int64_t position, uint32_t within) {
    uint32_t mask = ns_lanes_at_most(with_avx2, squares, found->reach) & within;
    ns_keep_lanes(with_avx2, mask, squares, found->squares + found->count);
    ns_keep_numbers(with_avx2, mask, position, found->positions + found->count);
    found->count += __builtin_popcount(mask);
}

/* Fills up the last vector with what is in no reach. The next two functions need that. */
NS_INLINE void ns_pad_candidates(ns_candidates *found) {
    *(ns_floats *)(found->squares + found->count) = (ns_floats){0} + NAN;
}

NS_INLINE int64_t ns_count_within(const ns_candidates *found, float reach) {
    ns_words counts = {0};
    for (int64_t i = 0; i < found->count; i += NS_LANES) {
        counts -= *(const ns_floats *)(found->squares + i) <= reach;
    }
    int32_t sum = 0;
    for (int lane = 0; lane < NS_LANES; lane++) sum += counts[lane];
    return sum;
}

NS_INLINE void ns_narrow_reach(bool with_avx2, ns_candidates *found, float reach) {
    int64_t kept = 0;
    for (int64_t i = 0; i < found->count; i += NS_LANES) {
        ns_floats squares = *(const ns_floats *)(found->squares + i);
        uint32_t mask = ns_lanes_at_most(with_avx2, &squares, reach);
        ns_keep_lanes(with_avx2, mask, &squares, found->squares + kept);
        ns_keep_lanes(with_avx2, mask, found->positions + i, found->positions + kept);
        kept += __builtin_popcount(mask);
    }
    found->count = kept;
    found->reach = reach;
}

/* So many candidates beyond k are quicker to rank than to trim away. */
NS_INLINE int64_t ns_spare_candidates(int64_t k) { return NS_LANES + k / 8; }

/* Shrinks `reach` by interpolation until little more than k candidates are left, or ties prevent
 * that. */
NS_INLINE void ns_trim_candidates(bool with_avx2, ns_candidates *found, int64_t k) {
    enum { MOST_TRIES = 12 };
    int64_t spare = ns_spare_candidates(k), below = 0;
    float low = 0;
    for (int try = 0; try < MOST_TRIES && found->count > k + spare; try ++) {
        ns_pad_candidates(found);
        float share = ((float)(k - below) + 0.6F * (float)spare) / (float)(found->count - below);
        float reach = low + (found->reach - low) * share;
        int64_t count = ns_count_within(found, reach);
        if (count >= k) {
            ns_narrow_reach(with_avx2, found, reach);
        } else {
            low = reach;
            below = count;
        }
    }
}

/* Writes the k nearest within `limit`, in order, and returns their count. `out` has room for k and
 * for NS_MOST_RANKED. */
NS_INLINE int64_t ns_take_nearest(const ns_tree *tree, const void *row, ns_candidates found,
                                  int64_t k, int64_t limit, ns_match *out) {
#define NS_CANDIDATE(i)                                                                            \
    ((ns_match){tree->is_double ? ns_key_of_point(tree, row, found.positions[i])                   \
                                : ns_bits_of_float(found.squares[i]),                              \
                tree->ids[found.positions[i]]})
    if (found.count > NS_MOST_RANKED) {
        ns_heap heap = ns_empty_heap(out, k, limit);
        for (int64_t i = 0; i < found.count; i++) ns_offer(&heap, NS_CANDIDATE(i));
        ns_sort_heap(&heap);
        return heap.size;
    }
    int32_t ranks[NS_MOST_RANKED];
    uint8_t equals[NS_MOST_RANKED] = {0};
    ns_rank_lanes(found.squares, found.count, ranks);
    for (int64_t i = 0; i < found.count; i++) {
        ns_match match = NS_CANDIDATE(i);
        int64_t rank = ranks[i], at = rank + equals[rank]++;
        for (; at > rank && ns_precedes(match, out[at - 1]); at--) out[at] = out[at - 1];
        out[at] = match;
    }
#undef NS_CANDIDATE
    int64_t count = ns_min(found.count, k);
    while (count > 0 && out[count - 1].key > limit) count--;
    return count;
}

#endif
