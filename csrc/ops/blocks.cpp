#include "ops/blocks.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstdlib>
#include <fstream>
#include <list>
#include <mutex>
#include <unordered_map>

namespace {

// Blocks are multiples of kUnit, so several small ones share a huge page.
constexpr size_t kHugePage = NS_HUGE_PAGE, kUnit = kHugePage / 32;
// A process may have only about 65,000 mappings.
constexpr size_t kSmallestMapping = 4 * kHugePage;

// Idle blocks count against such a cap, and other allocators could not get them back.
bool is_address_space_capped() {
    for (auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
        rlimit limit;
        if (getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) return true;
    }
    return false;
}

bool is_overcommit_strict() { return std::ifstream("/proc/sys/vm/overcommit_memory").get() == '2'; }

class Blocks {
  public:
    // Never destroyed, as tensors may outlive static objects.
    static Blocks &shared() {
        static Blocks *blocks = new Blocks;
        return *blocks;
    }

    void *take(size_t bytes) {
        size_t size = (bytes / kUnit + 1) * kUnit;
        std::lock_guard<std::mutex> lock(mutex_);
        char *data = take_idle(size);
        if (!data) data = take_new(size);
        if (!data) {
            trim(0);
            data = take_new(size);
        }
        if (data) sizes_[data] = size;
        return data;
    }

    void give_back(void *data) {
        std::lock_guard<std::mutex> lock(mutex_);
        keep({static_cast<char *>(data), sizes_.extract(data).mapped()});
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

    Blocks() {
        const char *megabytes = std::getenv("NAGSAMPLE_POOL_MB");
        limit_ = (megabytes                ? std::strtoull(megabytes, nullptr, 10)
                  : is_overcommit_strict() ? 0
                                           : 1024)
                 << 20;
        pthread_atfork([] { shared().mutex_.lock(); }, [] { shared().mutex_.unlock(); },
                       [] { shared().start_child(); });
    }

    // Inherited blocks would be copied page by page as they are written. New ones cost far less.
    void start_child() {
        trim(0);
        mutex_.unlock();
    }

    void keep(Block freed) {
        if (freed.size > limit_) {
            munmap(freed.data, freed.size);
            return;
        }
        Block joined = freed;
        idle_bytes_ += freed.size;
        idle_.remove_if([&](const Block &other) {
            if (other.data + other.size != freed.data && freed.data + freed.size != other.data)
                return false;
            joined = {std::min(joined.data, other.data), joined.size + other.size};
            return true;
        });
        idle_.push_back(joined);
        // The system may take back the huge pages that have just become wholly idle. Offering it a
        // part of one would split that page.
        char *begin = std::max(page_at(freed.data), page_at(joined.data + kHugePage - 1));
        char *end = std::min(page_at(freed.data + freed.size + kHugePage - 1),
                             page_at(joined.data + joined.size));
        if (begin < end) madvise(begin, end - begin, MADV_FREE);
        trim(is_address_space_capped() ? 0 : limit_);
    }

    static char *page_at(char *place) {
        return place - reinterpret_cast<uintptr_t>(place) % kHugePage;
    }

    // Maps whole huge pages, and keeps the rest for later blocks.
    char *take_new(size_t size) {
        size_t rest = std::max(size + -size % kHugePage, kSmallestMapping) - size;
        char *data = map(size + rest);
        if (data && rest > 0) keep({data + size, rest});
        return data;
    }

    static char *map(size_t size) {
        void *mapped = mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mapped == MAP_FAILED) return nullptr;
        size_t lead = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
        char *data = static_cast<char *>(mapped) + lead;
        if (lead > 0) munmap(mapped, lead);
        munmap(data + size, kHugePage - lead);
        madvise(data, size, MADV_HUGEPAGE);
        return data;
    }

    // Cuts `size` bytes off the smallest idle block that is large enough.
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

    // Unmaps idle memory beyond `limit`, starting with the blocks that have been idle longest.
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

void *nagsample_take_block(size_t bytes) { return Blocks::shared().take(bytes); }
void nagsample_give_block(void *data) { Blocks::shared().give_back(data); }
size_t nagsample_empty_pool() { return Blocks::shared().empty(); }
