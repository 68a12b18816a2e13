/* Splitting ids at a rank of their keys. The key of that rank is found first, among the keys alone,
 * so the ids move only once. They keep their order on both sides, so ids that ascend go on reading
 * the cloud from front to back. Keys are finite. */
#ifndef NS_CPU_MEDIAN_SPLIT_H
#define NS_CPU_MEDIAN_SPLIT_H

#include "common/random.h"
#include "cpu/primitives/lanes.h"

enum { NS_RANKED_KEYS = 32 };

/* The key that would be `nth` if they were sorted. Comparing all pairs needs no branch. */
NS_INLINE float ns_nth_of_few(const float keys[NS_RANKED_KEYS], int32_t nth) {
    int32_t ranks[NS_RANKED_KEYS] = {0};
    for (int other = 0; other < NS_RANKED_KEYS; other++) {
#pragma GCC unroll 4
        for (int i = 0; i < NS_RANKED_KEYS; i++) ranks[i] += keys[other] < keys[i];
    }
    /* Equal keys share the lowest of their ranks, so take the highest rank up to `nth`. */
    int32_t best = 0;
#pragma GCC unroll 4
    for (int i = 0; i < NS_RANKED_KEYS; i++) {
        int32_t tagged = (ranks[i] * NS_RANKED_KEYS + i) & -(ranks[i] <= nth);
        best = tagged > best ? tagged : best;
    }
    return keys[best % NS_RANKED_KEYS];
}

/* The `nth` key if they are few. Otherwise it comes from a sample, and aims just past the target,
 * so that little is left on the target's side. */
NS_INLINE float ns_guess_nth(const float *keys, int64_t count, int64_t nth, uint64_t draw) {
    float sample[NS_RANKED_KEYS];
    if (count <= NS_RANKED_KEYS) {
        for (int i = 0; i < NS_RANKED_KEYS; i++) sample[i] = INFINITY;
        memcpy(sample, keys, (size_t)count * sizeof *keys);
    } else {
        /* The sample starts at random, as scans are full of patterns. */
        int64_t step = count / NS_RANKED_KEYS;
        keys += ns_draw_below(draw, count, count - step * (NS_RANKED_KEYS - 1));
        for (int i = 0; i < NS_RANKED_KEYS; i++) sample[i] = keys[i * step];
        nth = nth * NS_RANKED_KEYS / count + (2 * nth < count ? 1 : -1);
    }
    return ns_nth_of_few(sample, (int32_t)nth);
}

/* Packs the keys above the pivot into `out`, or with a `sign` of -1, those below it, and counts
 * them. `out` may be `keys`. Without AVX2, the plain loop is quicker for all of them. */
NS_INLINE int64_t ns_keep_side(bool with_avx2, const float *keys, int64_t count, float pivot,
                               float sign, float *out) {
    int64_t i = 0, kept = 0;
    for (; with_avx2 && i + NS_LANES <= count; i += NS_LANES) {
        ns_floats own = *(const ns_floats *)(keys + i), turned = own * sign;
        uint32_t mask = ns_lanes_at_most(with_avx2, &turned, pivot * sign) ^ 0xff;
        ns_keep_lanes(with_avx2, mask, &own, out + kept);
        kept += __builtin_popcount(mask);
    }
    for (; i < count; i++) {
        float key = out[kept] = keys[i];
        kept += key * sign > pivot * sign;
    }
    return kept;
}

typedef struct {
    int32_t below, through; /* How many keys are below a pivot, and how many are not above it. */
} ns_key_counts;

NS_INLINE ns_key_counts ns_count_keys(const float *keys, int64_t count, float pivot) {
    int32_t below = 0, through = 0;
    for (int64_t i = 0; i < count; i++) {
        below += keys[i] < pivot;
        through += keys[i] <= pivot;
    }
    return (ns_key_counts){below, through};
}

typedef struct {
    float key;
    int64_t ties; /* How many equal keys come before it. */
} ns_ranked_key;

/* Quickselect. `spare` has room for the keys. */
NS_INLINE ns_ranked_key ns_find_nth(bool with_avx2, const float *keys, int64_t count, int64_t nth,
                                    uint64_t draw, float *spare) {
    for (;; keys = spare) {
        float pivot = ns_guess_nth(keys, count, nth, draw);
        ns_key_counts found = ns_count_keys(keys, count, pivot);
        bool is_below = nth < found.below;
        if (!is_below && nth < found.through) return (ns_ranked_key){pivot, nth - found.below};
        count = ns_keep_side(with_avx2, keys, count, pivot, is_below ? -1.0F : 1.0F, spare);
        nth -= is_below ? 0 : found.through;
    }
}

/* Moves the ids whose keys come before the cut to the front. It spoils the keys. `spare` has room
 * for them. */
NS_INLINE void ns_split_ids(bool with_avx2, int32_t *ids, float *keys, int64_t count,
                            ns_ranked_key cut, float *spare) {
    /* Put the ties that go to the front below the cut. */
    for (int64_t i = 0; cut.ties > 0; i++) {
        if (keys[i] != cut.key) continue;
        keys[i] = -INFINITY;
        cut.ties--;
    }
    /* Pack the front in place, and the back into `spare`. */
    int64_t i = 0, front = 0;
    for (; with_avx2 && i + NS_LANES <= count; i += NS_LANES) {
        ns_floats negated = -*(const ns_floats *)(keys + i);
        ns_words own = *(const ns_words *)(ids + i);
        uint32_t goes_back = ns_lanes_at_most(with_avx2, &negated, -cut.key);
        ns_keep_lanes(with_avx2, goes_back, &own, spare + (i - front));
        ns_keep_lanes(with_avx2, goes_back ^ 0xff, &own, ids + front);
        front += NS_LANES - __builtin_popcount(goes_back);
    }
    for (; i < count; i++) {
        int32_t id = ids[front] = ids[i];
        memcpy(spare + (i - front), &id, sizeof id);
        front += keys[i] < cut.key;
    }
    memcpy(ids + front, spare, (size_t)(count - front) * sizeof *ids);
}

#endif
