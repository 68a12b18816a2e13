/* The subgraph within some hops of the seeds: one pass over the edges for each hop. */
#include <stdatomic.h>

#include "common/neighborhood.h"
#include "cpu/kernels.h"
#include "cpu/primitives/rank.h"
#include "cpu/primitives/rank_bitmap.h"

enum { BLOCK = 1024 };

typedef struct {
    const int64_t *source, *target;
    ns_walk walk;
    _Atomic uint8_t *states;
    const int64_t *original; /* Each node's id, where the nodes were renumbered. */
    int64_t *nodes, *ranks;
    uint8_t *edge_mask;
    int64_t *kept_source, *kept_target;
    int64_t counts[NS_MAX_PARTS];
} walk_job;

NS_INLINE uint8_t state_of(_Atomic uint8_t *states, int64_t node) {
    return atomic_load_explicit(&states[node], memory_order_relaxed);
}

NS_INLINE void set_state(_Atomic uint8_t *states, int64_t node, uint8_t state) {
    atomic_store_explicit(&states[node], state, memory_order_relaxed);
}

NS_TASK(expand_reached, walk_job) {
    uint8_t *states = (uint8_t *)job->states;
    int64_t fresh = 0;
    for (int64_t node = begin; node < end; node++) {
        fresh += states[node] == NS_REACHED;
        states[node] = states[node] ? NS_EXPANDED : NS_UNREACHED;
    }
    job->counts[part] = fresh;
}

/* Tests up to 64 nodes, and returns a bit for each whose edges are followed. */
NS_INLINE uint64_t flag_expanded(_Atomic uint8_t *states, const int64_t *nodes, int64_t count) {
    uint8_t flags[64] = {0};
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; i++) flags[i] = state_of(states, nodes[i]);
    for (int64_t i = 0; i < 64; i++) flags[i] = flags[i] == NS_EXPANDED;
    return ns_pack_flags(flags, 64);
}

/* Filters the edges twice without a branch, as a branch on a node's state cannot be predicted. */
NS_INLINE void follow(_Atomic uint8_t *states, const int64_t *from, const int64_t *to,
                      int64_t begin, int64_t end) {
    int64_t found[BLOCK] = {0};
    for (int64_t block = begin; block < end; block += BLOCK) {
        int64_t live = 0, fresh = 0;
        for (int64_t first = block; first < ns_min(block + BLOCK, end); first += 64) {
            ns_read_ahead(from + first, 64 * sizeof *from);
            uint64_t flags = end - first >= 64 ? flag_expanded(states, from + first, 64)
                                               : flag_expanded(states, from + first, end - first);
            for (; flags; flags &= flags - 1) {
                found[live] = first + __builtin_ctzll(flags);
                __builtin_prefetch(to + found[live++]);
            }
        }
        for (int64_t i = 0; i < live; i++) {
            int64_t node = found[fresh] = to[found[i]];
            fresh += state_of(states, node) == NS_UNREACHED;
        }
        for (int64_t i = 0; i < fresh; i++) set_state(states, found[i], NS_REACHED);
    }
}

NS_TASK(follow_edges, walk_job) {
    ns_flow flow = job->walk.flow;
    if (flow != NS_TARGET_TO_SOURCE) follow(job->states, job->target, job->source, begin, end);
    if (flow != NS_SOURCE_TO_TARGET) follow(job->states, job->source, job->target, begin, end);
}

NS_TASK(count_nodes, walk_job) {
    const uint8_t *states = (const uint8_t *)job->states;
    int64_t count = 0;
    for (int64_t node = begin; node < end; node++) count += states[node] & NS_REACHED;
    job->counts[part] = count;
}

NS_TASK(list_nodes, walk_job) {
    const uint8_t *states = (const uint8_t *)job->states;
    for (int64_t node = begin, rank = job->counts[part]; node < end; node++) {
        if (!states[node]) continue;
        if (job->ranks) job->ranks[node] = rank;
        job->nodes[rank++] = job->original ? job->original[node] : node;
    }
}

NS_INLINE int64_t mask_range(const walk_job *job, ns_walk walk, int64_t begin, int64_t end) {
    const uint8_t *states = (const uint8_t *)job->states;
    const int64_t *source = job->source, *target = job->target;
    uint8_t *mask = job->edge_mask;
    int64_t count = 0;
    for (int64_t first = begin; first < end; first += 64) {
        int64_t stop = ns_min(first + 64, end);
        ns_read_ahead(source + first, 64 * sizeof *source);
        ns_read_ahead(target + first, 64 * sizeof *target);
#pragma GCC unroll 8
        for (int64_t e = first; e < stop; e++) {
            mask[e] = ns_walk_keeps(walk, states[source[e]], states[target[e]]);
        }
        count += ns_popcount(ns_pack_flags(mask + first, stop - first));
    }
    return count;
}

/* A constant takes the choices out of the loop in the usual case. */
NS_TASK(mask_edges, walk_job) {
    job->counts[part] = job->walk.directed
                            ? mask_range(job, job->walk, begin, end)
                            : mask_range(job, (ns_walk){.directed = false}, begin, end);
}

NS_INLINE void list_range(const walk_job *job, const int64_t *names, int64_t begin, int64_t end,
                          int64_t slot) {
    const int64_t *source = job->source, *target = job->target;
    int64_t *kept_source = job->kept_source, *kept_target = job->kept_target;
    for (int64_t first = begin; first < end; first += 64) {
        uint64_t flags = ns_pack_flags(job->edge_mask + first, end - first);
        if (flags) {
            ns_read_ahead(source + first, 64 * sizeof *source);
            ns_read_ahead(target + first, 64 * sizeof *target);
        }
        for (; flags; flags &= flags - 1, slot++) {
            int64_t e = first + __builtin_ctzll(flags), a = source[e], b = target[e];
            kept_source[slot] = names ? names[a] : a;
            kept_target[slot] = names ? names[b] : b;
        }
    }
}

NS_TASK(list_edges, walk_job) {
    list_range(job, job->walk.relabel ? job->ranks : job->original, begin, end, job->counts[part]);
}

/* Replaces sparse ids by their ranks, so that memory follows the edges and not the ids. */
static ns_status renumber(ns_context *context, walk_job *job, int64_t edges, ns_ints *seeds,
                          int64_t *nodes) {
    int64_t count = 2 * edges + seeds->count, *ids;
    NS_SCRATCH(context, ids, count);
    memcpy(ids, job->source, (size_t)edges * sizeof *ids);
    memcpy(ids + edges, job->target, (size_t)edges * sizeof *ids);
    memcpy(ids + 2 * edges, seeds->data, (size_t)seeds->count * sizeof *ids);
    ns_ranking ranking = {.note = NS_NOTE_KEY};
    NS_TRY(ns_rank(context, ids, count, ns_bounds_of(context, ids, count), ids, &ranking));
    job->original = ranking.notes;
    job->source = ids;
    job->target = ids + edges;
    seeds->data = ids + 2 * edges;
    *nodes = ranking.distinct;
    return NS_OK;
}

/* Runs a task that leaves a count for each part, and turns the counts into offsets. */
static int64_t count_by_part(ns_context *context, int64_t items, ns_task task, walk_job *job) {
    ns_for(context, items, task, job);
    return ns_prefix_sum_serial(job->counts, ns_parts(context, items));
}

ns_status ns_cpu_k_hop_subgraph(ns_context *context, ns_ints seeds, ns_edges edges, int64_t nodes,
                                ns_walk walk, ns_subgraph out) {
    walk_job job = {.source = edges.source.data, .target = edges.target.data, .walk = walk};
    int64_t edge_count = edges.source.count, largest = -1;
    const ns_ints mentions[] = {seeds, edges.source, edges.target};
    for (int i = 0; i < 3; i++) {
        ns_bounds bounds;
        NS_TRY(ns_check_indices(context, mentions[i], nodes, &bounds));
        largest = ns_max(largest, bounds.high);
    }
    ns_ints starts = seeds;
    if (ns_ids_are_sparse(largest, 2 * edge_count + seeds.count)) {
        NS_TRY(renumber(context, &job, edge_count, &starts, &nodes));
    } else {
        nodes = largest + 1;
    }

    NS_SCRATCH(context, job.states, nodes);
    memset((uint8_t *)job.states, NS_UNREACHED, (size_t)nodes);
    for (int64_t s = 0; s < seeds.count; s++) set_state(job.states, starts.data[s], NS_REACHED);
    for (int64_t hop = 0; hop < walk.hops; hop++) {
        if (count_by_part(context, nodes, expand_reached, &job) == 0) break;
        ns_for(context, edge_count, follow_edges, &job);
    }

    int64_t reached = count_by_part(context, nodes, count_nodes, &job), *mapping;
    NS_RESULT(context, job.nodes, out.nodes, reached);
    if (walk.relabel) NS_SCRATCH(context, job.ranks, nodes);
    ns_for(context, nodes, list_nodes, &job);
    NS_RESULT(context, mapping, out.mapping, seeds.count);
    for (int64_t s = 0; s < seeds.count; s++) {
        mapping[s] = ns_position_among(job.nodes, reached, seeds.data[s]);
    }

    NS_RESULT(context, job.edge_mask, out.edge_mask, edge_count);
    int64_t kept = count_by_part(context, edge_count, mask_edges, &job);
    NS_RESULT(context, job.kept_source, out.edge_index, kept);
    job.kept_target = job.kept_source + kept;
    ns_for(context, edge_count, list_edges, &job);
    return NS_OK;
}
