// Features of points, edges and segments, and the terrain.
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "ops/call.h"
#include "ops/checks.h"
#include "ops/library.h"

namespace nagsample {
namespace {

// ---- Augmentation and features, for training ----

void check_float_columns(const Tensor &tensor, const char *name, int64_t columns) {
    check_has_rows(tensor, name);
    TORCH_CHECK_TYPE(tensor.is_floating_point(), name, " must hold floats, not ",
                     type_name(tensor.scalar_type()));
    TORCH_CHECK_VALUE(tensor.dim() <= 2 && row_length(tensor) == columns, name, " must have ",
                      columns, columns == 1 ? " column" : " columns", ", but has the shape ",
                      tensor.sizes());
}

ns_moves checked_moves(at::IntArrayRef kinds, at::ArrayRef<double> numbers) {
    TORCH_CHECK_VALUE(kinds.size() <= NS_MOST_MOVES && numbers.size() == 9 * kinds.size(),
                      "there must be at most ", NS_MOST_MOVES, " moves, with 9 numbers for each");
    ns_moves moves{};
    for (int64_t kind : kinds) {
        TORCH_CHECK_VALUE(kind >= NS_ROTATE && kind <= NS_FLIP, "there is no move of kind ", kind);
        ns_move &move = moves.steps[moves.count];
        move.kind = static_cast<ns_move_kind>(kind);
        std::copy_n(numbers.begin() + 9 * moves.count++, 9, move.numbers);
    }
    return moves;
}

Tensors move_vectors(at::TensorList positions, at::TensorList directions, at::TensorList offsets,
                     at::IntArrayRef kinds, at::ArrayRef<double> numbers) {
    const at::TensorList lists[] = {positions, directions, offsets};
    const char *names[] = {"pos", "normal", "edge_attr"};
    std::optional<Call> call;
    std::vector<ns_vectors> arrays;
    for (ns_vector_kind kind : {NS_POSITIONS, NS_DIRECTIONS, NS_OFFSETS}) {
        for (const Tensor &rows : lists[kind]) {
            check_float_columns(rows, names[kind], kind == NS_OFFSETS ? 7 : 3);
            if (!call) call.emplace(names[kind], rows.device());
            arrays.push_back({call->matrix(rows, names[kind]), kind,
                              call->result_like(rows, rows.scalar_type())});
        }
    }
    Tensors moved;
    if (!call) return moved;
    call->run(&ns_backend::move_vectors, arrays.data(), static_cast<int>(arrays.size()),
              checked_moves(kinds, numbers));
    for (const ns_vectors &array : arrays) moved.push_back(call->take(array.out));
    return moved;
}

Tensor column_bounds(const Tensor &pos) {
    Call call("pos", device_of(pos, "pos"));
    Tensor points = as_coordinates(pos);
    TORCH_CHECK_VALUE(pos.dim() == 2 && pos.size(0) > 0,
                      "pos must be 2-D and have a row, but has the shape ", pos.sizes());
    ns_result *bounds = call.result_like(points, points.scalar_type());
    call.run(&ns_backend::column_bounds, call.matrix(points, "pos"), bounds);
    return call.take(bounds);
}

Tensor map_affine(const Tensor &rows, at::ArrayRef<double> linear, at::ArrayRef<double> shift,
                  double low, double high) {
    Call call("rows", device_of(rows, "rows"), Capture::kAllowed);
    check_float_columns(rows, "rows", 3);
    TORCH_CHECK_VALUE(linear.size() == 9 && shift.size() == 3,
                      "linear must have 9 numbers and shift 3");
    TORCH_CHECK_VALUE(low <= high, "low is ", low, ", but high is ", high);
    ns_affine map{{}, {shift[0], shift[1], shift[2]}, low, high};
    std::copy_n(linear.begin(), 9, map.linear);
    ns_result *out = call.result_like(rows, rows.scalar_type());
    call.run(&ns_backend::map_affine, call.matrix(rows, "rows"), map, out);
    return call.take(out);
}

Tensor exact_positions(const Tensor &pos, const Tensor &grids, const OptionalTensor &batch) {
    Call call("pos", device_of(pos, "pos"));
    check_float_columns(pos, "pos", 3);
    check_float_columns(grids, "grids", 9);
    ns_matrix points = call.matrix(pos, "pos"), numbers = call.matrix(grids, "grids");
    TORCH_CHECK_TYPE(points.type == NS_F32 && numbers.type == NS_F64,
                     "pos must hold float32, and grids float64");
    ns_ints items = batch ? call.ints(*batch, "batch") : ns_ints{nullptr, 0, "batch"};
    TORCH_CHECK_VALUE(!batch || items.count == points.rows, "batch has ", items.count,
                      " entries, but pos has ", points.rows, " rows");
    TORCH_CHECK_VALUE(batch ? numbers.rows > 0 : numbers.rows == 1, "grids has ", numbers.rows,
                      " rows, but must have one for each batch item");
    ns_result *out = call.result_like(pos, at::kDouble);
    call.run(&ns_backend::exact_positions, points, numbers, items, out);
    return call.take(out);
}

Tensor turn_hue(const Tensor &colors, double turn) {
    Call call("colors", device_of(colors, "colors"), Capture::kAllowed);
    check_float_columns(colors, "colors", 3);
    ns_result *out = call.result_like(colors, colors.scalar_type());
    call.run(&ns_backend::turn_hue, call.matrix(colors, "colors"), turn, out);
    return call.take(out);
}

Tensor displace(const Tensor &pos, const Tensor &field, const Tensor &origin, const Tensor &step) {
    Call call("pos", device_of(pos, "pos"));
    check_float_columns(pos, "pos", 3);
    check_dense(field, "field");
    TORCH_CHECK_VALUE(field.dim() == 4 && field.size(3) == 3 &&
                          std::min({field.size(0), field.size(1), field.size(2)}) >= 2,
                      "field must have the shape [X, Y, Z, 3], with at least 2 nodes along each "
                      "axis, not ",
                      field.sizes());
    ns_field lattice{};
    lattice.vectors = call.matrix(as_coordinates(field, "field").flatten(0, 2), "field");
    Tensor corner = per_axis(origin, "origin", pos, false);
    Tensor steps = per_axis(step, "step", pos, false);
    for (int axis = 0; axis < 3; axis++) {
        double low = corner.const_data_ptr<double>()[axis % corner.numel()];
        double apart = steps.const_data_ptr<double>()[axis % steps.numel()];
        TORCH_CHECK_VALUE(std::isfinite(low), "origin must be finite, but is ", low);
        TORCH_CHECK_VALUE(apart > 0 && std::isfinite(apart),
                          "step must be positive and finite, but is ", apart);
        lattice.nodes[axis] = field.size(axis);
        lattice.origin[axis] = low;
        lattice.step[axis] = apart;
    }
    ns_result *out = call.result_like(pos, pos.scalar_type());
    call.run(&ns_backend::displace, call.matrix(pos, "pos"), lattice, out);
    return call.take(out);
}

void check_rows(const Tensor &tensor, const char *name, int64_t rows, int64_t columns) {
    check_float_columns(tensor, name, columns);
    TORCH_CHECK_VALUE(tensor.size(0) == rows, name, " has ", tensor.size(0), " rows, but needs ",
                      rows);
}

const float *floats(Call &call, const Tensor &tensor, const char *name, int64_t rows,
                    int64_t columns) {
    check_rows(tensor, name, rows, columns);
    bool is_float32 = tensor.scalar_type() == at::kFloat;
    return static_cast<const float *>(
        call.packed(is_float32 ? tensor : tensor.to(at::kFloat), name));
}

// `given` is pos, the normals and the four logarithms. Only those that a feature needs are read.
ns_nodes checked_nodes(Call &call, at::TensorList given, int64_t count, const int *column,
                       at::ScalarType pos_type) {
    const char *logs[] = {"log_length", "log_surface", "log_volume", "log_size"};
    ns_nodes nodes{};
    nodes.count = checked_count(count, "the count of nodes");
    if (column[NS_CENTROID_DIRECTION] >= 0 || column[NS_CENTROID_DISTANCE] >= 0) {
        check_rows(given[0], "pos", count, 3);
        nodes.pos = call.matrix(given[0].to(pos_type), "pos");
    }
    if (std::max({column[NS_SOURCE_ANGLE], column[NS_TARGET_ANGLE], column[NS_NORMAL_ANGLE]}) >=
        0) {
        nodes.normal = floats(call, given[1], "normal", count, 3);
    }
    for (int i = 0; i < 4; i++) {
        if (column[NS_FIRST_LOG + i] >= 0)
            nodes.logs[i] = floats(call, given[2 + i], logs[i], count, 1);
    }
    return nodes;
}

void lay_out_columns(ns_edge_inputs &in, at::IntArrayRef features) {
    std::fill_n(in.column, NS_EDGE_FEATURES, -1);
    for (int64_t feature : features) {
        TORCH_CHECK_VALUE(feature >= 0 && feature < NS_EDGE_FEATURES && in.column[feature] < 0,
                          "features holds ", feature, ", which is unknown or repeated");
        in.column[feature] = in.width;
        in.width += feature <= NS_OFFSET_DEVIATION || feature == NS_CENTROID_DIRECTION ? 3 : 1;
    }
}

Tensor edge_features(const Tensor &edge_index, const Tensor &edge_attr, at::TensorList sources,
                     at::TensorList targets, at::IntArrayRef counts, at::IntArrayRef features,
                     c10::string_view kind, const OptionalTensor &idx, int64_t padding,
                     bool trusted) {
    Call call("edge_index", device_of(edge_index, "edge_index"));
    TORCH_CHECK_VALUE(sources.size() == 6 && targets.size() == 6 && counts.size() == 2,
                      "each end needs six tensors and a count");
    call.trust(trusted);
    ns_edge_inputs in{};
    in.edges = call.edges(edge_index, "edge_index");
    in.kind = choose<ns_edge_kind>(kind, "kind", {"upward", "mirrored", "legacy"});
    lay_out_columns(in, features);
    if (*std::max_element(in.column, in.column + NS_NORMAL_ANGLE) >= 0) {
        in.offsets = floats(call, edge_attr, "edge_attr", in.edges.source.count, 7);
    }
    bool is_double =
        sources[0].scalar_type() == at::kDouble || targets[0].scalar_type() == at::kDouble;
    at::ScalarType pos_type = is_double ? at::kDouble : at::kFloat;
    in.sources = checked_nodes(call, sources, counts[0], in.column, pos_type);
    bool is_one_level =
        counts[0] == counts[1] &&
        std::equal(sources.begin(), sources.end(), targets.begin(), std::mem_fn(&Tensor::is_same));
    in.targets =
        is_one_level ? in.sources : checked_nodes(call, targets, counts[1], in.column, pos_type);
    ns_result *out = call.result({kRows, in.width}, at::kFloat);
    call.run(&ns_backend::edge_features, in, call.ints(idx, "idx"),
             checked_count(padding, "padding"), out);
    return call.take(out);
}

Tensor stretch_colors(const Tensor &colors, double blend) {
    Call call("colors", device_of(colors, "colors"), Capture::kAllowed);
    check_float_columns(colors, "colors", 3);
    ns_result *out = call.result_like(colors, colors.scalar_type());
    call.run(&ns_backend::stretch_colors, call.matrix(colors, "colors"), blend, out);
    return call.take(out);
}

Tensor join_columns(at::TensorList parts) {
    TORCH_CHECK_VALUE(!parts.empty(), "there are no parts");
    Call call("the first part", device_of(parts[0], "a part"), Capture::kAllowed);
    std::vector<ns_matrix> matrices;
    int64_t width = 0;
    for (const Tensor &part : parts) {
        ns_matrix matrix = matrices.emplace_back(call.matrix(part, "a part"));
        TORCH_CHECK_TYPE(matrix.type == NS_F32, "a part must hold float32");
        TORCH_CHECK_VALUE(matrix.rows == matrices[0].rows, "the parts differ in their rows");
        width += matrix.columns;
    }
    ns_result *out = call.result({kRows, width}, at::kFloat);
    call.run(&ns_backend::join_columns, matrices.data(), static_cast<int>(matrices.size()), out);
    return call.take(out);
}

// ---- Shapes, segments and terrain, for preprocessing ----

// Reads a float32 matrix whose size along `dimension` is 3.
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

TORCH_LIBRARY_FRAGMENT(nagsample, library) {
    define(library,
           "_move_vectors(Tensor[] positions, Tensor[] directions, Tensor[] offsets, int[] kinds, "
           "float[] numbers) -> Tensor[]",
           &move_vectors);
    define(
        library,
        "_edge_features(Tensor edge_index, Tensor edge_attr, Tensor[] sources, Tensor[] targets, "
        "int[] counts, int[] features, str kind, Tensor? idx, int padding, bool trusted) -> Tensor",
        &edge_features);
    define(library, "_column_bounds(Tensor pos) -> Tensor", &column_bounds);
    define_capturable(
        library,
        "_map_affine(Tensor rows, float[] linear, float[] shift, float low, float high) -> Tensor",
        &map_affine);
    define(library, "_exact_positions(Tensor pos, Tensor grids, Tensor? batch) -> Tensor",
           &exact_positions);
    define_capturable(library, "_turn_hue(Tensor colors, float turn) -> Tensor", &turn_hue);
    define(library, "displace(Tensor pos, Tensor field, Tensor origin, Tensor step) -> Tensor",
           &displace);
    define_capturable(library, "_join_columns(Tensor[] parts) -> Tensor", &join_columns);
    define_capturable(library, "_stretch_colors(Tensor colors, float blend) -> Tensor",
                      &stretch_colors);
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
    for (auto name : {"_move_vectors", "_edge_features", "_stretch_colors", "_describe_shapes",
                      "_log_or_power", "_subedge_offsets", "_column_bounds", "_map_affine",
                      "_turn_hue", "displace", "_exact_positions"}) {
        refuse_gradient(library, name);
    }
}

} // namespace nagsample
