// What the host needs from the device, gathered so that one wait fetches sizes and faults together.
// Until that wait, kernels step around bad input, and never trip over it.
#pragma once

#include <functional>

#include "cuda/primitives/array.cuh"

namespace NS_NAMESPACE {

// The load spares nearly all of the atomics, which would queue up at one address.
NS_DEVICE inline void raise_to(uint64_t &largest, uint64_t value) {
    if (atomic(largest).load(kRelaxed) < value) atomic(largest).fetch_max(value, kRelaxed);
}

// Keeps the first position at which the input is bad.
struct Fault {
    Span<uint64_t> slot;

    NS_DEVICE void at(int64_t position) const {
        raise_to(slot[0], ~static_cast<uint64_t>(position));
    }
    // Reports `position` unless `condition` holds, and gives `condition`.
    NS_DEVICE bool unless(bool condition, int64_t position) const {
        if (!condition) at(position);
        return condition;
    }
};

// For each column: the complement of its least key, then its greatest key.
struct Extent {
    Span<uint64_t> slots;
};

class Report {
  public:
    explicit Report(Device &device, int64_t capacity = 16);

    // Slots that start at 0.
    Span<uint64_t> slots(int64_t count);
    Total total() { return {slots(1)}; }
    // `describe` words the error, and may read the device to do so.
    Fault fault(std::function<ns_status(int64_t position)> describe);
    Fault index_fault(Ints values, const char *name, int64_t limit);
    // Fetches one value, as it is when the work queued so far is done. It costs a launch.
    Span<uint64_t> watch(Ints value);

    // Throws at the fault that was declared first, if any was found.
    void wait();
    // Waits unless no fault has been declared since the last wait, or the input is trusted.
    void settle();

    int64_t operator[](Span<uint64_t> slot) const;
    int64_t operator[](Total total) const { return (*this)[total.slot]; }
    uint64_t low(Extent extent, int64_t column = 0) const;
    uint64_t high(Extent extent, int64_t column = 0) const;

    Device &device;

  private:
    uint64_t fetched(Span<uint64_t> slots, int64_t i) const;

    Span<uint64_t> slots_;
    int64_t used_ = 0;
    std::vector<uint64_t> fetched_;
    std::vector<std::pair<Span<uint64_t>, std::function<ns_status(int64_t)>>> faults_;
};

// Of key_of(row * columns + column). Each lane strides through one column.
template <typename Key>
Extent find_extent(Report &report, int64_t rows, int64_t columns, Key key_of) {
    constexpr int64_t kMostLanes = 1 << 19, kLeastPerLane = 4;
    Span<uint64_t> slots = report.slots(2 * columns);
    int64_t count = rows * columns;
    int64_t lanes =
        ns_min(ns_ceil_div(rows, kLeastPerLane), ns_ceil_div(kMostLanes, columns)) * columns;
    report.device.accumulate<Join::kMax>(
        lanes, slots, [=] NS_DEVICE(const Totals<Join::kMax> &totals, int64_t lane) {
            uint64_t low = UINT64_MAX, high = 0;
            for (int64_t i = lane; i < count; i += lanes) {
                uint64_t key = key_of(i);
                low = key < low ? key : low;
                high = key > high ? key : high;
            }
            totals.join(2 * (lane % columns), ~low);
            totals.join(2 * (lane % columns) + 1, high);
        });
    return {slots};
}

// Keys are ns_key_of_integer.
Extent extent_of(Report &report, Ints values);
// The same, with a fault at a value outside [0, limit), or with NS_INFER at a negative one.
Extent extent_of_indices(Report &report, Ints values, const char *name, int64_t limit);

// A fault at the first coordinate that is not finite.
Fault coordinate_fault(Report &report, Matrix pos, const char *name = "pos");

} // namespace NS_NAMESPACE
