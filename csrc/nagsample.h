/* The interface of every kernel, for every back end.
 *
 * Kernels know no PyTorch. They read contiguous arrays in their back end's memory, never change
 * them, check every value that they read, and get memory and threads from the context. The caller
 * checks what needs no look at the data: types, shapes and scalar arguments. All back ends give the
 * same bits; the rules that decide them are in common/. A result that a kernel does not make has no
 * rows. */
#ifndef NAGSAMPLE_H
#define NAGSAMPLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NS_EXPORT __attribute__((visibility("default")))

/* ---- Calling a kernel ---- */

typedef enum { NS_OK, NS_BAD_INDEX, NS_BAD_VALUE, NS_NO_MEMORY, NS_DEVICE_FAULT } ns_status;

/* An array that the kernel sizes and fills. Its rows are int64 unless the kernel says otherwise. */
typedef struct ns_result ns_result;

typedef struct ns_context ns_context;
struct ns_context {
    /* Both return NULL only on failure. The context frees any scratch that is left after a call. */
    void *(*scratch)(ns_context *, int64_t count, size_t item_bytes);
    void *(*result)(ns_context *, ns_result *, int64_t rows);
    void (*release)(ns_context *, void *scratch);
    /* For each `thread` below `threads`, calls work(job, thread) until that returns false. They
     * may run in any order, and perhaps on one real thread. */
    void (*parallel_for)(int threads, bool (*work)(void *job, int thread), void *job);
    int threads;
    int64_t grain; /* The fewest elements that are worth a thread. */
    bool avx2;
    /* The input was made by a kernel, so a GPU need not be waited for only to check it. A bad index
     * or a sum that overflows may then go unreported, but no memory is touched out of bounds. */
    bool trusted;
    int device;
    void *stream;
    char error[400];
    char warning[400];
};

/* ---- Inputs. `data` is NULL only where an optional input is absent. `name` is for errors. ---- */

typedef enum {
    NS_BOOL,
    NS_U8,
    NS_I8,
    NS_U16,
    NS_I16,
    NS_U32,
    NS_I32,
    NS_I64,
    NS_F16,
    NS_BF16,
    NS_F32,
    NS_F64
} ns_type;

/* An array of int64. */
typedef struct {
    const int64_t *data;
    int64_t count;
    const char *name;
} ns_ints;

/* A matrix of any type, row by row. */
typedef struct {
    const void *data;
    ns_type type;
    int64_t rows, columns;
} ns_matrix;

/* One coordinate: `integer` if it belongs to a matrix of integers, `floating` if to one of floats.
 */
typedef union {
    double floating;
    int64_t integer;
} ns_number;

/* In place of a count of groups or nodes, it means one more than the largest index. */
enum { NS_INFER = -1 };

/* ---- Voxels ---- */

typedef enum { NS_NEAREST, NS_FLOOR } ns_rounding;

/* The arrays are in host memory and have an entry per column of pos. */
typedef struct {
    const double *size;
    const ns_number *start, *end; /* Either may be NULL, for the bound of pos. */
    bool size_is_float32;         /* Divide integers by a fractional size in float32. */
} ns_grid;

/* Numbers the cell of a regular grid that each point is in.
 * pos: F32, F64 or I64. batch: optional, and counts as one more axis, the slowest. ids:
 * [points]. */
typedef ns_status ns_grid_cluster_fn(ns_context *, ns_matrix pos, ns_grid, ns_ints batch,
                                     ns_result *ids);

/* Numbers the occupied voxels without gaps.
 * pos: F32 or F64. precision: the significant bits of the type that pos had before it was widened,
 * for the warning about coarse floats. size: one for each column, in host memory.
 * inverse: [points], each point's voxel. coords: [voxels, columns]. */
typedef ns_status ns_voxelize_fn(ns_context *, ns_matrix pos, int precision, const double *size,
                                 ns_ints batch, ns_rounding, ns_result *inverse, ns_result *coords);

/* The swapped curves exchange x and y first. */
typedef enum { NS_Z, NS_Z_SWAPPED, NS_HILBERT, NS_HILBERT_SWAPPED } ns_curve;

enum { NS_MOST_CURVES = 16, NS_MOST_CURVE_DEPTH = 16 };

/* Space-filling curves through a cube of 2^depth cells a side. */
typedef struct {
    ns_curve kinds[NS_MOST_CURVES];
    int count, depth;
} ns_curves;

/* Finds each cell's position along each curve. cells: x, y and z of each, within the cube. batch:
 * optional, and goes above bit 3 * depth. codes: [curves, cells]. */
typedef ns_status ns_curve_codes_fn(ns_context *, ns_ints cells, ns_ints batch, ns_curves,
                                    ns_result *codes);

/* ---- Groups ---- */

/* Replaces each value by its rank among the distinct values.
 * inverse: [count], the ranks. perm: [distinct values], the last position of each. */
typedef ns_status ns_consecutive_cluster_fn(ns_context *, ns_ints src, ns_result *inverse,
                                            ns_result *perm);

/* ns_consecutive_cluster_fn for values in [0, limit), which spares a GPU the wait for their
 * range. */
typedef ns_status ns_consecutive_below_fn(ns_context *, ns_ints src, int64_t limit,
                                          ns_result *inverse, ns_result *perm);

/* Lists the members of each group, ascending, in CSR form. groups may be NS_INFER.
 * pointers: [groups + 1]. order: [count]. */
typedef ns_status ns_group_by_fn(ns_context *, ns_ints index, int64_t groups, ns_result *pointers,
                                 ns_result *order);

/* Sorts each row of an I64 matrix, stably. order: like codes, the positions by ascending value.
 * inverse: like codes, the place of each position in `order`. */
typedef ns_status ns_sort_codes_fn(ns_context *, ns_matrix codes, ns_result *order,
                                   ns_result *inverse);

typedef enum { NS_SUM, NS_MEAN, NS_MIN, NS_MAX, NS_FIRST, NS_LAST, NS_VOTE } ns_reduction;

/* Reduces the rows of each group to one. NS_FIRST and NS_LAST take rows as U8 bytes, and NS_VOTE
 * takes no floats. An integer sum that does not fit int64 is an error.
 * out: [groups, columns] of src's type, but I64 for a sum of integers. */
typedef ns_status ns_aggregate_fn(ns_context *, ns_matrix src, ns_ints index, int64_t groups,
                                  ns_reduction, ns_result *out);

/* One matrix to reduce, and its result. */
typedef struct {
    ns_matrix src;
    ns_reduction reduction;
    ns_result *out;
} ns_aggregand;

/* ns_aggregate_fn for several matrices that share an index. */
typedef ns_status ns_aggregate_each_fn(ns_context *, const ns_aggregand *aggregands, int count,
                                       ns_ints index, int64_t groups);

/* Finds where each group's minimum or maximum came from. extremes: NS_MIN or NS_MAX of src.
 * rows: shaped like extremes, the first row of src that holds each value, or src.rows for an empty
 * group. */
typedef ns_status ns_first_holders_fn(ns_context *, ns_matrix src, ns_ints index,
                                      ns_matrix extremes, ns_result *rows);

/* What to do with a label that is outside the bins. */
typedef enum { NS_STRAY_FAILS, NS_STRAY_IGNORED, NS_STRAY_LAST } ns_stray_labels;

/* Counts each label in each group. counts: [groups, bins]. */
typedef ns_status ns_histogram_fn(ns_context *, ns_ints labels, ns_ints index, int64_t groups,
                                  int64_t bins, ns_stray_labels, ns_result *counts);

/* pointers: [groups + 1]; the others: [distinct (group, object) pairs]. */
typedef struct {
    ns_result *pointers, *obj, *count, *y;
} ns_overlaps;

/* Lists the distinct objects of each group, ascending, each with the sum of its `count` and the `y`
 * of its last element. The inputs have one length. */
typedef ns_status ns_instance_overlaps_fn(ns_context *, ns_ints index, ns_ints obj, ns_ints count,
                                          ns_ints y, int64_t groups, ns_overlaps out);

/* Scales float rows to length 1. A row of zeros is replaced by the row of `fallback`. out: like
 * src. */
typedef ns_status ns_unit_rows_fn(ns_context *, ns_matrix src, ns_matrix fallback, ns_result *out);

/* ---- Layers of a network that work on segments ---- */

/* Rows listed by item, as ns_group_by_fn lists them. A row's position is its place in `order`.
 * Without `order` the rows are in order, and without `pointers` they are one item. */
typedef struct {
    const int64_t *pointers, *order;
    int64_t count, rows;
    const char *name;
} ns_items;

/* Moves each item's centre to 0, and divides by its diameter plus 0.01. pos: floats. weights:
 * optional, with one column. out: like pos. diameters: [items] of that type. */
typedef ns_status ns_unit_sphere_fn(ns_context *, ns_matrix pos, ns_items, ns_matrix weights,
                                    ns_result *out, ns_result *diameters);

/* The arrays of the three ns_items of an ns_mlp that pools. */
typedef struct {
    ns_result *pointers, *order, *group_pointers, *group_order, *member_pointers;
} ns_pool_layout;

/* Lists each item's rows by group. One more item, without rows, holds the empty groups. groups may
 * be NS_INFER. A group with rows in two items is an error. */
typedef ns_status ns_lay_out_pool_fn(ns_context *, ns_items, ns_ints pool_index, int64_t groups,
                                     ns_pool_layout out);

/* A linear map of [width, the width before], a graph norm and a leaky ReLU. Only a lone layer that
 * does not pool may lack `linear`. The other parameters are [width]. */
typedef struct {
    int64_t width;
    const void *linear, *weight, *bias, *mean_scale;
} ns_layer;

/* x is F32 or F64, and all other floats have its type. The maximum of each group follows if
 * `members` has pointers, and the slope is then not negative. `groups` lists the groups by item,
 * and `members` has the positions of the rows of each, in that order. */
typedef struct {
    ns_matrix x;
    ns_items items, groups, members;
    const ns_layer *layers;
    int depth;
    double eps, slope;
} ns_mlp;

enum { NS_NORM_FIELDS = 5 };

/* What the backward pass needs of a layer. values: [rows, width] by position, the result of the
 * linear map. If the layer pools, they are [groups, width], and `holders` has the position that
 * each came from, as I32. norms: [items, NS_NORM_FIELDS, width]. */
typedef struct {
    ns_result *values, *holders, *norms;
} ns_layer_results;

typedef struct {
    const void *values;
    const int32_t *holders;
    const void *norms;
} ns_saved_layer;

/* Runs the layers. saved: one for each. out: [rows or groups, the last width]. */
typedef ns_status ns_graph_mlp_fn(ns_context *, ns_mlp, const ns_layer_results *saved,
                                  ns_result *out);

typedef struct {
    ns_result *linear, *weight, *bias, *mean_scale;
} ns_layer_gradients;

/* Computes the gradients of each layer's parameters and, unless x_gradient is NULL, that of x.
 * out_gradient is shaped like the result. */
typedef ns_status ns_graph_mlp_backward_fn(ns_context *, ns_mlp, const ns_saved_layer *saved,
                                           const void *out_gradient,
                                           const ns_layer_gradients *gradients,
                                           ns_result *x_gradient);

/* ---- Sampling ---- */

/* The most and the fewest elements to draw from a segment. common/sample.h has the formula. */
typedef struct {
    int64_t n_max, n_min;
} ns_quota;

/* Which elements may be drawn: a flag for each, or a list without repeats. At most one is given. */
typedef struct {
    const uint8_t *flags;
    ns_ints members;
} ns_mask;

/* Draws a uniform sample of each segment of `index`. With the optional `ids` there is a segment for
 * each id, and segment g gets the random numbers of segment ids[g].
 * idx: [drawn]. pointers: [segments + 1]. */
typedef ns_status ns_sparse_sample_fn(ns_context *, ns_ints index, ns_ints ids, ns_quota, ns_mask,
                                      uint64_t seed, ns_result *idx, ns_result *pointers);

/* Computes how many elements ns_sparse_sample_fn draws from a segment of each size. */
typedef ns_status ns_sample_counts_fn(ns_context *, ns_ints sizes, ns_quota, ns_result *counts);

/* Draws k distinct values below n uniformly, for k <= n. idx: [k], ascending. */
typedef ns_status ns_random_subset_fn(ns_context *, int64_t n, int64_t k, uint64_t seed,
                                      ns_result *idx);

/* Draws distinct rows in proportion to `weights`, which has one column.
 * idx: [min(k, positive weights)], ascending. */
typedef ns_status ns_weighted_sample_fn(ns_context *, ns_matrix weights, int64_t k, uint64_t seed,
                                        ns_result *idx);

/* Computes the weights by which nodes are sampled, from each node's size and from the total count
 * of its rarest class (0 for none). Either may be absent. weights: [nodes] of F64. */
typedef ns_status ns_node_weights_fn(ns_context *, int64_t nodes, ns_ints sizes,
                                     ns_ints class_counts, bool proportional, ns_result *weights);

/* Draws distinct random words. bits: [count]. */
typedef ns_status ns_random_bits_fn(ns_context *, int64_t count, uint64_t seed, ns_result *bits);

/* Adds normal noise to floats. The noise is truncated to [-trunc, trunc], and trunc may be
 * infinite.
 * out: like values. */
typedef ns_status ns_add_noise_fn(ns_context *, ns_matrix values, double sigma, double trunc,
                                  uint64_t seed, ns_result *out);

/* ---- Neighbours ---- */

typedef struct {
    double radius;
    int64_t axes; /* Distances use this many leading columns. */
    int64_t k_max;
} ns_ball;

/* Lists the rows of pos within a ball around each seed row, ascending.
 * pos: F32 or F64. batch: optional. idx: [found]. pointers: [seeds + 1]. */
typedef ns_status ns_radius_nodes_fn(ns_context *, ns_matrix pos, ns_ints seeds, ns_ints batch,
                                     ns_ball, ns_result *idx, ns_result *pointers);

/* Lists the k rows that are nearest to a centre, for k <= rows. pos: [points, 3] of F32 or F64, in
 * whose type the distances are computed. centre: three numbers in host memory. The lower row wins
 * a tie, and NaN is farthest. idx: [k], ascending. */
typedef ns_status ns_nearest_to_fn(ns_context *, ns_matrix pos, const double *centre, int64_t k,
                                   ns_result *idx);

/* A cloud to search. pos is F32 or F64, with at most NS_MOST_POINTS rows. batch is optional, and
 * may hold any values. */
typedef struct {
    ns_matrix pos;
    ns_ints batch;
    const char *name;
} ns_cloud;

#define NS_MOST_POINTS (((int64_t)1 << 31) - 256)

/* Builds the tree that a search of the cloud would, to keep for many searches. tree: [bytes] of U8.
 * Each back end orders the points in its own way, so the bytes differ, but any of them can search
 * the tree and finds the same. */
typedef ns_status ns_point_tree_fn(ns_context *, ns_cloud, ns_result *tree);

/* The two clouds of a search. Without queries, each point is a query that skips itself. Both have a
 * batch, or neither has. Distances are computed in the queries' type and over their columns, so the
 * points have no wider a type and no fewer columns. Of equally near points, the lower id is
 * first. */
typedef struct {
    ns_cloud points, queries;
    /* Optional: [bytes, 1], aligned to 8, from ns_point_tree_fn for these points. The search must
     * then have queries, with the points' type and columns. Neither the points nor the bytes are
     * checked, as that would read them all. Wrong ones give wrong matches, but no memory is touched
     * out of bounds. */
    ns_matrix tree;
} ns_search;

/* Finds the k nearest points of each query, up to r_max inclusive.
 * idx: [queries, k], nearest first. squares: their squared distances, in the queries' type. Both
 * are padded with -1. */
typedef ns_status ns_nearest_neighbors_fn(ns_context *, ns_search, int64_t k, double r_max,
                                          ns_result *idx, ns_result *squares);

/* Which points a query keeps if more than k_max are in reach, and in which order. NS_NEAREST_BY_ID
 * and NS_AT_RANDOM list them by ascending id. NS_NEAREST_FIRST needs an infinite radius. */
typedef enum { NS_NEAREST_BY_ID, NS_AT_RANDOM, NS_NEAREST_FIRST } ns_choice;

typedef struct {
    double radius; /* Exclusive. */
    int64_t k_max;
    ns_choice choice;
    bool loops; /* Without queries, each point is one of its own k_max neighbours. */
    uint64_t seed;
} ns_reach;

/* The result of ns_neighbor_lists_fn. With pointers: [queries + 1], idx is [found]. If pointers is
 * NULL, idx is [2, found]: the queries and then the points, or the reverse with points_first. */
typedef struct {
    ns_result *idx, *pointers;
    bool points_first;
} ns_lists;

/* Lists the points in reach of each query. */
typedef ns_status ns_neighbor_lists_fn(ns_context *, ns_search, ns_reach, ns_lists out);

/* How many points to pick from each batch item. `ratios`, in host memory, has one ratio for all
 * items or one for each value of the batch. With `are_counts` they are numbers of points, not
 * shares. Without ratios, each item gives `count`. */
typedef struct {
    const double *ratios;
    int64_t ratio_count, count;
    bool starts_at_random;
    uint64_t seed;
    bool are_counts;
} ns_picks;

/* Farthest point sampling. idx: the rows picked, by ascending item and then in the order of
 * picking. */
typedef ns_status ns_farthest_points_fn(ns_context *, ns_cloud, ns_picks, ns_result *idx);

/* ---- Attention ---- */

/* A graph's edges, stably sorted by source. A position is a place in that order.
 * pointers: [nodes + 1], the positions of the edges from each node. targets: [edges], the target at
 * each position. order: [edges], the edge at each position. target_pointers: [nodes + 1], and
 * incoming: [edges], list the positions of the edges to each node, ascending. */
typedef struct {
    ns_ints pointers, targets, order, target_pointers, incoming;
} ns_sorted_edges;

enum { NS_QUERY, NS_KEY, NS_VALUE, NS_ROLES };

/* The heads are padded to a multiple of this many lanes. */
enum { NS_BUNDLE = 8 };

/* The queries, keys or values, and the linear layer that encodes edge features for them.
 * rows: [nodes, heads * channels], `stride` elements apart. weight: optional, [heads * channels,
 * features]. bias: optional, [heads * channels], and only with a weight. */
typedef struct {
    const void *rows, *weight, *bias;
    int64_t stride, channels;
} ns_role;

/* All floats are of `type`, F32 or F64. Queries and keys have as many channels.
 * scales: [nodes], or NULL for `scale`. edge_attr: [edges, features], not sorted. */
typedef struct {
    ns_type type;
    int64_t heads, features;
    ns_role roles[NS_ROLES];
    ns_sorted_edges edges;
    const void *scales, *edge_attr;
    double scale;
} ns_attention;

/* Averages the values at the targets of each node's edges, by the softmax of the edges' scores.
 * common/attention.h has the formulas. Trusted edges that are not sorted give NaN on a GPU.
 * out: [nodes, heads * channels]. softmax: [nodes, 2 * lanes], for the backward pass. */
typedef ns_status ns_graph_attention_fn(ns_context *, ns_attention, ns_result *out,
                                        ns_result *softmax);

/* The results of ns_graph_attention_fn, and the gradient of `out`. */
typedef struct {
    const void *out, *softmax, *gradient;
} ns_attended;

/* Each is shaped like its input, without gaps. Those of absent inputs are NULL, and edge_attr may
 * always be. */
typedef struct {
    ns_result *rows[NS_ROLES], *weight[NS_ROLES], *bias[NS_ROLES], *edge_attr;
} ns_attention_gradients;

/* The backward pass of ns_graph_attention_fn. */
typedef ns_status ns_graph_attention_backward_fn(ns_context *, ns_attention, ns_attended,
                                                 ns_attention_gradients out);

/* ---- Graphs ---- */

typedef struct {
    ns_ints source, target;
} ns_edges;

typedef enum { NS_SOURCE_TO_TARGET, NS_TARGET_TO_SOURCE, NS_BOTH_WAYS } ns_flow;

typedef struct {
    int64_t hops;
    ns_flow flow;
    bool directed, relabel;
} ns_walk;

/* nodes: [reached]; edge_index: [2, kept]; mapping: [seeds]; edge_mask: [edges] of BOOL. */
typedef struct {
    ns_result *nodes, *edge_index, *mapping, *edge_mask;
} ns_subgraph;

/* Finds the subgraph within walk.hops edges of the seeds. nodes may be NS_INFER. */
typedef ns_status ns_k_hop_subgraph_fn(ns_context *, ns_ints seeds, ns_edges, int64_t nodes,
                                       ns_walk, ns_subgraph out);

/* Sorts edges by target, stably. colptr: [nodes + 1]. row: [edges], the sources. perm: [edges],
 * their old positions. */
typedef ns_status ns_to_csc_fn(ns_context *, ns_edges, int64_t nodes, ns_result *colptr,
                               ns_result *row, ns_result *perm);

/* A graph in CSC form. Each matrix has one column. colptr and row hold integers of any type, and so
 * do edge_time and edge_id. All but the first two are optional. */
typedef struct {
    ns_matrix colptr, row, edge_weight, node_weight;
    const uint8_t *edge_mask;
    ns_matrix edge_time; /* Ascending among the edges of each node. That is not checked. */
    ns_matrix edge_id;   /* What results call each edge, in place of its position. */
    int64_t sources;     /* The count of nodes that row can name. */
} ns_graph;

/* nodes: [reached], ascending; edge_index: [2, kept], by target; mapping: [seeds]; edge_id: [kept],
 * positions in row. */
typedef struct {
    ns_result *nodes, *edge_index, *mapping, *edge_id;
} ns_csc_subgraph;

/* Finds the subgraph within `hops` incoming edges of the seeds. It reads only colptr and row, and
 * of those only the columns of the nodes that it reaches. */
typedef ns_status ns_k_hop_csc_fn(ns_context *, ns_graph, ns_ints seeds, int64_t hops, bool relabel,
                                  ns_csc_subgraph out);

enum { NS_ALL_EDGES = -1 };

/* nodes: [sum of the type's nodes_per_hop]. trees: the same, the seed that each node was reached
 * from, counted through all types; it is made only for a disjoint sample. */
typedef struct {
    int64_t count;
    ns_ints seeds;
    ns_result *nodes, *trees;
} ns_node_type;

/* src, dst and edge_id: [sampled edges], the ends as positions in their types' `nodes`. */
typedef struct {
    ns_graph graph;
    int source_type, target_type;
    const int64_t *fanouts; /* One for each hop, in host memory. Each may be NS_ALL_EDGES. */
    ns_result *src, *dst, *edge_id;
} ns_edge_type;

/* Both arrays are in host memory. */
typedef struct {
    const ns_node_type *node_types;
    const ns_edge_type *edge_types;
    int node_type_count, edge_type_count;
} ns_typed_graph;

typedef struct {
    int hops;
    bool replace;
    bool merges_seeds; /* A repeated seed counts once. Otherwise edges lead from its first row. */
    bool disjoint;     /* Each seed grows a tree of its own, with its own copies of nodes. */
    bool latest;       /* Where edges have times, a node draws only among its `fanout` latest. */
    bool induced;      /* Gives all the eligible edges among the nodes, and not those drawn. */
    ns_ints seed_time; /* For each tree, the latest edge_time that is eligible. */
    int64_t max_nodes; /* Of each type. It needs merges_seeds. */
    uint64_t seed;
} ns_sampling;

/* Samples the incoming edges of the seeds, then those of the new nodes, and so on for each hop.
 * An edge_time needs a seed_time, which needs `disjoint`.
 * nodes_per_hop: [node types * (hops + 1)]. edges_per_hop: [edge types * hops], of those drawn. */
typedef ns_status ns_neighbor_sample_fn(ns_context *, ns_typed_graph, ns_sampling,
                                        ns_result *nodes_per_hop, ns_result *edges_per_hop);

/* Finds the edges that are not among the excluded pairs. Nodes may be any int64 values.
 * idx: [kept], ascending. */
typedef ns_status ns_edges_to_keep_fn(ns_context *, ns_edges, ns_edges excluded, ns_result *idx);

/* Links each row of an I64 table to the entries of its first k columns that are not negative.
 * values: optional, of F32, with as many rows and at least k columns.
 * edge_index: [2, edges], row by row. edge_values: [edges] of F32, made only with values. */
typedef ns_status ns_table_edges_fn(ns_context *, ns_matrix table, int64_t k, ns_matrix values,
                                    ns_result *edge_index, ns_result *edge_values);

/* Weighs each edge by 1 / (offset + square / mean). squares: one column of F32. means: one for each
 * edge, or NULL for the mean of all squares. weights: [edges] of F32. */
typedef ns_status ns_weigh_edges_fn(ns_context *, ns_matrix squares, const float *means,
                                    double offset, ns_result *weights);

/* Flags the nodes that are an end of some edge. flags: [nodes] of BOOL. */
typedef ns_status ns_linked_nodes_fn(ns_context *, ns_edges, int64_t nodes, ns_result *flags);

/* edge_index: [2, distinct], sorted, each with its lower end first. places: [edges], the position
 * of each given edge among those, or `distinct` for a self-loop. last: [distinct], the last given
 * edge in each place. */
typedef struct {
    ns_result *edge_index, *places, *last;
} ns_trimmed_edges;

#define NS_MOST_TRIMMED_NODES ((int64_t)1 << 32)

/* Makes edges undirected and distinct, and drops self-loops. */
typedef ns_status ns_rank_edges_fn(ns_context *, ns_edges, int64_t nodes, ns_trimmed_edges out);

/* Pairs up neighbouring nodes greedily, by the rules in common/matching.h. weights: optional, with
 * one column. nodes may be NS_INFER. cluster: [nodes], the lower node of each one's pair. */
typedef ns_status ns_match_nodes_fn(ns_context *, ns_edges, ns_matrix weights, int64_t nodes,
                                    uint64_t seed, ns_result *cluster);

/* A graph in CSR form. ids: optional, the id of each edge in place of its position. */
typedef struct {
    ns_ints rowptr, col, ids;
} ns_out_edges;

/* p and q are node2vec's, and positive. Unless q is 1, each node's part of col must ascend, which
 * is not checked. */
typedef struct {
    int64_t length;
    double p, q;
    uint64_t seed;
} ns_walk_rules;

/* Makes a random walk from each start. Starts are below `limit`, which may be NS_INFER, and one
 * beyond the graph has no edges. A walk stays at a node without edges, by the edge -1.
 * nodes: [starts, length + 1]. edges: [starts, length], or NULL if they are not wanted. */
typedef ns_status ns_random_walk_fn(ns_context *, ns_out_edges, ns_ints starts, int64_t limit,
                                    ns_walk_rules, ns_result *nodes, ns_result *edges);

/* How many of a node's edges to draw: this share of them, rounded up, but at most `most`. */
typedef struct {
    double share;
    int64_t most;
} ns_edge_quota;

/* Writes the next words of a random generator to host memory. */
typedef void ns_generator(uint32_t *words, int64_t count);

/* Draws a uniform subset of the edges of each start, anew for a repeated one. rowptr must stay
 * within `edges`, and `edges` times the count of starts must fit int64.
 * idx: [drawn], the edges' positions, start by start and ascending. With a generator in place of
 * the seed, they are instead shuffled by the rules in common/edge_quota.h. */
typedef ns_status ns_edge_subsets_fn(ns_context *, ns_ints rowptr, int64_t edges, ns_ints starts,
                                     ns_edge_quota, uint64_t seed, ns_generator *, ns_result *idx);

/* Keeps the edges whose ends have different parents. parents: one for each node.
 * edge_index: [2, kept], those parents. idx: [kept], the edges' positions, ascending. */
typedef ns_status ns_lift_edges_fn(ns_context *, ns_edges, ns_ints parents, ns_result *edge_index,
                                   ns_result *idx);

/* ---- Geometry and features ---- */

typedef enum { NS_ROTATE, NS_SCALE, NS_FLIP } ns_move_kind;

/* One linear map. For NS_ROTATE, `numbers` is a 3 x 3 matrix that row vectors are multiplied by.
 * For the others it starts with a factor for each axis. NS_SCALE goes on with three factors for
 * directions, one for an offset's deviation, and one for the square root of its length. */
typedef struct {
    ns_move_kind kind;
    double numbers[9];
} ns_move;

enum { NS_MOST_MOVES = 4 };

typedef struct {
    ns_move steps[NS_MOST_MOVES];
    int count;
} ns_moves;

/* What a matrix of floats holds. Positions and directions have 3 columns. NS_OFFSETS has 7: an
 * edge's mean offset, the offsets' deviation, and the square root of their mean length. */
typedef enum { NS_POSITIONS, NS_DIRECTIONS, NS_OFFSETS } ns_vector_kind;

typedef struct {
    ns_matrix rows;
    ns_vector_kind kind;
    ns_result *out;
} ns_vectors;

/* Applies the moves, in order, to `count` matrices. Positions must be finite.
 * Each out is like its rows, and is rounded to their type after each move. */
typedef ns_status ns_move_vectors_fn(ns_context *, const ns_vectors *, int count, ns_moves);

/* Finds the least and the greatest value of each column. pos: F32 or F64, finite, with at least one
 * row. bounds: [2, columns] of pos's type. */
typedef ns_status ns_column_bounds_fn(ns_context *, ns_matrix pos, ns_result *bounds);

/* Maps v to linear * v + shift, and clamps that to [low, high]. `linear` is 3 x 3, row by row. */
typedef struct {
    double linear[9], shift[3], low, high;
} ns_affine;

/* Maps each row of 3 floats. out: like rows. */
typedef ns_status ns_map_affine_fn(ns_context *, ns_matrix rows, ns_affine, ns_result *out);

/* Adds an offset to [n, 3] of F32, and undoes their rounding by the rule in
 * common/exact_positions.h. grids: [items, 9] of F64, at least one. batch: each row's item, or
 * empty for the first. out: [n, 3] of F64. */
typedef ns_status ns_exact_positions_fn(ns_context *, ns_matrix pos, ns_matrix grids, ns_ints batch,
                                        ns_result *out);

/* Turns the hue of each row of 3 floats by `turn` full circles. out: like colors. */
typedef ns_status ns_turn_hue_fn(ns_context *, ns_matrix colors, double turn, ns_result *out);

/* A vector at each node of a regular lattice. vectors: [nodes, 3] of F32 or F64, with z counting
 * fastest. Each axis has at least two nodes, `step` apart from `origin` up. */
typedef struct {
    ns_matrix vectors;
    int64_t nodes[3];
    double origin[3], step[3];
} ns_field;

/* Adds the field's trilinear value to each row of 3 floats that is within the lattice.
 * out: like pos. */
typedef ns_status ns_displace_fn(ns_context *, ns_matrix pos, ns_field, ns_result *out);

typedef enum {
    NS_MEAN_OFFSET,
    NS_OFFSET_DEVIATION,
    NS_MEAN_DISTANCE,
    NS_SOURCE_ANGLE,
    NS_TARGET_ANGLE,
    NS_NORMAL_ANGLE,
    NS_FIRST_LOG,
    NS_CENTROID_DIRECTION = NS_FIRST_LOG + 4,
    NS_CENTROID_DISTANCE,
    NS_EDGE_FEATURES
} ns_edge_feature;

/* The attributes of the nodes at one end of the edges. Each is NULL unless a feature needs it. pos
 * is F32 or F64. */
typedef struct {
    int64_t count;
    ns_matrix pos;
    const float *normal, *logs[4];
} ns_nodes;

/* NS_UPWARD edges lead to a parent. With the other two, the edges are followed by their
 * reverses. */
typedef enum { NS_UPWARD, NS_MIRRORED, NS_MIRRORED_KEEPING_ANGLES } ns_edge_kind;

typedef struct {
    ns_edges edges;
    ns_edge_kind kind;
    const float *offsets; /* [edges, 7], as for NS_OFFSETS. */
    ns_nodes sources, targets;
    int column[NS_EDGE_FEATURES], width; /* Each feature's first column, or -1. */
} ns_edge_inputs;

/* Computes the features of the edges and reverses that the optional `idx` names, or else of all.
 * out: [rows + padding, width] of F32. The padding is zeros. */
typedef ns_status ns_edge_features_fn(ns_context *, ns_edge_inputs, ns_ints idx, int64_t padding,
                                      ns_result *out);

/* Blends each of 3 float columns with a copy that is stretched to fill [0, 1]. out: like colors. */
typedef ns_status ns_stretch_colors_fn(ns_context *, ns_matrix colors, double blend,
                                       ns_result *out);

/* Puts F32 matrices with equally many rows side by side. out: [rows, sum of columns]. */
typedef ns_status ns_join_columns_fn(ns_context *, const ns_matrix *parts, int count,
                                     ns_result *out);

/* Sets of points. Set i is members[pointers[i]] up to members[pointers[i + 1]] or, without
 * pointers, row i of a matrix with `width` columns. With `adds_self` it starts with point i.
 * Negative members are left out. */
typedef struct {
    ns_ints members, pointers;
    int64_t count, width;
    bool adds_self;
} ns_point_sets;

/* A set of fewer than k_min points gets zeros. With k_step > 0, only the first k points count, for
 * the k from k_min_search up, in steps of k_step, whose eigenvalues have the least entropy. */
typedef struct {
    int64_t k_min, k_step, k_min_search;
} ns_shape_search;

enum { NS_SHAPE_SCALARS = 8 };

/* Computes the shape features of sets of points. pos: [points, 3] of F32 or F64.
 * scalars: [NS_SHAPE_SCALARS, sets] of F32: linearity, planarity, scattering, verticality,
 * curvature, length, surface and volume. normals: [sets, 3] of F32. */
typedef ns_status ns_describe_shapes_fn(ns_context *, ns_matrix pos, ns_point_sets, ns_shape_search,
                                        ns_result *scalars, ns_result *normals);

/* Raises positive F64 values to `exponent`, or takes their logarithms if that is 0.
 * out: like values. */
typedef ns_status ns_log_or_power_fn(ns_context *, ns_matrix values, double exponent,
                                     ns_result *out);

/* Counts the points whose z is within `tolerance` of each plane z = a x + b y + c.
 * axes: [3, points] of F32. planes: [planes, 3] of F32, with a, b and c. counts: [planes]. */
typedef ns_status ns_count_on_planes_fn(ns_context *, ns_matrix axes, ns_matrix planes,
                                        double tolerance, ns_result *counts);

/* Pairs of segments. axes is [3, points] of F32, grouped into segments by `pointers`. Each edge
 * joins two segments that have points. */
typedef struct {
    ns_matrix axes;
    ns_ints pointers;
    ns_edges edges;
} ns_segment_pairs;

/* Finds for each edge a point of each segment that is near the other, by `cycles` rounds of nearest
 * points from the source's mean. means: [segments, 3] of F32. anchors: [2, edges]. */
typedef ns_status ns_segment_anchors_fn(ns_context *, ns_segment_pairs, ns_matrix means,
                                        int64_t cycles, ns_result *anchors);

typedef struct {
    double se_ratio, margin;
    int64_t se_min;
    bool halfspace_filter, bbox_filter, target_pc_flip, source_pc_sort;
} ns_subedge_rules;

/* Pairs up the facing points of each edge's segments, around its anchors, and summarises the
 * offsets within the pairs. offsets: [edges, 7] of F32, as for NS_OFFSETS. */
typedef ns_status ns_subedge_offsets_fn(ns_context *, ns_segment_pairs, ns_ints anchors,
                                        ns_subedge_rules, ns_result *offsets);

/* ---- Terrain ---- */

/* Lengths are in metres. A bump is ground if it rises by at most `slope` times its radius. A roof
 * stands on walls of at least `wall_height`, and is at most `max_width` across. */
typedef struct {
    double slope, wall_height, max_width;
} ns_terrain_rules;

/* heights: [rows * columns] of F64, the ground at the centres of cells of 1 m, or NaN far from any
 * point. corner: [2], the least x and y of the first cell. `columns` is in host memory. */
typedef struct {
    ns_result *heights, *corner;
    int64_t *columns;
} ns_raster;

/* Finds the bare ground under a scan. pos: [points, 3] of F32 or F64, with at least one point. The
 * raster has the cells of their bounding box, and two more on each side. */
typedef ns_status ns_terrain_fn(ns_context *, ns_matrix pos, ns_terrain_rules, ns_raster out);

/* ---- Partition ---- */

/* The last `classes` columns of x are probabilities, under a Kullback-Leibler loss with this
 * weight. `smoothing` is the share of the uniform distribution that is mixed into them. */
typedef struct {
    int64_t classes;
    double weight, smoothing;
} ns_kl_loss;

/* x is F32 or F64, with at most NS_MOST_POINTS rows. The weights are optional, with one column. */
typedef struct {
    ns_matrix x;
    ns_edges edges;
    ns_matrix edge_weight, node_weight;
    double regularization, min_size;
    ns_kl_loss kl;
} ns_partition_inputs;

/* Cuts a graph into connected segments of similar nodes. segments: [rows], each node's segment.
 * They are numbered in the order of their lowest members. */
typedef ns_status ns_partition_fn(ns_context *, ns_partition_inputs, ns_result *segments);

/* ---- Selection ---- */

/* One level of a NAG, and what a selection leaves of it. Every level from the chosen one up needs
 * super_index, but for the top. Every level from the chosen one down needs sub, but for the bottom.
 * out.node_idx is always made, and each other result only if the level has that input.
 * out.edge_index: [2, kept]. */
typedef struct {
    int64_t nodes;
    ns_ints super_index, sub_pointers, sub_points;
    ns_edges edges;
    struct {
        ns_result *node_idx, *edge_idx, *super_index, *sub_pointers, *sub_points, *edge_index;
    } out;
} ns_level;

/* Selects the nodes `idx` of the level `chosen`, with their descendants and ancestors, and
 * renumbers all links. */
typedef ns_status ns_nag_select_fn(ns_context *, const ns_level *levels, int level_count,
                                   int chosen, ns_ints idx);

/* ns_nag_select_fn for each idx. The levels of selection s start at levels[s * level_count]. */
typedef ns_status ns_nag_select_each_fn(ns_context *, const ns_level *levels, int level_count,
                                        int chosen, const ns_ints *idx, int selections);

/* Rows of any type, `stride` bytes apart. out: [idx.count] such rows, packed. */
typedef struct {
    const void *data;
    int64_t row_bytes, stride;
    ns_result *out;
} ns_table;

/* Copies the rows `idx` of several tables, each of which has `rows` rows. */
typedef ns_status ns_gather_rows_fn(ns_context *, const ns_table *tables, int table_count,
                                    int64_t rows, ns_ints idx);

/* Gives each target the mean of k rows of src, weighted by inverse squared distance. src: floats.
 * squares: [targets, k] of F32 or F64. index: as many rows of src; negative ones are left out.
 * out: [targets, columns] of src's type. shares: [targets, k] of that type, the weights used. */
typedef ns_status ns_interpolate_rows_fn(ns_context *, ns_matrix src, ns_ints index,
                                         ns_matrix squares, ns_result *out, ns_result *shares);

/* Picks the segments `idx` of CSR pointers over `values` elements.
 * new_pointers: [idx.count + 1]. positions: the elements of the picked segments. */
typedef ns_status ns_gather_segments_fn(ns_context *, ns_ints pointers, int64_t values, ns_ints idx,
                                        ns_result *new_pointers, ns_result *positions);

/* Finds the segment of each element. pointers must ascend from 0 to `values`. `trusted` is as in
 * ns_context. owners: [values]. */
typedef ns_status ns_segment_owners_fn(ns_context *, ns_ints pointers, int64_t values, bool trusted,
                                       ns_result *owners);

/* ---- Back ends ---- */

/* Kernel `name` has the type ns_name_fn, and is ns_cpu_name in C and `name` in CUDA. */
#define NS_KERNELS(X)                                                                              \
    X(grid_cluster)                                                                                \
    X(voxelize)                                                                                    \
    X(curve_codes)                                                                                 \
    X(consecutive_cluster)                                                                         \
    X(consecutive_below)                                                                           \
    X(group_by)                                                                                    \
    X(sort_codes)                                                                                  \
    X(aggregate)                                                                                   \
    X(first_holders)                                                                               \
    X(histogram)                                                                                   \
    X(instance_overlaps)                                                                           \
    X(unit_rows)                                                                                   \
    X(unit_sphere)                                                                                 \
    X(lay_out_pool)                                                                                \
    X(graph_mlp)                                                                                   \
    X(graph_mlp_backward)                                                                          \
    X(sparse_sample)                                                                               \
    X(sample_counts)                                                                               \
    X(random_subset)                                                                               \
    X(weighted_sample)                                                                             \
    X(node_weights)                                                                                \
    X(random_bits)                                                                                 \
    X(add_noise)                                                                                   \
    X(move_vectors)                                                                                \
    X(column_bounds)                                                                               \
    X(exact_positions)                                                                             \
    X(map_affine)                                                                                  \
    X(turn_hue)                                                                                    \
    X(displace)                                                                                    \
    X(edge_features)                                                                               \
    X(stretch_colors)                                                                              \
    X(join_columns)                                                                                \
    X(describe_shapes)                                                                             \
    X(log_or_power)                                                                                \
    X(count_on_planes)                                                                             \
    X(segment_anchors)                                                                             \
    X(subedge_offsets)                                                                             \
    X(terrain)                                                                                     \
    X(partition)                                                                                   \
    X(k_hop_csc)                                                                                   \
    X(k_hop_subgraph)                                                                              \
    X(radius_nodes)                                                                                \
    X(nearest_to)                                                                                  \
    X(point_tree)                                                                                  \
    X(nearest_neighbors)                                                                           \
    X(neighbor_lists)                                                                              \
    X(farthest_points)                                                                             \
    X(to_csc)                                                                                      \
    X(neighbor_sample)                                                                             \
    X(edges_to_keep)                                                                               \
    X(graph_attention)                                                                             \
    X(graph_attention_backward)                                                                    \
    X(table_edges)                                                                                 \
    X(weigh_edges)                                                                                 \
    X(linked_nodes)                                                                                \
    X(rank_edges)                                                                                  \
    X(match_nodes)                                                                                 \
    X(random_walk)                                                                                 \
    X(edge_subsets)                                                                                \
    X(lift_edges)                                                                                  \
    X(nag_select)                                                                                  \
    X(gather_rows)                                                                                 \
    X(interpolate_rows)                                                                            \
    X(gather_segments)                                                                             \
    X(segment_owners)

/* These do what several calls would, with fewer launches and waits. They are NULL on the CPU, which
 * gains nothing from them. */
#define NS_FUSED_KERNELS(X) X(aggregate_each) X(nag_select_each)

typedef struct {
#define NS_MEMBER(name) ns_##name##_fn *name; /* NOLINT(bugprone-macro-parentheses) */
    NS_KERNELS(NS_MEMBER)
    NS_FUSED_KERNELS(NS_MEMBER)
#undef NS_MEMBER
} ns_backend;

NS_EXPORT const ns_backend *ns_cpu_backend(void);
/* NULL in a build without CUDA. */
NS_EXPORT const ns_backend *ns_cuda_backend(void);
/* Whether the processor has AVX2 and NAGSAMPLE_AVX2 is not 0. */
NS_EXPORT bool ns_cpu_has_avx2(void);

#ifdef __cplusplus
}
#endif

#endif
