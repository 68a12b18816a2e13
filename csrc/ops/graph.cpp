// Walking, sampling and filtering the edges of a graph.
#include <ATen/CPUGeneratorImpl.h>

#include "ops/call.h"
#include "ops/checks.h"
#include "ops/library.h"

namespace nagsample {
namespace {

// Draws with replacement are not bounded by the graph, so their total must not overflow.
constexpr int64_t kLargestFanout = int64_t{1} << 28;

std::tuple<Tensor, Tensor, Tensor> to_csc(const Tensor &edge_index,
                                          std::optional<int64_t> num_nodes) {
    Call call("edge_index", device_of(edge_index, "edge_index"));
    ns_result *colptr = call.result(), *row = call.result(), *perm = call.result();
    call.run(&ns_backend::to_csc, call.edges(edge_index, "edge_index"),
             count_or_infer(num_nodes, "num_nodes"), colptr, row, perm);
    return {call.take(colptr), call.take(row), call.take(perm)};
}

ns_matrix float32_matrix(Call &call, const Tensor &tensor, const char *name, int64_t dimensions) {
    check_dimensions(tensor, name, dimensions);
    TORCH_CHECK_TYPE(tensor.scalar_type() == at::kFloat, name, " must hold float32, not ",
                     type_name(tensor.scalar_type()));
    return call.matrix(tensor, name);
}

TensorPair table_edges(const Tensor &table, int64_t k, const OptionalTensor &values) {
    Call call("table", device_of(table, "table"));
    check_dimensions(table, "table", 2);
    TORCH_CHECK_VALUE(k >= 0 && k <= table.size(1), "k is ", k, ", but table has the shape ",
                      table.sizes());
    ns_matrix cells = values ? float32_matrix(call, *values, "values", 2) : ns_matrix{};
    TORCH_CHECK_VALUE(!values || (cells.rows == table.size(0) && cells.columns >= k),
                      "values has the shape ", values->sizes(), ", but needs ", table.size(0),
                      " rows and at least ", k, " columns");
    ns_result *edge_index = call.result({2, kRows}), *picked = call.result({kRows}, at::kFloat);
    call.run(&ns_backend::table_edges, call.matrix(as_int64(table, "table"), "table"), k, cells,
             edge_index, picked);
    return {call.take(edge_index), call.take(picked)};
}

Tensor weigh_edges(const Tensor &squares, const OptionalTensor &means, double offset) {
    Call call("squares", device_of(squares, "squares"));
    ns_matrix lengths = float32_matrix(call, squares, "squares", 1);
    ns_matrix scales = means ? float32_matrix(call, *means, "means", 1) : ns_matrix{};
    TORCH_CHECK_VALUE(!means || scales.rows == lengths.rows, "means has length ", scales.rows,
                      ", but squares has length ", lengths.rows);
    ns_result *weights = call.result({kRows}, at::kFloat);
    call.run(&ns_backend::weigh_edges, lengths, static_cast<const float *>(scales.data), offset,
             weights);
    return call.take(weights);
}

Tensor linked_nodes(const Tensor &edge_index, int64_t num_nodes) {
    Call call("edge_index", device_of(edge_index, "edge_index"));
    ns_edges edges = call.edges(edge_index, "edge_index");
    ns_result *flags = call.result({kRows}, at::kBool);
    call.run(&ns_backend::linked_nodes, edges, checked_count(num_nodes, "num_nodes"), flags);
    return call.take(flags);
}

std::tuple<Tensor, Tensor, Tensor> rank_edges(const Tensor &edge_index, int64_t num_nodes) {
    Call call("edge_index", device_of(edge_index, "edge_index"));
    ns_edges edges = call.edges(edge_index, "edge_index");
    check_not_negative(num_nodes, "num_nodes");
    TORCH_CHECK_VALUE(num_nodes <= NS_MOST_TRIMMED_NODES, "num_nodes is ", num_nodes,
                      ", but edges can be trimmed among at most ", NS_MOST_TRIMMED_NODES, " nodes");
    ns_trimmed_edges out{call.result({2, kRows}), call.result(), call.result()};
    call.run(&ns_backend::rank_edges, edges, num_nodes, out);
    return {call.take(out.edge_index), call.take(out.places), call.take(out.last)};
}

// Reads a graph's column in its own integer type, as converting it would take a pass over the
// graph.
ns_matrix index_column(Call &call, const Tensor &tensor, const char *name) {
    check_dimensions(tensor, name, 1);
    bool in_place = holds_integers(tensor) && tensor.scalar_type() != at::kUInt64;
    return call.matrix(in_place ? tensor : as_int64(tensor, name), name);
}

ns_matrix optional_column(Call &call, const OptionalTensor &tensor, const char *name,
                          int64_t length, const char *unit) {
    if (!tensor) return {};
    check_dimensions(*tensor, name, 1);
    TORCH_CHECK_VALUE(tensor->size(0) == length, name, " has length ", tensor->size(0),
                      ", but the graph has ", length, unit);
    return call.matrix(*tensor, name);
}

// For the optional columns that hold an integer for each edge.
ns_matrix edge_integers(Call &call, const OptionalTensor &tensor, const char *name, int64_t edges) {
    if (!tensor) return {};
    ns_matrix column = index_column(call, *tensor, name);
    TORCH_CHECK_VALUE(column.rows == edges, name, " has length ", column.rows,
                      ", but the graph has ", edges, " edges");
    return column;
}

ns_graph csc_graph(Call &call, const Tensor &colptr, const Tensor &row,
                   const OptionalTensor &edge_weight) {
    ns_graph graph{};
    graph.colptr = index_column(call, colptr, "colptr");
    graph.row = index_column(call, row, "row");
    TORCH_CHECK_VALUE(graph.colptr.rows > 0, "colptr must not be empty");
    graph.sources = graph.colptr.rows - 1;
    graph.edge_weight = optional_column(call, edge_weight, "edge_weight", graph.row.rows, " edges");
    return graph;
}

void check_fanouts(at::IntArrayRef fanouts, bool replace) {
    for (int64_t fanout : fanouts) {
        TORCH_CHECK_VALUE(fanout >= NS_ALL_EDGES,
                          "fanouts must hold counts, or -1 for all edges, not ", fanout);
        TORCH_CHECK_VALUE(!replace || fanout <= kLargestFanout, "fanouts holds ", fanout,
                          ", but draws with replacement are limited to ", kLargestFanout);
    }
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor>
neighbor_sample(const Tensor &colptr, const Tensor &row, const Tensor &seeds,
                at::IntArrayRef fanouts, const OptionalTensor &edge_weight,
                const OptionalTensor &node_weight, const OptionalTensor &edge_mask, bool replace,
                std::optional<int64_t> max_nodes, std::optional<int64_t> seed) {
    Call call("colptr", device_of(colptr, "colptr"));
    ns_graph graph = csc_graph(call, colptr, row, edge_weight);
    graph.node_weight = optional_column(call, node_weight, "node_weight", graph.sources, " nodes");
    TORCH_CHECK_TYPE(!edge_mask || edge_mask->scalar_type() == at::kBool,
                     "edge_mask must hold booleans, not ", type_name(edge_mask->scalar_type()));
    graph.edge_mask = static_cast<const uint8_t *>(
        optional_column(call, edge_mask, "edge_mask", graph.row.rows, " edges").data);
    check_fanouts(fanouts, replace);
    check_not_negative(max_nodes.value_or(0), "max_nodes");
    ns_node_type nodes{graph.sources, call.ints(seeds, "seeds"), call.result(), nullptr};
    ns_edge_type edges{graph, 0, 0, fanouts.data(), call.result(), call.result(), call.result()};
    ns_sampling how{};
    how.hops = static_cast<int>(fanouts.size());
    how.replace = replace;
    how.merges_seeds = true;
    how.max_nodes = max_nodes.value_or(INT64_MAX);
    how.seed = call.seed(seed);
    ns_result *nodes_per_hop = call.result(), *edges_per_hop = call.result();
    call.run(&ns_backend::neighbor_sample, ns_typed_graph{&nodes, &edges, 1, 1}, how, nodes_per_hop,
             edges_per_hop);
    return {call.take(nodes.nodes),   call.take(edges.src),     call.take(edges.dst),
            call.take(edges.edge_id), call.take(nodes_per_hop), call.take(edges_per_hop)};
}

using OptionalTensors = c10::List<OptionalTensor>;

// The same kernel for any count of types. num_nodes and seeds have an entry for each node type, and
// the other lists one for each edge type, but `ends` has two and `fanouts` one for each hop.
std::tuple<Tensors, Tensors, Tensors, Tensors, Tensors, Tensor, Tensor>
sample_typed_neighbors(at::TensorList colptr, at::TensorList row, at::TensorList edge_id,
                       const OptionalTensors &edge_weight, const OptionalTensors &edge_time,
                       at::IntArrayRef ends, at::IntArrayRef num_nodes, at::TensorList seeds,
                       const OptionalTensor &seed_time, at::IntArrayRef fanouts, bool replace,
                       bool disjoint, bool latest, bool induced, std::optional<int64_t> seed) {
    size_t count = colptr.size();
    TORCH_CHECK_VALUE(count > 0 && row.size() == count && edge_id.size() == count &&
                          edge_weight.size() == count && edge_time.size() == count &&
                          ends.size() == 2 * count && fanouts.size() % count == 0 &&
                          seeds.size() == num_nodes.size(),
                      "the lists do not describe the same types");
    check_fanouts(fanouts, replace);
    Call call("the graph", device_of(colptr[0], "colptr"));
    std::vector<ns_node_type> nodes;
    int64_t seed_count = 0;
    for (size_t t = 0; t < seeds.size(); t++) {
        nodes.push_back({checked_count(num_nodes[t], "num_nodes"), call.ints(seeds[t], "seeds"),
                         call.result(), call.result()});
        seed_count += nodes.back().seeds.count;
    }
    for (int64_t end : ends) {
        TORCH_CHECK_INDEX(static_cast<size_t>(end) < nodes.size(), "there is no node type ", end);
    }
    std::vector<ns_edge_type> edges;
    size_t hops = fanouts.size() / count;
    for (size_t e = 0; e < count; e++) {
        auto source = static_cast<size_t>(ends[2 * e]),
             target = static_cast<size_t>(ends[2 * e + 1]);
        ns_graph graph = csc_graph(call, colptr[e], row[e], edge_weight.get(e));
        TORCH_CHECK_VALUE(graph.colptr.rows == num_nodes[target] + 1, "colptr has length ",
                          graph.colptr.rows, ", but there are ", num_nodes[target], " targets");
        graph.sources = num_nodes[source];
        graph.edge_time = edge_integers(call, edge_time.get(e), "edge_time", graph.row.rows);
        graph.edge_id = edge_integers(call, edge_id[e], "edge_id", graph.row.rows);
        TORCH_CHECK_VALUE(!graph.edge_time.data || (seed_time && disjoint),
                          "a graph with times needs seed_time and a disjoint sample");
        edges.push_back({graph, static_cast<int>(source), static_cast<int>(target),
                         fanouts.data() + e * hops, call.result(), call.result(), call.result()});
    }
    ns_sampling how{};
    how.hops = static_cast<int>(hops);
    how.replace = replace;
    how.disjoint = disjoint;
    how.latest = latest;
    how.induced = induced;
    how.seed_time = call.ints(seed_time, "seed_time");
    check_length(how.seed_time, seed_count, "seeds");
    how.max_nodes = INT64_MAX;
    how.seed = call.seed(seed);
    ns_typed_graph graph{nodes.data(), edges.data(), static_cast<int>(nodes.size()),
                         static_cast<int>(count)};
    ns_result *nodes_per_hop = call.result(), *edges_per_hop = call.result();
    call.run(&ns_backend::neighbor_sample, graph, how, nodes_per_hop, edges_per_hop);
    auto take_each = [&](const auto &types, auto member) {
        Tensors taken;
        for (const auto &type : types) taken.push_back(call.take(type.*member));
        return taken;
    };
    return {take_each(nodes, &ns_node_type::nodes),
            take_each(nodes, &ns_node_type::trees),
            take_each(edges, &ns_edge_type::src),
            take_each(edges, &ns_edge_type::dst),
            take_each(edges, &ns_edge_type::edge_id),
            call.take(nodes_per_hop),
            call.take(edges_per_hop)};
}

Tensor edges_to_keep(const Tensor &src, const Tensor &dst, const Tensor &excluded_src,
                     const Tensor &excluded_dst) {
    Call call("src", device_of(src, "src"));
    ns_edges edges{call.ints(src, "src"), call.ints(dst, "dst")};
    ns_edges excluded{call.ints(excluded_src, "excluded_src"),
                      call.ints(excluded_dst, "excluded_dst")};
    check_length(edges.target, edges.source.count, "src");
    check_length(excluded.target, excluded.source.count, "excluded_src");
    ns_result *idx = call.result();
    call.run(&ns_backend::edges_to_keep, edges, excluded, idx);
    return call.take(idx);
}

std::tuple<Tensor, Tensor, Tensor, Tensor> k_hop_subgraph(const Tensor &node_idx, int64_t num_hops,
                                                          const Tensor &edge_index,
                                                          bool relabel_nodes,
                                                          std::optional<int64_t> num_nodes,
                                                          c10::string_view flow, bool directed) {
    Call call("edge_index", device_of(edge_index, "edge_index"));
    check_not_negative(num_hops, "num_hops");
    check_not_negative(num_nodes.value_or(0), "num_nodes");
    ns_walk walk{num_hops,
                 choose<ns_flow>(flow, "flow", {"source_to_target", "target_to_source", "both"}),
                 directed, relabel_nodes};
    ns_subgraph out{call.result(), call.result({2, kRows}), call.result(),
                    call.result({kRows}, at::kBool)};
    call.run(&ns_backend::k_hop_subgraph, call.seeds(node_idx, "node_idx"),
             call.edges(edge_index, "edge_index"), num_nodes.value_or(NS_INFER), walk, out);
    return {call.take(out.nodes), call.take(out.edge_index), call.take(out.mapping),
            call.take(out.edge_mask)};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> k_hop_csc(const Tensor &colptr, const Tensor &row,
                                                     const Tensor &seeds, int64_t hops,
                                                     bool relabel_nodes) {
    Call call("colptr", device_of(colptr, "colptr"));
    ns_graph graph = csc_graph(call, colptr, row, std::nullopt);
    check_not_negative(hops, "hops");
    ns_csc_subgraph out{call.result(), call.result({2, kRows}), call.result(), call.result()};
    call.run(&ns_backend::k_hop_csc, graph, call.seeds(seeds, "seeds"), hops, relabel_nodes, out);
    return {call.take(out.nodes), call.take(out.edge_index), call.take(out.mapping),
            call.take(out.edge_id)};
}

ns_edges edges_from_rows(Call &call, const Tensor &row, const Tensor &col) {
    ns_edges edges{call.ints(row, "row"), call.ints(col, "col")};
    check_length(edges.target, edges.source.count, "row");
    return edges;
}

Tensor graclus_cluster(const Tensor &row, const Tensor &col, const OptionalTensor &weight,
                       std::optional<int64_t> num_nodes, std::optional<int64_t> seed) {
    Call call("row", device_of(row, "row"));
    ns_edges edges = edges_from_rows(call, row, col);
    ns_matrix weights = optional_column(call, weight, "weight", edges.source.count, " edges");
    int64_t nodes = count_or_infer(num_nodes, "num_nodes");
    ns_result *cluster = call.result();
    call.run(&ns_backend::match_nodes, edges, weights, nodes, call.seed(seed), cluster);
    return call.take(cluster);
}

ns_ints read_rowptr(Call &call, const Tensor &rowptr) {
    ns_ints pointers = call.ints(rowptr, "rowptr");
    TORCH_CHECK_VALUE(pointers.count > 0, "rowptr must not be empty");
    return pointers;
}

ns_walk_rules walk_rules(const Call &call, int64_t walk_length, double p, double q,
                         std::optional<int64_t> seed) {
    TORCH_CHECK_VALUE(p > 0, "p must be positive, but is ", p);
    TORCH_CHECK_VALUE(q > 0, "q must be positive, but is ", q);
    return {checked_count(walk_length, "walk_length"), p, q, call.seed(seed)};
}

TensorPair run_walks(Call &call, ns_out_edges graph, const Tensor &start, int64_t limit,
                     ns_walk_rules rules, bool lists_edges) {
    ns_result *nodes = call.result({kRows, rules.length + 1});
    ns_result *edges = call.result({kRows, rules.length});
    call.run(&ns_backend::random_walk, graph, call.ints(start, "start"), limit, rules, nodes,
             lists_edges ? edges : nullptr);
    return {call.take(nodes), call.take(edges)};
}

// Edges that are sorted stably by their source. `order` has their old positions.
struct BySource {
    Tensor rowptr, col, order;
};

BySource sort_by_source(Call &call, ns_ints source, ns_ints target, int64_t nodes) {
    ns_result *rowptr = call.result(), *col = call.result(), *order = call.result();
    call.run(&ns_backend::to_csc, ns_edges{target, source}, nodes, rowptr, col, order);
    return {call.take(rowptr), call.take(col), call.take(order)};
}

TensorPair random_walk(const Tensor &row, const Tensor &col, const Tensor &start,
                       int64_t walk_length, double p, double q, bool /*coalesced*/,
                       std::optional<int64_t> num_nodes, bool return_edge_indices,
                       std::optional<int64_t> seed) {
    Call call("row", device_of(row, "row"));
    ns_edges edges = edges_from_rows(call, row, col);
    int64_t nodes = count_or_infer(num_nodes, "num_nodes");
    ns_walk_rules rules = walk_rules(call, walk_length, p, q, seed);
    BySource sorted;
    if (q == 1) {
        sorted = sort_by_source(call, edges.source, edges.target, nodes);
    } else {
        // Sorting by target first leaves each node's targets ascending.
        BySource reversed = sort_by_source(call, edges.target, edges.source, nodes);
        Tensor targets = as_int64(col, "col").index_select(0, reversed.order);
        sorted =
            sort_by_source(call, call.ints(reversed.col, "row"), call.ints(targets, "col"), nodes);
        if (return_edge_indices) sorted.order = reversed.order.index_select(0, sorted.order);
    }
    ns_out_edges graph{call.ints(sorted.rowptr, "rowptr"), call.ints(sorted.col, "col"),
                       call.ints(sorted.order, "order")};
    return run_walks(call, graph, start, nodes, rules, return_edge_indices);
}

Tensor random_walk_in_csr(const Tensor &rowptr, const Tensor &col, const Tensor &start,
                          int64_t walk_length, double p, double q, std::optional<int64_t> seed) {
    Call call("rowptr", device_of(rowptr, "rowptr"));
    ns_out_edges graph{read_rowptr(call, rowptr), call.ints(col, "col"), {}};
    ns_walk_rules rules = walk_rules(call, walk_length, p, q, seed);
    return std::get<0>(run_walks(call, graph, start, graph.rowptr.count - 1, rules, false));
}

Tensor draw_edge_subsets(const Tensor &start, const Tensor &rowptr, double size,
                         std::optional<int64_t> seed, ns_generator *generator) {
    Call call("start", device_of(start, "start"));
    ns_ints starts = call.ints(start, "start"), pointers = read_rowptr(call, rowptr);
    TORCH_CHECK_VALUE(size > 0, "size must be positive, but is ", size);
    // Nothing says how many edges there are, so the bound is one that keeps sums from overflowing.
    int64_t edges = std::min(kLargestCount, INT64_MAX / 2 / (starts.count + 1));
    ns_edge_quota quota{std::min(size, 1.0), edges};
    if (size > 1 && size < static_cast<double>(edges)) quota.most = static_cast<int64_t>(size);
    ns_result *idx = call.result();
    call.run(&ns_backend::edge_subsets, pointers, edges, starts, quota, call.seed(seed), generator,
             idx);
    return call.take(idx);
}

Tensor neighbor_sampler(const Tensor &start, const Tensor &rowptr, double size,
                        std::optional<int64_t> seed) {
    return draw_edge_subsets(start, rowptr, size, seed, nullptr);
}

void words_of_cpu_generator(uint32_t *words, int64_t count) {
    auto *generator = at::detail::getDefaultCPUGenerator().get<at::CPUGeneratorImpl>();
    std::lock_guard<std::mutex> lock(generator->mutex_);
    for (int64_t i = 0; i < count; i++) words[i] = generator->random();
}

// Without a seed, it shuffles, and uses PyTorch's generator as torch_cluster does.
Tensor torch_cluster_sampler(const Tensor &start, const Tensor &rowptr, double size,
                             std::optional<int64_t> seed) {
    if (seed) return neighbor_sampler(start, rowptr, size, seed);
    return draw_edge_subsets(start, rowptr, size, /*seed=*/0, words_of_cpu_generator);
}

TensorPair lift_edges(const Tensor &edge_index, const Tensor &parents) {
    Call call("edge_index", device_of(edge_index, "edge_index"));
    ns_edges edges = call.edges(edge_index, "edge_index");
    ns_result *lifted = call.result({2, kRows}), *idx = call.result();
    call.run(&ns_backend::lift_edges, edges, call.ints(parents, "parents"), lifted, idx);
    return {call.take(lifted), call.take(idx)};
}

} // namespace

TORCH_LIBRARY_FRAGMENT(nagsample, library) {
    define(library, "_lift_edges(Tensor edge_index, Tensor parents) -> (Tensor, Tensor)",
           &lift_edges);
    define(library,
           "k_hop_subgraph(Tensor node_idx, int num_hops, Tensor edge_index, "
           "bool relabel_nodes=False, SymInt? num_nodes=None, str flow='source_to_target', "
           "bool directed=False) -> (Tensor, Tensor, Tensor, Tensor)",
           &k_hop_subgraph);
    define(library,
           "k_hop_csc(Tensor colptr, Tensor row, Tensor seeds, int hops, bool relabel_nodes=False) "
           "-> (Tensor, Tensor, Tensor, Tensor)",
           &k_hop_csc);
    define(library, "to_csc(Tensor edge_index, SymInt? num_nodes=None) -> (Tensor, Tensor, Tensor)",
           &to_csc);
    define_random(library,
                  "neighbor_sample(Tensor colptr, Tensor row, Tensor seeds, int[] fanouts, "
                  "Tensor? edge_weight=None, Tensor? node_weight=None, Tensor? edge_mask=None, "
                  "bool replace=False, int? max_nodes=None, int? seed=None) "
                  "-> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
                  &neighbor_sample);
    define_random(library,
                  "_sample_typed_neighbors(Tensor[] colptr, Tensor[] row, Tensor[] edge_id, "
                  "Tensor?[] edge_weight, Tensor?[] edge_time, int[] ends, int[] num_nodes, "
                  "Tensor[] seeds, Tensor? seed_time, int[] fanouts, bool replace, bool disjoint, "
                  "bool latest, bool induced, int? seed) "
                  "-> (Tensor[], Tensor[], Tensor[], Tensor[], Tensor[], Tensor, Tensor)",
                  &sample_typed_neighbors);
    define(
        library,
        "edges_to_keep(Tensor src, Tensor dst, Tensor excluded_src, Tensor excluded_dst) -> Tensor",
        &edges_to_keep);
    define(library, "_table_edges(Tensor table, int k, Tensor? values) -> (Tensor, Tensor)",
           &table_edges);
    refuse_gradient(library, "_table_edges");
    define(library, "_weigh_edges(Tensor squares, Tensor? means, float offset) -> Tensor",
           &weigh_edges);
    refuse_gradient(library, "_weigh_edges");
    define(library, "_linked_nodes(Tensor edge_index, SymInt num_nodes) -> Tensor", &linked_nodes);
    define(library, "_rank_edges(Tensor edge_index, SymInt num_nodes) -> (Tensor, Tensor, Tensor)",
           &rank_edges);
    define_random(library,
                  "graclus_cluster(Tensor row, Tensor col, Tensor? weight=None, "
                  "SymInt? num_nodes=None, int? seed=None) -> Tensor",
                  &graclus_cluster);
    define_random(
        library,
        "random_walk(Tensor row, Tensor col, Tensor start, SymInt walk_length, float p=1., "
        "float q=1., bool coalesced=True, SymInt? num_nodes=None, "
        "bool return_edge_indices=False, int? seed=None) -> (Tensor, Tensor)",
        &random_walk);
    define_random(
        library,
        "_random_walk_in_csr(Tensor rowptr, Tensor col, Tensor start, SymInt walk_length, "
        "float p, float q, int? seed=None) -> Tensor",
        &random_walk_in_csr);
    define_random(
        library,
        "neighbor_sampler(Tensor start, Tensor rowptr, float size, int? seed=None) -> Tensor",
        &neighbor_sampler);
    define_random(
        library,
        "_torch_cluster_sampler(Tensor start, Tensor rowptr, float size, int? seed) -> Tensor",
        &torch_cluster_sampler);
}

} // namespace nagsample
