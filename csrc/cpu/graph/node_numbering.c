#include "cpu/graph/node_numbering.h"

#include "common/random.h"
#include "cpu/primitives/rank_bitmap.h"

enum { PREFETCH_DISTANCE = 32, THREADS_TO_SHARE = 4 };

NS_INLINE uint64_t home_of(const ns_numbering *known, int64_t node) {
    return ((uint64_t)node * NS_GOLDEN_GAMMA) >> known->shift;
}

NS_INLINE int64_t *hashed_slot(const ns_numbering *known, int64_t node) {
    uint64_t at = home_of(known, node);
    while (known->hashed[at] && known->nodes[known->hashed[at] - 1] != node) {
        at = (at + 1) & (UINT64_MAX >> known->shift);
    }
    return &known->hashed[at];
}

ns_status ns_reserve_numbers(ns_context *context, ns_numbering *known, int64_t more,
                             int64_t graph_nodes) {
    int64_t most = ns_min(ns_min(known->count + more, graph_nodes), known->limit);
    int64_t *old = known->nodes;
    /* One spare entry, since a node is written before it is known to be new. */
    NS_SCRATCH(context, known->nodes, most + 1);
    if (old) memcpy(known->nodes, old, (size_t)known->count * sizeof *old);
    context->release(context, old);
    if (known->direct) return NS_OK;

    context->release(context, known->hashed);
    int bits = ns_bit_width((uint64_t)most) + 1;
    if (graph_nodes <= ns_min((int64_t)8 << bits, UINT32_MAX)) {
        known->hashed = NULL;
        /* The slot before the first is that of NS_DROPPED. */
        NS_SCRATCH(context, known->direct, 1 + graph_nodes);
        ns_clear(context, known->direct++, (1 + graph_nodes) * (int64_t)sizeof *known->direct);
        for (int64_t i = known->count; i > 0; i--) known->direct[known->nodes[i - 1]] = (uint32_t)i;
        return NS_OK;
    }
    known->shift = 64 - bits;
    NS_SCRATCH(context, known->hashed, (int64_t)1 << bits);
    ns_clear(context, known->hashed, (int64_t)sizeof *known->hashed << bits);
    for (int64_t i = known->count; i > 0; i--) {
        int64_t ahead = known->nodes[ns_max(i - PREFETCH_DISTANCE, 0)];
        __builtin_prefetch(&known->hashed[home_of(known, ahead)], 1);
        *hashed_slot(known, known->nodes[i - 1]) = i;
    }
    return NS_OK;
}

static int64_t number_by_hash(ns_numbering *shared, int64_t *nodes, int64_t count) {
    ns_numbering known = *shared;
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t node = nodes[i], ahead = nodes[ns_min(i + PREFETCH_DISTANCE, count - 1)];
        __builtin_prefetch(&known.hashed[home_of(&known, ahead)], 1);
        if (node == NS_DROPPED) continue;
        int64_t *slot = hashed_slot(&known, node);
        int64_t admitted = (*slot == 0) & (known.count < known.limit);
        known.nodes[known.count] = node;
        known.count += admitted;
        *slot |= known.count & -admitted;
        nodes[i] = *slot - 1;
        kept += *slot != 0;
    }
    *shared = known;
    return kept;
}

/* New nodes are listed afterwards, as a store whose address waits for a slot would hold up the
 * loads of the next slots. */
static int64_t number_directly(ns_numbering *known, int64_t *nodes, int64_t count) {
    uint32_t *slots = known->direct;
    int64_t kept = 0, numbered = known->count, limit = known->limit;
    for (int64_t first = 0; first < count; first += 64) {
        int64_t size = ns_min(64, count - first), given[64 + 1] = {0},
                *fresh = known->nodes + numbered;
        memcpy(given, nodes + first, (size_t)size * sizeof *given);
        uint64_t new_ones = 0;
        for (int64_t i = 0, node = given[0]; i < size; i++) {
            int64_t next = given[i + 1];
            __builtin_prefetch(&slots[nodes[ns_min(first + i + 64, count - 1)]], 1);
            uint32_t slot = slots[node];
            uint32_t admitted = (slot == 0) & (numbered < limit) & (node != NS_DROPPED);
            numbered += admitted;
            slots[node] = slot |= (uint32_t)numbered & -admitted;
            nodes[first + i] = (int64_t)slot - 1;
            kept += slot != 0;
            new_ones |= (uint64_t)admitted << i;
            node = next;
        }
        for (; new_ones; new_ones &= new_ones - 1) *fresh++ = given[__builtin_ctzll(new_ones)];
    }
    known->count = numbered;
    return kept;
}

int64_t ns_number_nodes(ns_numbering *known, int64_t *nodes, int64_t count) {
    return (known->direct ? number_directly : number_by_hash)(known, nodes, count);
}

/* ---- On several threads ---- */

/* Entry i bids known.count + 1 + i for its node's slot, and the lowest bid stays. A node that has
 * a number keeps it, as that is lower still. The winners are then numbered in their order. */
typedef struct {
    ns_numbering known;
    int64_t *nodes;
    int64_t *slots; /* For each entry, where its slot is in the table. */
    ns_set winners;
    _Atomic int64_t kept;
} bidding;

NS_INLINE int64_t bid_directly(uint32_t *table, int64_t node, uint32_t bid) {
    uint32_t seen = __atomic_load_n(&table[node], __ATOMIC_RELAXED);
    while ((seen == 0 || bid < seen) &&
           !__atomic_compare_exchange_n(&table[node], &seen, bid, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
        continue;
    return node;
}

NS_INLINE int64_t bid_by_hash(const ns_numbering *known, const int64_t *nodes, int64_t node,
                              int64_t bid) {
    for (uint64_t at = home_of(known, node);;) {
        int64_t seen = __atomic_load_n(&known->hashed[at], __ATOMIC_RELAXED);
        if (seen && node != (seen <= known->count ? known->nodes[seen - 1]
                                                  : nodes[seen - 1 - known->count])) {
            at = (at + 1) & (UINT64_MAX >> known->shift);
        } else if ((seen && seen < bid) ||
                   __atomic_compare_exchange_n(&known->hashed[at], &seen, bid, true,
                                               __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
            return (int64_t)at;
        }
    }
}

NS_INLINE const void *slot_at(const ns_numbering *known, int64_t at) {
    return known->direct ? (const void *)(known->direct + at) : known->hashed + at;
}

NS_TASK(place_bids, bidding) {
    ns_numbering known = job->known;
    const int64_t *nodes = job->nodes;
    for (int64_t i = begin; i < end; i++) {
        int64_t ahead = nodes[ns_min(i + PREFETCH_DISTANCE, end - 1)], bid = known.count + 1 + i;
        __builtin_prefetch(slot_at(&known, known.direct ? ahead : (int64_t)home_of(&known, ahead)));
        job->slots[i] = nodes[i] == NS_DROPPED ? 0
                        : known.direct         ? bid_directly(known.direct, nodes[i], (uint32_t)bid)
                                               : bid_by_hash(&known, nodes, nodes[i], bid);
    }
}

/* Each entry that lost is replaced by what its slot holds, less 1. */
NS_TASK(read_bids, bidding) {
    ns_numbering known = job->known;
    int64_t *nodes = job->nodes, *slots = job->slots, count = job->winners.range, kept = 0;
    for (int64_t w = begin; w < end; w++) {
        uint64_t won = 0;
        for (int64_t i = 64 * w; i < ns_min(64 * w + 64, count); i++) {
            __builtin_prefetch(slot_at(&known, slots[ns_min(i + PREFETCH_DISTANCE, count - 1)]));
            if (nodes[i] == NS_DROPPED) continue;
            int64_t held = (known.direct ? known.direct[slots[i]] : known.hashed[slots[i]]) - 1;
            won |= (uint64_t)(held == known.count + i) << (i % 64);
            nodes[i] ^= (nodes[i] ^ held) & -(int64_t)(held != known.count + i);
            kept++;
        }
        job->winners.words[w].bits = won;
    }
    job->kept += kept;
}

NS_TASK(settle_bids, bidding) {
    ns_numbering known = job->known;
    int64_t *nodes = job->nodes;
    const ns_word *words = job->winners.words;
    for (int64_t w = begin; w < end; w++) {
        int64_t number = known.count + words[w].before;
        for (uint64_t won = words[w].bits; won; won &= won - 1) {
            int64_t i = 64 * w + __builtin_ctzll(won);
            known.nodes[number++] = nodes[i];
            nodes[i] = known.count + i;
            if (known.direct) {
                known.direct[job->slots[i]] = (uint32_t)number;
            } else {
                known.hashed[job->slots[i]] = number;
            }
        }
        for (int64_t i = 64 * w; i < ns_min(64 * w + 64, job->winners.range); i++) {
            int64_t winner = ns_max(nodes[i] - known.count, 0);
            nodes[i] = ns_min(nodes[i], known.count) + ns_words_rank(words, (uint64_t)winner);
        }
    }
}

ns_status ns_number_nodes_together(ns_context *context, ns_numbering *known, int64_t *nodes,
                                   int64_t count, int64_t *kept) {
    /* Under a limit, the table has no room for all bids. */
    if (ns_threads(context, count) < THREADS_TO_SHARE ||
        known->count + count > ns_min(known->limit, UINT32_MAX)) {
        *kept = ns_number_nodes(known, nodes, count);
        return NS_OK;
    }
    bidding job = {.known = *known, .nodes = nodes};
    NS_SCRATCH(context, job.slots, count);
    NS_TRY(ns_begin_set(context, count, &job.winners));
    int parts = ns_parts(context, 4 * count);
    ns_split(context, parts, count, place_bids, &job);
    ns_split(context, parts, ns_set_words(&job.winners), read_bids, &job);
    ns_count_set(context, &job.winners);
    ns_split(context, parts, ns_set_words(&job.winners), settle_bids, &job);
    known->count += job.winners.members;
    *kept = job.kept;
    ns_free_set(context, &job.winners);
    context->release(context, job.slots);
    return NS_OK;
}
