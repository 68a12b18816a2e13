// The backward pass through the linear map of a layer that pools. The method, and the names e and
// F, are in common/graph_norm.h.
#pragma once

#include "cuda/segment/linear_backward.cuh"

namespace NS_NAMESPACE::segment {

struct Holders {
    ns_items members;
    View<const int32_t> positions;
};

// Returns F for each item, and stores e for each row.
template <typename Real>
View<Real> extend_inputs(Device &device, LinearPass<Real> pass, View<Real> extended) {
    Source<Real> input = pass.input;
    Inflow<Real> own = pass.own;
    int64_t inputs = input.values.width, width = pass.layer.width;
    const auto *linear = static_cast<const Real *>(pass.layer.linear);
    View<Real> matrices{device.scratch<Real>(input.items.count * (inputs + 1) * width), width};
    device.for_each(matrices.data.size, [=] NS_DEVICE(int64_t cell) {
        int64_t c = cell % width, k = cell / width % (inputs + 1);
        ns_piece whole = ns_whole_item(input.items, cell / width / (inputs + 1));
        const Real *feedback = own.feedback_of(whole.item) + c;
        if (whole.end <= whole.begin) {
            matrices.data[cell] = 0;
        } else if (k < inputs) {
            matrices.data[cell] = feedback[NS_RATE * width] * linear[c * inputs + k];
        } else {
            Row<Real> first = input.row(whole.begin);
            double value = 0;
            for (k = 0; k < inputs; k++) {
                value += static_cast<double>(input.read(first, k)) * linear[c * inputs + k];
            }
            matrices.data[cell] =
                ns_first_feedback(value, own.output.norm_of(whole.item) + c, feedback, width);
        }
    });
    for_each_row(device, input.items.rows, inputs, [=] NS_DEVICE(int64_t at, Columns columns) {
        int64_t start = ns_min(ns_item_start(input.items, ns_item_at(input.items, at)), at);
        Row<Real> row = input.row(at), first{input.values[start].data, row.norm};
        Span<Real> to = extended[at];
        columns.each([&](int64_t k) { to[k] = input.read(row, k) - input.read(first, k); });
        if (columns.first == 0) to[inputs] = 1;
    });
    return matrices;
}

// A group's rows are its own, so a thread for each of its columns adds to them without a race.
template <typename Real>
void add_held_to_inputs(Device &device, Holders holders, View<Real> held, const Real *linear,
                        View<Real> of_input) {
    int64_t inputs = of_input.width;
    device.for_each(holders.members.count * inputs, [=] NS_DEVICE(int64_t cell) {
        int64_t k = cell % inputs;
        ns_piece group = ns_whole_item(holders.members, cell / inputs);
        for (int64_t c = 0; c < held.width; c++) {
            int64_t holder = holders.positions[group.item][c];
            if (holder < group.begin || holder >= group.end) continue;
            Real &sum = of_input[holder][k];
            sum = ns_settled(sum + held[group.item][c] * linear[c * inputs + k]);
        }
    });
}

// The sparse part of the linear map's gradient, for each chunk.
template <typename Real>
void sum_held(Device &device, Holders holders, View<Real> held, Source<Real> input,
              Span<Real> partials) {
    ns_items members = holders.members;
    int64_t inputs = input.values.width, span = ns_chunk_rows(members.rows);
    device.for_each(partials.size, [=] NS_DEVICE(int64_t cell) {
        int64_t k = cell % inputs, c = cell / inputs % held.width;
        int64_t begin = cell / inputs / held.width * span, end = ns_min(begin + span, members.rows);
        Real sum = 0;
        for (int64_t nth = ns_item_at(members, begin); nth < members.count; nth++) {
            ns_piece group = ns_whole_item(members, nth);
            if (group.begin >= end) break;
            int64_t holder = holders.positions[nth][c];
            if (holder < ns_max(group.begin, begin) || holder >= ns_min(group.end, end)) continue;
            sum += held[nth][c] * input.at(holder, k);
        }
        partials[cell] = sum;
    });
}

// The feedback's part of the linear map's gradient, for each item.
template <typename Real>
void sum_feedback(Device &device, View<Real> matrices, View<Real> extended, Source<Real> input,
                  Span<Real> partials) {
    ns_items items = input.items;
    int64_t inputs = input.values.width, width = matrices.width, cells = (inputs + 1) * inputs;
    int64_t span = ns_chunk_rows(items.rows);
    Span<Real> of_pieces = device.scratch<Real>(ns_slot_count(items, span) * cells);
    multiply_chunks(device, extended, input, items, of_pieces);
    Span<Real> grams = device.scratch<Real>(items.count * cells);
    device.for_each(grams.size, [=] NS_DEVICE(int64_t cell) {
        ns_piece whole = ns_whole_item(items, cell / cells);
        grams[cell] = add_partials(of_pieces, ns_slot_of(whole, span), ns_piece_count(whole, span),
                                   cells, cell % cells);
    });
    device.for_each(partials.size, [=] NS_DEVICE(int64_t cell) {
        int64_t k = cell % inputs, c = cell / inputs % width;
        int64_t first = cell / inputs / width * (inputs + 1);
        Real sum = 0;
        for (int64_t j = first; j <= first + inputs; j++) {
            sum += matrices[j][c] * grams[j * inputs + k];
        }
        partials[cell] = sum;
    });
    device.release(of_pieces);
    device.release(grams);
}

template <typename Real>
void pass_sparsely(Device &device, LinearPass<Real> pass, Holders holders) {
    ns_items items = pass.input.items;
    int64_t inputs = pass.input.values.width, width = pass.layer.width, cells = inputs * width;
    Inflow<Real> sparse = pass.own;
    sparse.feedback = device.zeros<Real>(sparse.feedback.size);
    View<Real> held{device.scratch<Real>(holders.members.count * width), width};
    pass_norm(device, sparse, held);
    View<Real> extended{device.scratch<Real>(items.rows * (inputs + 1)), inputs + 1};
    View<Real> matrices = extend_inputs(device, pass, extended);

    int64_t chunks = ns_ceil_div(items.rows, ns_chunk_rows(items.rows));
    Span<Real> partials = device.scratch<Real>((chunks + items.count) * cells);
    sum_held(device, holders, held, pass.input, partials.sub(0, chunks * cells));
    sum_feedback(device, matrices, extended, pass.input,
                 partials.sub(chunks * cells, items.count * cells));
    add_all_partials(device, partials, chunks + items.count, pass.of_linear);
    if (pass.of_input.data.exists()) {
        const auto *linear = static_cast<const Real *>(pass.layer.linear);
        int64_t rows = items.count * (inputs + 1);
        View<Real> returns{device.scratch<Real>(rows * inputs), inputs};
        multiply_rows(device, plain(matrices), one_item(rows), {linear, 0, inputs, 1}, returns);
        multiply_rows(device, plain(extended), items,
                      {returns.data.data, (inputs + 1) * inputs, inputs, 1}, pass.of_input);
        add_held_to_inputs(device, holders, held, linear, pass.of_input);
    }
    device.release(extended.data);
    device.release(held.data);
}

template <typename Real> void pass_densely(Device &device, LinearPass<Real> pass, Holders holders) {
    int64_t rows = holders.members.rows, width = pass.layer.width;
    View<Real> values{device.scratch<Real>(rows * width), width};
    View<Real> held{device.scratch<Real>(rows * width), width};
    apply_linear(device, pass.input, pass.layer, values);
    View<const Real> of_groups = pass.own.gradient;
    for_each_row(device, rows, width, [=] NS_DEVICE(int64_t at, Columns columns) {
        int64_t group = ns_item_at(holders.members, at);
        columns.each([&](int64_t c) {
            held[at][c] = holders.positions[group][c] == at ? of_groups[group][c] : 0;
        });
    });
    pass.own.output.values = values.fixed();
    pass.own.output.items = pass.input.items;
    pass.own.gradient = held.fixed();
    pass_linear(device, pass);
    device.release(values.data);
    device.release(held.data);
}

} // namespace NS_NAMESPACE::segment
