// Filtering a list of edges.
#include "cuda/kernels.cuh"
#include "cuda/primitives/first_positions.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

// An open hash table of pairs. An entry has its pair's position + 1 in the low bits and the rest of
// the hash above them, so most probes need not look at a pair. A slot never changes once it is set.
struct PairTable {
    Ints source, target;
    Span<uint64_t> slots;

    NS_DEVICE uint64_t mask() const { return static_cast<uint64_t>(slots.size - 1); }
    NS_DEVICE static uint64_t hash_of(int64_t a, int64_t b) {
        return ns_draw(ns_mix(static_cast<uint64_t>(a)), b);
    }
    NS_DEVICE uint64_t &slot(uint64_t probe) const {
        return slots[static_cast<int64_t>(probe & mask())];
    }
    NS_DEVICE bool holds(uint64_t entry, uint64_t hash, int64_t a, int64_t b) const {
        auto i = static_cast<int64_t>(entry & mask()) - 1;
        return (entry ^ hash) <= mask() && source[i] == a && target[i] == b;
    }
    NS_DEVICE void add(int64_t i) const {
        uint64_t hash = hash_of(source[i], target[i]);
        uint64_t entry = (hash & ~mask()) | static_cast<uint64_t>(i + 1);
        for (uint64_t probe = hash;; probe++) {
            uint64_t found = 0;
            if (atomic(slot(probe)).compare_exchange_strong(found, entry, kRelaxed)) return;
            if (holds(found, hash, source[i], target[i])) return;
        }
    }
    NS_DEVICE bool has(int64_t a, int64_t b) const {
        uint64_t hash = hash_of(a, b);
        for (uint64_t probe = hash;; probe++) {
            uint64_t entry = slot(probe);
            if (entry == 0) return false;
            if (holds(entry, hash, a, b)) return true;
        }
    }
};

} // namespace

void edges_to_keep(Device &device, ns_edges edges, ns_edges excluded, ns_result *idx) {
    Ints source = device.input(edges.source), target = device.input(edges.target);
    Report report(device);
    PairTable banned{device.input(excluded.source), device.input(excluded.target),
                     device.zeros<uint64_t>(hash_slots(excluded.source.count))};
    device.for_each(banned.source.size, [=] NS_DEVICE(int64_t i) { banned.add(i); });
    Total count = report.total();
    auto stays = [=] NS_DEVICE(int64_t e) { return !banned.has(source[e], target[e]); };
    Set kept = set_where(device, source.size, stays, count);
    report.wait();
    list_members(device, kept, device.result<int64_t>(idx, report[count]));
}

} // namespace NS_NAMESPACE
