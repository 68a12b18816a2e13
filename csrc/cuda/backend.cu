// The back end as the C interface has it.
#include <exception>

#include "cuda/kernels.cuh"

namespace NS_NAMESPACE {
namespace {

template <auto kernel, typename... Arguments>
ns_status enter(ns_context *context, Arguments... arguments) {
    try {
        Device device(context);
        kernel(device, arguments...);
        device.finish();
        return NS_OK;
    } catch (const Failure &failure) {
        return failure.status;
    } catch (const std::exception &error) {
        return NS_FAIL(context, NS_DEVICE_FAULT, "%s", error.what());
    }
}

} // namespace

extern "C" NS_EXPORT const ns_backend *NS_BACKEND() {
#define NS_ENTRY(name) enter<name>,
    static const ns_backend backend = {NS_KERNELS(NS_ENTRY) NS_FUSED_KERNELS(NS_ENTRY)};
    return &backend;
}

} // namespace NS_NAMESPACE
