/* Making edges undirected and distinct, by sorting their keys. */
#include "common/edge_keys.h"
#include "cpu/kernels.h"
#include "cpu/primitives/sort.h"

enum { PLACES_AHEAD = 32 };

typedef struct {
    ns_edges edges;
    int64_t nodes, distinct;
    int bits;
    ns_pair *sorted;
    int64_t *places; /* It holds the keys until they are sorted. */
    int64_t *ends, *last;
    int64_t first_place[NS_MAX_PARTS];
    bool is_bad[NS_MAX_PARTS];
} rank_job;

NS_TASK(make_keys, rank_job) {
    const int64_t *source = job->edges.source.data, *target = job->edges.target.data;
    int64_t *keys = job->places, nodes = job->nodes, strays = 0;
    int bits = job->bits;
    for (int64_t edge = begin; edge < end; edge++) {
        strays += !ns_within(source[edge], nodes) + !ns_within(target[edge], nodes);
        keys[edge] = (int64_t)ns_edge_key(source[edge], target[edge], bits);
    }
    job->is_bad[part] = strays > 0;
}

NS_INLINE bool starts_run(const ns_pair *sorted, int64_t at) {
    return at == 0 || sorted[at].key != sorted[at - 1].key;
}

NS_TASK(count_distinct, rank_job) {
    int64_t count = 0;
    for (int64_t at = begin; at < end; at++) {
        bool is_loop = ns_is_self_loop(job->sorted[at].key, job->bits);
        count += starts_run(job->sorted, at) & !is_loop;
    }
    job->first_place[part] = count;
}

/* A part takes the runs of equal keys that start in its range. */
NS_TASK(write_distinct, rank_job) {
    const ns_pair *sorted = job->sorted;
    const int64_t count = job->edges.source.count, distinct = job->distinct;
    while (begin < end && !starts_run(sorted, begin)) begin++;
    if (begin == end) return;
    while (end < count && !starts_run(sorted, end)) end++;

    int64_t *places = job->places, *ends = job->ends, *last = job->last;
    int64_t place = job->first_place[part] - 1, latest = 0;
    uint64_t previous = 0; /* A self-loop's key, so the first edge differs from it. */
    const int bits = job->bits;
    for (int64_t at = begin; at < end; at++) {
        __builtin_prefetch(places + sorted[ns_min(at + PLACES_AHEAD, end - 1)].value, 1);
        ns_pair edge = sorted[at];
        if (ns_is_self_loop(edge.key, bits)) {
            places[edge.value] = distinct;
            continue;
        }
        /* A repeat writes its place again, which is cheaper than a branch on whether it is one. */
        int64_t is_new = edge.key != previous;
        previous = edge.key;
        place += is_new;
        latest = ns_max(latest & (is_new - 1), edge.value);
        ends[place] = ns_lower_end(edge.key, bits);
        ends[distinct + place] = ns_higher_end(edge.key, bits);
        last[place] = latest;
        places[edge.value] = place;
    }
}

ns_status ns_cpu_rank_edges(ns_context *context, ns_edges edges, int64_t nodes,
                            ns_trimmed_edges out) {
    int64_t count = edges.source.count;
    int parts = ns_parts(context, count);
    rank_job job = {.edges = edges, .nodes = nodes, .bits = ns_end_bits(nodes)};
    NS_RESULT(context, job.places, out.places, count);
    ns_split(context, parts, count, make_keys, &job);
    if (memchr(job.is_bad, true, sizeof job.is_bad)) {
        NS_TRY(ns_check_indices(context, edges.source, nodes, NULL));
        return ns_check_indices(context, edges.target, nodes, NULL);
    }
    ns_bounds keys = {0, (int64_t)ns_largest_edge_key(nodes)};
    NS_TRY(ns_sort_keys(context, job.places, count, keys, &job.sorted));
    ns_split(context, parts, count, count_distinct, &job);
    job.distinct = ns_prefix_sum_serial(job.first_place, parts);
    NS_RESULT(context, job.ends, out.edge_index, job.distinct);
    NS_RESULT(context, job.last, out.last, job.distinct);
    ns_split(context, parts, count, write_distinct, &job);
    return NS_OK;
}
