#include "cuda/primitives/report.cuh"

#include <stdexcept>

namespace NS_NAMESPACE {

Report::Report(Device &given, int64_t capacity)
    : device(given), slots_(given.zeros<uint64_t>(capacity)) {}

Span<uint64_t> Report::slots(int64_t count) {
    used_ += count;
    if (used_ > slots_.size) throw std::length_error("a report has more slots than its capacity");
    return slots_.sub(used_ - count, count);
}

Fault Report::fault(std::function<ns_status(int64_t)> describe) {
    return {faults_.emplace_back(slots(1), std::move(describe)).first};
}

Fault Report::index_fault(Ints values, const char *name, int64_t limit) {
    return fault([this, values, name, limit](int64_t i) {
        return ns_fail_index(device.context, name, i, read_one(device, values, i), limit);
    });
}

Span<uint64_t> Report::watch(Ints value) {
    Span<uint64_t> slot = slots(1);
    device.for_each(1, [=] NS_DEVICE(int64_t) { slot[0] = static_cast<uint64_t>(value[0]); });
    return slot;
}

void Report::wait() {
    fetched_ = device.read(slots_.sub(0, used_));
    for (const auto &[slot, describe] : faults_) {
        if (fetched(slot, 0) != 0) require(describe(static_cast<int64_t>(~fetched(slot, 0))));
    }
    faults_.clear();
}

void Report::settle() {
    if (!faults_.empty() && !device.context->trusted) wait();
}

uint64_t Report::fetched(Span<uint64_t> slots, int64_t i) const {
    return fetched_.at(static_cast<size_t>(slots.data - slots_.data + i));
}

int64_t Report::operator[](Span<uint64_t> slot) const {
    return static_cast<int64_t>(fetched(slot, 0));
}

uint64_t Report::low(Extent extent, int64_t column) const {
    return ~fetched(extent.slots, 2 * column);
}

uint64_t Report::high(Extent extent, int64_t column) const {
    return fetched(extent.slots, 2 * column + 1);
}

Extent extent_of(Report &report, Ints values) {
    return find_extent(report, values.size, 1,
                       [=] NS_DEVICE(int64_t i) { return ns_key_of_integer(values[i]); });
}

Extent extent_of_indices(Report &report, Ints values, const char *name, int64_t limit) {
    Fault fault = report.index_fault(values, name, limit);
    return find_extent(report, values.size, 1, [=] NS_DEVICE(int64_t i) {
        int64_t value = values[i];
        fault.unless(limit == NS_INFER ? value >= 0 : ns_within(value, limit), i);
        return ns_key_of_integer(value);
    });
}

Fault coordinate_fault(Report &report, Matrix pos, const char *name) {
    Device &device = report.device;
    return report.fault([&device, pos, name](int64_t i) {
        return ns_fail_point(device.context, name, i / pos.columns, read_float(device, pos, i));
    });
}

} // namespace NS_NAMESPACE
