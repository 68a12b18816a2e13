// Registering operators with PyTorch, calling them, and giving them gradients. Each family's file
// ends with a TORCH_LIBRARY_FRAGMENT that registers its own.
#pragma once

#include <ATen/FuncTorchTLS.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include <vector>

namespace nagsample {

// ---- Defining an operator ----

template <typename Tag, typename = void> constexpr bool kHasUnsafeTag = false;
template <typename Tag>
constexpr bool kHasUnsafeTag<Tag, std::void_t<decltype(Tag::cudagraph_unsafe)>> = true;

// The tags of an operator that torch.compile must keep out of CUDA graphs. Older versions of torch
// have no tag for that.
template <at::Tag... kOthers, typename Tag = at::Tag> const std::vector<Tag> &uncapturable_tags() {
    static const std::vector<Tag> tags = [] {
        std::vector<Tag> all{Tag::pt2_compliant_tag, kOthers...};
        if constexpr (kHasUnsafeTag<Tag>) all.push_back(Tag::cudagraph_unsafe);
        return all;
    }();
    return tags;
}

// One function serves every device: Call picks the back end.
template <typename Function>
void implement(torch::Library &library, const std::string &name, Function function) {
    for (auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA,
                     c10::DispatchKey::CompositeExplicitAutograd}) {
        library.impl(name.c_str(), torch::dispatch(key, function));
    }
}

// For most operators.
template <typename Function>
void define(torch::Library &library, const char *schema, Function function) {
    library.def(schema, uncapturable_tags());
    implement(library, torch::schema(schema).name(), function);
}

// For an operator whose Call has Capture::kAllowed, and which draws no seed.
template <typename Function>
void define_capturable(torch::Library &library, const char *schema, Function function) {
    library.def(schema, {at::Tag::pt2_compliant_tag});
    implement(library, torch::schema(schema).name(), function);
}

// For an operator that takes a seed. Without both of these marks, TorchScript would merge two equal
// calls into one draw.
template <typename Function>
void define_random(torch::Library &library, const char *schema, Function function) {
    library.def(torch::schema(schema, c10::AliasAnalysisKind::CONSERVATIVE),
                uncapturable_tags<at::Tag::nondeterministic_seeded>());
    implement(library, torch::schema(schema).name(), function);
}

// ---- Calling an operator ----

using OptionalCount = std::optional<c10::SymInt>;

// Finds one of our operators, for calls that autograd and tracing must see. Keep the result in a
// static variable, and run it with .call(). A wrong Signature is an error here.
template <typename Signature> auto find_operator(const char *name) {
    std::string qualified = std::string("nagsample::") + name;
    return c10::Dispatcher::singleton().findSchemaOrThrow(qualified.c_str(), "").typed<Signature>();
}

// ---- Gradients. They are in C++ so that TorchScript and LibTorch programs have them too. ----

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

template <typename Function>
void define_gradient(torch::Library &library, const char *name, Function function) {
    library.impl(name, torch::dispatch(c10::DispatchKey::Autograd, std::move(function)));
}

// For an operator with a float result but no gradient. Its backward pass raises an error.
inline void refuse_gradient(torch::Library &library, const char *name) {
    define_gradient(library, name, torch::autograd::autogradNotImplementedFallback());
}

// Calls an operator from its own gradient function, without coming back there.
template <typename Operator, typename... Arguments>
auto call_below_autograd(const Operator &op, Arguments &&...arguments) {
    at::AutoDispatchBelowADInplaceOrView below;
    return op.call(std::forward<Arguments>(arguments)...);
}

// A forward-mode tangent counts too, so that it is refused and not silently dropped.
inline bool needs_gradient(const at::Tensor &tensor) {
    return tensor.defined() && ((at::GradMode::is_enabled() && tensor.requires_grad()) ||
                                tensor._fw_grad(/*level=*/0).defined());
}

// A result that has already been computed. The wrapper keeps autograd from taking it for an input.
struct Computed {
    at::Tensor tensor;
};

// Runs Function::apply, for a Function whose forward only saves values and returns a Computed.
//
// torch.func refuses C++ Functions, as it cannot follow the operators that their forward calls.
// These call none, and add one node to the graph just as a built-in operator does, so torch.func's
// state is set aside while they run.
template <typename Function, typename... Arguments>
at::Tensor attach_gradient(Arguments &&...arguments) {
    struct SetAside {
        std::unique_ptr<at::functorch::FuncTorchTLSBase> state =
            std::move(at::functorch::functorchTLSAccessor());
        ~SetAside() { at::functorch::functorchTLSAccessor() = std::move(state); }
    } set_aside;
    return Function::apply(std::forward<Arguments>(arguments)...);
}

} // namespace nagsample
