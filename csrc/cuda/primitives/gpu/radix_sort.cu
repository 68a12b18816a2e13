// Device::sort on CUB's radix sort, which NVIDIA tunes for each card.
#include <cub/device/device_radix_sort.cuh>

#include "cuda/primitives/array.cuh"

namespace NS_NAMESPACE {

Sorted Device::sort(Span<const uint64_t> keys, uint64_t largest, Span<int64_t> pointers) {
    int64_t count = keys.size;
    int bits = ns_bit_width(largest | 1), shift = ns_bit_width(static_cast<uint64_t>(count));
    bool is_packed = bits + shift <= 64;
    auto make_buffer = [&] {
        return Sorted{scratch<uint64_t>(count),
                      is_packed ? Span<int64_t>{} : scratch<int64_t>(count), is_packed ? shift : 0};
    };
    Sorted sorted = make_buffer(), spare = make_buffer();
    for_each(count, [=] NS_DEVICE(int64_t i) {
        uint64_t key = keys[i] <= largest ? keys[i] : 0;
        sorted.records[i] = is_packed ? key << shift | static_cast<uint64_t>(i) : key;
        if (!is_packed) sorted.positions[i] = i;
    });

    cub::DoubleBuffer<uint64_t> records(sorted.records.data, spare.records.data);
    cub::DoubleBuffer<int64_t> positions(sorted.positions.data, spare.positions.data);
    auto stream = static_cast<cudaStream_t>(context->stream);
    size_t bytes = 0;
    // Without scratch, CUB only says how much it needs.
    auto run = [&](void *room) {
        using cub::DeviceRadixSort;
        check(is_packed ? DeviceRadixSort::SortKeys(room, bytes, records, count, shift,
                                                    shift + bits, stream)
                        : DeviceRadixSort::SortPairs(room, bytes, records, positions, count, 0,
                                                     bits, stream));
    };
    if (count > 1) {
        run(nullptr);
        Span<char> room = scratch<char>(static_cast<int64_t>(bytes));
        run(room.data);
        release(room);
    }
    if (records.selector != 0) std::swap(sorted, spare);
    release(spare);

    for_each(pointers.size, [=] NS_DEVICE(int64_t key) {
        pointers[key] = count_leading(
            count, [&](int64_t at) { return sorted.key(at) < static_cast<uint64_t>(key); });
    });
    return sorted;
}

} // namespace NS_NAMESPACE
