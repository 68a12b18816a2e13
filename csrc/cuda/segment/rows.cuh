// The layers and their matrices, on the device.
#pragma once

#include "common/graph_norm.h"
#include "cuda/segment/items.cuh"

namespace NS_NAMESPACE::segment {

template <typename Real>
Span<const Real> input_reals(Device &device, const void *data, int64_t count) {
    return device.input(static_cast<const Real *>(data), count);
}

// Checks the items, and returns the same layers with their arrays on the device.
template <typename Real>
ns_mlp input_mlp(Device &device, ns_mlp mlp, std::vector<ns_layer> &layers) {
    for (ns_items *items : {&mlp.items, &mlp.groups, &mlp.members}) {
        *items = input_items(device, *items);
    }
    check_items(device, {mlp.items, mlp.groups, mlp.members});
    mlp.x.data = input_matrix(device, mlp.x).bytes.data;
    for (int number = 0; number < mlp.depth; number++) {
        ns_layer &layer = layers.emplace_back(mlp.layers[number]);
        layer.linear =
            input_reals<Real>(device, layer.linear, layer.width * ns_inputs_of(mlp, number)).data;
        for (const void **values : {&layer.weight, &layer.bias, &layer.mean_scale}) {
            *values = input_reals<Real>(device, *values, layer.width).data;
        }
    }
    mlp.layers = layers.data();
    return mlp;
}

// A matrix whose rows are reached by position, through `order` if it has one.
template <typename T> struct View {
    Span<T> data;
    int64_t width;
    const int64_t *order = nullptr;
    int64_t rows = 0; // Only with an order.

    NS_DEVICE Span<T> operator[](int64_t position) const {
        int64_t row = order ? ns_row_at({nullptr, order, 0, rows, nullptr}, position) : position;
        return data.sub(row * width, width);
    }
    View<const T> fixed() const { return {data, width, order, rows}; }
};

// For a matrix that is in the caller's order.
template <typename T> View<T> through_order(Span<T> data, int64_t width, ns_items items) {
    return {data, width, items.order, items.rows};
}

template <typename Real> struct Row {
    const Real *values, *norm;
};

// A layer's input: x, or the values of the layer before with the norms that activate them.
template <typename Real> struct Source {
    View<const Real> values;
    Span<const Real> norms;
    ns_items items;
    Real slope;

    NS_DEVICE const Real *norm_of(int64_t item) const {
        return norms.sub(item * NS_NORM_FIELDS * values.width, NS_NORM_FIELDS * values.width).data;
    }
    NS_DEVICE Row<Real> row(int64_t position) const {
        return {values[position].data,
                norms.exists() ? norm_of(ns_item_at(items, position)) : nullptr};
    }
    NS_DEVICE Real read(Row<Real> row, int64_t column) const {
        check_range(column, 1, values.width);
        Real value = row.values[column];
        return row.norm ? ns_activated(value, row.norm + column, values.width, slope) : value;
    }
    NS_DEVICE Real at(int64_t position, int64_t column) const {
        return read(row(position), column);
    }
};

template <typename Real> Source<Real> source_of_x(ns_mlp mlp) {
    Span<const Real> x{static_cast<const Real *>(mlp.x.data), mlp.x.rows * mlp.x.columns};
    return {
        through_order(x, mlp.x.columns, mlp.items), {}, mlp.items, static_cast<Real>(mlp.slope)};
}

// For a matrix that is read as it is.
template <typename Real> Source<Real> plain(View<Real> matrix) {
    return {matrix.fixed(), {}, {}, 0};
}

// A thread's share of a row.
struct Columns {
    int64_t first, step, width;

    template <typename Body> NS_DEVICE void each(Body body) const {
        NS_KEEP_LOOP
        for (int64_t column = first; column < width; column += step) body(column);
    }
};

// Runs body(position, columns) in a few threads for each row, so that a thread finds the row's item
// once for several cells.
template <typename Body> void for_each_row(Device &device, int64_t rows, int64_t width, Body body) {
    int shift = width > 64 ? 5 : width > 32 ? 4 : 3;
    device.for_each(rows << shift, [=] NS_DEVICE(int64_t i) {
        int64_t threads = int64_t{1} << shift;
        body(i >> shift, Columns{i & (threads - 1), threads, width});
    });
}

// Adds value_of(lane) for the first lanes, in ascending order.
template <typename Value>
NS_DEVICE ns_totals add_lanes(const Warp &warp, int64_t count, Value value_of) {
    static_assert(NS_SUM_LANES == kLanes, "a warp makes one sum");
    PerLane<ns_totals> own;
    warp.each([&](int lane) { own[lane] = value_of(lane); });
    ns_totals totals{};
    for (int lane = 0; lane < ns_min(count, kLanes); lane++) {
        ns_totals more = warp.of_lane(own, lane);
        totals = {totals.first + more.first, totals.second + more.second};
    }
    return totals;
}

// The sums of each piece of a window.
template <typename Real> struct Sums {
    Span<Real> data;
    ns_items items;
    int64_t width;

    Sums(Device &device, ns_items given, int64_t columns)
        : data(device.scratch<Real>(ns_slot_count(given, NS_WINDOW) * NS_SUM_FIELDS * columns)),
          items(given), width(columns) {}

    int64_t cells() const { return data.size / NS_SUM_FIELDS; }
    NS_DEVICE Real &at(int64_t slot, int field, int64_t column) const {
        return data[(slot * NS_SUM_FIELDS + field) * width + column];
    }
    NS_DEVICE void store(int64_t slot, int64_t column, Real pivot, Real first, Real second) const {
        at(slot, NS_PIVOT, column) = pivot;
        at(slot, NS_FIRST_SUM, column) = first;
        at(slot, NS_SECOND_SUM, column) = second;
    }
    NS_DEVICE Real pivot(ns_piece whole, int64_t column) const {
        return whole.end > whole.begin ? at(ns_slot_of(whole, NS_WINDOW), NS_PIVOT, column) : 0;
    }
    NS_DEVICE ns_totals total(const Warp &warp, int64_t item, int64_t column) const {
        ns_piece whole = ns_whole_item(items, item);
        int64_t pieces = ns_piece_count(whole, NS_WINDOW);
        Real first_pivot = pivot(whole, column);
        return add_lanes(warp, pieces, [&](int lane) {
            ns_totals totals{};
            for (int64_t nth = lane; nth < pieces; nth += kLanes) {
                ns_piece piece = ns_nth_piece(whole, NS_WINDOW, nth);
                const Real *sums = &at(ns_slot_of(piece, NS_WINDOW), NS_PIVOT, column);
                auto rows = static_cast<double>(piece.end - piece.begin);
                ns_totals more = ns_about_pivot(sums, width, rows, first_pivot);
                totals = {totals.first + more.first, totals.second + more.second};
            }
            return totals;
        });
    }

    // Runs body(item, column, totals) in one lane of the warp that has added them up.
    template <typename Body> void for_each_total(Device &device, Body body) const {
        Sums sums = *this;
        device.for_each_team<Warp>(items.count * width,
                                   [=] NS_DEVICE(const Warp &warp, Nothing &, int64_t cell) {
                                       int64_t item = cell / sums.width, column = cell % sums.width;
                                       ns_totals totals = sums.total(warp, item, column);
                                       warp.each([&](int lane) {
                                           if (lane == 0) body(item, column, totals);
                                       });
                                   });
    }
};

} // namespace NS_NAMESPACE::segment
