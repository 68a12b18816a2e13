// All that differs between a GPU and Thrust's host back end, on which the tests run these sources.
// device.cu implements the class for the GPU, and tests/cuda_on_host for the host.
#pragma once

#include <cuda/atomic>
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include <memory>
#include <type_traits>
#include <vector>

#include "common/errors.h"

#ifdef __CUDACC__
#define NS_NAMESPACE nagsample_cuda
#define NS_BACKEND ns_cuda_backend
#define NS_DEVICE __device__
#define NS_ANYWHERE __host__ __device__
#else
#define NS_NAMESPACE nagsample_cuda_on_host
#define NS_BACKEND ns_cuda_on_host_backend
#define NS_DEVICE
#define NS_ANYWHERE
#endif

namespace NS_NAMESPACE {

// Ends a kernel early. The context has the message.
struct Failure {
    ns_status status;
};

inline void require(ns_status status) {
    if (status != NS_OK) throw Failure{status};
}

#ifdef __CUDACC__
NS_ANYWHERE inline void check_range(int64_t, int64_t, int64_t) {}
#else
[[noreturn]] void fail_range(int64_t first, int64_t count, int64_t size);
inline void check_range(int64_t first, int64_t count, int64_t size) {
    if (first < 0 || count < 0 || first > size - count) fail_range(first, count, size);
}
#endif

// Device memory. Under nvcc, host code that indexes it does not compile.
template <typename T> struct Span {
    T *data = nullptr;
    int64_t size = 0;

    NS_DEVICE T &operator[](int64_t i) const {
        check_range(i, 1, size);
        return data[i];
    }
    NS_ANYWHERE Span sub(int64_t first, int64_t count) const {
        check_range(first, count, size);
        return {data + first, count};
    }
    template <typename U> NS_ANYWHERE Span<U> as() const {
        return {reinterpret_cast<U *>(data), size * int64_t{sizeof(T)} / int64_t{sizeof(U)}};
    }
    NS_ANYWHERE bool exists() const { return data != nullptr; }
    template <typename U, typename = std::enable_if_t<std::is_same_v<U, const T>>>
    NS_ANYWHERE operator Span<U>() const {
        return {data, size};
    }
};

using Ints = Span<const int64_t>;

template <typename T> NS_DEVICE cuda::atomic_ref<T, cuda::thread_scope_device> atomic(T &value) {
    return cuda::atomic_ref<T, cuda::thread_scope_device>(value);
}

constexpr auto kRelaxed = cuda::memory_order_relaxed;

// One kernel call's view of the device. Everything is queued on PyTorch's current stream, with
// memory from its allocator, and only `read` waits.
class Device {
  public:
    explicit Device(ns_context *context);
    ~Device();
    // After a kernel has succeeded.
    void finish();

    ns_context *const context;

    template <typename T> Span<const T> input(const T *data, int64_t count) {
        if (!data) return {};
        return {static_cast<const T *>(adopt(data, bytes<T>(count))), count};
    }
    Ints input(ns_ints values) { return input(values.data, values.count); }

    template <typename T> Span<T> scratch(int64_t count) {
        return {static_cast<T *>(allocate(count, sizeof(T))), count};
    }
    template <typename T> void release(Span<T> span) { deallocate(span.data); }

    template <typename T> Span<T> result(ns_result *made, int64_t rows, int64_t width = 1) {
        void *data = make_result(made, rows, bytes<T>(width));
        return {static_cast<T *>(data), rows * width};
    }

    template <typename T> Span<const T> upload(const std::vector<T> &values) {
        Span<T> copy = scratch<T>(static_cast<int64_t>(values.size()));
        copy_to_device(copy.data, values.data(), bytes<T>(copy.size));
        return copy;
    }

    template <typename T> std::vector<std::remove_const_t<T>> read(Span<T> span) {
        std::vector<std::remove_const_t<T>> values(static_cast<size_t>(span.size));
        copy_to_host(values.data(), span.data, bytes<T>(span.size));
        return values;
    }

    template <typename T> void clear(Span<T> span) { zero(span.data, bytes<T>(span.size)); }

    // Runs body(0) to body(count - 1), in any order and all at once.
    template <typename Body> void for_each(int64_t count, Body body) {
        if (count <= 0) return;
        thrust::counting_iterator<int64_t> first(0);
#ifdef __CUDACC__
        auto stream = static_cast<cudaStream_t>(context->stream);
        thrust::for_each_n(thrust::cuda::par_nosync.on(stream), first, count, body);
#else
        Launch launch(*this, count);
        thrust::for_each_n(thrust::device, first, count, [&](int64_t) { body(launch.next()); });
#endif
    }

    // Replaces each value by the sum of those before it, modulo 2^64.
    void prefix_sum(Span<int64_t> values);

    // A stable radix sort by the bits [low_bit, high_bit) of the keys. `values` may be absent. Both
    // are scratch, and may be replaced by other scratch.
    void sort(Span<uint64_t> &keys, Span<int64_t> &values, int low_bit, int high_bit);

  private:
    template <typename T> static size_t bytes(int64_t count) {
        return static_cast<size_t>(count) * sizeof(T);
    }
    const void *adopt(const void *data, size_t bytes);
    void *allocate(int64_t count, size_t item_bytes);
    void deallocate(const void *data);
    void *make_result(ns_result *made, int64_t rows, size_t row_bytes);
    void copy_to_device(void *to, const void *from, size_t bytes);
    void copy_to_host(void *to, const void *from, size_t bytes);
    void zero(void *data, size_t bytes);

#ifndef __CUDACC__
    // Opens "device" memory while it lives, and gives the indices of a loop in a scrambled order.
    class Launch {
      public:
        explicit Launch(Device &device, int64_t count = 1);
        ~Launch();
        int64_t next() { return index_ += index_ < count_ - stride_ ? stride_ : stride_ - count_; }

      private:
        Device &device_;
        int64_t count_, stride_, index_;
    };
    struct Memory;
    std::unique_ptr<Memory> memory_;
#endif
};

} // namespace NS_NAMESPACE
