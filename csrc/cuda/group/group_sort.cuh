// Reductions that count equal values within each group.
#pragma once

#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {

void vote(Device &device, Matrix src, Index index, Numbers<char> out);

} // namespace NS_NAMESPACE
