// Neighbour search and farthest point sampling.
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

#include <cmath>

#include "ops/call.h"
#include "ops/checks.h"
#include "ops/library.h"

namespace nagsample {
namespace {

TensorPair radius_nodes(const Tensor &pos, const Tensor &seeds, double r,
                        const OptionalTensor &batch, std::optional<int64_t> k_max,
                        bool cylindrical) {
    Call call("pos", device_of(pos, "pos"));
    ns_matrix points = call.matrix(as_coordinates(pos), "pos");
    ns_ints items = call.ints(batch, "batch");
    check_length(items, points.rows, "pos");
    TORCH_CHECK_VALUE(r >= 0, "r must not be negative, but is ", r);
    check_not_negative(k_max.value_or(0), "k_max");
    ns_ball ball{r, cylindrical ? std::min<int64_t>(points.columns, 2) : points.columns,
                 k_max.value_or(points.rows)};
    ns_result *idx = call.result(), *pointers = call.result();
    call.run(&ns_backend::radius_nodes, points, call.seeds(seeds, "seeds"), items, ball, idx,
             pointers);
    return {call.take(idx), call.take(pointers)};
}

Tensor nearest_to(const Tensor &pos, at::ArrayRef<double> centre, int64_t k) {
    Call call("pos", device_of(pos, "pos"));
    ns_matrix points = call.matrix(as_coordinates(pos), "pos");
    TORCH_CHECK_VALUE(pos.dim() == 2 && points.columns == 3,
                      "pos must have the shape [points, 3], not ", pos.sizes());
    TORCH_CHECK_VALUE(centre.size() == 3, "centre must have 3 numbers, not ", centre.size());
    check_not_negative(k, "k");
    ns_result *idx = call.result();
    call.run(&ns_backend::nearest_to, points, centre.data(), std::min(k, points.rows), idx);
    return call.take(idx);
}

// The two arguments that make up a cloud, with their names for error messages.
struct CloudArguments {
    const Tensor &pos;
    const OptionalTensor &batch;
    const char *name, *batch_name;
};

ns_cloud cloud_of(Call &call, const CloudArguments &given, bool in_double = false) {
    Tensor pos = as_coordinates(given.pos, given.name);
    TORCH_CHECK_VALUE(pos.dim() <= 2, given.name, " must have the shape [points, axes], not ",
                      pos.sizes());
    TORCH_CHECK_VALUE(pos.size(0) <= NS_MOST_POINTS, given.name, " has ", pos.size(0),
                      " rows, but a search takes at most ", NS_MOST_POINTS, "; cut it into tiles");
    ns_cloud cloud{call.matrix(in_double ? pos.to(at::kDouble) : pos, given.name),
                   call.ints(given.batch, given.batch_name), given.name};
    check_length(cloud.batch, pos.size(0), given.name);
    return cloud;
}

ns_search search_of(Call &call, const CloudArguments &points, const CloudArguments &queries) {
    ns_cloud points_cloud = cloud_of(call, points);
    ns_cloud query_cloud = cloud_of(call, queries, points_cloud.pos.type == NS_F64);
    TORCH_CHECK_VALUE(points_cloud.pos.columns == query_cloud.pos.columns, queries.name, " has ",
                      query_cloud.pos.columns, " columns, but ", points.name, " has ",
                      points_cloud.pos.columns);
    TORCH_CHECK_VALUE(points.batch.has_value() == queries.batch.has_value(), "give both ",
                      points.batch_name, " and ", queries.batch_name, ", or neither");
    return {points_cloud, query_cloud, {}};
}

ns_search search_of(Call &call, const Tensor &x, const Tensor &y, const OptionalTensor &batch_x,
                    const OptionalTensor &batch_y) {
    return search_of(call, {x, batch_x, "x", "batch_x"}, {y, batch_y, "y", "batch_y"});
}

ns_search search_of(Call &call, const Tensor &x, const OptionalTensor &batch) {
    return {cloud_of(call, {x, batch, "x", "batch"}), {}, {}};
}

Tensor point_tree(const Tensor &points, const OptionalTensor &batch) {
    Call call("points", device_of(points, "points"));
    ns_result *tree = call.result({kRows}, at::kByte);
    call.run(&ns_backend::point_tree, cloud_of(call, {points, batch, "points", "batch"}), tree);
    return call.take(tree);
}

// A search in the tree that point_tree made of `points` and `batch`.
ns_search search_in_tree(Call &call, const Tensor &tree, const Tensor &points,
                         const Tensor &queries, const OptionalTensor &batch,
                         const OptionalTensor &query_batch) {
    ns_search search = search_of(call, {points, batch, "points", "batch"},
                                 {queries, query_batch, "queries", "query_batch"});
    TORCH_CHECK_TYPE(search.queries.pos.type == search.points.pos.type, "queries holds ",
                     type_name(queries.scalar_type()),
                     ", which is searched in float64, but the index holds float32; search for "
                     "queries.float(), or index points.double()");
    check_dimensions(tree, "tree", 1);
    search.tree = call.matrix(tree, "tree");
    TORCH_CHECK_TYPE(search.tree.type == NS_U8, "tree must hold uint8, not ",
                     type_name(tree.scalar_type()));
    TORCH_CHECK_VALUE(reinterpret_cast<uintptr_t>(search.tree.data) % sizeof(double) == 0,
                      "tree must start at a multiple of 8 bytes");
    return search;
}

TensorPair nearest_table(Call &call, ns_search search, int64_t k, std::optional<double> r_max) {
    checked_count(k, "k");
    double reach = r_max.value_or(INFINITY);
    TORCH_CHECK_VALUE(reach >= 0, "r_max must not be negative, but is ", reach);
    bool is_double = (search.queries.pos.data ? search.queries : search.points).pos.type == NS_F64;
    ns_result *idx = call.result({kRows, k});
    ns_result *squares = call.result({kRows, k}, is_double ? at::kDouble : at::kFloat);
    call.run(&ns_backend::nearest_neighbors, search, k, reach, idx, squares);
    return {call.take(idx), call.take(squares)};
}

TensorPair nearest_neighbors(const Tensor &points, int64_t k, const OptionalTensor &queries,
                             std::optional<double> r_max, const OptionalTensor &batch,
                             const OptionalTensor &query_batch) {
    Call call("points", device_of(points, "points"));
    TORCH_CHECK_VALUE(queries || !query_batch, "query_batch is given, but queries is not");
    CloudArguments searched{points, batch, "points", "batch"};
    ns_search search =
        queries ? search_of(call, searched, {*queries, query_batch, "queries", "query_batch"})
                : ns_search{cloud_of(call, searched), {}, {}};
    return nearest_table(call, search, k, r_max);
}

TensorPair nearest_in_tree(const Tensor &tree, const Tensor &points, int64_t k,
                           const Tensor &queries, std::optional<double> r_max,
                           const OptionalTensor &batch, const OptionalTensor &query_batch) {
    Call call("points", device_of(points, "points"));
    return nearest_table(call, search_in_tree(call, tree, points, queries, batch, query_batch), k,
                         r_max);
}

// The gradient of nearest_neighbors' squared distances, for fixed neighbours. It is summed by
// `aggregate`, in a fixed order.
struct SquaredDistances : torch::autograd::Function<SquaredDistances> {
    static Tensor forward(AutogradContext *context, const Tensor &points, const Tensor &queries,
                          const Tensor &idx, const Computed &squares) {
        context->save_for_backward({points, queries, idx});
        return squares.tensor;
    }

    static variable_list backward(AutogradContext *context, const variable_list &grads) {
        static const auto gather =
            find_operator<Tensors(at::TensorList, const Tensor &)>("gather_rows");
        static const auto reduce =
            find_operator<Tensor(const Tensor &, const Tensor &, c10::string_view, OptionalCount)>(
                "aggregate");
        variable_list saved = context->get_saved_variables();
        const Tensor &points = saved[0], &queries = saved[1], &idx = saved[2];
        auto as_rows = [&](const Tensor &cloud) {
            return (cloud.dim() == 1 ? cloud.unsqueeze(1) : cloud).to(grads[0].scalar_type());
        };
        // A missing neighbour, which is -1, stands for a spare first row of zeros and has no
        // gradient. Adding that row copies the cloud, so it is done only if the cloud may be empty.
        Tensor found = idx.flatten().add(1);
        Tensor neighbors =
            points.sym_size(0).maybe_as_int().value_or(0) > 0
                ? gather.call({as_rows(points)}, idx.flatten().clamp_min(0))[0].masked_fill(
                      found.eq(0).unsqueeze(1), 0)
                : gather.call({at::constant_pad_nd(as_rows(points), {0, 0, 1, 0})}, found)[0];
        Tensor owners =
            at::arange(idx.sym_size(0), idx.options()).unsqueeze(1).expand_as(idx).flatten();
        Tensor offsets = neighbors.sub(gather.call({as_rows(queries)}, owners)[0]);
        Tensor terms =
            offsets.mul(grads[0].masked_fill(idx.lt(0), 0).flatten().unsqueeze(1).mul(2));
        variable_list results(4);
        if (context->needs_input_grad(0)) {
            Tensor sums = reduce.call(terms, found, "sum", points.sym_size(0) + 1);
            results[0] = sums.slice(0, 1).reshape_as(points);
        }
        if (context->needs_input_grad(1)) {
            results[1] =
                reduce.call(terms, owners, "sum", idx.sym_size(0)).neg().reshape_as(queries);
        }
        return results;
    }
};

TensorPair with_distance_gradient(const Tensor &points, const Tensor &queries,
                                  const TensorPair &table) {
    const auto &[idx, squares] = table;
    if (!needs_gradient(points) && !needs_gradient(queries)) return table;
    return {idx, attach_gradient<SquaredDistances>(points, queries, idx, Computed{squares})};
}

TensorPair nearest_neighbors_with_gradient(const Tensor &points, c10::SymInt k,
                                           const OptionalTensor &queries,
                                           std::optional<double> r_max, const OptionalTensor &batch,
                                           const OptionalTensor &query_batch) {
    static const auto op =
        find_operator<decltype(nearest_neighbors_with_gradient)>("nearest_neighbors");
    return with_distance_gradient(
        points, queries ? *queries : points,
        call_below_autograd(op, points, std::move(k), queries, r_max, batch, query_batch));
}

TensorPair nearest_in_tree_with_gradient(const Tensor &tree, const Tensor &points, c10::SymInt k,
                                         const Tensor &queries, std::optional<double> r_max,
                                         const OptionalTensor &batch,
                                         const OptionalTensor &query_batch) {
    static const auto op =
        find_operator<decltype(nearest_in_tree_with_gradient)>("_nearest_in_tree");
    return with_distance_gradient(
        points, queries,
        call_below_autograd(op, tree, points, std::move(k), queries, r_max, batch, query_batch));
}

Tensor edges_of(Call &call, ns_search search, ns_reach reach, bool points_first) {
    ns_result *edges = call.result({2, kRows});
    call.run(&ns_backend::neighbor_lists, search, reach, ns_lists{edges, nullptr, points_first});
    return call.take(edges);
}

bool flows_from_points(c10::string_view flow) {
    return choose<ns_flow>(flow, "flow", {"source_to_target", "target_to_source"}) ==
           NS_SOURCE_TO_TARGET;
}

ns_reach nearest_reach(int64_t k, bool loops) {
    check_not_negative(k, "k");
    return {INFINITY, k, NS_NEAREST_FIRST, loops, 0};
}

ns_reach ball_reach(const Call &call, double r, int64_t k_max, bool loops, c10::string_view select,
                    std::optional<int64_t> seed) {
    TORCH_CHECK_VALUE(r >= 0, "r must not be negative, but is ", r);
    check_not_negative(k_max, "max_num_neighbors");
    auto choice = choose<ns_choice>(select, "select", {"nearest", "random"});
    return {r, k_max, choice, loops, choice == NS_AT_RANDOM ? call.seed(seed) : 0};
}

Tensor knn(const Tensor &x, const Tensor &y, int64_t k, const OptionalTensor &batch_x,
           const OptionalTensor &batch_y) {
    Call call("x", device_of(x, "x"));
    return edges_of(call, search_of(call, x, y, batch_x, batch_y), nearest_reach(k, false), false);
}

Tensor knn_graph(const Tensor &x, int64_t k, const OptionalTensor &batch, bool loop,
                 c10::string_view flow) {
    Call call("x", device_of(x, "x"));
    return edges_of(call, search_of(call, x, batch), nearest_reach(k, loop),
                    flows_from_points(flow));
}

Tensor nearest(const Tensor &x, const Tensor &y, const OptionalTensor &batch_x,
               const OptionalTensor &batch_y) {
    Call call("x", device_of(x, "x"));
    ns_search search = search_of(call, {y, batch_y, "y", "batch_y"}, {x, batch_x, "x", "batch_x"});
    ns_result *idx = call.result();
    call.run(&ns_backend::neighbor_lists, search, nearest_reach(1, false),
             ns_lists{idx, call.result(), false});
    Tensor found = call.take(idx);
    TORCH_CHECK_VALUE(found.size(0) == x.size(0), x.size(0) - found.size(0),
                      " points of x have no point of y in their batch item");
    return found;
}

Tensor radius(const Tensor &x, const Tensor &y, double r, const OptionalTensor &batch_x,
              const OptionalTensor &batch_y, int64_t max_num_neighbors, c10::string_view select,
              std::optional<int64_t> seed) {
    Call call("x", device_of(x, "x"));
    ns_search search = search_of(call, x, y, batch_x, batch_y);
    return edges_of(call, search, ball_reach(call, r, max_num_neighbors, false, select, seed),
                    false);
}

Tensor radius_in_tree(const Tensor &tree, const Tensor &points, const Tensor &queries, double r,
                      const OptionalTensor &batch, const OptionalTensor &query_batch,
                      int64_t max_num_neighbors, c10::string_view select,
                      std::optional<int64_t> seed) {
    Call call("points", device_of(points, "points"));
    ns_search search = search_in_tree(call, tree, points, queries, batch, query_batch);
    return edges_of(call, search, ball_reach(call, r, max_num_neighbors, false, select, seed),
                    false);
}

Tensor radius_graph(const Tensor &x, double r, const OptionalTensor &batch, bool loop,
                    int64_t max_num_neighbors, c10::string_view flow, c10::string_view select,
                    std::optional<int64_t> seed) {
    Call call("x", device_of(x, "x"));
    ns_search search = search_of(call, x, batch);
    bool points_first = flows_from_points(flow);
    return edges_of(call, search, ball_reach(call, r, max_num_neighbors, loop, select, seed),
                    points_first);
}

// Reads one number for all batch items, or one for each, into CPU memory.
std::vector<double> per_item(const Tensor &given, const char *name, bool has_batch) {
    check_dense(given, name);
    kernel_type(given.scalar_type(), name);
    TORCH_CHECK_VALUE(given.numel() == 1 || (has_batch && given.dim() == 1 && given.numel() > 0),
                      name, " must be one number or one for each batch item, but has the shape ",
                      given.sizes());
    Tensor values = given.to(at::kCPU, at::kDouble).contiguous();
    return {values.const_data_ptr<double>(), values.const_data_ptr<double>() + values.numel()};
}

Tensor fps(const Tensor &src, const OptionalTensor &batch, const OptionalTensor &ratio,
           bool random_start, std::optional<int64_t> count, std::optional<int64_t> seed,
           const OptionalTensor &counts) {
    Call call("src", device_of(src, "src"));
    check_has_rows(src, "src");
    ns_cloud cloud = cloud_of(call, {src.dim() > 2 ? src.flatten(1) : src, batch, "src", "batch"});
    TORCH_CHECK_VALUE(!ratio || (!count && !counts), "give ratio or count, not both");
    TORCH_CHECK_VALUE(!count || !counts, "give count or counts, not both");
    check_not_negative(count.value_or(0), "count");
    std::vector<double> ratios(count ? 0 : 1, 0.5);
    if (ratio) ratios = per_item(*ratio, "ratio", batch.has_value());
    if (counts) ratios = per_item(as_int64(*counts, "count"), "count", batch.has_value());
    for (double share : ratios) {
        TORCH_CHECK_VALUE(!counts || share >= 0, "count must not be negative, but is ", share);
        TORCH_CHECK_VALUE(counts || (share >= 0 && share <= 1),
                          "ratio must be from 0 to 1, but is ", share);
    }
    ns_picks picks{ratios.data(), static_cast<int64_t>(ratios.size()), count.value_or(0),
                   random_start,  random_start ? call.seed(seed) : 0,  counts.has_value()};
    ns_result *idx = call.result();
    call.run(&ns_backend::farthest_points, cloud, picks, idx);
    return call.take(idx);
}

} // namespace

TORCH_LIBRARY_FRAGMENT(nagsample, library) {
    define(library,
           "radius_nodes(Tensor pos, Tensor seeds, float r, Tensor? batch=None, int? k_max=None, "
           "bool cylindrical=False) -> (Tensor, Tensor)",
           &radius_nodes);
    define(library, "_nearest_to(Tensor pos, float[] centre, SymInt k) -> Tensor", &nearest_to);
    define(library,
           "nearest_neighbors(Tensor points, SymInt k, Tensor? queries=None, float? r_max=None, "
           "Tensor? batch=None, Tensor? query_batch=None) -> (Tensor, Tensor)",
           &nearest_neighbors);
    define_gradient(library, "nearest_neighbors", &nearest_neighbors_with_gradient);
    define(library,
           "knn(Tensor x, Tensor y, int k, Tensor? batch_x=None, Tensor? batch_y=None) -> Tensor",
           &knn);
    define(library,
           "knn_graph(Tensor x, int k, Tensor? batch=None, bool loop=False, "
           "str flow='source_to_target') -> Tensor",
           &knn_graph);
    define(library,
           "nearest(Tensor x, Tensor y, Tensor? batch_x=None, Tensor? batch_y=None) -> Tensor",
           &nearest);
    define_random(library,
                  "radius(Tensor x, Tensor y, float r, Tensor? batch_x=None, Tensor? batch_y=None, "
                  "int max_num_neighbors=32, *, str select='nearest', int? seed=None) -> Tensor",
                  &radius);
    define_random(library,
                  "radius_graph(Tensor x, float r, Tensor? batch=None, bool loop=False, "
                  "int max_num_neighbors=32, str flow='source_to_target', *, "
                  "str select='nearest', int? seed=None) -> Tensor",
                  &radius_graph);
    define(library, "_point_tree(Tensor points, Tensor? batch) -> Tensor", &point_tree);
    define(library,
           "_nearest_in_tree(Tensor tree, Tensor points, SymInt k, Tensor queries, float? r_max, "
           "Tensor? batch, Tensor? query_batch) -> (Tensor, Tensor)",
           &nearest_in_tree);
    define_gradient(library, "_nearest_in_tree", &nearest_in_tree_with_gradient);
    define_random(
        library,
        "_radius_in_tree(Tensor tree, Tensor points, Tensor queries, float r, Tensor? batch, "
        "Tensor? query_batch, int max_num_neighbors, str select, int? seed) -> Tensor",
        &radius_in_tree);
    define_random(library,
                  "fps(Tensor src, Tensor? batch=None, Tensor? ratio=None, bool random_start=True, "
                  "*, int? count=None, int? seed=None, Tensor? counts=None) -> Tensor",
                  &fps);
}

} // namespace nagsample
