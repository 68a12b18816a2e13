/* Farthest point sampling. Each node of the tree knows its point that is farthest from the picks. A
 * new pick can only change the nodes whose box is nearer to it than that. */
#include "common/quickselect.h"
#include "cpu/kernels.h"
#include "cpu/neighbors/tree.h"
#include "cpu/primitives/scan.h"

typedef struct {
    ns_tree tree;
    ns_matrix pos;
    ns_picks picks;
    int64_t *starts, *pointers, *idx; /* By item: its first position, and its first pick. */
    int64_t positions, slots;         /* The sizes of each thread's scratch arrays. */
    float *gaps, *farthest;
    int64_t *keys;
    int32_t *holders;
} sampling_job;

/* One item's state. Items share the nodes on their borders, so each has arrays of its own. A gap is
 * the squared distance to the nearest pick, or -1 for a pick and for other items' points. */
typedef struct {
    ns_query pick;
    int64_t position, origin, first_slot[NS_TREE_LEVELS];
    /* The gap of each point from position `origin` on, and the largest gap within each node. */
    float *gaps, *farthest;
    int64_t *keys;    /* The exact gaps, in a tree of float64. */
    int32_t *holders; /* Each node's farthest position. */
    int top;
} sampler;

NS_INLINE bool is_farther(const ns_tree *tree, const sampler *state, int64_t a, int64_t b) {
    if (tree->is_double && state->keys[a - state->origin] != state->keys[b - state->origin]) {
        return state->keys[a - state->origin] > state->keys[b - state->origin];
    }
    return tree->ids[a] < tree->ids[b];
}

/* Returns the position with the largest of `width` gaps. Their positions are `holders`, or without
 * those, `first` and up. */
NS_INLINE int64_t find_farthest(bool with_avx2, const ns_tree *tree, const sampler *state,
                                const float *gaps, int width, const int32_t *holders, int64_t first,
                                float *farthest) {
    int32_t largest = INT32_MIN;
    for (int i = 0; i < width; i++) {
        int32_t bits = (int32_t)ns_bits_of_float(gaps[i]);
        largest = bits > largest ? bits : largest;
    }
    *farthest = ns_float_of((uint32_t)largest);
    if (largest < 0) return state->position;
    uint32_t equal = 0;
    for (int lane = 0; lane < width; lane += NS_LANES) {
        ns_floats negated = -*(const ns_floats *)(gaps + lane);
        equal |= ns_lanes_at_most(with_avx2, &negated, -*farthest) << lane;
    }
    int64_t best = holders ? holders[__builtin_ctz(equal)] : first + __builtin_ctz(equal);
    for (equal &= equal - 1; equal; equal &= equal - 1) {
        int64_t other = holders ? holders[__builtin_ctz(equal)] : first + __builtin_ctz(equal);
        if (is_farther(tree, state, other, best)) best = other;
    }
    return best;
}

NS_INLINE void update_leaf(bool with_avx2, const ns_tree *tree, sampler *state, int64_t leaf) {
    int64_t first = leaf * NS_LEAF, slot = state->first_slot[0] + leaf;
    float *gaps = state->gaps + (first - state->origin);
    for (int lane = 0; lane < NS_LEAF; lane += NS_LANES) {
        ns_floats squares;
        ns_squares_of_points(tree, state->pick.row, first + lane, &squares);
        ns_words old = *(ns_words *)(gaps + lane), is_nearer = (ns_words)squares < old;
        *(ns_words *)(gaps + lane) = (is_nearer & (ns_words)squares) | (~is_nearer & old);
    }
    if (tree->is_double) {
        int64_t keys[NS_LEAF], *old = state->keys + (first - state->origin);
        ns_measure_points(tree, state->pick.row, 1, first, NS_LEAF, keys);
        for (int i = 0; i < NS_LEAF; i++) old[i] = ns_min(old[i], keys[i]);
    }
    state->holders[slot] = (int32_t)find_farthest(with_avx2, tree, state, gaps, NS_LEAF, NULL,
                                                  first, &state->farthest[slot]);
}

/* Returns a bit for each node of a family of siblings whose gaps the pick may change. */
NS_INLINE uint32_t nodes_to_update(bool with_avx2, const ns_tree *tree, const sampler *state,
                                   int level, int64_t family, bool is_first) {
    uint32_t within = ns_nodes_within(state->pick.item, level, family);
    if (is_first) return within;
    int64_t slot = state->first_slot[level] + family * NS_FAN;
    ns_floats squares;
    ns_squares_of_family(tree, state->pick.row, level, family, &squares);
    ns_floats lead = *(const ns_floats *)(state->farthest + slot) - squares;
    uint32_t nodes = ~ns_lanes_at_most(with_avx2, &lead, 0) & within;
    if (tree->is_double) {
        lead = -lead;
        uint32_t unsure = ns_lanes_at_most(with_avx2, &lead, 0) & within & ~nodes;
        for (; unsure; unsure &= unsure - 1) {
            int i = __builtin_ctz(unsure);
            nodes |= (uint32_t)(state->keys[state->holders[slot + i] - state->origin] > 0) << i;
        }
    }
    int64_t own = state->position >> ns_node_bits(level);
    return nodes | (uint32_t)(own >> NS_FAN_BITS == family) << (own & (NS_FAN - 1));
}

/* Updates the gaps for the pick at `position`, and returns the position of the next pick. */
NS_INLINE int64_t advance(bool with_avx2, const ns_tree *tree, sampler *state, bool is_first) {
    int level = state->top;
    int64_t family = state->position >> ns_node_bits(level + 1);
    uint32_t waiting[NS_TREE_LEVELS] = {0};
    for (;;) {
        uint32_t nodes = nodes_to_update(with_avx2, tree, state, level, family, is_first);
        for (; level == 0 && nodes; nodes &= nodes - 1) {
            update_leaf(with_avx2, tree, state, family * NS_FAN + __builtin_ctz(nodes));
        }
        for (; !nodes; family >>= NS_FAN_BITS) {
            int64_t slot = state->first_slot[level] + family * NS_FAN;
            float farthest;
            int64_t holder = find_farthest(with_avx2, tree, state, state->farthest + slot, NS_FAN,
                                           state->holders + slot, 0, &farthest);
            if (level++ == state->top) return holder;
            state->farthest[state->first_slot[level] + family] = farthest;
            state->holders[state->first_slot[level] + family] = (int32_t)holder;
            nodes = waiting[level];
        }
        waiting[level--] = nodes & (nodes - 1);
        family = family * NS_FAN + __builtin_ctz(nodes);
    }
}

/* The position of the item's point that has `rank` lower ids. */
static int64_t position_of_rank(const ns_tree *tree, ns_range item, int64_t rank, uint64_t *words) {
    for (int64_t at = item.begin; at < item.end; at++) {
        words[at - item.begin] = (uint64_t)tree->ids[at] << 32 | (uint64_t)at;
    }
    ns_sort_words((int64_t *)words, item.end - item.begin, rank, rank + 1);
    return (uint32_t)words[rank];
}

NS_INLINE int64_t item_at(const ns_tree *tree, int64_t position) {
    return tree->batch ? ns_item_of_position(tree, position) : 0;
}

static sampler start_item(const sampling_job *job, ns_range item, int part) {
    const ns_tree *tree = &job->tree;
    sampler state = {.pick = {NULL, item},
                     .origin = item.begin / NS_LEAF * NS_LEAF,
                     .gaps = job->gaps + part * job->positions,
                     .farthest = job->farthest + part * job->slots,
                     .keys = job->keys + part * job->positions,
                     .holders = job->holders + part * job->slots,
                     .top = ns_top_level(item)};
    int64_t rank = ns_first_pick(job->picks, item_at(tree, item.begin), item.end - item.begin);
    state.position = position_of_rank(tree, item, rank, (uint64_t *)state.keys);
    for (int64_t at = state.origin; at < ns_ceil_div(item.end, NS_LEAF) * NS_LEAF; at++) {
        state.gaps[at - state.origin] = at >= item.begin && at < item.end ? INFINITY : -1;
        if (tree->is_double) state.keys[at - state.origin] = INT64_MAX;
    }
    int64_t slots = 0;
    for (int level = 0; level <= state.top; level++) {
        int64_t first = item.begin >> ns_node_bits(level + 1);
        state.first_slot[level] = slots - first * NS_FAN;
        slots += (((item.end - 1) >> ns_node_bits(level + 1)) - first + 1) * NS_FAN;
    }
    for (int64_t slot = 0; slot < slots; slot++) state.farthest[slot] = -1;
    return state;
}

NS_INLINE void sample_item(bool with_avx2, const ns_tree *tree, const sampling_job *job,
                           int64_t nth, int part) {
    int64_t *out = job->idx + job->pointers[nth],
            count = job->pointers[nth + 1] - job->pointers[nth];
    if (count == 0) return;
    sampler state = start_item(job, (ns_range){job->starts[nth], job->starts[nth + 1]}, part);
    for (int64_t i = 0;; i++) {
        out[i] = tree->ids[state.position];
        if (i + 1 == count) return;
        state.gaps[state.position - state.origin] = -1;
        state.pick.row =
            (const char *)job->pos.data + out[i] * tree->axes * ns_coordinate_bytes(tree);
        state.position = advance(with_avx2, tree, &state, i == 0);
    }
}

NS_TASK(sample_items, sampling_job) {
    for (int64_t nth = begin; nth < end; nth++) {
        NS_WITH_SHAPE(tree, &job->tree, sample_item(with_avx2, &tree, job, nth, part));
    }
}

/* Counts the items, and lists their first positions if `starts` is not NULL. */
static int64_t find_items(const ns_tree *tree, int64_t *starts) {
    int64_t items = 0;
    for (int64_t at = 0; at < tree->count; items++) {
        if (starts) starts[items] = at;
        at = ns_range_of_item(tree, item_at(tree, at)).end;
    }
    return items;
}

static bool picks_repay_order(ns_matrix pos, ns_picks picks) {
    return pos.columns <= NS_MOST_INDEXED_AXES &&
           (picks.ratio_count > 0 || picks.count > NS_FEW_QUERIES);
}

ns_status ns_cpu_farthest_points(ns_context *context, ns_cloud cloud, ns_picks picks,
                                 ns_result *idx) {
    sampling_job job = {.pos = cloud.pos, .picks = picks};
    NS_TRY(ns_build_tree(context, cloud, cloud.pos, picks_repay_order(cloud.pos, picks), NULL,
                         &job.tree));
    if (picks.ratio_count > 1) {
        NS_TRY(ns_check_indices(context, cloud.batch, picks.ratio_count, NULL));
    }
    int64_t items = find_items(&job.tree, NULL), largest = 1;
    NS_SCRATCH(context, job.starts, items + 1);
    NS_SCRATCH(context, job.pointers, items + 1);
    job.starts[find_items(&job.tree, job.starts)] = cloud.pos.rows;
    for (int64_t nth = 0; nth < items; nth++) {
        int64_t size = job.starts[nth + 1] - job.starts[nth];
        int64_t which = picks.ratio_count > 1 ? item_at(&job.tree, job.starts[nth]) : 0;
        job.pointers[nth] = ns_picks_of(picks, picks.ratio_count ? picks.ratios[which] : 0, size);
        largest = ns_max(largest, size);
    }
    job.pointers[items] = ns_prefix_sum(context, job.pointers, items);
    NS_RESULT(context, job.idx, idx, job.pointers[items]);

    int64_t threads = ns_threads(context, 8 * cloud.pos.rows);
    threads = ns_max(ns_min(threads, ns_min(items, 2 * cloud.pos.rows / largest)), 1);
    job.positions = (largest / NS_LEAF + 2) * NS_LEAF;
    job.slots = job.positions / NS_LEAF * 8 / 7 + (int64_t)2 * NS_FAN * NS_TREE_LEVELS;
    NS_SCRATCH(context, job.gaps, threads * job.positions);
    NS_SCRATCH(context, job.keys, threads * job.positions);
    NS_SCRATCH(context, job.farthest, threads * job.slots);
    NS_SCRATCH(context, job.holders, threads * job.slots);
    ns_share(context, (int)threads, items, items / threads / 8, sample_items, &job);
    return NS_OK;
}
