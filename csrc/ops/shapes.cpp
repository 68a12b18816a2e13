// The part of the geometry family that preprocessing uses.
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include "ops/call.h"
#include "ops/checks.h"
#include "ops/library.h"

namespace nagsample {
namespace {

// Of float32, with three rows or three columns.
ns_matrix triples(Call &call, const Tensor &tensor, const char *name, int64_t dimension) {
    check_dimensions(tensor, name, 2);
    TORCH_CHECK_VALUE(tensor.size(dimension) == 3 && tensor.scalar_type() == at::kFloat, name,
                      " must be float32 with 3 ", dimension ? "columns" : "rows", ", not ",
                      type_name(tensor.scalar_type()), " of the shape ", tensor.sizes());
    return call.matrix(tensor, name);
}

TensorPair describe_shapes(const Tensor &pos, const Tensor &members, const OptionalTensor &pointers,
                           bool adds_self, int64_t k_min, int64_t k_step, int64_t k_min_search) {
    Call call("pos", device_of(pos, "pos"));
    ns_matrix points = call.matrix(as_coordinates(pos), "pos");
    TORCH_CHECK_VALUE(points.columns == 3, "pos must have 3 columns, but has the shape ",
                      pos.sizes());
    const char *name = pointers ? "members" : "neighbor_index";
    check_dimensions(members, name, pointers ? 1 : 2);
    ns_point_sets sets{call.ints(members.flatten(), name), call.ints(pointers, "pointers"),
                       pointers ? pointers->size(0) - 1 : members.size(0),
                       pointers ? 0 : members.size(1), adds_self};
    TORCH_CHECK_VALUE(sets.count >= 0, "pointers must start with 0, but is empty");
    TORCH_CHECK_VALUE(!adds_self || sets.count == points.rows, name, " has ", sets.count,
                      " rows, but pos has ", points.rows);
    ns_result *scalars = call.result({NS_SHAPE_SCALARS, kRows}, at::kFloat);
    ns_result *normals = call.result({kRows, 3}, at::kFloat);
    call.run(&ns_backend::describe_shapes, points, sets,
             ns_shape_search{k_min, k_step, k_min_search}, scalars, normals);
    return {call.take(scalars), call.take(normals)};
}

Tensor log_or_power(const Tensor &values, double exponent) {
    Call call("values", device_of(values, "values"), Capture::kAllowed);
    TORCH_CHECK_TYPE(values.scalar_type() == at::kDouble, "values must hold float64, not ",
                     type_name(values.scalar_type()));
    ns_matrix given = call.matrix(values, "values");
    ns_result *out = call.result_like(values, at::kDouble);
    call.run(&ns_backend::log_or_power, given, exponent, out);
    return call.take(out);
}

Tensor count_on_planes(const Tensor &axes, const Tensor &planes, double tolerance) {
    Call call("axes", device_of(axes, "axes"), Capture::kAllowed);
    ns_matrix points = triples(call, axes, "axes", 0);
    ns_result *counts = call.result();
    call.run(&ns_backend::count_on_planes, points, triples(call, planes, "planes", 1), tolerance,
             counts);
    return call.take(counts);
}

ns_segment_pairs segment_pairs(Call &call, const Tensor &axes, const Tensor &pointers,
                               const Tensor &edge_index) {
    ns_segment_pairs pairs{triples(call, axes, "axes", 0), call.ints(pointers, "pointers"),
                           call.edges(edge_index, "edge_index")};
    TORCH_CHECK_VALUE(pairs.pointers.count > 0, "pointers must start with 0, but is empty");
    TORCH_CHECK_VALUE(pairs.axes.columns <= NS_MOST_POINTS, "there are ", pairs.axes.columns,
                      " points, but at most ", NS_MOST_POINTS, " are allowed");
    return pairs;
}

Tensor segment_anchors(const Tensor &axes, const Tensor &pointers, const Tensor &edge_index,
                       const Tensor &means, int64_t cycles) {
    Call call("axes", device_of(axes, "axes"));
    ns_segment_pairs pairs = segment_pairs(call, axes, pointers, edge_index);
    ns_matrix starts = triples(call, means, "means", 1);
    check_length(pairs.pointers, starts.rows + 1, "means, with one more,");
    TORCH_CHECK_VALUE(cycles >= 1, "cycles must be at least 1, but is ", cycles);
    ns_result *anchors = call.result({2, kRows});
    call.run(&ns_backend::segment_anchors, pairs, starts, cycles, anchors);
    return call.take(anchors);
}

Tensor subedge_offsets(const Tensor &axes, const Tensor &pointers, const Tensor &edge_index,
                       const Tensor &anchors, double se_ratio, int64_t se_min, double margin,
                       bool halfspace_filter, bool bbox_filter, bool target_pc_flip,
                       bool source_pc_sort) {
    Call call("axes", device_of(axes, "axes"));
    ns_segment_pairs pairs = segment_pairs(call, axes, pointers, edge_index);
    check_dense(anchors, "anchors");
    TORCH_CHECK_VALUE(anchors.sizes() == edge_index.sizes(), "anchors has the shape ",
                      anchors.sizes(), ", but edge_index has ", edge_index.sizes());
    TORCH_CHECK_VALUE(se_ratio >= 0 && se_ratio <= 1 && se_min >= 1 && margin >= 0,
                      "se_ratio must be from 0 to 1, se_min at least 1 and margin at least 0");
    ns_subedge_rules rules{se_ratio,    margin,         se_min,        halfspace_filter,
                           bbox_filter, target_pc_flip, source_pc_sort};
    ns_result *offsets = call.result({kRows, 7}, at::kFloat);
    call.run(&ns_backend::subedge_offsets, pairs, call.ints(anchors.flatten(), "anchors"), rules,
             offsets);
    return call.take(offsets);
}

TensorPair terrain(const Tensor &pos, double slope, double wall_height, double max_width) {
    Call call("pos", device_of(pos, "pos"));
    ns_matrix points = call.matrix(as_coordinates(pos), "pos");
    TORCH_CHECK_VALUE(pos.dim() == 2 && points.columns == 3,
                      "pos must have the shape [points, 3], not ", pos.sizes());
    TORCH_CHECK_VALUE(slope >= 0, "slope must not be negative, but is ", slope);
    TORCH_CHECK_VALUE(wall_height > 0, "wall_height must be positive, but is ", wall_height);
    TORCH_CHECK_VALUE(max_width >= 0, "max_width must not be negative, but is ", max_width);
    if (points.rows == 0) {
        return {at::empty({0, 0}, pos.options().dtype(at::kDouble)),
                at::zeros({2}, pos.options().dtype(at::kLong))};
    }
    int64_t columns = 0;
    ns_raster out{call.result({kRows}, at::kDouble), call.result(), &columns};
    call.run(&ns_backend::terrain, points, ns_terrain_rules{slope, wall_height, max_width}, out);
    return {call.take(out.heights).view({-1, columns}), call.take(out.corner)};
}

} // namespace

void define_shape_operators(torch::Library &library) {
    define(
        library,
        "_describe_shapes(Tensor pos, Tensor members, Tensor? pointers, bool adds_self, int k_min, "
        "int k_step, int k_min_search) -> (Tensor, Tensor)",
        &describe_shapes);
    define_capturable(library, "_log_or_power(Tensor values, float exponent) -> Tensor",
                      &log_or_power);
    define_capturable(library,
                      "_count_on_planes(Tensor axes, Tensor planes, float tolerance) -> Tensor",
                      &count_on_planes);
    define(library,
           "_segment_anchors(Tensor axes, Tensor pointers, Tensor edge_index, Tensor means, "
           "int cycles) -> Tensor",
           &segment_anchors);
    define(library,
           "_subedge_offsets(Tensor axes, Tensor pointers, Tensor edge_index, Tensor anchors, "
           "float se_ratio, int se_min, float margin, bool halfspace_filter, bool bbox_filter, "
           "bool target_pc_flip, bool source_pc_sort) -> Tensor",
           &subedge_offsets);
    define(library,
           "terrain(Tensor pos, float slope=0.15, float wall_height=2.5, float max_width=150.) -> "
           "(Tensor, Tensor)",
           &terrain);
}

} // namespace nagsample
