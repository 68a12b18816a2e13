// Renumbering, listing and reducing groups.
#include <ATen/ops/full.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "ops/call.h"
#include "ops/checks.h"
#include "ops/library.h"

namespace nagsample {
namespace {

TensorPair consecutive_cluster(const Tensor &src) {
    Call call("src", device_of(src, "src"));
    ns_result *inverse = call.result(), *perm = call.result();
    call.run(&ns_backend::consecutive_cluster, call.ints(src, "src"), inverse, perm);
    return {call.take(inverse), call.take(perm)};
}

TensorPair consecutive_below(const Tensor &src, int64_t limit) {
    Call call("src", device_of(src, "src"));
    check_not_negative(limit, "limit");
    ns_result *inverse = call.result(), *perm = call.result();
    call.run(&ns_backend::consecutive_below, call.ints(src, "src"), limit, inverse, perm);
    return {call.take(inverse), call.take(perm)};
}

TensorPair list_groups(const Tensor &index, std::optional<int64_t> num_groups, bool trusted) {
    Call call("index", device_of(index, "index"));
    call.trust(trusted);
    ns_result *pointers = call.result(), *order = call.result();
    call.run(&ns_backend::group_by, call.ints(index, "index"),
             count_or_infer(num_groups, "num_groups"), pointers, order);
    return {call.take(pointers), call.take(order)};
}

TensorPair group_by(const Tensor &index, std::optional<int64_t> num_groups) {
    return list_groups(index, num_groups, false);
}

ns_aggregand read_aggregand(Call &call, const Tensor &src, c10::string_view reduce) {
    check_has_rows(src, "src");
    auto reduction = choose<ns_reduction>(reduce, "reduce",
                                          {"sum", "mean", "min", "max", "first", "last", "vote"});
    at::ScalarType type = src.scalar_type();
    ns_matrix values;
    if (reduction == NS_FIRST || reduction == NS_LAST) {
        values = {call.packed(src, "src"), NS_U8, src.size(0),
                  row_length(src) * src.element_size()};
    } else {
        values = call.matrix(type == at::kUInt64 ? as_int64(src, "src") : src, "src");
        TORCH_CHECK_TYPE(reduction != NS_VOTE || !src.is_floating_point(),
                         "src must hold integers or booleans for a vote, not ", type_name(type));
        if (reduction == NS_SUM && !src.is_floating_point()) type = at::kLong;
    }
    return {values, reduction, call.result_like(src, type)};
}

Tensor aggregate(const Tensor &src, const Tensor &index, c10::string_view reduce,
                 std::optional<int64_t> num_groups) {
    Call call("src", device_of(src, "src"));
    ns_aggregand only = read_aggregand(call, src, reduce);
    ns_ints members = call.ints(index, "index");
    check_length(members, only.src.rows, "src");
    call.run(&ns_backend::aggregate, only.src, members, count_or_infer(num_groups, "num_groups"),
             only.reduction, only.out);
    return call.take(only.out);
}

Tensors aggregate_each(at::TensorList values, const Tensor &index,
                       std::vector<std::string> reductions, int64_t num_groups, bool trusted) {
    check_reductions(values, reductions);
    if (values.empty()) return {};
    Call call("src", device_of(values[0], "src"));
    call.trust(trusted);
    ns_ints members = call.ints(index, "index");
    int64_t groups = checked_count(num_groups, "num_groups");
    std::vector<ns_aggregand> all;
    for (size_t i = 0; i < values.size(); i++) {
        all.push_back(read_aggregand(call, values[i], reductions[i]));
        check_length(members, all.back().src.rows, "src");
    }
    if (call.offers(&ns_backend::aggregate_each)) {
        call.run(&ns_backend::aggregate_each, all.data(), static_cast<int>(all.size()), members,
                 groups);
    } else {
        for (const ns_aggregand &one : all) {
            call.run(&ns_backend::aggregate, one.src, members, groups, one.reduction, one.out);
        }
    }
    Tensors results;
    for (const ns_aggregand &one : all) results.push_back(call.take(one.out));
    return results;
}

// Shapes one value for each row so that it broadcasts against `like`.
Tensor along_rows(Tensor values, const Tensor &like) {
    while (values.dim() < like.dim()) values = values.unsqueeze(-1);
    return values;
}

const auto &aggregate_operator() {
    static const auto op =
        find_operator<Tensor(const Tensor &, const Tensor &, c10::string_view, OptionalCount)>(
            "aggregate");
    return op;
}

// The backward pass is made of exact steps and our own operators, so it is as repeatable as they.
struct Aggregate : torch::autograd::Function<Aggregate> {
    // For "min" and "max", `holders` has the row of src that each result came from.
    static Tensor forward(AutogradContext *context, const Tensor & /*src*/, const Tensor &index,
                          const std::string &reduce, const Computed &holders, const Computed &out) {
        context->save_for_backward({index, holders.tensor});
        context->saved_data["reduce"] = reduce;
        context->saved_data["groups"] = out.tensor.sym_size(0);
        return out.tensor;
    }

    static variable_list backward(AutogradContext *context, const variable_list &grads) {
        static const auto gather =
            find_operator<Tensors(at::TensorList, const Tensor &)>("gather_rows");
        const auto &reduce_groups = aggregate_operator();
        variable_list saved = context->get_saved_variables();
        Tensor index = saved[0].to(at::kLong), holders = saved[1], grad = grads[0];
        const std::string &reduce = context->saved_data["reduce"].toStringRef();
        c10::SymInt groups = context->saved_data["groups"].toSymInt();
        if (holders.defined()) {
            // Empty groups write to a spare row.
            std::vector<c10::SymInt> shape = grad.sym_sizes().vec();
            shape[0] = index.sym_size(0) + 1;
            grad = grad.new_zeros_symint(shape).scatter_(0, holders, grad);
            return {grad.narrow_symint(0, 0, index.sym_size(0)), {}, {}, {}, {}};
        }
        if (reduce == "mean") {
            // While float32 holds every size, a division in float64 would give the same bits.
            bool is_short = index.sym_size(0).maybe_as_int().value_or(INT64_MAX) <= 1 << 24;
            auto floats = index.options().dtype(is_short ? at::kFloat : at::kDouble);
            // Ones add up exactly, so their order cannot change a bit.
            Tensor ones = at::full({1}, 1, floats).expand_as(index);
            Tensor divisors =
                at::zeros_symint({groups}, floats).scatter_add_(0, index, ones).clamp_min_(1);
            grad = grad.div(along_rows(divisors, grad)).to(grad.scalar_type());
        }
        grad = gather.call({grad}, index)[0];
        if (reduce == "first" || reduce == "last") {
            Tensor positions = at::ones_like(index).cumsum(0);
            Tensor picked = reduce_groups.call(positions, index, reduce, groups);
            Tensor is_picked = gather.call({picked}, index)[0].eq(positions);
            grad = at::where(along_rows(is_picked, grad), grad, 0);
        }
        return {grad, {}, {}, {}, {}};
    }
};

Tensor aggregate_with_gradient(const Tensor &src, const Tensor &index, c10::string_view reduce,
                               OptionalCount num_groups) {
    static const auto find_holders =
        find_operator<Tensor(const Tensor &, const Tensor &, const Tensor &)>("_first_holders");
    Tensor out =
        call_below_autograd(aggregate_operator(), src, index, reduce, std::move(num_groups));
    if (!needs_gradient(src)) return out;
    Tensor holders;
    if (reduce == "min" || reduce == "max")
        holders = call_below_autograd(find_holders, src, index, out);
    return attach_gradient<Aggregate>(src, index, std::string(reduce), Computed{holders},
                                      Computed{out});
}

// If a gradient is needed, the values go through `aggregate` one by one.
Tensors aggregate_each_with_gradient(at::TensorList values, const Tensor &index,
                                     std::vector<std::string> reductions, c10::SymInt num_groups,
                                     bool trusted) {
    static const auto op = find_operator<decltype(aggregate_each_with_gradient)>("_aggregate_each");
    if (std::none_of(values.begin(), values.end(), needs_gradient)) {
        return call_below_autograd(op, values, index, std::move(reductions), std::move(num_groups),
                                   trusted);
    }
    check_reductions(values, reductions);
    Tensors results;
    for (size_t i = 0; i < values.size(); i++) {
        results.push_back(aggregate_with_gradient(values[i], index, reductions[i], num_groups));
    }
    return results;
}

// Reads labels, which may be booleans and may have the shape [n, 1].
ns_ints label_column(Call &call, Tensor labels, const char *name) {
    check_dense(labels, name);
    if (labels.dim() == 2 && labels.size(1) == 1) labels = labels.select(1, 0);
    return call.ints(labels.scalar_type() == at::kBool ? labels.to(at::kLong) : labels, name);
}

TensorPair sort_codes(const Tensor &codes) {
    Call call("codes", device_of(codes, "codes"));
    TORCH_CHECK_VALUE(codes.dim() == 1 || codes.dim() == 2,
                      "codes must be 1-D or 2-D, but has the shape ", codes.sizes());
    Tensor rows = as_int64(codes.dim() == 1 ? codes.unsqueeze(0) : codes, "codes");
    at::DimVector shape(codes.sizes());
    shape.back() = kRows;
    ns_result *order = call.result(shape), *inverse = call.result(shape);
    call.run(&ns_backend::sort_codes, call.matrix(rows, "codes"), order, inverse);
    return {call.take(order), call.take(inverse)};
}

Tensor histogram(const Tensor &labels, const Tensor &index, int64_t num_bins,
                 std::optional<int64_t> num_groups, c10::string_view out_of_range) {
    Call call("labels", device_of(labels, "labels"));
    ns_ints values = label_column(call, labels, "labels"), members = call.ints(index, "index");
    check_length(members, values.count, "labels");
    TORCH_CHECK_VALUE(num_bins > 0, "num_bins must be positive, but is ", num_bins);
    ns_result *counts = call.result({kRows, checked_count(num_bins, "num_bins")});
    call.run(
        &ns_backend::histogram, values, members, count_or_infer(num_groups, "num_groups"), num_bins,
        choose<ns_stray_labels>(out_of_range, "out_of_range", {"error", "ignore", "last"}), counts);
    return call.take(counts);
}

std::tuple<Tensor, Tensor, Tensor, Tensor> instance_overlaps(const Tensor &index, const Tensor &obj,
                                                             const Tensor &count, const Tensor &y,
                                                             std::optional<int64_t> num_groups) {
    Call call("index", device_of(index, "index"));
    ns_ints members = call.ints(index, "index"), objects = label_column(call, obj, "obj");
    ns_ints counts = call.ints(count, "count"), labels = label_column(call, y, "y");
    for (ns_ints values : {objects, counts, labels}) check_length(values, members.count, "index");
    ns_overlaps out{call.result(), call.result(), call.result(), call.result()};
    call.run(&ns_backend::instance_overlaps, members, objects, counts, labels,
             count_or_infer(num_groups, "num_groups"), out);
    return {call.take(out.pointers), call.take(out.obj), call.take(out.count), call.take(out.y)};
}

Tensor first_holders(const Tensor &src, const Tensor &index, const Tensor &extremes) {
    Call call("src", device_of(src, "src"));
    ns_matrix values = call.matrix(src, "src"), results = call.matrix(extremes, "extremes");
    ns_ints groups = call.ints(index, "index");
    check_length(groups, values.rows, "src");
    TORCH_CHECK_VALUE(results.type == values.type && results.columns == values.columns,
                      "extremes must have the type and the columns of src");
    ns_result *rows = call.result_like(extremes, at::kLong);
    call.run(&ns_backend::first_holders, values, groups, results, rows);
    return call.take(rows);
}

Tensor unit_rows(const Tensor &src, const Tensor &fallback) {
    Call call("src", device_of(src, "src"), Capture::kAllowed);
    ns_matrix rows = call.matrix(src, "src"), others = call.matrix(fallback, "fallback");
    TORCH_CHECK_TYPE(src.is_floating_point() && others.type == rows.type,
                     "src and fallback must hold floats of one type, not ",
                     type_name(src.scalar_type()), " and ", type_name(fallback.scalar_type()));
    TORCH_CHECK_VALUE(src.sizes() == fallback.sizes(), "fallback has the shape ", fallback.sizes(),
                      ", but src has ", src.sizes());
    ns_result *out = call.result_like(src, src.scalar_type());
    call.run(&ns_backend::unit_rows, rows, others, out);
    return call.take(out);
}

} // namespace

TORCH_LIBRARY_FRAGMENT(nagsample, library) {
    define(library, "sort_codes(Tensor codes) -> (Tensor, Tensor)", &sort_codes);
    define(library, "consecutive_cluster(Tensor src) -> (Tensor, Tensor)", &consecutive_cluster);
    define(library, "group_by(Tensor index, SymInt? num_groups=None) -> (Tensor, Tensor)",
           &group_by);
    define(library,
           "aggregate(Tensor src, Tensor index, str reduce='mean', SymInt? num_groups=None) "
           "-> Tensor",
           &aggregate);
    define_gradient(library, "aggregate", &aggregate_with_gradient);
    define(library,
           "histogram(Tensor labels, Tensor index, SymInt num_bins, SymInt? num_groups=None, "
           "str out_of_range='error') -> Tensor",
           &histogram);
    define(library,
           "instance_overlaps(Tensor index, Tensor obj, Tensor count, Tensor y, "
           "SymInt? num_groups=None) -> (Tensor, Tensor, Tensor, Tensor)",
           &instance_overlaps);
    define(library, "_consecutive_below(Tensor src, SymInt limit) -> (Tensor, Tensor)",
           &consecutive_below);
    define(library, "_group_by(Tensor index, SymInt? num_groups, bool trusted) -> (Tensor, Tensor)",
           &list_groups);
    define(library,
           "_aggregate_each(Tensor[] values, Tensor index, str[] reductions, SymInt num_groups, "
           "bool trusted) -> Tensor[]",
           &aggregate_each);
    define_gradient(library, "_aggregate_each", &aggregate_each_with_gradient);
    define(library, "_first_holders(Tensor src, Tensor index, Tensor extremes) -> Tensor",
           &first_holders);
    define_capturable(library, "_unit_rows(Tensor src, Tensor fallback) -> Tensor", &unit_rows);
    refuse_gradient(library, "_unit_rows");
}

} // namespace nagsample
