// The first position at which each key occurs, by atomics and without a sort. One launch notes all
// occurrences, and later ones ask. Which slot a key gets depends on the order; the answers do not.
#pragma once

#include "common/random.h"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

// Slots of an open hash table that is at most half full.
inline int64_t hash_slots(int64_t count) {
    return int64_t{2} << ns_bit_width(static_cast<uint64_t>(count));
}

// Positions are kept as their complements, so that 0 stands for none and the largest is the first.
struct FirstPositions {
    struct alignas(16) Entry {
        uint64_t name, position; // A name is its key + 1.
    };
    Span<uint32_t> by_key; // Where the keys are dense.
    Span<Entry> hashed;    // Otherwise.

    NS_DEVICE int64_t home(uint64_t name) const {
        return static_cast<int64_t>(ns_mix(name)) & (hashed.size - 1);
    }
    NS_DEVICE void note(int64_t key, int64_t position) const {
        if (by_key.exists()) {
            atomic(by_key[key]).fetch_max(~static_cast<uint32_t>(position), kRelaxed);
            return;
        }
        uint64_t name = static_cast<uint64_t>(key) + 1;
        for (int64_t slot = home(name);; slot = (slot + 1) & (hashed.size - 1)) {
            uint64_t found = 0;
            atomic(hashed[slot].name).compare_exchange_strong(found, name, kRelaxed);
            if (found != 0 && found != name) continue;
            atomic(hashed[slot].position).fetch_max(~static_cast<uint64_t>(position), kRelaxed);
            return;
        }
    }
    // Of a key that was noted.
    NS_DEVICE int64_t first(int64_t key) const {
        if (by_key.exists()) return uint32_t{~by_key[key]};
        uint64_t name = static_cast<uint64_t>(key) + 1;
        for (int64_t slot = home(name);; slot = (slot + 1) & (hashed.size - 1)) {
            Entry entry = hashed[slot];
            if (entry.name == name) return static_cast<int64_t>(~entry.position);
        }
    }
};

// For `count` positions, and keys below `range`. Its size follows the count, whatever the range.
inline FirstPositions make_first_positions(Device &device, int64_t count, int64_t range) {
    constexpr int64_t kDenseKeys = 12; // For each position. Then both forms are about as large.
    if (range / kDenseKeys <= count && count <= UINT32_MAX)
        return {device.zeros<uint32_t>(range), {}};
    return {{}, device.zeros<FirstPositions::Entry>(hash_slots(count))};
}

inline void release(Device &device, FirstPositions table) {
    device.release(table.by_key);
    device.release(table.hashed);
}

} // namespace NS_NAMESPACE
