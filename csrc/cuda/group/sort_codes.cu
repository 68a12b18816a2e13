// Sorting each row of a matrix stably. Rows share one sort, with their numbers above their codes'
// bits, as far as a word has room.
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

void sort_codes(Device &device, ns_matrix given, ns_result *order_result,
                ns_result *inverse_result) {
    int64_t count = given.columns;
    Span<int64_t> order = device.result<int64_t>(order_result, count, given.rows);
    Span<int64_t> inverse = device.result<int64_t>(inverse_result, count, given.rows);
    if (order.size == 0) return;
    Ints codes = device.input(static_cast<const int64_t *>(given.data), order.size);
    Report report(device);
    Extent extent = extent_of(report, codes);
    report.wait();

    int64_t low = ns_integer_of_key(report.low(extent));
    uint64_t gap = report.high(extent) - report.low(extent);
    int bits = ns_bit_width(gap);
    int shift = bits % 64; // With 64 bits, a sort has only row 0.
    int64_t together = int64_t{1} << ns_min(64 - bits, 62);
    for (int64_t row = 0; row < given.rows; row += together) {
        int64_t rows = ns_min(together, given.rows - row), first = row * count;
        uint64_t largest = static_cast<uint64_t>(rows - 1) << shift | gap;
        Sorted sorted = sort_by(device, rows * count, largest, [=] NS_DEVICE(int64_t i) {
            return static_cast<uint64_t>(i / count) << shift | ns_gap(low, codes[first + i]);
        });
        device.for_each(rows * count, [=] NS_DEVICE(int64_t at) {
            int64_t row_start = at - at % count, position = sorted.position(at);
            order[first + at] = position - row_start;
            inverse[first + position] = at - row_start;
        });
        device.release(sorted);
    }
}

} // namespace NS_NAMESPACE
