// Device, for the host, made as unforgiving as a GPU where a host can be.
//
// "Device" memory is an arena that faults outside launches, inputs included. Fresh and released
// memory is junk, loops run in a scrambled order, and waits and uploads are counted.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <numeric>
#include <stdexcept>
#include <string>

#include "common/random.h"
#include "cuda/primitives/device.cuh"

extern "C" {
NS_EXPORT std::atomic<int64_t> ns_cuda_on_host_waits;
NS_EXPORT std::atomic<int64_t> ns_cuda_on_host_uploads;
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
    Launch launch(*this);
    if (bytes > 0) memcpy(copy, data, bytes);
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

void *Device::allocate_zeros(int64_t count, size_t item_bytes) {
    void *data = allocate(count, item_bytes);
    zero(data, static_cast<size_t>(count) * item_bytes);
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
    ns_cuda_on_host_uploads++;
    Launch launch(*this);
    if (bytes > 0) memcpy(to, from, bytes);
}

void Device::copy_to_host(void *to, const void *from, size_t bytes) {
    ns_cuda_on_host_waits++;
    Launch launch(*this);
    if (bytes > 0) memcpy(to, from, bytes);
}

void Device::zero(void *data, size_t bytes) {
    Launch launch(*this);
    memset(data, 0, bytes);
}

Sorted Device::sort(Span<const uint64_t> keys, uint64_t largest, Span<int64_t> pointers) {
    Sorted sorted{scratch<uint64_t>(keys.size), scratch<int64_t>(keys.size), 0};
    Launch launch(*this);
    auto key = [&](int64_t i) { return keys[i] <= largest ? keys[i] : 0; };
    int64_t *order = sorted.positions.data;
    std::iota(order, order + keys.size, 0);
    std::stable_sort(order, order + keys.size,
                     [&](int64_t a, int64_t b) { return key(a) < key(b); });
    std::transform(order, order + keys.size, sorted.records.data, key);
    for (int64_t k = 0, at = 0; k < pointers.size; k++) {
        while (at < keys.size && sorted.key(at) < static_cast<uint64_t>(k)) at++;
        pointers[k] = at;
    }
    return sorted;
}

Span<Cut> Device::cut_smallest(Ints pointers, Span<const uint64_t> keys, int64_t k) {
    Span<Cut> cuts = scratch<Cut>(pointers.size - 1);
    for_each(cuts.size, [&](int64_t s) {
        std::vector<std::pair<uint64_t, int64_t>> own{{0, -1}};
        for (int64_t i = pointers[s]; i < pointers[s + 1]; i++) own.emplace_back(keys[i], i);
        std::sort(own.begin(), own.end());
        auto [key, position] = own[std::min<size_t>(k, own.size() - 1)];
        cuts[s] = {key, position};
    });
    return cuts;
}

} // namespace NS_NAMESPACE
