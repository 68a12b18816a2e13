#include "cpu/graph/node_numbering.h"

#include "common/random.h"

enum { PREFETCH_DISTANCE = 32 };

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
        memset(known->direct++, 0, (size_t)(1 + graph_nodes) * sizeof *known->direct);
        for (int64_t i = known->count; i > 0; i--) known->direct[known->nodes[i - 1]] = (uint32_t)i;
        return NS_OK;
    }
    known->shift = 64 - bits;
    NS_SCRATCH(context, known->hashed, (int64_t)1 << bits);
    memset(known->hashed, 0, sizeof *known->hashed << bits);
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
