/* Listing a table of neighbours as edges. */
#include "cpu/kernels.h"
#include "cpu/primitives/scan.h"

typedef struct {
    ns_matrix table, values;
    int64_t k, edges;
    int64_t *ends;
    float *edge_values;
    int64_t first_edge[NS_MAX_PARTS];
} table_job;

NS_INLINE const int64_t *neighbors_of(ns_matrix table, int64_t node) {
    const int64_t *row = (const int64_t *)table.data + node * table.columns;
    ns_read_ahead(row, NS_CACHE_LINE + 1);
    return row;
}

NS_TASK(count_edges, table_job) {
    int64_t count = 0;
    for (int64_t node = begin; node < end; node++) {
        const int64_t *row = neighbors_of(job->table, node);
        for (int64_t column = 0; column < job->k; column++) count += row[column] >= 0;
    }
    job->first_edge[part] = count;
}

NS_TASK(write_edges, table_job) {
    int64_t *source = job->ends, *target = source + job->edges;
    float *edge_values = job->edge_values;
    const float *values = job->values.data;
    int64_t edge = job->first_edge[part], k = job->k, stride = job->values.columns;
    for (int64_t node = begin; node < end; node++) {
        const int64_t *row = neighbors_of(job->table, node);
        for (int64_t column = 0; column < k; column++) {
            int64_t neighbor = row[column];
            if (neighbor < 0) continue;
            if (values) edge_values[edge] = values[node * stride + column];
            source[edge] = node;
            target[edge++] = neighbor;
        }
    }
}

ns_status ns_cpu_table_edges(ns_context *context, ns_matrix table, int64_t k, ns_matrix values,
                             ns_result *edge_index, ns_result *edge_values) {
    table_job job = {.table = table, .values = values, .k = k};
    int parts = ns_parts(context, table.rows * k);
    ns_split(context, parts, table.rows, count_edges, &job);
    job.edges = ns_prefix_sum_serial(job.first_edge, parts);
    NS_RESULT(context, job.ends, edge_index, job.edges);
    if (values.data) NS_RESULT(context, job.edge_values, edge_values, job.edges);
    ns_split(context, parts, table.rows, write_edges, &job);
    return NS_OK;
}
