// Device, for a GPU.
#include <cub/device/device_radix_sort.cuh>
#include <thrust/scan.h>

#include "cuda/primitives/device.cuh"

namespace NS_NAMESPACE {
namespace {

void check(ns_context *context, cudaError_t error) {
    if (error == cudaSuccess) return;
    require(NS_FAIL(context, NS_DEVICE_FAULT, "CUDA error: %s", cudaGetErrorString(error)));
}

cudaStream_t stream_of(const ns_context *context) {
    return static_cast<cudaStream_t>(context->stream);
}

// Thrust's own temporaries would come from cudaMalloc, which waits for the device.
struct ScratchAllocator {
    using value_type = char;
    Device &device;

    char *allocate(std::ptrdiff_t bytes) { return device.scratch<char>(bytes).data; }
    void deallocate(char *data, size_t) { device.release(Span<char>{data, 0}); }
};

} // namespace

// The runtime is linked statically, so it is told of the device that torch's own has chosen.
Device::Device(ns_context *given) : context(given) {
    check(context, cudaSetDevice(context->device));
}

Device::~Device() = default;

void Device::finish() { check(context, cudaGetLastError()); }

const void *Device::adopt(const void *data, size_t) { return data; }

void *Device::allocate(int64_t count, size_t item_bytes) {
    void *data = context->scratch(context, count, item_bytes);
    if (!data) throw Failure{NS_NO_MEMORY};
    return data;
}

// PyTorch reuses the block only for later work on the same stream, so queued work keeps it.
void Device::deallocate(const void *data) { context->release(context, const_cast<void *>(data)); }

void *Device::make_result(ns_result *made, int64_t rows, size_t) {
    void *data = context->result(context, made, rows);
    if (!data) throw Failure{NS_NO_MEMORY};
    return data;
}

// Pageable memory has been staged by the time this returns, so the caller may free it.
void Device::copy_to_device(void *to, const void *from, size_t bytes) {
    if (bytes == 0) return;
    check(context, cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream_of(context)));
}

void Device::copy_to_host(void *to, const void *from, size_t bytes) {
    if (bytes == 0) return;
    check(context, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_of(context)));
    check(context, cudaStreamSynchronize(stream_of(context)));
}

void Device::zero(void *data, size_t bytes) {
    if (bytes > 0) check(context, cudaMemsetAsync(data, 0, bytes, stream_of(context)));
}

void Device::prefix_sum(Span<int64_t> values) {
    if (values.size == 0) return;
    ScratchAllocator allocator{*this};
    uint64_t *first = values.as<uint64_t>().data;
    thrust::exclusive_scan(thrust::cuda::par_nosync(allocator).on(stream_of(context)), first,
                           first + values.size, first, uint64_t{0});
}

void Device::sort(Span<uint64_t> &keys, Span<int64_t> &values, int low_bit, int high_bit) {
    if (keys.size < 2 || low_bit >= high_bit) return;
    cub::DoubleBuffer<uint64_t> key_buffers(keys.data, scratch<uint64_t>(keys.size).data);
    cub::DoubleBuffer<int64_t> value_buffers(values.data, scratch<int64_t>(values.size).data);
    size_t bytes = 0;
    auto run = [&](void *room) {
        using Sort = cub::DeviceRadixSort;
        cudaStream_t stream = stream_of(context);
        check(context, values.exists() ? Sort::SortPairs(room, bytes, key_buffers, value_buffers,
                                                         keys.size, low_bit, high_bit, stream)
                                       : Sort::SortKeys(room, bytes, key_buffers, keys.size,
                                                        low_bit, high_bit, stream));
    };
    run(nullptr);
    Span<char> room = scratch<char>(static_cast<int64_t>(bytes) + 1);
    run(room.data);
    release(room);
    keys.data = key_buffers.Current();
    deallocate(key_buffers.Alternate());
    values.data = value_buffers.Current();
    deallocate(value_buffers.Alternate());
}

} // namespace NS_NAMESPACE
