#include "cpu/neighbors/tree.h"

#include "cpu/neighbors/kd_order.h"

typedef struct {
    const ns_tree *tree;
    ns_matrix pos;
    const uint64_t *order;
    int level;
} tree_job;

NS_INLINE void place_range(const ns_tree *tree, const tree_job *job, int64_t begin, int64_t end) {
    for (int64_t position = begin; position < end; position++) {
        ns_place_point(tree, job->pos, position,
                       (uint32_t)job->order[ns_min(position, tree->count - 1)]);
    }
}

NS_TASK(place_points, tree_job) {
    NS_WITH_SHAPE(tree, job->tree, place_range(&tree, job, begin, end));
}

NS_TASK(bound_nodes, tree_job) {
    for (int64_t node = begin; node < end; node++) {
        if (job->level == 0) {
            ns_bound_node(job->tree, 0, node);
        } else {
            ns_bound_node(job->tree, job->level, node);
        }
    }
}

ns_status ns_build_tree(ns_context *context, ns_cloud points, ns_matrix shape, bool is_spatial,
                        ns_tree *tree) {
    uint64_t *order;
    NS_TRY(ns_order_cloud(context, points, shape.columns, is_spatial, &order));
    *tree = ns_plan_tree(points.pos.rows, shape.columns, shape.type == NS_F64);
    tree->batch = points.batch.data;
    int64_t positions = ns_nodes_on(tree, 0) * NS_LEAF, slots = ns_slot_of(tree, tree->levels, 0);
    size_t row_bytes = (size_t)(tree->axes * ns_coordinate_bytes(tree));
    NS_SCRATCH(context, tree->ids, positions);
    tree->coordinates = context->scratch(context, positions, row_bytes);
    if (!tree->coordinates) return NS_NO_MEMORY;
    tree_job job = {tree, points.pos, order, 0};
    ns_for(context, positions, place_points, &job);
    context->release(context, order);

    NS_SCRATCH(context, tree->least_ids, slots);
    tree->boxes = context->scratch(context, 2 * slots, row_bytes);
    if (!tree->boxes) return NS_NO_MEMORY;
    for (; job.level < tree->levels; job.level++) {
        int64_t nodes = ns_nodes_on(tree, job.level + 1) * NS_FAN;
        ns_split(context, ns_parts(context, nodes * NS_LEAF), nodes, bound_nodes, &job);
    }
    return NS_OK;
}

ns_status ns_build_index(ns_context *context, ns_search search, ns_index *index) {
    ns_cloud queries = ns_queries_of(search);
    bool is_spatial = ns_repays_order(search);
    *index = (ns_index){.queries = queries};
    NS_TRY(ns_build_tree(context, search.points, queries.pos, is_spatial, &index->tree));
    if (ns_asks_itself(search)) return NS_OK;
    uint64_t *order;
    NS_TRY(ns_order_cloud(context, queries, queries.pos.columns, is_spatial, &order));
    index->order = order;
    return NS_OK;
}
