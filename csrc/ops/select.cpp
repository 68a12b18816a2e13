// Selecting nodes across the levels of a NAG, and gathering their rows.
#include <ATen/ops/arange.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <deque>

#include "ops/call.h"
#include "ops/checks.h"
#include "ops/library.h"

namespace nagsample {
namespace {

// Whether each row is contiguous. There may be gaps between the rows.
bool has_packed_rows(const Tensor &tensor) {
    int64_t expected = 1;
    for (int64_t dim = tensor.dim() - 1; dim > 0; expected *= tensor.size(dim--)) {
        if (tensor.size(dim) > 1 && tensor.stride(dim) != expected) return false;
    }
    return true;
}

Tensors gather_tables(at::TensorList tensors, const Tensor &idx, bool trusted) {
    Call call("idx", device_of(idx, "idx"));
    call.trust(trusted);
    ns_ints rows = call.ints(idx, "idx");
    if (tensors.empty()) return {};
    std::vector<ns_table> tables;
    for (const Tensor &given : tensors) {
        check_has_rows(given, "tensors");
        TORCH_CHECK_VALUE(given.size(0) == tensors[0].size(0), "tensors[", tables.size(), "] has ",
                          given.size(0), " rows, but tensors[0] has ", tensors[0].size(0));
        Tensor tensor = call.reachable(given, "tensors");
        if (!has_packed_rows(tensor)) tensor = tensor.contiguous();
        int64_t bytes = tensor.element_size(), length = row_length(tensor);
        tables.push_back({call.hold(tensor), length * bytes, length ? tensor.stride(0) * bytes : 0,
                          call.result_like(tensor, tensor.scalar_type())});
    }
    call.run(&ns_backend::gather_rows, tables.data(), static_cast<int>(tables.size()),
             tensors[0].size(0), rows);
    Tensors gathered;
    for (const ns_table &table : tables) gathered.push_back(call.take(table.out));
    return gathered;
}

Tensors gather_rows(at::TensorList tensors, const Tensor &idx) {
    return gather_tables(tensors, idx, false);
}

Tensor sum_rows(const Tensor &src, const Tensor &index, c10::SymInt groups) {
    static const auto reduce =
        find_operator<Tensor(const Tensor &, const Tensor &, c10::string_view, OptionalCount)>(
            "aggregate");
    return reduce.call(src, index, "sum", std::move(groups));
}

// A row's gradient is the sum of those of its copies, which `aggregate` adds in a fixed order.
struct GatherRows : torch::autograd::Function<GatherRows> {
    static Tensor forward(AutogradContext *context, const Tensor &tensor, const Tensor &idx,
                          const Computed &gathered) {
        context->save_for_backward({idx});
        context->saved_data["rows"] = tensor.sym_size(0);
        return gathered.tensor;
    }

    static variable_list backward(AutogradContext *context, const variable_list &grads) {
        Tensor idx = context->get_saved_variables()[0], grad = grads[0];
        c10::SymInt rows = context->saved_data["rows"].toSymInt();
        if (!grad.is_complex()) return {sum_rows(grad, idx, rows), {}, {}};
        Tensor parts = sum_rows(at::view_as_real(grad.resolve_conj()), idx, rows);
        return {at::view_as_complex(parts), {}, {}};
    }
};

Tensors gather_rows_with_gradient(at::TensorList tensors, const Tensor &idx) {
    static const auto op = find_operator<decltype(gather_rows)>("gather_rows");
    Tensors gathered = call_below_autograd(op, tensors, idx);
    for (size_t i = 0; i < tensors.size(); i++) {
        if (!needs_gradient(tensors[i])) continue;
        gathered[i] = attach_gradient<GatherRows>(tensors[i], idx, Computed{gathered[i]});
    }
    return gathered;
}

// If a gradient is needed, the public operator does the work.
Tensors gather_tables_with_gradient(at::TensorList tensors, const Tensor &idx, bool trusted) {
    static const auto op = find_operator<decltype(gather_tables)>("_gather_rows");
    if (std::any_of(tensors.begin(), tensors.end(), needs_gradient)) {
        return gather_rows_with_gradient(tensors, idx);
    }
    return call_below_autograd(op, tensors, idx, trusted);
}

TensorPair interpolate_rows(const Tensor &x, const Tensor &index, const Tensor &squares) {
    Call call("x", device_of(x, "x"));
    check_has_rows(x, "x");
    check_dimensions(index, "index", 2);
    ns_matrix distances = call.matrix(squares, "squares");
    TORCH_CHECK_TYPE(distances.type == NS_F32 || distances.type == NS_F64,
                     "squares must hold float32 or float64, not ",
                     type_name(squares.scalar_type()));
    TORCH_CHECK_VALUE(squares.sizes() == index.sizes(), "squares has the shape ", squares.sizes(),
                      ", but index has ", index.sizes());
    bool is_integral = at::isIntegralType(x.scalar_type(), /*includeBool=*/true);
    at::ScalarType type = (is_integral ? squares : x).scalar_type();
    ns_matrix rows = call.matrix(x.to(type), "x");
    ns_result *out = call.result_like(x, type), *shares = call.result_like(index, type);
    call.run(&ns_backend::interpolate_rows, rows, call.ints(index.flatten(), "index"), distances,
             out, shares);
    return {call.take(out), call.take(shares)};
}

// A row's gradient is the sum of its targets' gradients, each times its share.
struct InterpolateRows : torch::autograd::Function<InterpolateRows> {
    static Tensor forward(AutogradContext *context, const Tensor &x, const Tensor &index,
                          const Computed &shares, const Computed &out) {
        context->save_for_backward({index, shares.tensor});
        context->saved_data["rows"] = x.sym_size(0);
        return out.tensor;
    }

    static variable_list backward(AutogradContext *context, const variable_list &grads) {
        static const auto gather = find_operator<decltype(gather_rows)>("gather_rows");
        variable_list saved = context->get_saved_variables();
        Tensor index = saved[0].to(at::kLong), shares = saved[1].flatten();
        c10::SymInt rows = context->saved_data["rows"].toSymInt();
        Tensor targets = at::arange(index.sym_size(0), index.options()).unsqueeze(1);
        Tensor terms = gather.call({grads[0]}, targets.expand_as(index).flatten())[0];
        while (shares.dim() < terms.dim()) shares = shares.unsqueeze(-1);
        // Missing neighbours add to a spare first row.
        Tensor owners = index.flatten().clamp_min(-1).add_(1);
        Tensor sums = sum_rows(terms.mul_(shares), owners, rows + 1);
        return {sums.narrow_symint(0, 1, rows), {}, {}, {}};
    }
};

TensorPair interpolate_rows_with_gradient(const Tensor &x, const Tensor &index,
                                          const Tensor &squares) {
    static const auto op = find_operator<decltype(interpolate_rows)>("_interpolate_rows");
    auto [out, shares] = call_below_autograd(op, x, index, squares);
    if (!needs_gradient(x)) return {out, shares};
    return {attach_gradient<InterpolateRows>(x, index, Computed{shares}, Computed{out}), shares};
}

ns_ints read_pointers(Call &call, const Tensor &pointers) {
    ns_ints bounds = call.ints(pointers, "pointers");
    TORCH_CHECK_VALUE(bounds.count > 0, "pointers must not be empty");
    return bounds;
}

Tensor segment_owners(const Tensor &pointers, int64_t num_values, bool trusted) {
    Call call("pointers", device_of(pointers, "pointers"));
    ns_result *owners = call.result();
    call.run(&ns_backend::segment_owners, read_pointers(call, pointers),
             checked_count(num_values, "num_values"), trusted, owners);
    return call.take(owners);
}

TensorPair gather_segments(const Tensor &pointers, int64_t num_values, const Tensor &idx) {
    Call call("idx", device_of(idx, "idx"));
    ns_ints bounds = read_pointers(call, pointers);
    ns_result *packed = call.result(), *positions = call.result();
    call.run(&ns_backend::gather_segments, bounds, checked_count(num_values, "num_values"),
             call.ints(idx, "idx"), packed, positions);
    return {call.take(packed), call.take(positions)};
}

// Reads the levels of nag_select, and keeps the names that errors give their links.
class LevelReader {
  public:
    explicit LevelReader(Call &call) : call_(call) {}

    ns_level read(int64_t nodes, const Tensor &super_index, const Tensor &sub_pointers,
                  const Tensor &sub_points, const Tensor &edge_index) {
        ns_level level{};
        level.nodes = checked_count(nodes, "num_nodes");
        level.super_index = link(super_index, "super_index", nodes == 0);
        level.sub_pointers = link(sub_pointers, "sub_pointers", false);
        level.sub_points = link(sub_points, "sub_points", true);
        check_length(level.super_index, nodes, "its level");
        TORCH_CHECK_VALUE(!level.sub_pointers.data || level.sub_pointers.count == nodes + 1,
                          level.sub_pointers.name, " has length ", level.sub_pointers.count,
                          ", but its level has ", nodes, " nodes and so needs ", nodes + 1);
        check_dense(edge_index, "edge_index");
        if (edge_index.numel() > 0) {
            level.edges = call_.edges(edge_index, name("edge_index"));
            level.edges.source.name = name("edge_index", "[0]");
            level.edges.target.name = name("edge_index", "[1]");
        }
        position_++;
        return level;
    }

  private:
    const char *name(const char *list, const char *suffix = "") {
        return names_
            .emplace_back(std::string(list) + "[" + std::to_string(position_) + "]" + suffix)
            .c_str();
    }

    ns_ints link(const Tensor &tensor, const char *list, bool may_be_empty) {
        static const int64_t nothing = 0;
        check_dense(tensor, list);
        if (tensor.numel() > 0) return call_.ints(tensor, name(list));
        return {may_be_empty ? &nothing : nullptr, 0, name(list)};
    }

    Call &call_;
    std::deque<std::string> names_;
    int position_ = 0;
};

using Links = std::tuple<Tensors, Tensors, Tensors, Tensors, Tensors, Tensors>;

// Each list has the levels of the first selection, then those of the second, and so on.
Links nag_select_each(int64_t i_level, at::TensorList idx, at::IntArrayRef num_nodes,
                      at::TensorList super_index, at::TensorList sub_pointers,
                      at::TensorList sub_points, at::TensorList edge_index) {
    TORCH_CHECK_VALUE(!idx.empty(), "idx must not be an empty list");
    Call call("idx", device_of(idx[0], "idx"));
    size_t count = num_nodes.size();
    TORCH_CHECK_VALUE(super_index.size() == count && sub_pointers.size() == count &&
                          sub_points.size() == count && edge_index.size() == count,
                      "num_nodes has ", count, " levels, but super_index has ", super_index.size(),
                      ", sub_pointers ", sub_pointers.size(), ", sub_points ", sub_points.size(),
                      " and edge_index ", edge_index.size());
    TORCH_CHECK_INDEX(static_cast<size_t>(i_level) < count, "i_level is ", i_level,
                      ", which is outside [0, ", count, ")");
    auto chosen = static_cast<size_t>(i_level);
    LevelReader reader(call);
    std::vector<ns_level> levels;
    for (size_t i = 0; i < count; i++) {
        const ns_level &level = levels.emplace_back(reader.read(
            num_nodes[i], super_index[i], sub_pointers[i], sub_points[i], edge_index[i]));
        TORCH_CHECK_VALUE(level.sub_pointers.data || i == 0 || i > chosen, level.sub_pointers.name,
                          " is empty, but is needed to reach the level below");
        TORCH_CHECK_VALUE(level.super_index.data || i + 1 == count || i < chosen,
                          level.super_index.name,
                          " is empty, but is needed to reach the level above");
    }
    std::vector<ns_ints> choices;
    for (const Tensor &nodes : idx) choices.push_back(call.ints(nodes, "idx"));
    levels.resize(count * idx.size());
    for (size_t i = 0; i < levels.size(); i++) {
        levels[i] = levels[i % count];
        levels[i].out = {call.result(), call.result(), call.result(),
                         call.result(), call.result(), call.result({2, kRows})};
    }
    auto level_count = static_cast<int>(count), position = static_cast<int>(chosen);
    if (choices.size() > 1 && call.offers(&ns_backend::nag_select_each)) {
        call.run(&ns_backend::nag_select_each, levels.data(), level_count, position, choices.data(),
                 static_cast<int>(choices.size()));
    } else {
        for (size_t i = 0; i < choices.size(); i++) {
            call.run(&ns_backend::nag_select, &levels[i * count], level_count, position,
                     choices[i]);
        }
    }
    Links lists;
    for (const ns_level &level : levels) {
        std::get<0>(lists).push_back(call.take(level.out.node_idx));
        std::get<1>(lists).push_back(call.take(level.out.edge_idx));
        std::get<2>(lists).push_back(call.take(level.out.super_index));
        std::get<3>(lists).push_back(call.take(level.out.sub_pointers));
        std::get<4>(lists).push_back(call.take(level.out.sub_points));
        std::get<5>(lists).push_back(call.take(level.out.edge_index));
    }
    return lists;
}

Links nag_select(int64_t i_level, const Tensor &idx, at::IntArrayRef num_nodes,
                 at::TensorList super_index, at::TensorList sub_pointers, at::TensorList sub_points,
                 at::TensorList edge_index) {
    return nag_select_each(i_level, idx, num_nodes, super_index, sub_pointers, sub_points,
                           edge_index);
}

} // namespace

TORCH_LIBRARY_FRAGMENT(nagsample, library) {
    define(library, "gather_rows(Tensor[] tensors, Tensor idx) -> Tensor[]", &gather_rows);
    define_gradient(library, "gather_rows", &gather_rows_with_gradient);
    define(library, "_gather_rows(Tensor[] tensors, Tensor idx, bool trusted) -> Tensor[]",
           &gather_tables);
    define_gradient(library, "_gather_rows", &gather_tables_with_gradient);
    define(library, "_interpolate_rows(Tensor x, Tensor index, Tensor squares) -> (Tensor, Tensor)",
           &interpolate_rows);
    define_gradient(library, "_interpolate_rows", &interpolate_rows_with_gradient);
    define(library,
           "_gather_segments(Tensor pointers, SymInt num_values, Tensor idx) -> (Tensor, Tensor)",
           &gather_segments);
    define(library, "_segment_owners(Tensor pointers, SymInt num_values, bool trusted) -> Tensor",
           &segment_owners);
    define(library,
           "nag_select(int i_level, Tensor idx, SymInt[] num_nodes, Tensor[] super_index, "
           "Tensor[] sub_pointers, Tensor[] sub_points, Tensor[] edge_index) "
           "-> (Tensor[], Tensor[], Tensor[], Tensor[], Tensor[], Tensor[])",
           &nag_select);
    define(library,
           "_nag_select_each(int i_level, Tensor[] idx, SymInt[] num_nodes, Tensor[] super_index, "
           "Tensor[] sub_pointers, Tensor[] sub_points, Tensor[] edge_index) "
           "-> (Tensor[], Tensor[], Tensor[], Tensor[], Tensor[], Tensor[])",
           &nag_select_each);
}

} // namespace nagsample
