#include "cuda/primitives/gather.cuh"

#include "cuda/kernels.cuh"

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
    int64_t first_thread;

    template <typename Unit> NS_DEVICE void copy(int64_t target, int64_t source) const {
        to.as<Unit>()[target] = from.as<const Unit>()[source];
    }
};

NS_DEVICE bool is_segment(Ints pointers, int64_t s, int64_t values) {
    return pointers[s] >= 0 && pointers[s] <= pointers[s + 1] && pointers[s + 1] <= values;
}

ns_status fail_segment(Device &device, Ints pointers, const char *name, int64_t s, int64_t values) {
    std::vector<int64_t> ends = device.read(pointers.sub(s, 2));
    return ns_fail_segment(device.context, name, s, ends[0], ends[1], values);
}

void check_pointers(Device &device, Ints pointers, const char *name, int64_t values) {
    int64_t segments = pointers.size - 1;
    Report report(device);
    Fault ends = report.fault([&](int64_t) {
        return ns_fail_ends(device.context, name, read_one(device, pointers, 0),
                            read_one(device, pointers, segments), values);
    });
    Fault malformed =
        report.fault([&](int64_t s) { return fail_segment(device, pointers, name, s, values); });
    device.for_each(pointers.size, [=] NS_DEVICE(int64_t s) {
        if (s < segments) {
            malformed.unless(is_segment(pointers, s, values), s);
        } else {
            ends.unless(pointers[0] == 0 && pointers[s] == values, 0);
        }
    });
    report.wait();
}

} // namespace

void gather_rows(Device &device, const ns_table *given, int table_count, int64_t rows,
                 ns_ints given_idx) {
    Ints idx = device.input(given_idx);
    Report report(device);
    extent_of_indices(report, idx, given_idx.name, rows);
    std::vector<Table> plan;
    int64_t threads = 0;
    for (const ns_table *table = given; table < given + table_count; table++) {
        int64_t bytes = rows ? (rows - 1) * table->stride + table->row_bytes : 0;
        Span<const char> from = device.input(static_cast<const char *>(table->data), bytes);
        Span<char> to = device.result<char>(table->out, idx.size, table->row_bytes);
        uintptr_t mixed = reinterpret_cast<uintptr_t>(from.data) |
                          reinterpret_cast<uintptr_t>(to.data) |
                          static_cast<uintptr_t>(table->row_bytes | table->stride) | sizeof(Widest);
        auto unit = static_cast<int64_t>(mixed & ~(mixed - 1));
        plan.push_back({from, to, unit, table->row_bytes / unit, table->stride / unit, threads});
        threads += to.size / unit;
    }
    Span<const Table> tables = device.upload(plan);
    device.for_each(threads, [=] NS_DEVICE(int64_t thread) {
        const Table &table =
            tables[count_leading(tables.size,
                                 [&](int64_t t) { return tables[t].first_thread <= thread; }) -
                   1];
        int64_t target = thread - table.first_thread, row = idx[target / table.row_units];
        if (!ns_within(row, rows)) return;
        int64_t source = row * table.stride_units + target % table.row_units;
        switch (table.unit_bytes) {
        case 1: return table.copy<uint8_t>(target, source);
        case 2: return table.copy<uint16_t>(target, source);
        case 4: return table.copy<uint32_t>(target, source);
        case 8: return table.copy<uint64_t>(target, source);
        default: return table.copy<Widest>(target, source);
        }
    });
    report.wait();
}

void pack_segments(Report &report, Ints pointers, const char *name, int64_t values, Ints idx,
                   Span<int64_t> packed) {
    Device &device = report.device;
    Fault malformed = report.fault([=, &device](int64_t i) {
        return fail_segment(device, pointers, name, read_one(device, idx, i), values);
    });
    fill_pointers(device, packed, [=] NS_DEVICE(int64_t i) -> int64_t {
        int64_t s = idx[i];
        if (!ns_within(s, pointers.size - 1)) return 0;
        return malformed.unless(is_segment(pointers, s, values), i) ? pointers[s + 1] - pointers[s]
                                                                    : 0;
    });
}

void gather_segments(Device &device, ns_ints given_pointers, int64_t values, ns_ints given_idx,
                     ns_result *new_pointers, ns_result *result) {
    Ints pointers = device.input(given_pointers), idx = device.input(given_idx);
    Report report(device);
    extent_of_indices(report, idx, given_idx.name, pointers.size - 1);
    Span<int64_t> packed = device.result<int64_t>(new_pointers, idx.size + 1);
    pack_segments(report, pointers, given_pointers.name, values, idx, packed);
    Span<uint64_t> total = report.watch(last_of(packed));
    report.wait();
    Span<int64_t> positions = device.result<int64_t>(result, report[total]);
    device.for_each(positions.size, [=] NS_DEVICE(int64_t slot) {
        positions[slot] = unpacked(pointers, idx, packed, segment_of(packed, slot), slot);
    });
}

void segment_owners(Device &device, ns_ints given, int64_t values, bool trusted,
                    ns_result *result) {
    Ints pointers = device.input(given);
    if (!trusted) check_pointers(device, pointers, given.name, values);
    Span<int64_t> owners = device.result<int64_t>(result, values);
    device.for_each(values, [=] NS_DEVICE(int64_t i) { owners[i] = segment_of(pointers, i); });
}

} // namespace NS_NAMESPACE
