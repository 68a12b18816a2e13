#include "cpu/partition/groups.h"

#include "cpu/primitives/rank_bitmap.h"
#include "cpu/primitives/span_sort.h"

typedef struct {
    int32_t *labels;
    const int32_t *names;
    ns_set lowest;
} label_job;

NS_TASK(count_up, label_job) {
    for (int64_t node = begin; node < end; node++) job->labels[node] = (int32_t)node;
}

void ns_label_apart(ns_context *context, int32_t *labels, int64_t nodes) {
    ns_for(context, nodes, count_up, &(label_job){.labels = labels});
}

NS_TASK(look_up, label_job) {
    int32_t *restrict labels = job->labels;
    const int32_t *restrict names = job->names;
    for (int64_t node = begin; node < end; node++) labels[node] = names[labels[node]];
}

void ns_relabel(ns_context *context, int32_t *labels, int64_t nodes, const int32_t *names) {
    ns_for(context, nodes, look_up, &(label_job){.labels = labels, .names = names});
}

NS_TASK(mark_lowest, label_job) {
    for (int64_t w = begin; w < end; w++) {
        const int32_t *labels = job->labels + 64 * w, first = (int32_t)(64 * w);
        int32_t count = (int32_t)ns_min(64, job->lowest.range - first);
        uint8_t is_lowest[64] = {0};
        for (int32_t i = 0; i < count; i++) is_lowest[i] = labels[i] == first + i;
        job->lowest.words[w].bits = ns_pack_flags(is_lowest, count);
    }
}

NS_TASK(rank_labels, label_job) {
    int32_t *labels = job->labels;
    const ns_word *words = job->lowest.words;
    for (int64_t node = begin; node < end; node++) {
        labels[node] = (int32_t)ns_words_rank(words, (uint64_t)labels[node]);
    }
}

ns_status ns_renumber(ns_context *context, int32_t *labels, int64_t nodes, int64_t *count) {
    label_job job = {.labels = labels};
    NS_TRY(ns_begin_set(context, nodes, &job.lowest));
    ns_split(context, ns_parts(context, nodes), ns_set_words(&job.lowest), mark_lowest, &job);
    ns_count_set(context, &job.lowest);
    ns_for(context, nodes, rank_labels, &job);
    *count = job.lowest.members;
    ns_free_set(context, &job.lowest);
    return NS_OK;
}

typedef struct {
    ns_groups groups;
    ns_span_sort sorted;
} members_job;

/* A counting sort of one span of the groups. */
NS_TASK(list_span, members_job) {
    const ns_span_sort *sorted = &job->sorted;
    const int32_t *labels = job->groups.labels;
    int32_t *next = job->groups.starts + 1, *members = job->groups.members;
    int64_t span = begin >> sorted->shift;
    memset(next + begin, 0, (size_t)(end - begin) * sizeof *next);
    for (int64_t chunk = 0; chunk < sorted->chunks; chunk++) {
        ns_run run = ns_run_of(sorted, chunk, span);
        for (int64_t i = 0; i < run.count; i++) next[labels[ns_position_in(run, i)]]++;
    }
    for (int64_t group = begin, start = ns_keys_before(sorted, span); group < end; group++) {
        int32_t size = next[group];
        next[group] = (int32_t)start;
        start += size;
    }
    for (int64_t chunk = 0; chunk < sorted->chunks; chunk++) {
        ns_run run = ns_run_of(sorted, chunk, span);
        for (int64_t i = 0; i < run.count; i++) {
            int64_t node = ns_position_in(run, i);
            members[next[labels[node]]++] = (int32_t)node;
        }
    }
}

ns_status ns_list_members(ns_context *context, const int32_t *labels, int64_t nodes, int64_t count,
                          ns_groups *groups) {
    members_job job = {.groups = {.labels = labels, .nodes = nodes, .count = count}};
    int threads = ns_threads(context, 2 * nodes);
    NS_SCRATCH(context, job.groups.starts, count + 1);
    NS_SCRATCH(context, job.groups.members, nodes);
    job.groups.starts[0] = 0;
    NS_TRY(ns_sort_by_span(context, (ns_matrix){labels, NS_I32, nodes, 1}, count, threads,
                           &job.sorted));
    ns_share(context, threads, count, (int64_t)1 << job.sorted.shift, list_span, &job);
    ns_release_span_sort(context, job.sorted);
    *groups = job.groups;
    return NS_OK;
}

void ns_release_groups(ns_context *context, ns_groups groups) {
    context->release(context, groups.starts);
    context->release(context, groups.members);
}

void ns_share_members(ns_context *context, int threads, const ns_groups *groups, ns_task task,
                      void *job) {
    int64_t ranges = threads == 1 ? 1 : 8 * threads;
    ns_share(context, threads, groups->nodes, ns_ceil_div(groups->nodes, ranges), task, job);
}
