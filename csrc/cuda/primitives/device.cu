// Device's memory, copies and launches, for a GPU.
#include "cuda/primitives/device.cuh"

namespace NS_NAMESPACE {
namespace {

// Arrays of zeros up to the first size come from an arena, which has the second size to spare.
constexpr int64_t kLargestInArena = 1 << 20, kArenaSpare = 1 << 16, kArenaAlignment = 32;

cudaStream_t stream_of(const ns_context *context) {
    return static_cast<cudaStream_t>(context->stream);
}

} // namespace

// A kernel that faults breaks the context for all later calls, and nothing tells whose it was.
void Device::check(cudaError_t error) const {
    if (error == cudaSuccess) return;
    (void)cudaGetLastError(); // Ours, now, and not to be blamed on the next caller.
    const char *origin =
        has_launched_
            ? "It may come from earlier work on the device; set CUDA_LAUNCH_BLOCKING=1 to "
              "find the kernel"
            : "No kernel of this torch_nagsample call had started";
    require(
        NS_FAIL(context, NS_DEVICE_FAULT, "CUDA error: %s. %s", cudaGetErrorString(error), origin));
}

// The runtime may not be torch's own, so it is told of the device that torch has chosen.
Device::Device(ns_context *given) : context(given) {
    // Thrust would take another library's pending error for that of its own launch.
    if (cudaError_t left = cudaGetLastError(); left != cudaSuccess) {
        require(
            NS_FAIL(context, NS_DEVICE_FAULT,
                    "an earlier CUDA call, before this one of torch_nagsample, left an error: %s",
                    cudaGetErrorString(left)));
    }
    check(cudaSetDevice(context->device));
}

Device::~Device() = default;

void Device::finish() {}

const void *Device::adopt(const void *data, size_t) { return data; }

void *Device::allocate(int64_t count, size_t item_bytes) {
    void *data = context->scratch(context, count, item_bytes);
    if (!data) throw Failure{NS_NO_MEMORY};
    return data;
}

void *Device::allocate_zeros(int64_t count, size_t item_bytes) {
    auto item = static_cast<int64_t>(item_bytes);
    if (count > kLargestInArena / item) {
        void *data = allocate(count, item_bytes);
        zero(data, static_cast<size_t>(count) * item_bytes);
        return data;
    }
    int64_t size = ns_ceil_div(ns_max(count * item, 1), kArenaAlignment) * kArenaAlignment;
    if (size > unused_.size) {
        unused_ = arenas_.emplace_back(scratch<char>(size + kArenaSpare));
        clear(unused_);
    }
    char *data = unused_.data;
    unused_ = unused_.sub(size, unused_.size - size);
    return data;
}

// PyTorch reuses the block only for later work on the same stream, so queued work keeps it.
void Device::deallocate(const void *data) {
    for (Span<char> arena : arenas_) {
        auto offset = reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(arena.data);
        if (offset < static_cast<uintptr_t>(arena.size)) return;
    }
    if (data) context->release(context, const_cast<void *>(data));
}

void *Device::make_result(ns_result *made, int64_t rows, size_t) {
    void *data = context->result(context, made, rows);
    if (!data) throw Failure{NS_NO_MEMORY};
    return data;
}

// Pageable memory has been staged by the time this returns, so the caller may free it.
void Device::copy_to_device(void *to, const void *from, size_t bytes) {
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream_of(context)));
}

void Device::copy_to_host(void *to, const void *from, size_t bytes) {
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_of(context)));
    check(cudaStreamSynchronize(stream_of(context)));
}

void Device::zero(void *data, size_t bytes) {
    if (bytes > 0) check(cudaMemsetAsync(data, 0, bytes, stream_of(context)));
}

void Device::queue(const void *kernel, int64_t blocks, void **arguments) {
    if (blocks > INT32_MAX) {
        require(
            NS_FAIL(context, NS_DEVICE_FAULT, "%" PRId64 " blocks do not fit a launch", blocks));
    }
    check(cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(blocks)), dim3(gpu::kThreads),
                           arguments, 0, stream_of(context)));
    has_launched_ = true;
}

} // namespace NS_NAMESPACE
