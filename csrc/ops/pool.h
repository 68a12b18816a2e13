// Large CPU tensors, on huge pages that are used again.
//
// Page faults are half the cost of a large result, and several times that on a virtual machine that
// hands free pages back to its host. The system may take the idle pages whenever it needs them.
#pragma once

#include <ATen/core/Tensor.h>

#include "nagsample.h"

namespace nagsample {

at::Tensor empty_on_cpu(at::IntArrayRef shape, at::ScalarType type);
c10::DataPtr scratch_on_cpu(size_t bytes);

} // namespace nagsample

// For the tests and benchmarks. Gives how many bytes were idle.
extern "C" NS_EXPORT size_t nagsample_empty_pool();
