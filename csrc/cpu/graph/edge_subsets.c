/* A uniform subset of the edges of each of some nodes. */
#include "common/edge_quota.h"
#include "cpu/kernels.h"
#include "cpu/primitives/gather.h"
#include "cpu/primitives/sort.h"
#include "cpu/primitives/uniform_subset.h"

typedef struct {
    const int64_t *rowptr, *starts;
    ns_edge_quota quota;
    uint64_t seed;
    int64_t *bounds, *pointers; /* Of each start's edges side by side, and of those it draws. */
    int64_t *idx;
    uint64_t *room;
    int64_t room_each;
    uint32_t *words; /* The rest is for shuffles. Start i has the words from first_words[i]. */
    int64_t *first_words;
    ns_pair *tables;
} subsets_job;

NS_TASK(count_draws, subsets_job) {
    for (int64_t i = begin; i < end; i++) {
        job->pointers[i] = ns_edges_to_draw(job->quota, job->bounds[i + 1] - job->bounds[i]);
    }
}

NS_TASK(draw_edges, subsets_job) {
    for (int64_t i = begin; i < end; i++) {
        int64_t count = job->pointers[i + 1] - job->pointers[i];
        if (count == 0) continue;
        int64_t *edges = job->idx + job->pointers[i], first = job->rowptr[job->starts[i]];
        ns_subset subset = ns_plan_subset(job->seed, i, job->bounds[i + 1] - job->bounds[i], count);
        ns_list_subset(subset, edges, job->room + part * job->room_each);
        for (int64_t j = 0; j < count; j++) edges[j] += first;
    }
}

/* The places beyond those that a shuffle keeps are in a hash table, so that a hub costs no more
 * than it draws. The table is at most half full, or has a slot for each place. */
NS_INLINE int64_t *edge_beyond(ns_pair *table, int64_t slots, int64_t place, int64_t first) {
    int64_t at = place % slots;
    while (table[at].key && table[at].key != (uint64_t)place) at = at + 1 < slots ? at + 1 : 0;
    if (!table[at].key) table[at] = (ns_pair){(uint64_t)place, first + place};
    return &table[at].value;
}

NS_TASK(shuffle_edges, subsets_job) {
    ns_pair *table = job->tables + part * job->room_each;
    for (int64_t i = begin; i < end; i++) {
        ns_shuffle shuffle = {job->bounds[i + 1] - job->bounds[i],
                              job->pointers[i + 1] - job->pointers[i],
                              job->words + job->first_words[i], ns_stream(job->seed, i)};
        int64_t *edges = job->idx + job->pointers[i], first = job->rowptr[job->starts[i]];
        int64_t slots = ns_min(shuffle.degree - shuffle.count, 2 * shuffle.count);
        memset(table, 0, (size_t)slots * sizeof *table);
        for (int64_t j = 0; j < shuffle.count; j++) edges[j] = first + j;
        for (int64_t j = 0; j < shuffle.count; j++) {
            int64_t place = ns_swapped_place(shuffle, j), own = edges[j];
            int64_t *other =
                place < shuffle.count ? &edges[place] : edge_beyond(table, slots, place, first);
            edges[j] = *other;
            *other = own;
        }
    }
}

static ns_status draw_words(ns_context *context, subsets_job *job, int64_t starts,
                            ns_generator *generator) {
    NS_SCRATCH(context, job->first_words, starts);
    int64_t words = 0;
    bool has_choice = false;
    for (int64_t i = 0; i < starts; i++) {
        int64_t degree = job->bounds[i + 1] - job->bounds[i];
        job->first_words[i] = words;
        words += ns_words_of_shuffle(degree, job->pointers[i + 1] - job->pointers[i]);
        has_choice |= degree > 1;
    }
    NS_SCRATCH(context, job->words, words + NS_SEED_WORDS);
    job->seed = ns_draw_words(generator, job->words, words, has_choice);
    return NS_OK;
}

ns_status ns_cpu_edge_subsets(ns_context *context, ns_ints rowptr, int64_t edges, ns_ints starts,
                              ns_edge_quota quota, uint64_t seed, ns_generator *generator,
                              ns_result *idx) {
    NS_TRY(ns_check_indices(context, starts, rowptr.count - 1, NULL));
    subsets_job job = {.rowptr = rowptr.data, .starts = starts.data, .quota = quota, .seed = seed};
    NS_SCRATCH(context, job.bounds, starts.count + 1);
    NS_SCRATCH(context, job.pointers, starts.count + 1);
    NS_TRY(ns_pack_segments(context, rowptr, edges, starts, job.bounds));
    ns_for(context, starts.count, count_draws, &job);
    int64_t most = ns_max(ns_bounds_of(context, job.pointers, starts.count).high, 0);
    int64_t drawn = job.pointers[starts.count] = ns_prefix_sum(context, job.pointers, starts.count);
    NS_RESULT(context, job.idx, idx, drawn);
    if (generator) {
        job.room_each = 2 * most + NS_CACHE_LINE / (int64_t)sizeof *job.tables;
        NS_SCRATCH(context, job.tables, ns_threads(context, drawn) * job.room_each);
        NS_TRY(draw_words(context, &job, starts.count, generator));
    } else {
        job.room_each = ns_subset_room(most);
        NS_SCRATCH(context, job.room, ns_threads(context, drawn) * job.room_each);
    }
    ns_share_groups(context, drawn, starts.count, generator ? shuffle_edges : draw_edges, &job);
    return NS_OK;
}
