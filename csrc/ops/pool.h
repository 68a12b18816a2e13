// CPU tensors and scratch memory. Large ones come from the pool of blocks.
#pragma once

#include <ATen/core/Tensor.h>

namespace nagsample {

at::Tensor empty_on_cpu(at::IntArrayRef shape, at::ScalarType type);
c10::DataPtr scratch_on_cpu(size_t bytes);

} // namespace nagsample
