/* The distinct objects of each group, with their summed counts and last labels.
 *
 * The pairs of group and object are found in a table where there are few, in a bitmap where each
 * group's objects take a few words, and otherwise by sorting each group. */
#include "common/number.h"
#include "cpu/group/group_sort.h"
#include "cpu/kernels.h"
#include "cpu/primitives/rank_bitmap.h"
#include "cpu/primitives/thread_tables.h"

enum { PREFETCH_DISTANCE = 24, LEAST_ELEMENTS_PER_CELL = 4 };

/* Set in the position of the first member of each (group, object) pair. */
#define OPENS_A_PAIR INT64_MIN

typedef struct {
    uint64_t total;
    int64_t end; /* One past the last position, or 0. */
} cell;

typedef struct {
    ns_scatter_plan plan;
    const int64_t *obj, *count, *y;
    ns_grouped_values grouped;
    cell *table;
    ns_set pairs;
    int64_t lowest, objects, words_per_group;
    struct {
        int64_t *pointers, *obj, *count, *y;
    } out;
} overlap_job;

NS_TASK(fill_table, overlap_job) {
    const int64_t *obj = job->obj, *count = job->count, lowest = job->lowest,
                  objects = job->objects;
    cell *table = ns_table_of(&job->plan, part, job->table);
    memset(table + begin * objects, 0, (size_t)((end - begin) * objects) * sizeof *table);
    NS_FOR_BATCHES(members, &job->plan, begin, end, part) NS_FOR_GROUPS(j, group, members) {
        cell *pair = &table[group * objects + (obj[NS_ROW(j)] - lowest)];
        *pair = (cell){pair->total + (uint64_t)count[NS_ROW(j)], NS_ROW(j) + 1};
    }
}

static inline void join_cells(void *merged, void *table, int64_t i) {
    cell *all = merged, own = ((cell *)table)[i];
    all[i] = (cell){all[i].total + own.total, ns_max(all[i].end, own.end)};
}

NS_TASK(merge_tables, overlap_job) {
    ns_merge_tables(&job->plan, job->table, begin, end, sizeof(cell), join_cells);
}

NS_TASK(count_table, overlap_job) {
    const cell *table = job->table;
    for (int64_t group = begin, objects = job->objects; group < end; group++) {
        int64_t present = 0;
        for (int64_t i = 0; i < objects; i++) present += table[group * objects + i].end > 0;
        job->out.pointers[group] = present;
    }
}

NS_TASK(list_table, overlap_job) {
    for (int64_t group = begin, slot = job->out.pointers[begin]; group < end; group++) {
        const cell *row = job->table + group * job->objects;
        for (int64_t i = 0; i < job->objects; i++) {
            if (row[i].end == 0) continue;
            job->out.obj[slot] = job->lowest + i;
            job->out.count[slot] = (int64_t)row[i].total;
            job->out.y[slot++] = job->y[row[i].end - 1];
        }
    }
}

NS_TASK(mark_pairs, overlap_job) {
    const int64_t *obj = job->obj, lowest = job->lowest, width = job->words_per_group;
    ns_word *words = job->pairs.words;
    memset(words + begin * width, 0, (size_t)((end - begin) * width) * sizeof *words);
    NS_FOR_BATCHES(members, &job->plan, begin, end, part) NS_FOR_GROUPS(j, group, members) {
        __builtin_prefetch(&words[NS_GROUP_AHEAD(j) * width], 1);
        uint64_t offset = ns_gap(lowest, obj[NS_ROW(j)]);
        words[group * width + (int64_t)(offset / 64)].bits |= (uint64_t)1 << (offset % 64);
    }
}

NS_TASK(fill_pairs, overlap_job) {
    const int64_t *obj = job->obj, lowest = job->lowest, width = job->words_per_group;
    const ns_word *words = job->pairs.words;
    int64_t *out_obj = job->out.obj, *out_y = job->out.y, slots[NS_SCATTER_BLOCK] = {0};
    uint64_t *totals = (uint64_t *)job->out.count;
    for (int64_t group = begin; group < end; group++)
        job->out.pointers[group] = words[group * width].before;
    int64_t stop = end < job->plan.groups ? words[end * width].before : job->pairs.members;
    for (int64_t slot = words[begin * width].before; slot < stop; slot++) totals[slot] = 0;
    NS_FOR_BATCHES(members, &job->plan, begin, end, part) {
        NS_FOR_GROUPS(j, group, members) {
            __builtin_prefetch(&words[NS_GROUP_AHEAD(j) * width]);
            slots[j] = ns_words_rank(words + group * width, ns_gap(lowest, obj[NS_ROW(j)]));
        }
        const int64_t *count = job->count, *y = job->y, *rows = members.rows;
        for (int64_t j = 0; j < members.count; j++) {
            int64_t ahead = slots[ns_min(j + PREFETCH_DISTANCE, members.count - 1)];
            __builtin_prefetch(&out_obj[ahead], 1);
            __builtin_prefetch(&totals[ahead], 1);
            __builtin_prefetch(&out_y[ahead], 1);
            int64_t slot = slots[j], object = obj[rows[j]], label = y[rows[j]];
            totals[slot] += (uint64_t)count[rows[j]];
            out_obj[slot] = object;
            out_y[slot] = label;
        }
    }
}

NS_TASK(count_objects, overlap_job) {
    for (int64_t group = begin; group < end; group++) {
        ns_pair *members;
        int64_t size = ns_sort_group(&job->grouped, group, part, &members), objects = 0;
        for (int64_t i = 0; i < size; i++) {
            int64_t opens = i == 0 || members[i].key != members[i - 1].key;
            members[i].value |= OPENS_A_PAIR & -opens;
            objects += opens;
        }
        job->out.pointers[group] = objects;
    }
}

/* Each member overwrites its pair's entry, which leaves no branch to mispredict. */
NS_TASK(merge_objects, overlap_job) {
    const ns_pair *members = job->grouped.members;
    const int64_t *count = job->count, *y = job->y, stop = job->grouped.pointers[end];
    int64_t *out_obj = job->out.obj, *out_count = job->out.count, *out_y = job->out.y;
    int64_t slot = job->out.pointers[begin] - 1, last = 0;
    uint64_t total = 0;
    for (int64_t i = job->grouped.pointers[begin]; i < stop; i++) {
        int64_t ahead = members[ns_min(i + PREFETCH_DISTANCE, stop - 1)].value & ~OPENS_A_PAIR;
        __builtin_prefetch(&count[ahead]);
        __builtin_prefetch(&y[ahead]);
        int64_t opens = members[i].value < 0, position = members[i].value & ~OPENS_A_PAIR;
        slot += opens;
        total = (total & (uint64_t)(opens - 1)) + (uint64_t)count[position];
        last = ns_max(last & (opens - 1), position);
        int64_t label = y[last];
        out_obj[slot] = ns_integer_of_key(members[i].key);
        out_count[slot] = (int64_t)total;
        out_y[slot] = label;
    }
}

static ns_status make_results(ns_context *context, overlap_job *job, int64_t pairs,
                              ns_overlaps out) {
    job->out.pointers[job->plan.groups] = pairs;
    NS_RESULT(context, job->out.obj, out.obj, pairs);
    NS_RESULT(context, job->out.count, out.count, pairs);
    NS_RESULT(context, job->out.y, out.y, pairs);
    return NS_OK;
}

static ns_status by_table(ns_context *context, overlap_job *job, ns_overlaps out) {
    int64_t groups = job->plan.groups, cells = groups * job->objects;
    NS_SCRATCH(context, job->table, cells);
    NS_TRY(ns_slice_input(context, &job->plan, job->objects * (int64_t)sizeof(cell)));
    ns_run_scatter(context, &job->plan, fill_table, job);
    if (job->plan.slices.count) ns_for(context, cells, merge_tables, job);
    ns_share_groups(context, cells, groups, count_table, job);
    NS_TRY(make_results(context, job, ns_prefix_sum(context, job->out.pointers, groups), out));
    ns_share_groups(context, job->plan.index.count, groups, list_table, job);
    return NS_OK;
}

static ns_status by_bitmap(ns_context *context, overlap_job *job, ns_overlaps out) {
    job->words_per_group = ns_ceil_div(job->objects, 64);
    NS_TRY(ns_begin_set(context, 64 * job->words_per_group * job->plan.groups, &job->pairs));
    ns_run_scatter(context, &job->plan, mark_pairs, job);
    ns_count_set(context, &job->pairs);
    NS_TRY(make_results(context, job, job->pairs.members, out));
    ns_run_scatter(context, &job->plan, fill_pairs, job);
    return NS_OK;
}

static ns_status by_sorting(ns_context *context, overlap_job *job, ns_overlaps out) {
    int64_t groups = job->plan.groups, elements = job->plan.index.count;
    ns_matrix values = {job->obj, NS_I64, elements, 1};
    NS_TRY(ns_prepare_grouping(context, &job->plan, values, &job->grouped));
    ns_group_values(context, &job->grouped);
    ns_share_groups(context, elements, groups, count_objects, job);
    NS_TRY(make_results(context, job, ns_prefix_sum(context, job->out.pointers, groups), out));
    ns_share_groups(context, elements, groups, merge_objects, job);
    return NS_OK;
}

static ns_status check_counts(ns_context *context, ns_ints counts) {
    int64_t most = INT64_MAX / ns_max(counts.count, 1), at = 0;
    ns_bounds bounds = ns_bounds_of(context, counts.data, counts.count);
    if (counts.count == 0 || (bounds.low >= -most && bounds.high <= most)) return NS_OK;
    while (counts.data[at] >= -most && counts.data[at] <= most) at++;
    return ns_fail_count(context, counts, at, counts.data[at]);
}

ns_status ns_cpu_instance_overlaps(ns_context *context, ns_ints index, ns_ints obj, ns_ints count,
                                   ns_ints y, int64_t groups, ns_overlaps out) {
    overlap_job job = {.obj = obj.data, .count = count.data, .y = y.data};
    NS_TRY(ns_plan_scatter(context, index, groups, &job.plan));
    NS_RESULT(context, job.out.pointers, out.pointers, job.plan.groups + 1);
    NS_TRY(check_counts(context, count));
    int64_t per_group = obj.count / ns_max(job.plan.groups, 1);
    if (per_group == 0) return by_sorting(context, &job, out);
    ns_bounds bounds = ns_bounds_of(context, obj.data, obj.count);
    /* The bitmap is used only if it takes at most one word for each element. */
    if (ns_gap(bounds.low, bounds.high) / 64 >= (uint64_t)per_group)
        return by_sorting(context, &job, out);
    job.lowest = bounds.low;
    job.objects = bounds.high - bounds.low + 1;
    bool fits_a_table = job.objects <= per_group / LEAST_ELEMENTS_PER_CELL;
    return fits_a_table ? by_table(context, &job, out) : by_bitmap(context, &job, out);
}
