#include "ops/pool.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>
#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>
#include <list>
#include <mutex>
#include <unordered_map>

namespace nagsample {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
// Blocks are whole huge pages. What that wastes matters only if it is held for long.
constexpr size_t kSmallestResult = 2 * kHugePage, kSmallestScratch = kHugePage / 4;
constexpr size_t kLargestUnaligned = 16384;

class Pool : public c10::Allocator {
  public:
    // Never destroyed, as tensors may outlive static objects.
    static Pool &shared() {
        static Pool *pool = new Pool;
        return *pool;
    }

    c10::DataPtr allocate(size_t bytes) override {
        size_t size = (bytes / kHugePage + 1) * kHugePage;
        std::lock_guard<std::mutex> lock(mutex_);
        char *data = take_idle(size);
        if (!data) data = map(size);
        sizes_[data] = size;
        return {data, data, [](void *freed) { shared().give_back(freed); }, at::kCPU};
    }

    void copy_data(void *to, const void *from, size_t bytes) const override {
        default_copy_data(to, from, bytes);
    }

    size_t empty() {
        std::lock_guard<std::mutex> lock(mutex_);
        size_t before = idle_bytes_;
        trim(0);
        return before;
    }

  private:
    struct Block {
        char *data;
        size_t size;
    };

    Pool() {
        const char *megabytes = std::getenv("NAGSAMPLE_POOL_MB");
        limit_ = (megabytes ? std::strtoull(megabytes, nullptr, 10) : 1024) << 20;
        auto unlock = [] { shared().mutex_.unlock(); };
        pthread_atfork([] { shared().mutex_.lock(); }, unlock, unlock);
    }

    static char *map(size_t size) {
        void *mapped = mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        TORCH_CHECK_WITH(OutOfMemoryError, mapped != MAP_FAILED, "cannot allocate ", size,
                         " bytes of CPU memory");
        size_t lead = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
        char *data = static_cast<char *>(mapped) + lead;
        if (lead > 0) munmap(mapped, lead);
        munmap(data + size, kHugePage - lead);
        madvise(data, size, MADV_HUGEPAGE);
        return data;
    }

    // The front of the smallest block that is large enough.
    char *take_idle(size_t size) {
        auto best = idle_.end();
        for (auto block = idle_.begin(); block != idle_.end(); ++block) {
            if (block->size >= size && (best == idle_.end() || block->size < best->size))
                best = block;
        }
        if (best == idle_.end()) return nullptr;
        char *data = best->data;
        *best = {data + size, best->size - size};
        if (best->size == 0) idle_.erase(best);
        idle_bytes_ -= size;
        return data;
    }

    void give_back(void *data) {
        std::lock_guard<std::mutex> lock(mutex_);
        Block freed{static_cast<char *>(data), sizes_.extract(data).mapped()};
        if (freed.size > limit_) {
            munmap(freed.data, freed.size);
            return;
        }
        madvise(freed.data, freed.size, MADV_FREE);
        idle_bytes_ += freed.size;
        idle_.remove_if([&](const Block &other) {
            if (other.data + other.size != freed.data && freed.data + freed.size != other.data)
                return false;
            freed = {std::min(freed.data, other.data), freed.size + other.size};
            return true;
        });
        idle_.push_back(freed);
        trim(limit_);
    }

    // From the blocks that have been idle longest.
    void trim(size_t limit) {
        limit -= limit % kHugePage;
        while (idle_bytes_ > limit) {
            Block &oldest = idle_.front();
            size_t excess = std::min(oldest.size, idle_bytes_ - limit);
            oldest.size -= excess;
            idle_bytes_ -= excess;
            munmap(oldest.data + oldest.size, excess);
            if (oldest.size == 0) idle_.pop_front();
        }
    }

    std::mutex mutex_;
    std::list<Block> idle_;
    std::unordered_map<void *, size_t> sizes_;
    size_t idle_bytes_ = 0, limit_;
};

} // namespace

c10::DataPtr scratch_on_cpu(size_t bytes) {
    if (bytes >= kSmallestScratch) return Pool::shared().allocate(bytes);
    // An aligned allocation costs several plain ones, and helps only where there is a long loop.
    void *data = bytes <= kLargestUnaligned ? std::malloc(bytes) : nullptr;
    if (data) return {data, data, std::free, at::kCPU};
    return c10::GetCPUAllocator()->allocate(bytes);
}

at::Tensor empty_on_cpu(at::IntArrayRef shape, at::ScalarType type) {
    size_t bytes = at::detail::computeStorageNbytesContiguous(shape, c10::elementSize(type));
    c10::Allocator *source = bytes < kSmallestResult ? c10::GetCPUAllocator() : &Pool::shared();
    return at::detail::empty_generic(shape, source, c10::DispatchKeySet(c10::DispatchKey::CPU),
                                     type, std::nullopt);
}

} // namespace nagsample

size_t nagsample_empty_pool() { return nagsample::Pool::shared().empty(); }
