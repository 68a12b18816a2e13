// zeros, to and cat, with large CPU results in the pool. Faulting in fresh pages would cost more
// than filling them.
#include <ATen/ops/cat.h>

#include "ops/checks.h"
#include "ops/library.h"
#include "ops/pool.h"

namespace nagsample {
namespace {

at::Tensor pooled_zeros(const at::Tensor &like, at::IntArrayRef shape) {
    if (!like.is_cpu()) return like.new_zeros(shape);
    for (int64_t size : shape) checked_count(size, "a size");
    return empty_on_cpu(shape, like.scalar_type()).zero_();
}

at::Tensor pooled_cast(const at::Tensor &tensor, at::ScalarType type) {
    check_dense(tensor, "tensor");
    if (!tensor.is_cpu()) return tensor.new_empty(tensor.sizes(), type).copy_(tensor);
    return empty_on_cpu(tensor.sizes(), type).copy_(tensor);
}

at::Tensor pooled_cat(at::TensorList parts) {
    TORCH_CHECK_VALUE(!parts.empty(), "there are no parts");
    check_has_rows(parts[0], "a part");
    if (!parts[0].is_cpu()) return at::cat(parts);
    at::DimVector shape(parts[0].sizes());
    for (const at::Tensor &part : parts.slice(1)) {
        check_has_rows(part, "a part");
        TORCH_CHECK_TYPE(part.scalar_type() == parts[0].scalar_type(), "the parts differ in type");
        shape[0] += part.size(0);
    }
    at::Tensor joined = empty_on_cpu(shape, parts[0].scalar_type());
    return at::cat_out(joined, parts);
}

} // namespace

TORCH_LIBRARY_FRAGMENT(nagsample, library) {
    define_capturable(library, "_pooled_zeros(Tensor like, int[] shape) -> Tensor", &pooled_zeros);
    define_capturable(library, "_pooled_cast(Tensor tensor, ScalarType dtype) -> Tensor",
                      &pooled_cast);
    define_capturable(library, "_pooled_cat(Tensor[] parts) -> Tensor", &pooled_cat);
}

} // namespace nagsample
