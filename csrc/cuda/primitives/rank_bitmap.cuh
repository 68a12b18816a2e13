// A set of numbers from 0 up, as a bitmap with a running count, which ranks them without a sort.
#pragma once

#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

struct Set {
    Span<uint64_t> bits;
    Span<int64_t> before; // Valid after count_members; the last entry is the total.

    // Gives whether the value was new. The load spares the atomic for a value that many share.
    NS_DEVICE bool add(int64_t value) const {
        uint64_t bit = uint64_t{1} << (value % 64);
        if (atomic(bits[value / 64]).load(kRelaxed) & bit) return false;
        return !(atomic(bits[value / 64]).fetch_or(bit, kRelaxed) & bit);
    }
    NS_DEVICE bool has(int64_t value) const { return (bits[value / 64] >> (value % 64)) & 1; }
    // How many members are below the value.
    NS_DEVICE int64_t rank(int64_t value) const {
        uint64_t below = (uint64_t{1} << (value % 64)) - 1;
        return before[value / 64] + ns_popcount(bits[value / 64] & below);
    }
};

Set empty_set(Device &device, int64_t range);
void count_members(Device &device, Set set);
void release(Device &device, Set set);

// The positions of the flags that are 1, counted. The others are 0.
Set set_of_flags(Device &device, Span<const uint8_t> flags);

// Of distinct values below `range`, counted, with faults at any others.
Set set_of_distinct(Report &report, Ints values, const char *name, int64_t range);

// Runs body(member, rank) for each member.
template <typename Body> void for_each_member(Device &device, Set set, Body body) {
    // A byte of the bitmap for each thread keeps neighbours' reads and writes close together.
    device.for_each(8 * set.bits.size, [=] NS_DEVICE(int64_t byte) {
        uint64_t bits = (set.bits[byte / 8] >> (8 * (byte % 8))) & 0xff;
        if (!bits) return;
        for (int64_t value = 8 * byte, rank = set.rank(value); bits; bits >>= 1, value++) {
            if (bits & 1) body(value, rank++);
        }
    });
}

// The i below `count` for which test(i) holds, counted.
template <typename Test> Set set_where(Device &device, int64_t count, Test test) {
    Span<uint8_t> flags = device.scratch<uint8_t>(count);
    device.for_each(count, [=] NS_DEVICE(int64_t i) { flags[i] = test(i); });
    Set set = set_of_flags(device, flags);
    device.release(flags);
    return set;
}

void list_members(Device &device, Set set, Span<int64_t> out);

} // namespace NS_NAMESPACE
