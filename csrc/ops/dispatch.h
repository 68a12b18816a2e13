// The library's own operators through the dispatcher, so that autograd and tracing see the calls.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>

namespace nagsample {

using OptionalCount = std::optional<c10::SymInt>;

template <typename Signature> auto find_operator(const char *name) {
    return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

inline std::tuple<at::Tensor, at::Tensor> dispatch_voxelize(const at::Tensor &pos,
                                                            const at::Tensor &size,
                                                            const std::optional<at::Tensor> &batch,
                                                            c10::string_view rounding) {
    static const auto op = find_operator<decltype(dispatch_voxelize)>("nagsample::voxelize");
    return op.call(pos, size, batch, rounding);
}

inline at::Tensor dispatch_aggregate(const at::Tensor &src, const at::Tensor &index,
                                     c10::string_view reduce, OptionalCount num_groups) {
    static const auto op = find_operator<decltype(dispatch_aggregate)>("nagsample::aggregate");
    return op.call(src, index, reduce, std::move(num_groups));
}

inline at::Tensor dispatch_first_holders(const at::Tensor &src, const at::Tensor &index,
                                         const at::Tensor &extremes) {
    static const auto op =
        find_operator<decltype(dispatch_first_holders)>("nagsample::_first_holders");
    return op.call(src, index, extremes);
}

inline std::vector<at::Tensor> dispatch_aggregate_each(at::TensorList values,
                                                       const at::Tensor &index,
                                                       std::vector<std::string> reductions,
                                                       c10::SymInt num_groups, bool trusted) {
    static const auto op =
        find_operator<decltype(dispatch_aggregate_each)>("nagsample::_aggregate_each");
    return op.call(values, index, std::move(reductions), std::move(num_groups), trusted);
}

inline std::vector<at::Tensor> dispatch_private_gather(at::TensorList tensors,
                                                       const at::Tensor &idx, bool trusted) {
    static const auto op =
        find_operator<decltype(dispatch_private_gather)>("nagsample::_gather_rows");
    return op.call(tensors, idx, trusted);
}

inline std::vector<at::Tensor> dispatch_gather(at::TensorList tensors, const at::Tensor &idx) {
    static const auto op = find_operator<decltype(dispatch_gather)>("nagsample::gather_rows");
    return op.call(tensors, idx);
}

} // namespace nagsample
