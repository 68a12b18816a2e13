// The CUDA kernels. Each has its contract in nagsample.h, but takes a Device and throws Failure.
#pragma once

#include "cuda/primitives/device.cuh"

namespace NS_NAMESPACE {

template <typename Contract> struct OnDevice;
template <typename... Arguments> struct OnDevice<ns_status(ns_context *, Arguments...)> {
    using Kernel = void(Device &, Arguments...);
};

#define NS_DECLARE(name) OnDevice<ns_##name##_fn>::Kernel name;
NS_KERNELS(NS_DECLARE)
NS_FUSED_KERNELS(NS_DECLARE)
#undef NS_DECLARE

} // namespace NS_NAMESPACE
