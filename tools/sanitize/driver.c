/* Runs every C kernel on real threads: with each of its allocations failing in turn, then from
 * several callers at once, with memory from the pool. It knows no Python, so ThreadSanitizer and
 * LeakSanitizer see the kernels alone. It prints a digest of each call's results, by which builds
 * are compared. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/random.h"
#include "ops/blocks.h"

enum { N = 6000, GROUPS = 300, THREADS = 4, CALLERS = 3, MOST_BLOCKS = 512 };

struct ns_result {
    size_t row_bytes;
};

static _Thread_local void *blocks[MOST_BLOCKS];
static _Thread_local size_t result_bytes[MOST_BLOCKS];
static _Thread_local int allocations, failing;
static _Thread_local bool is_pooled;
static int first_failing = 1;

static void *scratch(ns_context *context, int64_t count, size_t item_bytes) {
    (void)context;
    if (++allocations == failing) return NULL;
    size_t bytes = (size_t)count * item_bytes;
    return blocks[allocations] = is_pooled ? nagsample_take_block(bytes) : malloc(bytes);
}

static void *result(ns_context *context, ns_result *made, int64_t rows) {
    void *data = scratch(context, rows, made->row_bytes);
    /* Some rows are wider here than the kernel needs. */
    if (data) memset(data, 0, result_bytes[allocations] = (size_t)rows * made->row_bytes);
    return data;
}

static uint64_t digest_of_results(void) {
    uint64_t digest = 0;
    for (int i = 0; i < MOST_BLOCKS; i++) {
        for (size_t at = 0; at < result_bytes[i]; at++)
            digest = ns_draw(digest, ((const uint8_t *)blocks[i])[at]);
    }
    return digest;
}

static void release(ns_context *context, void *data) {
    (void)context;
    for (int i = 0; i < MOST_BLOCKS; i++) blocks[i] = blocks[i] == data ? NULL : blocks[i];
    if (data) (is_pooled ? nagsample_give_block : free)(data);
}

typedef struct {
    bool (*work)(void *, int);
    void *job;
    int part;
} share;

static void *run_share(void *argument) {
    share *own = argument;
    while (own->work(own->job, own->part)) continue;
    return NULL;
}

static void parallel_for(int parts, bool (*work)(void *, int), void *job) {
    pthread_t threads[THREADS];
    share shares[THREADS];
    for (int part = 0; part < parts; part++) {
        shares[part] = (share){work, job, part};
        if (pthread_create(&threads[part], NULL, run_share, &shares[part]) != 0) abort();
    }
    for (int part = 0; part < parts; part++) pthread_join(threads[part], NULL);
}

static _Thread_local ns_context context = {.scratch = scratch,
                                           .result = result,
                                           .release = release,
                                           .parallel_for = parallel_for,
                                           .threads = THREADS,
                                           .grain = 1};

/* Whether the call is to be made again, with the next allocation failing. */
static bool goes_on(ns_status status, const char *kernel, int line) {
    bool failed = failing <= allocations;
    if (status != (failed ? NS_NO_MEMORY : NS_OK)) {
        printf("line %d: status %d with allocation %d failing: %s\n", line, status, failing,
               context.error);
        exit(1);
    }
    if (!failed && !is_pooled) printf("%s %016" PRIx64 "\n", kernel, digest_of_results());
    memset(result_bytes, 0, sizeof result_bytes);
    for (int i = 0; i < MOST_BLOCKS; i++) release(&context, blocks[i]);
    allocations = 0;
    if (!is_pooled) failing = failed ? failing + 1 : first_failing;
    return failed;
}

#define CHECK(kernel, ...)                                                                         \
    while (goes_on(ns_cpu_backend()->kernel(&context, __VA_ARGS__), #kernel, __LINE__))

static int64_t groups[N], few[N], wide[N], nodes[N], all[N], parents[N], clumps[N];
static int64_t pointers[GROUPS + 1], group_pointers[GROUPS + 1], by_group[N];
static float pos[3 * N], land[3 * N], ceilings[N];
static double far[3 * N];
static uint8_t flags[N];

static void make_inputs(void) {
    for (int64_t i = 0; i < N; i++) {
        groups[i] = ns_draw_below(1, i, GROUPS);
        few[i] = ns_draw_below(2, i, 5);
        wide[i] = (int64_t)(ns_draw(3, ns_draw_below(4, i, N)) >> 1);
        nodes[i] = ns_draw_below(5, i, N);
        all[i] = i;
        parents[i] = i / (N / GROUPS);
        clumps[i] = parents[i] * 9000 + few[i];
        flags[i] = few[i] > 1;
    }
    for (int64_t i = 0; i < 3 * N; i++) far[i] = (pos[i] = (float)ns_draw_unit(6, i)) * 1e12;
    /* A hillside with a roof, some trees and low noise. */
    for (int64_t i = 0; i < N; i++) {
        float x = 90 * pos[3 * i] - 20, y = 50 * pos[3 * i + 1];
        float lift = groups[i] < 3 ? -9 : x > 30 && y > 20 ? 6 : few[i] ? 0 : 15 * pos[3 * i + 2];
        memcpy(land + 3 * i, (float[]){x, y, x / 4 + lift}, 3 * sizeof(float));
    }
    for (int64_t g = 0; g <= GROUPS; g++) pointers[g] = g * (N / GROUPS);
    for (int64_t g = 0, count = 0; g < GROUPS; group_pointers[++g] = count) {
        for (int64_t i = 0; i < N; i++) {
            if (groups[i] == g) by_group[count++] = i;
        }
    }
    /* Above every score of call_attention. */
    for (int64_t i = 0; i < N; i++) ceilings[i] = 50 + pos[i];
}

/* Edges from each parent to `groups`, with eight heads and then with two, which are split. */
static void call_attention(void) {
    static const int64_t widths[][4] = {{8, 4, 3, 3}, {2, 3, 5, 2}};
    ns_sorted_edges edges = {{pointers, GROUPS + 1, ""},
                             {groups, N, ""},
                             {all, N, ""},
                             {group_pointers, GROUPS + 1, ""},
                             {by_group, N, ""}};
    for (int variant = 0; variant < 2; variant++) {
        int64_t heads = widths[variant][0], features = widths[variant][3];
        ns_attention given = {NS_F32, heads, features, {{0}}, edges, pos, pos, 1};
        ns_result rows[NS_ROLES], *weight = &(ns_result){(size_t)features * sizeof(float)};
        ns_attention_gradients gradients = {.edge_attr = weight};
        for (int role = 0; role < NS_ROLES; role++) {
            int64_t channels = widths[variant][role == NS_VALUE ? 2 : 1];
            given.roles[role] = (ns_role){pos + role, pos, pos, heads * channels, channels};
            rows[role].row_bytes = (size_t)(heads * channels) * sizeof(float);
            gradients.rows[role] = rows + role;
            gradients.weight[role] = gradients.bias[role] = weight;
        }
        CHECK(graph_attention, given, rows + NS_VALUE, &(ns_result){sizeof(float) * 2 * NS_BUNDLE});
        CHECK(graph_attention_backward, given, (ns_attended){pos, ceilings, pos}, gradients);
    }
}

/* Two layers on 1,500 rows: without a pool, with groups of 20 rows, and with groups of one. */
static void call_layers(void) {
    enum { ROWS = N / 4, WIDTH = 6, BYTES = WIDTH * sizeof(float) };
    ns_result *one = &(ns_result){8}, *row = &(ns_result){BYTES};
    ns_layer_results made = {row, row, &(ns_result){(size_t)NS_NORM_FIELDS * BYTES}};
    ns_layer_gradients gradients = {row, one, one, one};
    ns_layer layer = {WIDTH, pos, pos + 40, pos + 50, pos + 60};
    ns_items items = {(const int64_t[]){0, 700, ROWS}, all, 2, ROWS, ""};
    ns_mlp mlp = {{pos, NS_F32, ROWS, 3},     items, {0},  {0},
                  (ns_layer[]){layer, layer}, 2,     1e-5, 0.1};
    int32_t holders[ROWS * WIDTH];
    ns_saved_layer saved = {land, holders, pos};
    ns_items groups_of[] = {{0}, {(const int64_t[]){0, 35, 75}, all, 2, 75, ""}, items};
    ns_items members_of[] = {{0}, {pointers, NULL, 75, ROWS, ""}, {all, NULL, ROWS, ROWS, ""}};
    for (int pool = 0; pool < 3; pool++) {
        int size = pool == 1 ? 20 : 1;
        mlp.groups = groups_of[pool];
        mlp.members = members_of[pool];
        for (int i = 0; i < ROWS * WIDTH; i++) holders[i] = i / WIDTH * size + i % size;
        CHECK(graph_mlp, mlp, (ns_layer_results[]){made, made}, row);
        CHECK(graph_mlp_backward, mlp, (ns_saved_layer[]){saved, saved}, pos,
              (ns_layer_gradients[]){gradients, gradients}, row);
    }
    mlp = (ns_mlp){
        {far, NS_F64, ROWS, 3}, items, {0}, {0}, &(ns_layer){3, NULL, far, far, far}, 1, 0, 1};
    CHECK(graph_mlp, mlp, &made, row);
    CHECK(graph_mlp_backward, mlp, &(ns_saved_layer){.norms = far}, far, &gradients, row);
    CHECK(lay_out_pool, items, (ns_ints){parents, ROWS, ""}, NS_INFER,
          (ns_pool_layout){one, one, one, one, one});
    CHECK(unit_sphere, (ns_matrix){pos, NS_F32, ROWS, 3}, items, (ns_matrix){few, NS_I64, ROWS, 1},
          row, one);
}

static void fixed_words(uint32_t *words, int64_t count) {
    for (int64_t i = 0; i < count; i++) words[i] = (uint32_t)ns_draw(0, i);
}

static void *call_kernels(void *pooled) {
    is_pooled = pooled != NULL;
    failing = is_pooled ? MOST_BLOCKS : first_failing;
    context.avx2 = ns_cpu_has_avx2();
    ns_result *one = &(ns_result){8}, *two = &(ns_result){16}, *three = &(ns_result){24};
    ns_ints none = {0}, index = {groups, N, ""}, labels = {few, N, ""}, ids = {wide, N, ""};
    ns_ints seeds = {groups, 40, ""}, half = {all, GROUPS / 2, ""},
            bounds = {pointers, GROUPS + 1, ""};
    ns_edges edges = {{nodes, N, ""}, index};
    ns_matrix xyz = {pos, NS_F32, N, 3}, weights = {pos, NS_F32, N, 1}, whole = {few, NS_I64, N, 1};
    const double size[] = {0.1, 0.1, 0.1};

    CHECK(grid_cluster, xyz, (ns_grid){.size = size}, labels, one);
    CHECK(voxelize, xyz, 24, size, labels, NS_NEAREST, one, three);
    CHECK(voxelize, (ns_matrix){far, NS_F64, N, 3}, 53, size, none, NS_FLOOR, one, three);
    CHECK(curve_codes, index, (ns_ints){few, N / 3, ""},
          (ns_curves){{NS_Z, NS_HILBERT_SWAPPED}, 2, 9}, two);
    CHECK(sort_codes, (ns_matrix){groups, NS_I64, 2, N / 2}, two, two);
    CHECK(consecutive_cluster, index, one, one);
    CHECK(consecutive_cluster, ids, one, one);
    CHECK(consecutive_cluster, (ns_ints){clumps, N, ""}, one, one);
    CHECK(group_by, index, NS_INFER, one, one);
    for (ns_reduction how = NS_SUM; how <= NS_VOTE; how++) {
        bool picks = how == NS_FIRST || how == NS_LAST;
        CHECK(aggregate, picks ? (ns_matrix){few, NS_U8, N, 8} : whole, index, NS_INFER, how, one);
    }
    CHECK(aggregate, xyz, labels, NS_INFER, NS_MEAN, three);
    CHECK(aggregate, (ns_matrix){pos, NS_F32, 600, 3}, (ns_ints){(const int64_t[600]){0}, 600, ""},
          1, NS_MEAN, three);
    CHECK(aggregate, xyz, edges.source, NS_INFER, NS_MAX, three);
    CHECK(first_holders, xyz, index, xyz, three);
    /* Any bits are half values. The five groups are large enough for carries. */
    ns_matrix halves = {far, NS_F16, N, 12};
    CHECK(aggregate, halves, index, NS_INFER, NS_SUM, three);
    CHECK(aggregate, halves, labels, NS_INFER, NS_MEAN, three);
    CHECK(aggregate, halves, labels, NS_INFER, NS_MAX, three);
    CHECK(aggregate, (ns_matrix){far, NS_BF16, N, 1}, labels, NS_INFER, NS_MEAN, one);
    CHECK(histogram, labels, index, NS_INFER, 3, NS_STRAY_LAST, three);
    CHECK(instance_overlaps, index, labels, labels, labels, NS_INFER,
          (ns_overlaps){one, one, one, one});
    CHECK(instance_overlaps, index, ids, labels, labels, NS_INFER,
          (ns_overlaps){one, one, one, one});
    CHECK(instance_overlaps, index, index, labels, labels, NS_INFER,
          (ns_overlaps){one, one, one, one});
    /* Five groups, so these slice their input. */
    CHECK(group_by, labels, NS_INFER, one, one);
    CHECK(aggregate, xyz, labels, NS_INFER, NS_MIN, three);
    CHECK(aggregate, whole, labels, NS_INFER, NS_VOTE, one);
    CHECK(histogram, index, labels, NS_INFER, 3, NS_STRAY_LAST, three);
    CHECK(instance_overlaps, labels, labels, index, index, NS_INFER,
          (ns_overlaps){one, one, one, one});
    CHECK(sparse_sample, labels, none, (ns_quota){99, 1}, (ns_mask){.flags = flags}, 0, one, one);
    CHECK(unit_rows, xyz, xyz, three);
    call_layers();
    CHECK(sparse_sample, index, none, (ns_quota){9, 1}, (ns_mask){.members = half}, 0, one, one);
    CHECK(sparse_sample, index, none, (ns_quota){9, 1}, (ns_mask){0}, 0, one, one);
    CHECK(sample_counts, index, (ns_quota){9, 1}, one);
    CHECK(random_subset, INT64_MAX, 99, 0, one);
    CHECK(random_subset, N, N - 99, 0, one);
    CHECK(random_subset, (int64_t)250 * N, N, 0, one);
    CHECK(weighted_sample, weights, 99, 0, one);
    CHECK(node_weights, N, index, labels, false, one);
    CHECK(random_bits, N, 0, one);
    CHECK(add_noise, xyz, 1, 2, 0, three);
    CHECK(join_columns, (ns_matrix[]){xyz, weights}, 2, two);
    CHECK(stretch_colors, xyz, 0.5, three);
    CHECK(column_bounds, xyz, three);
    const double grid[9] = {5, 6, 7, 0.1, 0.1, 0.1, 1, 2, 3};
    CHECK(exact_positions, xyz, (ns_matrix){grid, NS_F64, 1, 9}, (ns_ints){0}, three);
    CHECK(map_affine, xyz, (ns_affine){{1, 2, 3, 4, 5, 6, 7, 8, 9}, {1, 2, 3}, 2, 9}, three);
    CHECK(map_affine, xyz, (ns_affine){{1, 0, 0, 0, 2, 0, 0, 0, 3}, {1, 2, 3}, 2, 4}, three);
    CHECK(turn_hue, xyz, 0.3, three);
    CHECK(displace, xyz, (ns_field){xyz, {10, 20, 30}, {0.1, 0, 0}, {0.1, 0.05, 0.03}}, three);
    CHECK(nearest_to, xyz, size, 99, one);
    CHECK(move_vectors, (ns_vectors[]){{xyz, NS_POSITIONS, three}, {xyz, NS_DIRECTIONS, three}}, 2,
          (ns_moves){{{NS_SCALE, {1, 2, 3, 1, 2, 3}}}, 1});
    ns_nodes ends = {N, xyz, pos, {NULL}};
    ns_edge_inputs described = {
        edges, NS_MIRRORED, NULL, ends, ends, {-1, -1, -1, -1, -1, 0, -1, -1, -1, -1, 1, 4}, 5};
    CHECK(edge_features, described, none, 9, three);
    CHECK(edge_features, described, index, 0, three);
    ns_result *row = &(ns_result){32};
    ns_matrix axes = {pos, NS_F32, 3, N}, means = {pos, NS_F32, GROUPS, 3};
    ns_segment_pairs pairs = {axes, bounds, {{parents, N / 2, ""}, {parents + N / 2, N / 2, ""}}};
    CHECK(describe_shapes, xyz, (ns_point_sets){edges.source, bounds, GROUPS, 0, false},
          (ns_shape_search){3, 4, 6}, row, three);
    CHECK(log_or_power, (ns_matrix){far, NS_F64, N, 3}, 0.5, three);
    CHECK(count_on_planes, axes, means, 0.1, one);
    CHECK(segment_anchors, pairs, means, 3, two);
    CHECK(subedge_offsets, pairs, (ns_ints){all, N, ""},
          (ns_subedge_rules){0.5, 0.3, 4, true, true, true, false}, row);
    CHECK(terrain, (ns_matrix){land, NS_F32, N, 3}, (ns_terrain_rules){0.15, 2.5, 150},
          (ns_raster){one, one, &(int64_t){0}});
    ns_partition_inputs cut = {means, {half, {groups, GROUPS / 2, ""}}, {0}, {0}, 0.1, 3, {0}};
    CHECK(partition, cut, one);
    /* Enough edges for every loop to be shared, with repeats and self-loops. */
    CHECK(partition,
          (ns_partition_inputs){
              means, {{parents, N / 4, ""}, {groups, N / 4, ""}}, {0}, {0}, 0.01, 3, {0}},
          one);
    float chances[3 * GROUPS];
    for (int i = 0; i < 3 * GROUPS; i++) chances[i] = (float)(groups[i] % 11) / 10;
    cut.x.data = chances;
    cut.kl = (ns_kl_loss){2, 0.5, 0.01};
    CHECK(partition, cut, one);
    ns_subgraph subgraph = {one, two, one, one};
    CHECK(k_hop_subgraph, seeds, edges, NS_INFER, (ns_walk){2, NS_BOTH_WAYS, false, true},
          subgraph);
    CHECK(k_hop_subgraph, seeds, (ns_edges){ids, index}, NS_INFER, (ns_walk){.hops = 2}, subgraph);
    CHECK(radius_nodes, xyz, seeds, labels, (ns_ball){0.4, 3, 50}, one, one);
    CHECK(radius_nodes, xyz, half, labels, (ns_ball){0.4, 2, 300}, one, one);
    ns_cloud cloud = {xyz, labels, ""}, features = {{pos, NS_F32, 150, 12}, none, ""};
    ns_search among_itself = {.points = {{far, NS_F64, N / 4, 3}, none, ""}};
    CHECK(point_tree, cloud, &(ns_result){1});
    CHECK(nearest_neighbors, (ns_search){.points = cloud, .queries = cloud}, 3, 0.5, three, three);
    CHECK(nearest_neighbors, (ns_search){.points = features}, 3, 9, three, three);
    for (ns_choice how = NS_NEAREST_BY_ID; how <= NS_NEAREST_FIRST; how++) {
        ns_reach reach = {how == NS_NEAREST_FIRST ? INFINITY : 1e11, 6, how, true, 0};
        CHECK(neighbor_lists, among_itself, reach, (ns_lists){two, NULL, true});
    }
    CHECK(neighbor_lists, among_itself, (ns_reach){3e11, 4, NS_AT_RANDOM, false, 1},
          (ns_lists){two, NULL, true});
    CHECK(farthest_points, cloud, (ns_picks){.count = 99, .starts_at_random = true}, one);
    CHECK(to_csc, edges, NS_INFER, one, one, one);
    ns_graph graph = {.colptr = {pointers, NS_I64, GROUPS + 1, 1},
                      .row = {groups, NS_I64, N, 1},
                      .sources = GROUPS};
    CHECK(k_hop_csc, graph, seeds, 2, true, (ns_csc_subgraph){one, two, one, one});
    const int64_t fanouts[] = {4, 3};
    ns_node_type node_types[] = {{GROUPS, seeds, one, one}, {GROUPS, seeds, one, one}};
    for (int variant = 0; variant < 4; variant++) {
        graph.edge_weight = variant < 2 ? (ns_matrix){0} : weights;
        graph.edge_mask = variant == 1 ? flags : NULL;
        ns_edge_type edge_type = {graph, 0, 0, fanouts, one, one, one};
        ns_sampling how = {
            .hops = 2, .replace = variant == 3, .merges_seeds = true, .max_nodes = INT64_MAX};
        CHECK(neighbor_sample, (ns_typed_graph){node_types, &edge_type, 1, 1}, how, one, one);
    }
    graph.edge_time = graph.edge_id = (ns_matrix){all, NS_I64, N, 1};
    ns_edge_type edge_types[] = {{graph, 0, 1, fanouts, one, one, one},
                                 {graph, 1, 0, fanouts, one, one, one}};
    ns_sampling timed = {.hops = 2,
                         .disjoint = true,
                         .induced = true,
                         .seed_time = {all + N / 2, 2 * seeds.count, ""},
                         .max_nodes = INT64_MAX};
    CHECK(neighbor_sample, (ns_typed_graph){node_types, edge_types, 2, 2}, timed, one, one);
    CHECK(lift_edges, edges, labels, two, one);
    CHECK(edges_to_keep, edges, (ns_edges){seeds, seeds}, one);
    call_attention();
    CHECK(table_edges, (ns_matrix){wide, NS_I64, N / 5, 5}, 3, (ns_matrix){pos, NS_F32, N / 5, 4},
          two, one);
    CHECK(weigh_edges, weights, NULL, 1, one);
    CHECK(linked_nodes, edges, N, one);
    CHECK(rank_edges, (ns_edges){labels, index}, GROUPS, (ns_trimmed_edges){two, one, one});
    CHECK(match_nodes, edges, weights, NS_INFER, 0, one);
    ns_out_edges out_edges = {bounds, index, edges.source};
    CHECK(random_walk, out_edges, index, GROUPS, (ns_walk_rules){2, 1, 1, 0}, three, two);
    CHECK(random_walk, out_edges, index, NS_INFER, (ns_walk_rules){2, 0.01, 3, 0}, three, NULL);
    CHECK(edge_subsets, bounds, N, half, (ns_edge_quota){0.5, N}, 0, NULL, one);
    CHECK(edge_subsets, bounds, N, half, (ns_edge_quota){0.6, N}, 0, fixed_words, one);
    ns_level levels[] = {
        {N, {parents, N, ""}, none, none, edges, {one, one, one, one, one, two}},
        {GROUPS, none, bounds, {all, N, ""}, {index, index}, {one, one, one, one, one, two}},
    };
    CHECK(nag_select, levels, 2, 0, half);
    CHECK(nag_select, levels, 2, 1, half);
    CHECK(gather_rows, &(ns_table){pos, 12, 12, three}, 1, N, edges.source);
    CHECK(interpolate_rows, xyz, edges.source, (ns_matrix){pos, NS_F32, N / 2, 2}, three, one);
    CHECK(gather_segments, bounds, N, index, one, one);
    CHECK(segment_owners, bounds, N, false, one);
    return NULL;
}

/* With `--digests`, each kernel runs only once, which is enough to compare results. */
int main(int count, char **arguments) {
    bool only_digests = count > 1 && strcmp(arguments[1], "--digests") == 0;
    if (only_digests) first_failing = MOST_BLOCKS;
    make_inputs();
    call_kernels(NULL);
    if (only_digests) return 0;
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        if (pthread_create(&callers[i], NULL, call_kernels, callers) != 0) abort();
    }
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
    if (nagsample_empty_pool() == 0) abort();
    puts("every kernel ran on 4 threads, with each allocation failing, and from 3 callers at once");
    return 0;
}
