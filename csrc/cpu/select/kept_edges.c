#include "cpu/select/kept_edges.h"

typedef struct {
    ns_edges edges;
    int64_t nodes;
    ns_set kept;
    const int64_t *names;
    uint64_t *stays; /* A bit for each edge, set if the edge stays. */
    int64_t *edge_idx, *source, *target;
    int64_t counts[NS_MAX_PARTS];
    bool out_of_range[NS_MAX_PARTS];
} edges_job;

/* Tests up to 64 nodes, and returns a bit for each that is kept. */
NS_INLINE uint64_t flag_kept(const ns_set *kept, const int64_t *nodes, int64_t count,
                             bool in_range) {
    uint64_t flags = 0;
#pragma GCC unroll 4
    for (int64_t i = count - 1; i >= 0; i--) {
        flags = 2 * flags + (in_range ? ns_words_have(kept->words, ns_gap(kept->low, nodes[i]))
                                      : ns_set_has(kept, nodes[i]));
    }
    return flags;
}

NS_TASK(flag_edges, edges_job) {
    ns_set kept = job->kept;
    uint64_t last = (uint64_t)job->nodes - 1, signs = 0;
    uint64_t low = (uint64_t)kept.low, high = low + (uint64_t)kept.range - 1;
    int64_t total = 0;
    for (int64_t w = begin; w < end; w++) {
        const int64_t *source = job->edges.source.data + w * 64;
        const int64_t *target = job->edges.target.data + w * 64;
        int64_t count = ns_min(64, job->edges.source.count - w * 64);
        ns_read_ahead(source, 64 * sizeof *source);
        ns_read_ahead(target, 64 * sizeof *target);
        /* Sign bits stand for comparisons here, as they vectorise well. */
        uint64_t all_outside = NS_SIGN_BIT, any_outside = 0, stays = 0;
        for (int64_t i = 0; i < count; i++) {
            uint64_t a = (uint64_t)source[i], b = (uint64_t)target[i];
            signs |= a | b | (last - a) | (last - b);
            all_outside &= (a - low) | (high - a);
            any_outside |= (a - low) | (high - a) | (b - low) | (high - b);
        }
        if (!(any_outside & NS_SIGN_BIT)) {
            stays = flag_kept(&kept, source, count, true);
            if (stays) stays &= flag_kept(&kept, target, count, true);
        } else if (!all_outside) {
            stays = flag_kept(&kept, source, count, false);
            if (stays) stays &= flag_kept(&kept, target, count, false);
        }
        job->stays[w] = stays;
        total += ns_popcount(stays);
    }
    job->counts[part] = total;
    job->out_of_range[part] = signs & NS_SIGN_BIT;
}

NS_TASK(rename_edges, edges_job) {
    ns_set kept = job->kept;
    const int64_t *names = job->names, *source = job->edges.source.data;
    const int64_t *target = job->edges.target.data;
    int64_t *edge_idx = job->edge_idx, *new_source = job->source, *new_target = job->target;
    int64_t slot = job->counts[part];
    for (int64_t w = begin; w < end; w++) {
        for (uint64_t stays = job->stays[w]; stays; stays &= stays - 1, slot++) {
            int64_t e = w * 64 + __builtin_ctzll(stays);
            int64_t a = ns_set_rank(&kept, source[e]), b = ns_set_rank(&kept, target[e]);
            edge_idx[slot] = e;
            new_source[slot] = names ? names[a] : a;
            new_target[slot] = names ? names[b] : b;
        }
    }
}

ns_status ns_select_edges(ns_context *context, const ns_level *level, const ns_set *kept,
                          const int64_t *names) {
    if (!level->edges.source.data) return NS_OK;
    edges_job job = {.edges = level->edges, .nodes = level->nodes, .kept = *kept, .names = names};
    int64_t words = ns_ceil_div(job.edges.source.count, 64);
    int parts = ns_parts(context, job.edges.source.count);
    NS_SCRATCH(context, job.stays, words);
    ns_split(context, parts, words, flag_edges, &job);
    for (int part = 0; part < parts; part++) {
        if (!job.out_of_range[part]) continue;
        NS_TRY(ns_check_indices(context, job.edges.source, job.nodes, NULL));
        NS_TRY(ns_check_indices(context, job.edges.target, job.nodes, NULL));
    }
    int64_t total = ns_prefix_sum_serial(job.counts, parts);
    NS_RESULT(context, job.edge_idx, level->out.edge_idx, total);
    NS_RESULT(context, job.source, level->out.edge_index, total);
    job.target = job.source + total;
    ns_split(context, parts, words, rename_edges, &job);
    context->release(context, job.stays);
    return NS_OK;
}
