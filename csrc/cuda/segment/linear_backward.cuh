// The backward pass through a layer's linear map.
#pragma once

#include "cuda/segment/norm_backward.cuh"
#include "cuda/segment/products.cuh"

namespace NS_NAMESPACE::segment {

template <typename Real> struct LinearPass {
    ns_layer layer;
    Inflow<Real> own;
    Source<Real> input;
    // The gradients to fill. That of the input may not exist.
    View<Real> of_input;
    Span<Real> of_linear;
};

// Adds up one cell of `count` arrays of `cells`, from the array `first` on.
template <typename Real>
NS_DEVICE Real add_partials(Span<Real> partials, int64_t first, int64_t count, int64_t cells,
                            int64_t cell) {
    double total = 0;
    for (int64_t nth = first; nth < first + count; nth++) total += partials[nth * cells + cell];
    return ns_settled(static_cast<Real>(total));
}

template <typename Real>
void add_all_partials(Device &device, Span<Real> partials, int64_t count, Span<Real> out) {
    device.for_each(out.size, [=] NS_DEVICE(int64_t cell) {
        out[cell] = add_partials(partials, 0, count, out.size, cell);
    });
    device.release(partials);
}

template <typename Real> void pass_linear(Device &device, LinearPass<Real> pass) {
    ns_items all = one_item(pass.input.items.rows);
    int64_t width = pass.layer.width, chunks = ns_ceil_div(all.rows, ns_chunk_rows(all.rows));
    View<Real> of_values{device.scratch<Real>(all.rows * width), width};
    pass_norm(device, pass.own, of_values);
    Span<Real> partials = device.scratch<Real>(chunks * pass.of_linear.size);
    multiply_chunks(device, of_values, pass.input, all, partials);
    add_all_partials(device, partials, chunks, pass.of_linear);
    if (pass.of_input.data.exists()) {
        Factor<Real> linear{static_cast<const Real *>(pass.layer.linear), 0, pass.of_input.width,
                            1};
        multiply_rows(device, plain(of_values), all, linear, pass.of_input);
    }
    device.release(of_values.data);
}

} // namespace NS_NAMESPACE::segment
