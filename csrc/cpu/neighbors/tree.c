#include "cpu/neighbors/tree.h"

#include "cpu/kernels.h"
#include "cpu/neighbors/kd_order.h"

typedef struct {
    const ns_tree *tree;
    ns_matrix pos;
    const int32_t *order;
    int level;
} tree_job;

NS_INLINE void place_range(const ns_tree *tree, const tree_job *job, int64_t begin, int64_t end) {
    for (int64_t position = begin; position < end; position++) {
        ns_place_point(tree, job->pos, position, job->order[ns_min(position, tree->count - 1)]);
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
                        ns_result *kept, ns_tree *tree) {
    int32_t *order;
    NS_TRY(ns_order_cloud(context, points, shape.columns, is_spatial, &order));
    *tree = ns_plan_tree(points.pos.rows, shape.columns, shape.type == NS_F64);
    tree->batch = points.batch.data;
    int64_t bytes = ns_layout_of(tree).end;
    char *block =
        kept ? context->result(context, kept, bytes) : context->scratch(context, bytes, 1);
    if (!block) return NS_NO_MEMORY;
    ns_lay_out_tree(tree, block);
    tree_job job = {tree, points.pos, order, 0};
    ns_for(context, ns_nodes_on(tree, 0) * NS_LEAF, place_points, &job);
    context->release(context, order);

    for (; job.level < tree->levels; job.level++) {
        int64_t nodes = ns_nodes_on(tree, job.level + 1) * NS_FAN;
        ns_split(context, ns_parts(context, nodes * NS_LEAF), nodes, bound_nodes, &job);
    }
    return NS_OK;
}

ns_status ns_cpu_point_tree(ns_context *context, ns_cloud points, ns_result *kept) {
    ns_tree tree;
    bool is_spatial = points.pos.columns <= NS_MOST_INDEXED_AXES;
    return ns_build_tree(context, points, points.pos, is_spatial, kept, &tree);
}

ns_status ns_build_index(ns_context *context, ns_search search, ns_index *index) {
    ns_cloud queries = ns_queries_of(search);
    bool is_spatial = ns_repays_order(search);
    *index = (ns_index){.queries = queries, .is_spatial = is_spatial};
    if (search.tree.data) {
        NS_TRY(ns_open_tree(context, search, search.tree.data, search.points.batch.data,
                            &index->tree));
    } else {
        NS_TRY(ns_build_tree(context, search.points, queries.pos, is_spatial, NULL, &index->tree));
    }
    if (ns_asks_itself(search)) return NS_OK;
    int32_t *order;
    NS_TRY(ns_order_cloud(context, queries, queries.pos.columns, is_spatial, &order));
    index->order = order;
    return NS_OK;
}
