#include "cpu/primitives/uniform_subset.h"

#include "cpu/primitives/sort.h"

enum { FEW = 32, DENSE_SPREAD = 192 };

static void sort_pairs(ns_pair *pairs, int64_t count) {
    ns_sort_pairs(pairs, count, (ns_sort_room){0}, 0);
}

void ns_sort_ranks(int64_t *ranks, int64_t count, uint64_t *room) {
    if (count <= FEW) {
        /* Counting the smaller values has no branch to mispredict. */
        int64_t values[FEW], places[FEW];
        for (int64_t i = 0; i < count; i++) {
            int64_t value = values[i] = ranks[i], place = 0;
            for (int64_t j = 0; j < count; j++) place += ranks[j] - (j < i) < value;
            places[i] = place;
        }
        ns_scatter(ranks, places, values, count);
        return;
    }
    ns_pair *pairs = (ns_pair *)room;
    for (int64_t i = 0; i < count; i++) pairs[i] = (ns_pair){(uint64_t)ranks[i], 0};
    sort_pairs(pairs, count);
    for (int64_t i = 0; i < count; i++) ranks[i] = (int64_t)pairs[i].key;
}

static void list_by_bitmap(ns_subset subset, int64_t *ranks, uint64_t *taken) {
    int64_t size = subset.base + subset.steps, words = ns_ceil_div(size, 64);
    for (int64_t w = 0; w < words; w++) taken[w] = 0;
    /* The proposals first, so that their words can be fetched ahead. */
    for (int64_t step = 0; step < subset.steps; step++) ranks[step] = ns_proposal(subset, step);
    for (int64_t step = 0; step < subset.steps; step++) {
        __builtin_prefetch(&taken[(uint64_t)ranks[ns_min(step + 16, subset.steps - 1)] / 64], 1);
        uint64_t rank = (uint64_t)ranks[step], own = (uint64_t)(subset.base + step);
        uint64_t was_taken = (taken[rank / 64] >> (rank % 64)) & 1;
        taken[rank / 64] |= (uint64_t)1 << (rank % 64);
        taken[own / 64] |= was_taken << (own % 64);
    }
    for (int64_t w = 0; w < words; w++) {
        uint64_t kept = subset.leaves_out ? ~taken[w] : taken[w];
        if (size - w * 64 < 64) kept &= ((uint64_t)1 << (size % 64)) - 1;
        for (; kept; kept &= kept - 1) *ranks++ = w * 64 + __builtin_ctzll(kept);
    }
}

static void list_by_word(ns_subset subset, int64_t *ranks) {
    int64_t size = subset.base + subset.steps;
    uint64_t taken = 0;
    for (int64_t step = 0; step < subset.steps; step++) {
        int64_t rank = ns_proposal(subset, step);
        taken |= (uint64_t)1 << rank | ((taken >> rank) & 1) << (subset.base + step);
    }
    if (subset.leaves_out) taken ^= UINT64_MAX >> (64 - size);
    for (; taken; taken &= taken - 1) *ranks++ = __builtin_ctzll(taken);
}

static void draw_few(ns_subset subset, int64_t *ranks) {
    for (int64_t step = 0; step < subset.steps; step++) {
        int64_t rank = ns_proposal(subset, step);
        bool was_taken = false;
        for (int64_t i = 0; i < step; i++) was_taken |= ranks[i] == rank;
        ranks[step] = was_taken ? subset.base + step : rank;
    }
}

/* A proposal was taken before if an earlier step proposed it, or had to fall back on it. */
static void draw_many(ns_subset subset, int64_t *ranks, uint64_t *room) {
    int64_t count = subset.steps;
    ns_pair *sorted = (ns_pair *)room;
    uint8_t *falls_back = (uint8_t *)(sorted + count);
    for (int64_t step = 0; step < count; step++) {
        ranks[step] = ns_proposal(subset, step);
        sorted[step] = (ns_pair){(uint64_t)ranks[step], step};
    }
    sort_pairs(sorted, count);
    memset(falls_back, 1, (size_t)count);
    for (int64_t i = 0; i < count;) {
        int64_t earliest = sorted[i].value;
        for (i++; i < count && sorted[i].key == sorted[i - 1].key; i++)
            earliest = ns_min(earliest, sorted[i].value);
        falls_back[earliest] = 0;
    }
    for (int64_t step = 0; step < count; step++) {
        int64_t other = ranks[step] - subset.base;
        if (ns_within(other, step) && falls_back[other]) falls_back[step] = 1;
        if (falls_back[step]) ranks[step] = subset.base + step;
    }
}

bool ns_is_dense_subset(ns_subset subset) {
    int64_t size = subset.base + subset.steps;
    return subset.leaves_out || (subset.steps > FEW && size / DENSE_SPREAD < subset.steps);
}

void ns_list_subset(ns_subset subset, int64_t *ranks, uint64_t *room) {
    if (subset.base + subset.steps <= 64) {
        list_by_word(subset, ranks);
        return;
    }
    if (ns_is_dense_subset(subset)) {
        list_by_bitmap(subset, ranks, room);
        return;
    }
    if (subset.steps <= FEW) {
        draw_few(subset, ranks);
    } else {
        draw_many(subset, ranks, room);
    }
    ns_sort_ranks(ranks, subset.steps, room);
}

int64_t ns_exact_subset_room(ns_subset subset, int64_t count) {
    return ns_is_dense_subset(subset) ? ns_ceil_div(subset.base + subset.steps, 64)
                                      : ns_subset_room(count);
}
