/* The index work of selecting nodes of one level of a NAG, with their descendants and ancestors. */
#include "cpu/kernels.h"
#include "cpu/primitives/gather.h"
#include "cpu/select/kept_edges.h"

typedef struct {
    ns_set kept;
    const int64_t *from, *nodes, *pointers;
    int64_t *values, *parents;
} select_job;

NS_TASK(name_by_position, select_job) {
    ns_set kept = job->kept;
    for (int64_t i = begin; i < end; i++) job->values[ns_set_rank(&kept, job->nodes[i])] = i;
}

NS_TASK(copy_nodes, select_job) {
    memcpy(job->values + begin, job->nodes + begin, (size_t)(end - begin) * sizeof *job->values);
}

NS_TASK(look_up_parents, select_job) {
    ns_copy_rows(job->values + begin, job->from, 8, 8, job->nodes + begin, end - begin);
}

NS_TASK(rename_values, select_job) {
    ns_set kept = job->kept;
    int64_t *values = job->values;
    for (int64_t i = begin; i < end; i++) values[i] = ns_set_rank(&kept, values[i]);
}

NS_TASK(rename_children, select_job) {
    ns_set kept = job->kept;
    int64_t *children = job->values, *parents = job->parents;
    for (int64_t parent = begin; parent < end; parent++) {
        for (int64_t i = job->pointers[parent], stop = job->pointers[parent + 1]; i < stop; i++) {
            int64_t child = ns_set_rank(&kept, children[i]);
            children[i] = child;
            if (parents) parents[child] = parent;
        }
    }
}

/* Lists a level's kept nodes in their old order, and selects the edges among them. */
static ns_status keep_in_order(ns_context *context, const ns_level *level, ns_set *kept,
                               ns_ints *nodes) {
    int64_t *listed;
    NS_RESULT(context, listed, level->out.node_idx, kept->members);
    ns_list_set(context, kept, listed);
    *nodes = (ns_ints){listed, kept->members, NULL};
    NS_TRY(ns_select_edges(context, level, kept, NULL));
    ns_free_set(context, kept);
    return NS_OK;
}

static ns_status keep_chosen(ns_context *context, const ns_level *level, ns_ints idx) {
    select_job job = {.nodes = idx.data};
    ns_bounds bounds;
    NS_TRY(ns_check_indices(context, idx, level->nodes, &bounds));
    NS_TRY(ns_make_set_of_distinct(context, idx, bounds, &job.kept));
    NS_RESULT(context, job.values, level->out.node_idx, idx.count);
    ns_for(context, idx.count, copy_nodes, &job);
    if (level->edges.source.data) {
        NS_SCRATCH(context, job.values, idx.count);
        ns_for(context, idx.count, name_by_position, &job);
        NS_TRY(ns_select_edges(context, level, &job.kept, job.values));
        context->release(context, job.values);
    }
    ns_free_set(context, &job.kept);
    return NS_OK;
}

/* Makes the level's new sub, with the children still under their old numbers. */
static ns_status copy_sub(ns_context *context, const ns_level *level, ns_ints nodes,
                          select_job *job) {
    int64_t *packed, members = level->sub_points.count;
    NS_RESULT(context, packed, level->out.sub_pointers, nodes.count + 1);
    NS_TRY(ns_pack_segments(context, level->sub_pointers, members, nodes, packed));
    if (packed[nodes.count] > members) {
        return ns_fail_overlap(context, level->sub_pointers.name, members);
    }
    NS_RESULT(context, job->values, level->out.sub_points, packed[nodes.count]);
    ns_copy_segments(context, level->sub_pointers.data, level->sub_points.data, nodes, packed,
                     job->values);
    job->pointers = packed;
    return NS_OK;
}

static ns_status fail_at_bad_child(ns_context *context, const ns_level *level, ns_ints nodes,
                                   int64_t limit) {
    const int64_t *points = level->sub_points.data;
    for (const int64_t *node = nodes.data;; node++) {
        const int64_t *ends = level->sub_pointers.data + *node;
        for (int64_t i = ends[0]; i < ends[1]; i++) {
            if (ns_within(points[i], limit)) continue;
            return ns_fail_index(context, level->sub_points.name, i, points[i], limit);
        }
    }
}

/* Replaces a level's kept nodes by those of the level below. */
static ns_status descend(ns_context *context, const ns_level *level, ns_ints *nodes) {
    const ns_level *below = level - 1;
    select_job job = {0};
    NS_TRY(copy_sub(context, level, *nodes, &job));
    ns_ints children = {job.values, job.pointers[nodes->count], level->sub_points.name};
    ns_bounds bounds = ns_bounds_of(context, children.data, children.count);
    if (bounds.low < 0 || bounds.high >= below->nodes) {
        return fail_at_bad_child(context, level, *nodes, below->nodes);
    }
    NS_TRY(ns_make_set_of_distinct(context, children, bounds, &job.kept));
    if (below->super_index.data) {
        NS_RESULT(context, job.parents, below->out.super_index, children.count);
    }
    ns_share_groups(context, children.count, nodes->count, rename_children, &job);
    return keep_in_order(context, below, &job.kept, nodes);
}

/* Makes the level's new super_index, with the parents still under their old numbers. */
static ns_status copy_parents(ns_context *context, const ns_level *level, ns_ints nodes,
                              select_job *job) {
    *job = (select_job){.from = level->super_index.data, .nodes = nodes.data};
    NS_RESULT(context, job->values, level->out.super_index, nodes.count);
    ns_for(context, nodes.count, look_up_parents, job);
    return NS_OK;
}

/* Replaces a level's kept nodes by those of the level above. */
static ns_status ascend(ns_context *context, const ns_level *level, ns_ints *nodes) {
    const ns_level *above = level + 1;
    select_job job;
    NS_TRY(copy_parents(context, level, *nodes, &job));
    ns_ints parents = {job.values, nodes->count, level->super_index.name};
    ns_bounds bounds = ns_bounds_of(context, parents.data, parents.count);
    if (bounds.low < 0 || bounds.high >= above->nodes) {
        int64_t i = 0;
        while (ns_within(parents.data[i], above->nodes)) i++;
        return ns_fail_index(context, parents.name, nodes->data[i], parents.data[i], above->nodes);
    }
    NS_TRY(ns_make_set(context, parents.data, parents.count, bounds, &job.kept));
    ns_for(context, parents.count, rename_values, &job);
    if (above->sub_pointers.data) {
        NS_TRY(ns_cpu_group_by(context, parents, job.kept.members, above->out.sub_pointers,
                               above->out.sub_points));
    }
    return keep_in_order(context, above, &job.kept, nodes);
}

ns_status ns_cpu_nag_select(ns_context *context, const ns_level *levels, int level_count,
                            int chosen, ns_ints idx) {
    NS_TRY(keep_chosen(context, &levels[chosen], idx));
    select_job outward;

    ns_ints nodes = idx;
    for (int i = chosen; i > 0; i--) NS_TRY(descend(context, &levels[i], &nodes));
    if (levels[0].sub_pointers.data) NS_TRY(copy_sub(context, &levels[0], nodes, &outward));

    const ns_level *top = &levels[level_count - 1];
    nodes = idx;
    for (int i = chosen; i < level_count - 1; i++) NS_TRY(ascend(context, &levels[i], &nodes));
    if (top->super_index.data) NS_TRY(copy_parents(context, top, nodes, &outward));
    return NS_OK;
}
