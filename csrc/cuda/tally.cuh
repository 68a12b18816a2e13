// Reductions that count equal values within each group.
#pragma once

#include "cuda/group.cuh"

namespace NS_NAMESPACE {

void vote(Device &device, Matrix src, Index index, Numbers<char> out);

} // namespace NS_NAMESPACE
