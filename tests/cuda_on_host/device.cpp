// Device, for Thrust's host back end, made as unforgiving as a GPU where a host can be.
//
// "Device" memory is an arena that faults outside launches, inputs included. Fresh and released
// memory is junk, loops run in a scrambled order, and every wait is counted.
#include <sys/mman.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <atomic>
#include <map>
#include <numeric>
#include <stdexcept>
#include <string>

#include "common/random.h"
#include "cuda/primitives/device.cuh"

extern "C" {
NS_EXPORT std::atomic<int64_t> ns_cuda_on_host_waits;
}

namespace NS_NAMESPACE {
namespace {

constexpr size_t kArenaBytes = size_t{1} << 36, kAlignment = 256;
constexpr int kJunk = 0xa5;

} // namespace

void fail_range(int64_t first, int64_t count, int64_t size) {
    throw std::out_of_range("out of bounds on the device: " + std::to_string(count) + " from " +
                            std::to_string(first) + ", of " + std::to_string(size));
}

struct Device::Memory {
    struct Block {
        void *twin; // The context's own, which keeps its counts and failures true.
        size_t bytes;
    };

    char *arena = static_cast<char *>(
        mmap(nullptr, kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    size_t used = 0;
    uint64_t launches = 0;
    std::map<const void *, Block> scratch, results;

    ~Memory() { munmap(arena, kArenaBytes); }

    void allow(int protection) const {
        if (mprotect(arena, used, protection) != 0) std::abort();
    }

    // `offset` copies the alignment of an input.
    char *take(size_t bytes, size_t offset = 0) {
        if (arena == MAP_FAILED || bytes > kArenaBytes / 2 - used) throw std::bad_alloc();
        char *data = arena + used + offset;
        used += (bytes / kAlignment + 2) * kAlignment;
        allow(PROT_READ | PROT_WRITE);
        memset(data, kJunk, bytes);
        allow(PROT_NONE);
        return data;
    }
};

Device::Launch::Launch(Device &device, int64_t count) : device_(device), count_(count) {
    uint64_t stream = ns_stream(device.memory_->launches++, count);
    index_ = ns_draw_below(stream, 0, count);
    stride_ = ns_draw_below(stream, 1, count);
    while (std::gcd(stride_, count) != 1) stride_++;
    device.memory_->allow(PROT_READ | PROT_WRITE);
}

Device::Launch::~Launch() { device_.memory_->allow(PROT_NONE); }

Device::Device(ns_context *given) : context(given), memory_(std::make_unique<Memory>()) {}

Device::~Device() = default;

void Device::finish() {
    Launch launch(*this);
    for (const auto &[data, block] : memory_->results) memcpy(block.twin, data, block.bytes);
}

const void *Device::adopt(const void *data, size_t bytes) {
    char *copy = memory_->take(bytes, reinterpret_cast<uintptr_t>(data) % 16);
    copy_to_device(copy, data, bytes);
    return copy;
}

void *Device::allocate(int64_t count, size_t item_bytes) {
    void *twin = context->scratch(context, count, item_bytes);
    if (!twin) throw Failure{NS_NO_MEMORY};
    size_t bytes = static_cast<size_t>(count) * item_bytes;
    char *data = memory_->take(bytes);
    memory_->scratch[data] = {twin, bytes};
    return data;
}

void Device::deallocate(const void *data) {
    if (!data) return;
    Memory::Block block = memory_->scratch.at(data);
    memory_->scratch.erase(data);
    context->release(context, block.twin);
    Launch launch(*this);
    memset(const_cast<void *>(data), kJunk, block.bytes);
}

void *Device::make_result(ns_result *made, int64_t rows, size_t row_bytes) {
    void *twin = context->result(context, made, rows);
    if (!twin) throw Failure{NS_NO_MEMORY};
    size_t bytes = static_cast<size_t>(rows) * row_bytes;
    char *data = memory_->take(bytes);
    memory_->results[data] = {twin, bytes};
    return data;
}

void Device::copy_to_device(void *to, const void *from, size_t bytes) {
    Launch launch(*this);
    if (bytes > 0) memcpy(to, from, bytes);
}

void Device::copy_to_host(void *to, const void *from, size_t bytes) {
    ns_cuda_on_host_waits++;
    copy_to_device(to, from, bytes);
}

void Device::zero(void *data, size_t bytes) {
    Launch launch(*this);
    memset(data, 0, bytes);
}

void Device::prefix_sum(Span<int64_t> values) {
    Launch launch(*this);
    uint64_t *first = values.as<uint64_t>().data;
    thrust::exclusive_scan(thrust::device, first, first + values.size, first, uint64_t{0});
}

// The sorted arrays are new ones, as they may be on a GPU.
void Device::sort(Span<uint64_t> &keys, Span<int64_t> &values, int low_bit, int high_bit) {
    if (keys.size < 2 || low_bit >= high_bit) return;
    Span<uint64_t> sorted_keys = scratch<uint64_t>(keys.size);
    Span<int64_t> sorted_values = values.exists() ? scratch<int64_t>(keys.size) : Span<int64_t>{};
    {
        Launch launch(*this);
        std::vector<uint64_t> digits(keys.data, keys.data + keys.size);
        for (uint64_t &digit : digits)
            digit = digit << (64 - high_bit) >> (64 - high_bit + low_bit);
        std::vector<int64_t> order(digits.size());
        std::iota(order.begin(), order.end(), 0);
        thrust::stable_sort_by_key(thrust::device, digits.begin(), digits.end(), order.begin());
        int64_t slot = 0;
        for (int64_t i : order) {
            if (values.exists()) sorted_values[slot] = values[i];
            sorted_keys[slot++] = keys[i];
        }
    }
    release(keys);
    release(values);
    keys = sorted_keys;
    values = sorted_values;
}

} // namespace NS_NAMESPACE
