// Numbering the grid cells that points fall in, row by row or along space-filling curves.
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>

#include <cmath>

#include "ops/call.h"
#include "ops/checks.h"
#include "ops/library.h"
#include "ops/pool.h"

namespace nagsample {
namespace {

// Rounds a value to the float type of pos, in which the division is done.
double rounded_like(const Tensor &pos, double value) {
    return pos.scalar_type() == at::kFloat ? static_cast<float>(value) : value;
}

std::vector<double> cell_sizes(const Tensor &size, const Tensor &pos) {
    Tensor given = per_axis(size, "size", pos, false);
    std::vector<double> sizes(row_length(pos));
    for (size_t axis = 0; axis < sizes.size(); axis++) {
        sizes[axis] = rounded_like(pos, given.const_data_ptr<double>()[axis % given.numel()]);
        TORCH_CHECK_VALUE(sizes[axis] > 0, "size must be positive in ",
                          pos.scalar_type() == at::kFloat ? "float32" : "float64", ", but is ",
                          sizes[axis]);
    }
    return sizes;
}

std::vector<ns_number> grid_corner(const OptionalTensor &corner, const char *name,
                                   const Tensor &pos) {
    if (!corner) return {};
    Tensor given = per_axis(*corner, name, pos, holds_integers(pos));
    std::vector<ns_number> numbers;
    for (int64_t axis = 0; axis < row_length(pos); axis++) {
        numbers.push_back(static_cast<const ns_number *>(given.data_ptr())[axis % given.numel()]);
        if (holds_integers(pos)) continue;
        numbers.back().floating = rounded_like(pos, numbers.back().floating);
        TORCH_CHECK_VALUE(std::isfinite(numbers.back().floating), name, " must be finite, but is ",
                          numbers.back().floating);
    }
    return numbers;
}

bool is_integral(const OptionalTensor &corner) {
    return !corner || !corner->is_floating_point() ||
           corner->equal(corner->to(at::kLong).to(corner->scalar_type()));
}

Tensor voxel_grid(const Tensor &pos, const Tensor &size, const OptionalTensor &batch,
                  const OptionalTensor &start, const OptionalTensor &end) {
    Call call("pos", device_of(pos, "pos"));
    // Integers stay integers, which keeps them exact beyond 2^53.
    bool exact = holds_integers(pos) && pos.dim() > 0 && row_length(pos) > 0 &&
                 is_integral(start) && is_integral(end);
    Tensor points = exact ? as_int64(pos, "pos") : as_coordinates(pos);
    std::vector<double> sizes = cell_sizes(size, points);
    std::vector<ns_number> low = grid_corner(start, "start", points);
    std::vector<ns_number> high = grid_corner(end, "end", points);
    ns_grid grid{sizes.data(), start ? low.data() : nullptr, end ? high.data() : nullptr,
                 size.scalar_type() != at::kDouble};
    ns_ints items = call.ints(batch, "batch");
    check_length(items, points.size(0), "pos");
    ns_result *ids = call.result();
    call.run(&ns_backend::grid_cluster, call.matrix(points, "pos"), grid, items, ids);
    return call.take(ids);
}

Tensor grid_cluster(const Tensor &pos, const Tensor &size, const OptionalTensor &start,
                    const OptionalTensor &end) {
    return voxel_grid(pos, size, std::nullopt, start, end);
}

int significant_bits(at::ScalarType type) {
    if (type == at::kBFloat16) return 8;
    if (type == at::kHalf) return 11;
    return type == at::kFloat ? 24 : 53;
}

TensorPair voxelize(const Tensor &pos, const Tensor &size, const OptionalTensor &batch,
                    c10::string_view rounding) {
    Call call("pos", device_of(pos, "pos"));
    Tensor points = as_coordinates(pos);
    std::vector<double> sizes = cell_sizes(size, points);
    ns_ints items = call.ints(batch, "batch");
    check_length(items, points.size(0), "pos");
    ns_result *inverse = call.result(), *coords = call.result({kRows, row_length(points)});
    call.run(&ns_backend::voxelize, call.matrix(points, "pos"), significant_bits(pos.scalar_type()),
             sizes.data(), items, choose<ns_rounding>(rounding, "rounding", {"nearest", "floor"}),
             inverse, coords);
    return {call.take(inverse), call.take(coords)};
}

// Makes a 1-D tensor of the values. Writing to its memory is fastest, but a GPU or a trace needs
// operators.
template <typename Float>
Tensor tensor_of(at::ArrayRef<double> values, const Tensor &pos, at::Device device) {
    constexpr at::ScalarType type = c10::CppTypeToScalarType<Float>::value;
    if (device.is_cpu() && !at::isTensorSubclassLike(pos)) {
        Tensor made = empty_on_cpu(static_cast<int64_t>(values.size()), type);
        std::copy(values.begin(), values.end(), made.mutable_data_ptr<Float>());
        return made;
    }
    std::vector<Tensor> parts;
    for (double value : values)
        parts.push_back(at::full({1}, value, at::dtype(type).device(device)));
    return at::cat(parts);
}

// voxelize and aggregate in one call, as calls from Python are most of a small cloud's time.
// Returns inverse, coords, the size as float32 on the device of pos, and then the reduced values.
Tensors reduce_voxels(const Tensor &pos, at::ArrayRef<double> size, const OptionalTensor &batch,
                      c10::string_view rounding, at::TensorList values,
                      std::vector<std::string> reductions) {
    static const auto find_voxels = find_operator<decltype(voxelize)>("voxelize");
    static const auto reduce =
        find_operator<Tensors(at::TensorList, const Tensor &, std::vector<std::string>, c10::SymInt,
                              bool)>("_aggregate_each");
    TORCH_CHECK_VALUE(!size.empty(), "size must not be empty");
    check_reductions(values, reductions);
    Tensors results(2);
    {
        at::AutoDispatchBelowADInplaceOrView below;
        std::tie(results[0], results[1]) =
            find_voxels.call(pos, tensor_of<double>(size, pos, at::kCPU), batch, rounding);
        results.push_back(tensor_of<float>(size, pos, pos.device()));
    }
    if (values.empty()) return results;
    // The index needs no check, but a sum of the caller's integers may overflow.
    bool trusted = true;
    for (size_t i = 0; i < values.size(); i++) {
        trusted &= reductions[i] != "sum" || !holds_integers(values[i]);
    }
    c10::SymInt voxels = results[1].sym_size(0);
    for (Tensor &reduced :
         reduce.call(values, results[0], std::move(reductions), voxels, trusted)) {
        results.push_back(std::move(reduced));
    }
    return results;
}

Tensor curve_codes(const Tensor &cells, int64_t depth, std::vector<std::string> orders,
                   const OptionalTensor &batch) {
    Call call("cells", device_of(cells, "cells"));
    TORCH_CHECK_VALUE(cells.dim() == 2 && cells.size(1) == 3,
                      "cells must have the shape [points, 3], not ", cells.sizes());
    TORCH_CHECK_VALUE(depth >= 1 && depth <= NS_MOST_CURVE_DEPTH, "depth must be from 1 to ",
                      int{NS_MOST_CURVE_DEPTH}, ", but is ", depth);
    TORCH_CHECK_VALUE(!orders.empty() && orders.size() <= NS_MOST_CURVES, "there must be 1 to ",
                      int{NS_MOST_CURVES}, " orders, not ", orders.size());
    ns_curves curves{{}, 0, static_cast<int>(depth)};
    for (const std::string &order : orders) {
        curves.kinds[curves.count++] =
            choose<ns_curve>(order, "an order", {"z", "z-trans", "hilbert", "hilbert-trans"});
    }
    ns_ints values = call.ints(cells.flatten(), "cells"), items = call.ints(batch, "batch");
    check_length(items, cells.size(0), "cells");
    ns_result *codes = call.result({curves.count, kRows});
    call.run(&ns_backend::curve_codes, values, items, curves, codes);
    return call.take(codes);
}

} // namespace

TORCH_LIBRARY_FRAGMENT(nagsample, library) {
    define(library,
           "grid_cluster(Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None) -> Tensor",
           &grid_cluster);
    define(library,
           "voxel_grid(Tensor pos, Tensor size, Tensor? batch=None, Tensor? start=None, "
           "Tensor? end=None) -> Tensor",
           &voxel_grid);
    define(library,
           "voxelize(Tensor pos, Tensor size, Tensor? batch=None, str rounding='nearest') "
           "-> (Tensor, Tensor)",
           &voxelize);
    define(library,
           "curve_codes(Tensor cells, int depth, str[] orders, Tensor? batch=None) -> Tensor",
           &curve_codes);
    library.def("_reduce_voxels(Tensor pos, float[] size, Tensor? batch, str rounding, "
                "Tensor[] values, str[] reductions) -> Tensor[]",
                uncapturable_tags());
    library.impl("_reduce_voxels",
                 torch::dispatch(c10::DispatchKey::CompositeImplicitAutograd, &reduce_voxels));
}

} // namespace nagsample
