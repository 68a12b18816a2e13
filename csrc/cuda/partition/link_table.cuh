// Weighted links between numbered things, and a hash table that adds up those with the same ends.
#pragma once

#include "common/random.h"
#include "cuda/primitives/device.cuh"

namespace NS_NAMESPACE {

// All zeros are no link.
struct alignas(16) Link {
    uint64_t ends;
    int64_t weight;

    NS_DEVICE static Link directed(int64_t from, int64_t to, int64_t weight) {
        return {static_cast<uint64_t>((from + 1) << 32 | to), weight};
    }
    NS_DEVICE static Link undirected(int64_t a, int64_t b, int64_t weight) {
        return a == b ? Link{0, 0} : directed(ns_min(a, b), ns_max(a, b), weight);
    }
    NS_DEVICE bool exists() const { return ends != 0; }
    NS_DEVICE int32_t from() const { return static_cast<int32_t>((ends >> 32) - 1); }
    NS_DEVICE int32_t to() const { return static_cast<int32_t>(ends); }
};

using Links = Span<Link>;

// Where a link lands depends on timing, but integer sums and minima over the slots do not.
class LinkTable {
  public:
    // For at most `most` distinct links, each from something below `sources`.
    LinkTable(Device &device, int64_t most, int64_t sources)
        : slots(device.zeros<Link>(most + most / 2 + kNearSlots)),
          slots_per_source_(static_cast<double>(slots.size - kNearSlots) / ns_max(sources, 1)) {}

    // The first tries are near the other links of the same source, which keeps a pass over the
    // table in the caches. The later ones are anywhere, so that a hub cannot clog its surroundings.
    NS_DEVICE void add(Link link) const {
        if (!link.exists()) return;
        uint64_t hash = ns_mix(link.ends);
        auto home = static_cast<int64_t>(link.from() * slots_per_source_);
        for (int i = 0; i < kNearTries; i++) {
            if (try_slot(home + static_cast<int64_t>((hash + i) % kNearSlots), link)) return;
        }
        auto at = static_cast<int64_t>(hash % static_cast<uint64_t>(slots.size));
        while (!try_slot(at, link)) at = at + 1 < slots.size ? at + 1 : 0;
    }

    Links slots;

  private:
    static constexpr int kNearSlots = 16, kNearTries = 6;

    NS_DEVICE bool try_slot(int64_t at, Link link) const {
        uint64_t found = atomic(slots[at].ends).load(kRelaxed);
        if (found == 0) atomic(slots[at].ends).compare_exchange_strong(found, link.ends, kRelaxed);
        if (found != 0 && found != link.ends) return false;
        atomic(slots[at].weight).fetch_add(link.weight, kRelaxed);
        return true;
    }

    double slots_per_source_;
};

} // namespace NS_NAMESPACE
