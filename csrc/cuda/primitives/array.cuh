// Small helpers over arrays in device memory.
#pragma once

#include "common/number.h"
#include "cuda/primitives/device.cuh"

namespace NS_NAMESPACE {

// How many of [0, count) satisfy `test`, given that those come first.
template <typename Test> NS_DEVICE int64_t count_leading(int64_t count, Test test) {
    int64_t low = 0;
    while (low < count) {
        int64_t middle = low + (count - low) / 2;
        if (test(middle)) {
            low = middle + 1;
        } else {
            count = middle;
        }
    }
    return low;
}

// The segment of CSR `pointers` that holds `position`. Loops over all positions need no such
// search: see for_each_element.
NS_DEVICE inline int64_t segment_of(Ints pointers, int64_t position) {
    return count_leading(pointers.size - 2, [&](int64_t s) { return pointers[s + 1] <= position; });
}

// A lambda of one argument, as the body of a lone job, which has no part.
struct NoPart {};

template <typename Body> struct WithoutPart {
    Body body;

    template <typename Part, typename Turn>
    NS_DEVICE auto operator()(const Part &, Turn turn) const {
        return body(turn);
    }
};

// Where a count that the host waits for goes: a slot of a Report, or nowhere.
struct Total {
    Span<uint64_t> slot;

    NS_DEVICE void set(int64_t count) const {
        if (slot.exists()) slot[0] = static_cast<uint64_t>(count);
    }
    NS_DEVICE int64_t get() const { return static_cast<int64_t>(slot[0]); }
};

struct PointerWriter {
    Span<int64_t> pointers;
    Total total;

    NS_DEVICE void operator()(NoPart, int64_t i, int64_t sum) const {
        pointers[i] = sum;
        if (i + 1 == pointers.size) total.set(sum);
    }
};

// Writes CSR pointers for segments of the sizes size_of(0), size_of(1) and so on.
template <typename Size>
void fill_pointers(Device &device, Span<int64_t> pointers, Size size_of, Total total = {}) {
    device.scan(Jobs<NoPart>{{pointers.size - 1, {}}}, WithoutPart<Size>{size_of},
                PointerWriter{pointers, total});
}

// Runs body(element) for the `count` elements of the segments. A thread for each element keeps one
// huge segment from falling to one thread.
template <typename Body>
void for_each_element(Device &device, Ints pointers, int64_t count, Body body) {
    device.for_each_element(Jobs<Segments<NoPart>>{{count, {pointers, {}}}},
                            WithoutPart<Body>{body});
}

// Sorts key_of(0), key_of(1) and so on, none of which is above `largest`.
template <typename Key>
Sorted sort_by(Device &device, int64_t count, uint64_t largest, Key key_of) {
    Span<uint64_t> keys = device.scratch<uint64_t>(count);
    device.for_each(count,
                    [=] NS_DEVICE(int64_t i) { keys[i] = static_cast<uint64_t>(key_of(i)); });
    Sorted sorted = device.sort(keys, largest);
    device.release(keys);
    return sorted;
}

template <typename T> Span<T> last_of(Span<T> span) { return span.sub(span.size - 1, 1); }

template <typename T> auto read_one(Device &device, Span<T> span, int64_t i) {
    return device.read(span.sub(i, 1))[0];
}

// Numbers of a type that is known only at run time.
template <typename Byte> struct Numbers {
    Span<Byte> bytes;
    ns_type type;
    int64_t rows, columns;

    // For the shared rules, which take raw pointers. `i` is the furthest element that they touch.
    NS_DEVICE Byte *through(int64_t i) const {
        check_range(i, 1, rows * columns);
        return bytes.data;
    }
    NS_DEVICE ns_matrix through_row(int64_t row) const {
        check_range(row, 1, rows);
        return {bytes.data, type, rows, columns};
    }
    NS_DEVICE double as_float(int64_t i) const { return ns_load_float(through(i), type, i); }
    NS_DEVICE int64_t as_integer(int64_t i) const { return ns_load_integer(through(i), type, i); }
};

using Matrix = Numbers<const char>;

inline Matrix input_matrix(Device &device, ns_matrix matrix) {
    int64_t bytes = matrix.rows * matrix.columns * ns_type_bytes(matrix.type);
    return {device.input(static_cast<const char *>(matrix.data), bytes), matrix.type, matrix.rows,
            matrix.columns};
}

inline Numbers<char> result_matrix(Device &device, ns_result *result, ns_type type, int64_t rows,
                                   int64_t columns) {
    return {device.result<char>(result, rows, columns * ns_type_bytes(type)), type, rows, columns};
}

inline double read_float(Device &device, Matrix matrix, int64_t i) {
    int64_t bytes = ns_type_bytes(matrix.type);
    return ns_load_float(device.read(matrix.bytes.sub(i * bytes, bytes)).data(), matrix.type, 0);
}

} // namespace NS_NAMESPACE
