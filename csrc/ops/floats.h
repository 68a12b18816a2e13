// The float types of operators that compute in float32 or float64, as the layers of a network do.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "ops/checks.h"

namespace nagsample {

inline void check_floats(const at::Tensor &tensor, const char *name) {
    check_dense(tensor, name);
    at::ScalarType type = tensor.scalar_type();
    TORCH_CHECK_TYPE(type == at::kFloat || type == at::kDouble || type == at::kHalf ||
                         type == at::kBFloat16,
                     name, " must hold floats, not ", type_name(type));
}

// The type that an operator computes in, from its leading argument.
inline at::ScalarType working_type(const at::Tensor &lead, const char *name) {
    check_floats(lead, name);
    return lead.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
}

// Any float argument, in the working type.
inline at::Tensor as_working(const at::Tensor &tensor, at::ScalarType type, const char *name) {
    check_floats(tensor, name);
    return tensor.scalar_type() == type ? tensor : tensor.to(type);
}

inline at::Tensor widened(const at::Tensor &tensor) {
    bool is_half = tensor.defined() &&
                   (tensor.scalar_type() == at::kHalf || tensor.scalar_type() == at::kBFloat16);
    return is_half ? tensor.to(at::kFloat) : tensor;
}

inline void call_widened(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    c10::impl::ExcludeDispatchKeyGuard without_autocast(c10::autocast_dispatch_keyset);
    for (size_t i = stack->size() - op.schema().arguments().size(); i < stack->size(); i++) {
        c10::IValue &argument = (*stack)[i];
        if (argument.isTensor()) {
            argument = widened(argument.toTensor());
        } else if (argument.isTensorList()) {
            std::vector<at::Tensor> tensors = argument.toTensorVector();
            for (at::Tensor &tensor : tensors) tensor = widened(tensor);
            argument = tensors;
        }
    }
    op.callBoxed(stack);
}

// Under autocast, the operator gets float32 in place of half types, and so returns float32.
inline void autocast_to_float32(torch::Library &library, const char *name) {
    for (auto key : {c10::DispatchKey::AutocastCPU, c10::DispatchKey::AutocastCUDA}) {
        library.impl(
            name, torch::dispatch(key, torch::CppFunction::makeFromBoxedFunction<&call_widened>()));
    }
}

} // namespace nagsample
