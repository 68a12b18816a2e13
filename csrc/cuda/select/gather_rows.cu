// Copying the chosen rows of several tables.
#include <optional>

#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

namespace {

struct alignas(16) Widest {
    uint64_t halves[2];
};

// Moves in units of the widest size that its addresses allow, a thread for each unit.
struct Table {
    Span<const char> from;
    Span<char> to;
    int64_t unit_bytes, row_units, stride_units;

    template <typename Unit> NS_DEVICE void copy(int64_t target, int64_t source) const {
        to.as<Unit>()[target] = from.as<const Unit>()[source];
    }
};

} // namespace

void gather_rows(Device &device, const ns_table *given, int table_count, int64_t rows,
                 ns_ints given_idx) {
    Ints idx = device.input(given_idx);
    Jobs<Table> tables;
    for (const ns_table *table = given; table < given + table_count; table++) {
        int64_t bytes = rows ? (rows - 1) * table->stride + table->row_bytes : 0;
        Span<const char> from = device.input(static_cast<const char *>(table->data), bytes);
        Span<char> to = device.result<char>(table->out, idx.size, table->row_bytes);
        uintptr_t mixed = reinterpret_cast<uintptr_t>(from.data) |
                          reinterpret_cast<uintptr_t>(to.data) |
                          static_cast<uintptr_t>(table->row_bytes | table->stride) | sizeof(Widest);
        auto unit = static_cast<int64_t>(mixed & ~(mixed - 1));
        if (to.size == 0) continue;
        tables.push_back(
            {to.size / unit, {from, to, unit, table->row_bytes / unit, table->stride / unit}});
    }
    std::optional<Report> report;
    Fault stray;
    if (!device.context->trusted)
        stray = report.emplace(device).index_fault(idx, given_idx.name, rows);
    // Rows without bytes leave the index unread.
    if (report && tables.empty()) extent_of_indices(*report, idx, given_idx.name, rows);
    device.for_each(tables, [=] NS_DEVICE(const Table &table, int64_t target) {
        int64_t position = target / table.row_units, row = idx[position];
        if (!ns_within(row, rows)) {
            if (stray.slot.exists()) stray.at(position);
            return;
        }
        int64_t source = row * table.stride_units + target % table.row_units;
        switch (table.unit_bytes) {
        case 1: return table.copy<uint8_t>(target, source);
        case 2: return table.copy<uint16_t>(target, source);
        case 4: return table.copy<uint32_t>(target, source);
        case 8: return table.copy<uint64_t>(target, source);
        default: return table.copy<Widest>(target, source);
        }
    });
    if (report) report->wait();
}

} // namespace NS_NAMESPACE
