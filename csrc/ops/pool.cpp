#include "ops/pool.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>

#include <cstdlib>

#include "ops/blocks.h"

namespace nagsample {
namespace {

constexpr size_t kSmallestBlock = NS_HUGE_PAGE / 4;
constexpr size_t kLargestUnaligned = 16384;

struct Pool : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override {
        void *data = nagsample_take_block(bytes);
        TORCH_CHECK_WITH(OutOfMemoryError, data, "cannot allocate ", bytes, " bytes of CPU memory");
        return {data, data, nagsample_give_block, at::kCPU};
    }

    void copy_data(void *to, const void *from, size_t bytes) const override {
        default_copy_data(to, from, bytes);
    }
};

// Never destroyed, as tensors may outlive static objects.
Pool &pool() {
    static Pool *shared = new Pool;
    return *shared;
}

} // namespace

c10::DataPtr scratch_on_cpu(size_t bytes) {
    if (bytes >= kSmallestBlock) return pool().allocate(bytes);
    // An aligned allocation costs several plain ones, and helps only where there is a long loop.
    void *data = bytes <= kLargestUnaligned ? std::malloc(bytes) : nullptr;
    if (data) return {data, data, std::free, at::kCPU};
    return c10::GetCPUAllocator()->allocate(bytes);
}

at::Tensor empty_on_cpu(at::IntArrayRef shape, at::ScalarType type) {
    size_t bytes = at::detail::computeStorageNbytesContiguous(shape, c10::elementSize(type));
    c10::Allocator *source = bytes < kSmallestBlock ? c10::GetCPUAllocator() : &pool();
    return at::detail::empty_generic(shape, source, c10::DispatchKeySet(c10::DispatchKey::CPU),
                                     type, std::nullopt);
}

} // namespace nagsample
