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

std::vector<Tensor> aggregate_each(at::TensorList values, const Tensor &index,
                                   std::vector<std::string> reductions, int64_t num_groups,
                                   bool trusted) {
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
    std::vector<Tensor> results;
    for (const ns_aggregand &one : all) results.push_back(call.take(one.out));
    return results;
}

// Labels may be booleans, and may stand in one column.
ns_ints label_column(Call &call, Tensor labels, const char *name) {
    check_dense(labels, name);
    if (labels.dim() == 2 && labels.size(1) == 1) labels = labels.select(1, 0);
    return call.ints(labels.scalar_type() == at::kBool ? labels.to(at::kLong) : labels, name);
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

void define_group_operators(torch::Library &library) {
    define(library, "consecutive_cluster(Tensor src) -> (Tensor, Tensor)", &consecutive_cluster);
    define(library, "group_by(Tensor index, SymInt? num_groups=None) -> (Tensor, Tensor)",
           &group_by);
    define(library,
           "aggregate(Tensor src, Tensor index, str reduce='mean', SymInt? num_groups=None) "
           "-> Tensor",
           &aggregate);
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
    define(library, "_first_holders(Tensor src, Tensor index, Tensor extremes) -> Tensor",
           &first_holders);
    define_capturable(library, "_unit_rows(Tensor src, Tensor fallback) -> Tensor", &unit_rows);
}

} // namespace nagsample
