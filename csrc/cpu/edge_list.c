/* Sorting and filtering a list of edges. */
#include "common/random.h"
#include "cpu/group.h"
#include "cpu/kernels.h"
#include "cpu/set.h"

ns_status ns_cpu_to_csc(ns_context *context, ns_edges edges, int64_t nodes, ns_result *colptr,
                        ns_result *row, ns_result *perm) {
    ns_bounds sources, targets;
    NS_TRY(ns_check_indices(context, edges.source, nodes, &sources));
    NS_TRY(ns_check_indices(context, edges.target, nodes, &targets));
    if (nodes == NS_INFER) {
        NS_TRY(ns_infer_nodes(context, edges, ns_max(sources.high, targets.high), &nodes));
    }
    ns_sweep sweep;
    int64_t *pointers, *order, *listed_sources;
    NS_RESULT(context, pointers, colptr, nodes + 1);
    NS_RESULT(context, order, perm, edges.target.count);
    NS_RESULT(context, listed_sources, row, edges.source.count);
    NS_TRY(ns_plan_sweep(context, edges.target, nodes, &sweep));
    return ns_list_groups(context, &sweep, pointers, order, edges.source.data, listed_sources);
}

/* The excluded pairs are in a hash table, behind a bitmap of their hashes that is small enough to
 * stay in cache and turns away nearly all other edges. */
typedef struct {
    ns_edges edges, excluded;
    int64_t *slots; /* An excluded edge's position plus 1. */
    uint64_t *filter;
    int shift;
    uint8_t *stays;
} exclusion_job;

enum { FILTER_BITS_PER_SLOT = 4 }; /* As a power of 2. */

NS_INLINE uint64_t hash_of(int64_t source, int64_t target) {
    return ns_mix(ns_mix((uint64_t)source) + (uint64_t)target);
}

NS_INLINE int64_t *slot_of(const exclusion_job *job, uint64_t hash, int64_t source,
                           int64_t target) {
    for (uint64_t at = hash >> job->shift;; at = (at + 1) & (UINT64_MAX >> job->shift)) {
        int64_t i = job->slots[at] - 1;
        if (i < 0 ||
            (job->excluded.source.data[i] == source && job->excluded.target.data[i] == target))
            return &job->slots[at];
    }
}

NS_TASK(flag_kept, exclusion_job) {
    exclusion_job own = *job;
    for (int64_t e = begin; e < end; e++) {
        int64_t source = own.edges.source.data[e], target = own.edges.target.data[e];
        uint64_t hash = hash_of(source, target), bit = hash >> (own.shift - FILTER_BITS_PER_SLOT);
        own.stays[e] =
            !((own.filter[bit / 64] >> (bit % 64)) & 1) || !*slot_of(&own, hash, source, target);
    }
}

ns_status ns_cpu_edges_to_keep(ns_context *context, ns_edges edges, ns_edges excluded,
                               ns_result *idx) {
    int bits = (int)ns_max(ns_bit_width((uint64_t)(excluded.source.count * 3 / 2)), 6);
    int64_t slots = (int64_t)1 << bits, words = (slots << FILTER_BITS_PER_SLOT) / 64, *out;
    exclusion_job job = {.edges = edges, .excluded = excluded, .shift = 64 - bits};
    NS_SCRATCH(context, job.slots, slots);
    NS_SCRATCH(context, job.filter, words);
    NS_SCRATCH(context, job.stays, edges.source.count);
    memset(job.slots, 0, (size_t)slots * sizeof *job.slots);
    memset(job.filter, 0, (size_t)words * sizeof *job.filter);
    for (int64_t i = 0; i < excluded.source.count; i++) {
        int64_t source = excluded.source.data[i], target = excluded.target.data[i];
        uint64_t hash = hash_of(source, target), bit = hash >> (job.shift - FILTER_BITS_PER_SLOT);
        job.filter[bit / 64] |= (uint64_t)1 << (bit % 64);
        *slot_of(&job, hash, source, target) = i + 1;
    }
    ns_for(context, edges.source.count, flag_kept, &job);
    ns_set kept;
    NS_TRY(ns_make_set_of_flags(context, job.stays, edges.source.count, &kept));
    NS_RESULT(context, out, idx, kept.members);
    ns_list_set(context, &kept, out);
    return NS_OK;
}
