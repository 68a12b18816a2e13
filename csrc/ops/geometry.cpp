#include <algorithm>
#include <functional>

#include "ops/call.h"
#include "ops/checks.h"
#include "ops/library.h"

namespace nagsample {
namespace {

void check_floats(const Tensor &tensor, const char *name, int64_t columns) {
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

std::vector<Tensor> move_vectors(at::TensorList positions, at::TensorList directions,
                                 at::TensorList offsets, at::IntArrayRef kinds,
                                 at::ArrayRef<double> numbers) {
    const at::TensorList lists[] = {positions, directions, offsets};
    const char *names[] = {"pos", "normal", "edge_attr"};
    std::optional<Call> call;
    std::vector<ns_vectors> arrays;
    for (ns_vector_kind kind : {NS_POSITIONS, NS_DIRECTIONS, NS_OFFSETS}) {
        for (const Tensor &rows : lists[kind]) {
            check_floats(rows, names[kind], kind == NS_OFFSETS ? 7 : 3);
            if (!call) call.emplace(names[kind], rows.device());
            arrays.push_back({call->matrix(rows, names[kind]), kind,
                              call->result_like(rows, rows.scalar_type())});
        }
    }
    std::vector<Tensor> moved;
    if (!call) return moved;
    call->run(&ns_backend::move_vectors, arrays.data(), static_cast<int>(arrays.size()),
              checked_moves(kinds, numbers));
    for (const ns_vectors &array : arrays) moved.push_back(call->take(array.out));
    return moved;
}

void check_rows(const Tensor &tensor, const char *name, int64_t rows, int64_t columns) {
    check_floats(tensor, name, columns);
    TORCH_CHECK_VALUE(tensor.size(0) == rows, name, " has ", tensor.size(0), " rows, but needs ",
                      rows);
}

const float *floats(Call &call, const Tensor &tensor, const char *name, int64_t rows,
                    int64_t columns) {
    check_rows(tensor, name, rows, columns);
    bool is_single = tensor.scalar_type() == at::kFloat;
    return static_cast<const float *>(
        call.packed(is_single ? tensor : tensor.to(at::kFloat), name));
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
    check_floats(colors, "colors", 3);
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

} // namespace

void define_geometry_operators(torch::Library &library) {
    define(library,
           "_move_vectors(Tensor[] positions, Tensor[] directions, Tensor[] offsets, int[] kinds, "
           "float[] numbers) -> Tensor[]",
           &move_vectors);
    define(
        library,
        "_edge_features(Tensor edge_index, Tensor edge_attr, Tensor[] sources, Tensor[] targets, "
        "int[] counts, int[] features, str kind, Tensor? idx, int padding, bool trusted) -> Tensor",
        &edge_features);
    define_capturable(library, "_join_columns(Tensor[] parts) -> Tensor", &join_columns);
    define_capturable(library, "_stretch_colors(Tensor colors, float blend) -> Tensor",
                      &stretch_colors);
}

} // namespace nagsample
