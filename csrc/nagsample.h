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
    /* Both give NULL on failure alone. The context frees whatever scratch is left after a call. */
    void *(*scratch)(ns_context *, int64_t count, size_t item_bytes);
    void *(*result)(ns_context *, ns_result *, int64_t rows);
    void (*release)(ns_context *, void *scratch);
    /* Runs work(job, 0) to work(job, parts - 1), in any order and perhaps on one thread. */
    void (*parallel_for)(int parts, void (*work)(void *job, int part), void *job);
    int threads;
    int64_t grain; /* The fewest elements that are worth a thread. */
    bool avx2;
    /* The indices were made by a kernel, so a device need not be waited for only to check them. A
     * bad one may then go unreported, but still touches no memory out of bounds. */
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

typedef struct {
    const int64_t *data;
    int64_t count;
    const char *name;
} ns_ints;

typedef struct {
    const void *data;
    ns_type type;
    int64_t rows, columns;
} ns_matrix;

/* `whole` beside an integer matrix, `real` beside a floating-point one. */
typedef union {
    double real;
    int64_t whole;
} ns_number;

/* For a count of groups or nodes: one more than the largest index. */
enum { NS_INFER = -1 };

/* ---- Voxels ---- */

typedef enum { NS_NEAREST, NS_FLOOR } ns_rounding;

/* The arrays are in host memory and have an entry per column of pos. */
typedef struct {
    const double *size;
    const ns_number *start, *end; /* Either may be NULL: the bounds of pos. */
    bool size_is_single;          /* Integer offsets are divided by a fraction in float32. */
} ns_grid;

/* pos is F32, F64 or I64. The optional batch is one more axis, the slowest. ids: [rows]. */
typedef ns_status ns_grid_cluster_fn(ns_context *, ns_matrix pos, ns_grid, ns_ints batch,
                                     ns_result *ids);

/* pos is F32 or F64, and was first stored with `precision` significant bits. size is in host
 * memory. inverse: [rows]; coords: [voxels, columns]. */
typedef ns_status ns_voxelize_fn(ns_context *, ns_matrix pos, int precision, const double *size,
                                 ns_ints batch, ns_rounding, ns_result *inverse, ns_result *coords);

/* ---- Groups ---- */

/* inverse: [count]; perm: [distinct values]. */
typedef ns_status ns_consecutive_cluster_fn(ns_context *, ns_ints src, ns_result *inverse,
                                            ns_result *perm);

/* The same for values in [0, limit), which spares a device the wait for their range. */
typedef ns_status ns_consecutive_below_fn(ns_context *, ns_ints src, int64_t limit,
                                          ns_result *inverse, ns_result *perm);

/* pointers: [groups + 1]; order: [count]. */
typedef ns_status ns_group_by_fn(ns_context *, ns_ints index, int64_t groups, ns_result *pointers,
                                 ns_result *order);

typedef enum { NS_SUM, NS_MEAN, NS_MIN, NS_MAX, NS_FIRST, NS_LAST, NS_VOTE } ns_reduction;

/* out: [groups, columns] of src's type, but I64 for the sum of integers. NS_FIRST and NS_LAST take
 * rows as U8 bytes; NS_VOTE takes no floats. */
typedef ns_status ns_aggregate_fn(ns_context *, ns_matrix src, ns_ints index, int64_t groups,
                                  ns_reduction, ns_result *out);

typedef struct {
    ns_matrix src;
    ns_reduction reduction;
    ns_result *out;
} ns_aggregand;

/* ns_aggregate_fn for each of them, with one index. */
typedef ns_status ns_aggregate_each_fn(ns_context *, const ns_aggregand *aggregands, int count,
                                       ns_ints index, int64_t groups);

/* `extremes` is NS_MIN or NS_MAX of src. rows: like it, the first row of src that holds each value,
 * or src.rows for none. */
typedef ns_status ns_first_holders_fn(ns_context *, ns_matrix src, ns_ints index,
                                      ns_matrix extremes, ns_result *rows);

typedef enum { NS_STRAY_FAILS, NS_STRAY_IGNORED, NS_STRAY_LAST } ns_stray_labels;

/* counts: [groups, bins]. */
typedef ns_status ns_histogram_fn(ns_context *, ns_ints labels, ns_ints index, int64_t groups,
                                  int64_t bins, ns_stray_labels, ns_result *counts);

/* pointers: [groups + 1]; the others: [distinct (group, object) pairs]. */
typedef struct {
    ns_result *pointers, *obj, *count, *y;
} ns_overlaps;

typedef ns_status ns_instance_overlaps_fn(ns_context *, ns_ints index, ns_ints obj, ns_ints count,
                                          ns_ints y, int64_t groups, ns_overlaps out);

/* out: the float rows of src at unit length; a row of zeros gives the row of `fallback`. */
typedef ns_status ns_unit_rows_fn(ns_context *, ns_matrix src, ns_matrix fallback, ns_result *out);

/* ---- Sampling ---- */

typedef struct {
    int64_t n_max, n_min;
} ns_quota;

/* At most one of the two: a flag per element, or the distinct elements that may be drawn. */
typedef struct {
    const uint8_t *flags;
    ns_ints members;
} ns_mask;

/* With `ids`, there is a segment for each, and segment g draws as segment ids[g] would.
 * idx: [drawn]; pointers: [segments + 1]. */
typedef ns_status ns_sparse_sample_fn(ns_context *, ns_ints index, ns_ints ids, ns_quota, ns_mask,
                                      uint64_t seed, ns_result *idx, ns_result *pointers);

/* counts: how many elements ns_sparse_sample_fn draws from a segment of each size. */
typedef ns_status ns_sample_counts_fn(ns_context *, ns_ints sizes, ns_quota, ns_result *counts);

/* k <= n. idx: [k]. */
typedef ns_status ns_random_subset_fn(ns_context *, int64_t n, int64_t k, uint64_t seed,
                                      ns_result *idx);

/* weights has one column. idx: [min(k, positive weights)]. */
typedef ns_status ns_weighted_sample_fn(ns_context *, ns_matrix weights, int64_t k, uint64_t seed,
                                        ns_result *idx);

/* Each node's size, and the count of its rarest class (0 for none); either may be absent.
 * weights: [nodes] of F64. */
typedef ns_status ns_node_weights_fn(ns_context *, int64_t nodes, ns_ints sizes,
                                     ns_ints class_counts, bool proportional, ns_result *weights);

/* bits: [count] distinct random words. */
typedef ns_status ns_random_bits_fn(ns_context *, int64_t count, uint64_t seed, ns_result *bits);

/* out: like the floats `values`, plus normal noise that lies within `trunc`, which may be infinite.
 */
typedef ns_status ns_add_noise_fn(ns_context *, ns_matrix values, double sigma, double trunc,
                                  uint64_t seed, ns_result *out);

/* ---- Neighbours ---- */

typedef struct {
    double radius;
    int64_t axes; /* Distances use this many leading columns. */
    int64_t k_max;
} ns_ball;

/* pos is F32 or F64; batch is optional. idx: [found]; pointers: [seeds + 1]. */
typedef ns_status ns_radius_nodes_fn(ns_context *, ns_matrix pos, ns_ints seeds, ns_ints batch,
                                     ns_ball, ns_result *idx, ns_result *pointers);

/* pos is F32 or F64, with at most NS_MOST_POINTS rows. batch is optional, and may hold any values.
 */
typedef struct {
    ns_matrix pos;
    ns_ints batch;
    const char *name;
} ns_cloud;

#define NS_MOST_POINTS (((int64_t)1 << 31) - 256)

/* Without queries, each point asks for the others. Both have a batch, or neither has. Distances are
 * in the queries' type and over their columns; the points' are no wider and no fewer. Of equally
 * near points, the lower id comes first. */
typedef struct {
    ns_cloud points, queries;
} ns_search;

/* idx: [queries, k], nearest first, up to r_max inclusive, then -1; squares: their squared
 * distances in the queries' type, then -1. */
typedef ns_status ns_nearest_neighbors_fn(ns_context *, ns_search, int64_t k, double r_max,
                                          ns_result *idx, ns_result *squares);

/* Which points a full list keeps. NS_NEAREST_FIRST takes an infinite radius, and the other two
 * list by ascending id. */
typedef enum { NS_NEAREST_BY_ID, NS_AT_RANDOM, NS_NEAREST_FIRST } ns_choice;

typedef struct {
    double radius; /* Exclusive. */
    int64_t k_max;
    ns_choice choice;
    bool loops; /* Points that ask for the others have themselves among their k_max. */
    uint64_t seed;
} ns_reach;

/* pointers: [queries + 1], and idx: [found]. Where pointers is NULL, idx is [2, found]: the queries
 * and then the points, or the other way round. */
typedef struct {
    ns_result *idx, *pointers;
    bool points_first;
} ns_lists;

typedef ns_status ns_neighbor_lists_fn(ns_context *, ns_search, ns_reach, ns_lists out);

/* A share of each item's points, from one ratio or one for each value of the batch, which are in
 * host memory. With no ratio, `count` of them. */
typedef struct {
    const double *ratios;
    int64_t ratio_count, count;
    bool starts_at_random;
    uint64_t seed;
} ns_picks;

/* idx: by ascending item, in the order of picking. */
typedef ns_status ns_farthest_points_fn(ns_context *, ns_cloud, ns_picks, ns_result *idx);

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

typedef ns_status ns_k_hop_subgraph_fn(ns_context *, ns_ints seeds, ns_edges, int64_t nodes,
                                       ns_walk, ns_subgraph out);

/* colptr: [nodes + 1]; row and perm: [edges]. */
typedef ns_status ns_to_csc_fn(ns_context *, ns_edges, int64_t nodes, ns_result *colptr,
                               ns_result *row, ns_result *perm);

/* Each matrix has one column. colptr and row hold integers; the rest are optional. */
typedef struct {
    ns_matrix colptr, row, edge_weight, node_weight;
    const uint8_t *edge_mask;
} ns_graph;

enum { NS_ALL_EDGES = -1 };

typedef struct {
    const int64_t *fanouts; /* In host memory. Each may be NS_ALL_EDGES. */
    int hops;
    bool replace;
    int64_t max_nodes;
    uint64_t seed;
} ns_fanout;

/* nodes_per_hop: [hops + 1]; edges_per_hop: [hops]; the others: their sums. */
typedef struct {
    ns_result *nodes, *src, *dst, *edge_id, *nodes_per_hop, *edges_per_hop;
} ns_neighbors;

typedef ns_status ns_neighbor_sample_fn(ns_context *, ns_graph, ns_ints seeds, ns_fanout,
                                        ns_neighbors out);

/* idx: the edges whose pair of ends is not excluded, ascending. The ends may be any values. */
typedef ns_status ns_edges_to_keep_fn(ns_context *, ns_edges, ns_edges excluded, ns_result *idx);

/* ---- Geometry and features ---- */

typedef enum { NS_ROTATE, NS_SCALE, NS_FLIP } ns_move_kind;

/* NS_ROTATE has a matrix that rows are multiplied by. The others have a factor for each axis.
 * NS_SCALE then has three for directions, one for deviations and one for the root of a distance. */
typedef struct {
    ns_move_kind kind;
    double numbers[9];
} ns_move;

enum { NS_MOST_MOVES = 4 };

typedef struct {
    ns_move steps[NS_MOST_MOVES];
    int count;
} ns_moves;

/* Rows of floats: 3, or for NS_OFFSETS an offset, its deviation and the root of a distance. */
typedef enum { NS_POSITIONS, NS_DIRECTIONS, NS_OFFSETS } ns_vector_kind;

typedef struct {
    ns_matrix rows;
    ns_vector_kind kind;
    ns_result *out;
} ns_vectors;

/* Each out is like its rows, and is rounded to their type after each move. Positions are finite. */
typedef ns_status ns_move_vectors_fn(ns_context *, const ns_vectors *, int count, ns_moves);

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

/* Each is NULL unless a feature needs it. pos is F32 or F64. */
typedef struct {
    int64_t count;
    ns_matrix pos;
    const float *normal, *logs[4];
} ns_nodes;

/* NS_UPWARD edges lead to a parent. The others are followed by their reverses. */
typedef enum { NS_UPWARD, NS_MIRRORED, NS_MIRRORED_KEEPING_ANGLES } ns_edge_kind;

typedef struct {
    ns_edges edges;
    ns_edge_kind kind;
    const float *offsets; /* [edges, 7], as for NS_OFFSETS. */
    ns_nodes sources, targets;
    int column[NS_EDGE_FEATURES], width; /* Each feature's first, or -1. */
} ns_edge_inputs;

/* out: [rows, width] of F32, for the edges and reverses that `idx` names, or else for all, and then
 * `padding` rows of zeros. */
typedef ns_status ns_edge_features_fn(ns_context *, ns_edge_inputs, ns_ints idx, int64_t padding,
                                      ns_result *out);

/* out: like the floats `colors`, each column blended with itself stretched to [0, 1]. */
typedef ns_status ns_stretch_colors_fn(ns_context *, ns_matrix colors, double blend,
                                       ns_result *out);

/* Matrices of F32 with the same rows, side by side. out: [rows, their columns together]. */
typedef ns_status ns_join_columns_fn(ns_context *, const ns_matrix *parts, int count,
                                     ns_result *out);

/* Set i is members[pointers[i]] up to pointers[i + 1], or without pointers a row of `width`. With
 * `adds_self` it starts with point i. Negative members are left out. */
typedef struct {
    ns_ints members, pointers;
    int64_t count, width;
    bool adds_self;
} ns_point_sets;

/* A set of fewer than k_min has zeros. With k_step > 0, it is cut to the size of least entropy. */
typedef struct {
    int64_t k_min, k_step, k_min_search;
} ns_shape_search;

enum { NS_SHAPE_SCALARS = 8 };

/* pos: [points, 3] of F32 or F64. scalars: [NS_SHAPE_SCALARS, sets] of F32: linearity, planarity,
 * scattering, verticality, curvature, length, surface and volume. normals: [sets, 3] of F32. */
typedef ns_status ns_describe_shapes_fn(ns_context *, ns_matrix pos, ns_point_sets, ns_shape_search,
                                        ns_result *scalars, ns_result *normals);

/* out: like the positive F64 `values`, raised to the exponent, or for 0 their logarithms. */
typedef ns_status ns_log_or_power_fn(ns_context *, ns_matrix values, double exponent,
                                     ns_result *out);

/* axes: [3, points], and planes: [planes, 3], a, b and c of z = a x + b y + c; both of F32. counts:
 * [planes], the points whose z is within the tolerance. */
typedef ns_status ns_count_on_planes_fn(ns_context *, ns_matrix axes, ns_matrix planes,
                                        double tolerance, ns_result *counts);

/* axes: [3, points] of F32, grouped into segments by `pointers`. Edges join segments with points.
 */
typedef struct {
    ns_matrix axes;
    ns_ints pointers;
    ns_edges edges;
} ns_segment_pairs;

/* means: [segments, 3] of F32. anchors: [2, edges], a point of each end that is near the other. */
typedef ns_status ns_segment_anchors_fn(ns_context *, ns_segment_pairs, ns_matrix means,
                                        int64_t cycles, ns_result *anchors);

typedef struct {
    double se_ratio, margin;
    int64_t se_min;
    bool halfspace_filter, bbox_filter, target_pc_flip, source_pc_sort;
} ns_subedge_rules;

/* offsets: [edges, 7] of F32, as for NS_OFFSETS. */
typedef ns_status ns_subedge_offsets_fn(ns_context *, ns_segment_pairs, ns_ints anchors,
                                        ns_subedge_rules, ns_result *offsets);

/* ---- Terrain ---- */

/* Lengths are in metres. Ground may rise by `slope` under a window. A roof stands on walls of at
 * least `wall_height`, and is at most `max_width` across. */
typedef struct {
    double slope, wall_height, max_width;
} ns_terrain_rules;

/* heights: [rows * columns] of F64, the ground at the centres of cells of 1 m, or NaN far from any
 * point. corner: [2], the least x and y of the first cell. `columns` is in host memory. */
typedef struct {
    ns_result *heights, *corner;
    int64_t *columns;
} ns_raster;

/* pos: [points, 3] of F32 or F64, with at least one point. The raster has the cells of their
 * bounding box, and two more on each side. */
typedef ns_status ns_terrain_fn(ns_context *, ns_matrix pos, ns_terrain_rules, ns_raster out);

/* ---- Partition ---- */

/* x is F32 or F64, with at most NS_MOST_POINTS rows. The weights are optional, with one column. */
typedef struct {
    ns_matrix x;
    ns_edges edges;
    ns_matrix edge_weight, node_weight;
    double regularization, min_size;
} ns_partition_inputs;

/* segments: [rows], numbered by their lowest members. */
typedef ns_status ns_partition_fn(ns_context *, ns_partition_inputs, ns_result *segments);

/* ---- Selection ---- */

/* Levels above the chosen one need super_index of the level below them, and levels below it need
 * sub of the level above them. A result is made only where the level has that input, but for
 * node_idx, which is always made. edge_index: [2, kept]. */
typedef struct {
    int64_t nodes;
    ns_ints super_index, sub_pointers, sub_points;
    ns_edges edges;
    struct {
        ns_result *node_idx, *edge_idx, *super_index, *sub_pointers, *sub_points, *edge_index;
    } out;
} ns_level;

typedef ns_status ns_nag_select_fn(ns_context *, const ns_level *levels, int level_count,
                                   int chosen, ns_ints idx);

/* ns_nag_select_fn for each idx. Selection s has the levels from s * level_count. */
typedef ns_status ns_nag_select_each_fn(ns_context *, const ns_level *levels, int level_count,
                                        int chosen, const ns_ints *idx, int selections);

/* Rows of any type, `stride` bytes apart. out: [idx.count] such rows, packed. */
typedef struct {
    const void *data;
    int64_t row_bytes, stride;
    ns_result *out;
} ns_table;

/* Each table has `rows` rows. */
typedef ns_status ns_gather_rows_fn(ns_context *, const ns_table *tables, int table_count,
                                    int64_t rows, ns_ints idx);

/* Picks segments of `values` elements. new_pointers: [idx.count + 1]; positions: their elements. */
typedef ns_status ns_gather_segments_fn(ns_context *, ns_ints pointers, int64_t values, ns_ints idx,
                                        ns_result *new_pointers, ns_result *positions);

/* pointers must ascend from 0 to `values`. Where a kernel made them, they are `trusted`, and a
 * device need not be waited for to check them. owners: the segment of each of the [values]. */
typedef ns_status ns_segment_owners_fn(ns_context *, ns_ints pointers, int64_t values, bool trusted,
                                       ns_result *owners);

/* ---- Back ends ---- */

#define NS_KERNELS(X)                                                                              \
    X(grid_cluster)                                                                                \
    X(voxelize)                                                                                    \
    X(consecutive_cluster)                                                                         \
    X(consecutive_below)                                                                           \
    X(group_by)                                                                                    \
    X(aggregate)                                                                                   \
    X(first_holders)                                                                               \
    X(histogram)                                                                                   \
    X(instance_overlaps)                                                                           \
    X(unit_rows)                                                                                   \
    X(sparse_sample)                                                                               \
    X(sample_counts)                                                                               \
    X(random_subset)                                                                               \
    X(weighted_sample)                                                                             \
    X(node_weights)                                                                                \
    X(random_bits)                                                                                 \
    X(add_noise)                                                                                   \
    X(move_vectors)                                                                                \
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
    X(k_hop_subgraph)                                                                              \
    X(radius_nodes)                                                                                \
    X(nearest_neighbors)                                                                           \
    X(neighbor_lists)                                                                              \
    X(farthest_points)                                                                             \
    X(to_csc)                                                                                      \
    X(neighbor_sample)                                                                             \
    X(edges_to_keep)                                                                               \
    X(nag_select)                                                                                  \
    X(gather_rows)                                                                                 \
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
