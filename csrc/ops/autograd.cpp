// Gradients, in C++ so that TorchScript and LibTorch programs have them too. Each is made of the
// library's own operators, and so is as repeatable as they are.
#include <ATen/ops/ones_like.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/where.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include <algorithm>

#include "ops/checks.h"
#include "ops/dispatch.h"

namespace nagsample {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// A forward-mode tangent counts too: a Function refuses it, where a plain call would drop it.
bool carries_gradient(const Tensor &tensor) {
    return tensor.defined() && ((at::GradMode::is_enabled() && tensor.requires_grad()) ||
                                tensor._fw_grad(/*level=*/0).defined());
}

// A value for each row, shaped to multiply or mask the rows of `like`.
Tensor along_rows(Tensor values, const Tensor &like) {
    while (values.dim() < like.dim()) values = values.unsqueeze(-1);
    return values;
}

// Rows that one call gathered for many tensors. Wrapped, so that autograd sees no input in them.
struct Gathered {
    Tensor rows;
};

struct GatherRows : torch::autograd::Function<GatherRows> {
    static Tensor forward(AutogradContext *context, const Tensor &tensor, const Tensor &idx,
                          const Gathered &gathered) {
        context->save_for_backward({idx});
        context->saved_data["rows"] = tensor.sym_size(0);
        return gathered.rows;
    }

    static variable_list backward(AutogradContext *context, const variable_list &grads) {
        Tensor idx = context->get_saved_variables()[0], grad = grads[0];
        c10::SymInt rows = context->saved_data["rows"].toSymInt();
        if (!grad.is_complex()) return {dispatch_aggregate(grad, idx, "sum", rows), {}, {}};
        Tensor parts = dispatch_aggregate(at::view_as_real(grad.resolve_conj()), idx, "sum", rows);
        return {at::view_as_complex(parts), {}, {}};
    }
};

struct Aggregate : torch::autograd::Function<Aggregate> {
    static Tensor forward(AutogradContext *context, const Tensor &src, const Tensor &index,
                          const std::string &reduce, const OptionalCount &num_groups) {
        at::AutoDispatchBelowADInplaceOrView below;
        context->saved_data["reduce"] = reduce;
        Tensor out = dispatch_aggregate(src, index, reduce, num_groups);
        context->save_for_backward({index, reduce == "min" || reduce == "max"
                                               ? dispatch_first_holders(src, index, out)
                                               : Tensor()});
        context->saved_data["groups"] = out.sym_size(0);
        return out;
    }

    static variable_list backward(AutogradContext *context, const variable_list &grads) {
        Tensor index = context->get_saved_variables()[0].to(at::kLong), grad = grads[0];
        const std::string &reduce = context->saved_data["reduce"].toStringRef();
        c10::SymInt groups = context->saved_data["groups"].toSymInt();
        if (Tensor holders = context->get_saved_variables()[1]; holders.defined()) {
            // Empty groups write to a spare row.
            std::vector<c10::SymInt> shape = grad.sym_sizes().vec();
            shape[0] = index.sym_size(0) + 1;
            grad = grad.new_zeros_symint(shape).scatter_(0, holders, grad);
            return {grad.narrow_symint(0, 0, index.sym_size(0)), Tensor(), Tensor(), Tensor()};
        }
        if (reduce == "mean") {
            Tensor sizes = dispatch_aggregate(at::ones_like(index), index, "sum", groups);
            Tensor divisors = along_rows(sizes.clamp_min(1), grad);
            grad = grad.to(at::kDouble).div(divisors).to(grad.scalar_type());
        }
        grad = dispatch_gather({grad}, index)[0];
        if (reduce == "first" || reduce == "last") {
            Tensor positions = at::ones_like(index).cumsum(0);
            Tensor picked = dispatch_aggregate(positions, index, reduce, groups);
            Tensor is_picked = dispatch_gather({picked}, index)[0].eq(positions);
            grad = at::where(along_rows(is_picked, grad), grad, 0);
        }
        return {grad, Tensor(), Tensor(), Tensor()};
    }
};

std::vector<Tensor> gather_rows_with_gradient(at::TensorList tensors, const Tensor &idx) {
    std::vector<Tensor> gathered;
    {
        at::AutoDispatchBelowADInplaceOrView below;
        gathered = dispatch_gather(tensors, idx);
    }
    for (size_t i = 0; i < tensors.size(); i++) {
        if (!carries_gradient(tensors[i])) continue;
        gathered[i] = GatherRows::apply(tensors[i], idx, Gathered{gathered[i]});
    }
    return gathered;
}

Tensor aggregate_with_gradient(const Tensor &src, const Tensor &index, c10::string_view reduce,
                               OptionalCount num_groups) {
    if (!carries_gradient(src)) {
        at::AutoDispatchBelowADInplaceOrView below;
        return dispatch_aggregate(src, index, reduce, std::move(num_groups));
    }
    return Aggregate::apply(src, index, std::string(reduce), num_groups);
}

// Where there is a gradient, the private operators give way to the public ones.
std::vector<Tensor> private_gather_with_gradient(at::TensorList tensors, const Tensor &idx,
                                                 bool trusted) {
    if (std::any_of(tensors.begin(), tensors.end(), carries_gradient)) {
        return gather_rows_with_gradient(tensors, idx);
    }
    at::AutoDispatchBelowADInplaceOrView below;
    return dispatch_private_gather(tensors, idx, trusted);
}

std::vector<Tensor> aggregate_each_with_gradient(at::TensorList values, const Tensor &index,
                                                 std::vector<std::string> reductions,
                                                 c10::SymInt num_groups, bool trusted) {
    if (std::none_of(values.begin(), values.end(), carries_gradient)) {
        at::AutoDispatchBelowADInplaceOrView below;
        return dispatch_aggregate_each(values, index, std::move(reductions), std::move(num_groups),
                                       trusted);
    }
    check_reductions(values, reductions);
    std::vector<Tensor> results;
    for (size_t i = 0; i < values.size(); i++) {
        results.push_back(aggregate_with_gradient(values[i], index, reductions[i], num_groups));
    }
    return results;
}

} // namespace

TORCH_LIBRARY_IMPL(nagsample, Autograd, library) {
    library.impl("gather_rows", &gather_rows_with_gradient);
    library.impl("aggregate", &aggregate_with_gradient);
    library.impl("_gather_rows", &private_gather_with_gradient);
    library.impl("_aggregate_each", &aggregate_each_with_gradient);
    for (auto name :
         {"_unit_rows", "_move_vectors", "_edge_features", "_stretch_colors", "nearest_neighbors",
          "_describe_shapes", "_log_or_power", "_subedge_offsets"}) {
        library.impl(name, torch::autograd::autogradNotImplementedFallback());
    }
}

} // namespace nagsample
