/* Each loop over `lane` does the same for several queries without a branch, so the compiler turns
 * it into vector instructions. The pragmas keep it from unrolling such a loop first. */
#include "cpu/neighbors/packet_search.h"

#include "cpu/primitives/lanes.h"

/* A walk that takes more nodes than this is given up, as single searches are then quicker. */
enum { AXES = NS_PACKET_AXES, MOST_NODES = 128 };

/* How far apart two intervals are. At most one of the differences is positive, and clearing the
 * bits of the others is quicker than comparing them. */
NS_INLINE float gap_between(float low, float high, float other_low, float other_high) {
    int32_t under = (int32_t)ns_bits_of_float(low - other_high);
    int32_t over = (int32_t)ns_bits_of_float(other_low - high);
    return ns_float_of((uint32_t)((under & ~(under >> 31)) | (over & ~(over >> 31))));
}

NS_INLINE int32_t key_of_gaps(float x, float y, float z) {
    return (int32_t)ns_bits_of_float(x * x + y * y + z * z);
}

/* ns_precedes in two comparisons: a lower id counts as a key that is one less. */
NS_INLINE bool comes_before(int32_t key, int32_t id, int32_t other_key, int32_t other_id) {
    return (int32_t)((uint32_t)key - (id < other_id)) < other_key;
}

NS_INLINE const float *box_of(const ns_tree *tree, int64_t slot) {
    return (const float *)tree->boxes + (slot >> NS_FAN_BITS) * 2 * AXES * NS_FAN + slot % NS_FAN;
}

/* Whether the node may hold a better match for any of the NS_LANES queries from `first`. */
NS_INLINE bool may_improve(const ns_packet *packet, int k, int first, int64_t slot) {
    const float *box = box_of(packet->tree, slot);
    int32_t least_id = packet->tree->least_ids[slot], any = 0;
#pragma GCC unroll 1
    for (int lane = first; lane < first + NS_LANES; lane++) {
        float gaps[AXES];
        for (int64_t axis = 0; axis < AXES; axis++) {
            float x = packet->queries[axis][lane];
            gaps[axis] = gap_between(box[axis * NS_FAN], box[(AXES + axis) * NS_FAN], x, x);
        }
        any |= comes_before(key_of_gaps(gaps[0], gaps[1], gaps[2]), least_id,
                            packet->keys[k - 1][lane], packet->ids[k - 1][lane]);
    }
    return any;
}

/* Offers the leaf's points to the NS_LANES queries from `first`. */
NS_INLINE void offer_leaf(ns_packet *restrict packet, int k, int first, int64_t leaf) {
    const float *xs = (const float *)packet->tree->coordinates + leaf * AXES * NS_LEAF;
    const float *ys = xs + NS_LEAF, *zs = ys + NS_LEAF;
    const int32_t *ids = packet->tree->ids + leaf * NS_LEAF;
    int64_t end = ns_min(packet->item.end - leaf * NS_LEAF, NS_LEAF);
    for (int64_t i = ns_max(packet->item.begin - leaf * NS_LEAF, 0); i < end; i++) {
        float x = xs[i], y = ys[i], z = zs[i];
        int32_t offered = ids[i];
#pragma GCC unroll 1
        for (int lane = first; lane < first + NS_LANES; lane++) {
            int32_t id = offered;
            int32_t key = key_of_gaps(x - packet->queries[0][lane], y - packet->queries[1][lane],
                                      z - packet->queries[2][lane]);
            /* Each place keeps the better of two matches, and passes the other on. */
            for (int place = 0; place < k; place++) {
                int32_t held_key = packet->keys[place][lane], held_id = packet->ids[place][lane];
                int32_t swaps = -(int32_t)comes_before(key, id, held_key, held_id);
                int32_t key_change = (key ^ held_key) & swaps, id_change = (id ^ held_id) & swaps;
                packet->keys[place][lane] = held_key ^ key_change;
                packet->ids[place][lane] = held_id ^ id_change;
                key ^= key_change;
                id ^= id_change;
            }
        }
    }
}

/* No point with a larger key can improve any query's matches. */
NS_INLINE uint32_t worst_key(const ns_packet *packet, int k) {
    int32_t worst = 0;
#pragma GCC unroll 1
    for (int lane = 0; lane < NS_PACKET; lane++) {
        worst = packet->keys[k - 1][lane] > worst ? packet->keys[k - 1][lane] : worst;
    }
    return (uint32_t)worst;
}

typedef struct {
    float low[AXES], high[AXES];
} packet_box;

NS_INLINE packet_box bound_queries(const ns_packet *packet) {
    packet_box box;
    for (int axis = 0; axis < AXES; axis++) {
        float low = INFINITY, high = -INFINITY;
        for (int lane = 0; lane < NS_PACKET; lane++) {
            float x = packet->queries[axis][lane];
            low = x < low ? x : low;
            high = x > high ? x : high;
        }
        box.low[axis] = low;
        box.high[axis] = high;
    }
    return box;
}

/* Gives each node of a family a ticket: the key of its distance from the queries' box, with the
 * node's number in the low bits. A node outside the batch item gets UINT32_MAX. */
NS_INLINE void open_family(const ns_packet *packet, packet_box around, int level, int64_t family,
                           uint32_t *restrict tickets) {
    const float *boxes = box_of(packet->tree, ns_slot_of(packet->tree, level, family * NS_FAN));
    int32_t first = (int32_t)family * NS_FAN;
    int32_t lowest = (int32_t)(packet->item.begin >> ns_node_bits(level)) - first;
    int32_t highest = (int32_t)((packet->item.end - 1) >> ns_node_bits(level)) - first;
#pragma GCC unroll 1
    for (int lane = 0; lane < NS_FAN; lane++) {
        float gaps[AXES];
        for (int axis = 0; axis < AXES; axis++) {
            gaps[axis] =
                gap_between(boxes[axis * NS_FAN + lane], boxes[(AXES + axis) * NS_FAN + lane],
                            around.low[axis], around.high[axis]);
        }
        int32_t ticket = (key_of_gaps(gaps[0], gaps[1], gaps[2]) & -NS_FAN) | lane;
        tickets[lane] = (uint32_t)(ticket | -((lane < lowest) | (lane > highest)));
    }
}

/* Returns the least ticket, and puts UINT32_MAX in its place. */
NS_INLINE uint32_t take_ticket(uint32_t *tickets) {
    uint32_t least = UINT32_MAX;
#pragma GCC unroll 1
    for (int lane = 0; lane < NS_FAN; lane++) least = tickets[lane] < least ? tickets[lane] : least;
#pragma GCC unroll 1
    for (int lane = 0; lane < NS_FAN; lane++) tickets[lane] |= 0U - (tickets[lane] == least);
    return least;
}

/* Walks the tree depth first, and the nodes of a family nearest first. Returns whether it got to
 * the end. */
NS_INLINE bool walk_together(ns_packet *packet, int k) {
    /* Start with no matches, at the lowest family that covers the batch item. */
    for (int place = 0; place < k; place++) {
        for (int lane = 0; lane < NS_PACKET; lane++) {
            packet->keys[place][lane] = packet->limit;
            packet->ids[place][lane] = NS_NO_MATCH;
        }
    }
    if (packet->item.begin == packet->item.end) return true;
    packet_box around = bound_queries(packet);
    int top = ns_top_level(packet->item), level = top, taken = 0;
    int64_t family = packet->item.begin >> ns_node_bits(top + 1);
    uint32_t tickets[NS_TREE_LEVELS][NS_FAN], worst = worst_key(packet, k);
    open_family(packet, around, level, family, tickets[level]);

    while (level <= top) {
        /* Go up once the family's nearest node is too far from all queries. */
        uint32_t ticket = take_ticket(tickets[level]);
        if (ticket - ticket % NS_FAN > worst) {
            level++;
            family >>= NS_FAN_BITS;
            continue;
        }
        if (++taken > MOST_NODES) return false;

        /* The queries' box is only a rough test, so ask each half of the packet. */
        int64_t node = family * NS_FAN + ticket % NS_FAN;
        int64_t slot = ns_slot_of(packet->tree, level, node);
        bool for_front = may_improve(packet, k, 0, slot);
        bool for_back = may_improve(packet, k, NS_LANES, slot);
        if (!for_front && !for_back) continue;

        /* Go down into the node, or measure its points if it is a leaf. */
        if (level > 0) {
            level--;
            family = node;
            open_family(packet, around, level, family, tickets[level]);
        } else {
            if (for_front) offer_leaf(packet, k, 0, node);
            if (for_back) offer_leaf(packet, k, NS_LANES, node);
            worst = worst_key(packet, k);
        }
    }
    return true;
}

/* With a constant k, the matches stay in registers. */
NS_STEP(search_packet, ns_packet) {
    switch (job->k) {
    case 1: job->is_answered = walk_together(job, 1); break;
    case 2: job->is_answered = walk_together(job, 2); break;
    case 3: job->is_answered = walk_together(job, 3); break;
    default: job->is_answered = walk_together(job, NS_PACKET_MATCHES);
    }
}

void ns_search_packet(bool with_avx2, ns_packet *packet) { search_packet(with_avx2, packet); }
