// Fitting each item's points into a unit sphere.
#include "common/unit_sphere.h"
#include "cuda/kernels.cuh"
#include "cuda/segment/items.cuh"

namespace NS_NAMESPACE {

void unit_sphere(Device &device, ns_matrix pos, ns_items given_items, ns_matrix weights,
                 ns_result *result, ns_result *diameter_result) {
    ns_items items = segment::input_items(device, given_items);
    segment::check_items(device, {items});
    pos.data = input_matrix(device, pos).bytes.data;
    weights.data = input_matrix(device, weights).bytes.data;
    int64_t axes = pos.columns, span = ns_chunk_rows(pos.rows);
    Span<ns_axis_spread> spreads =
        device.scratch<ns_axis_spread>(ns_slot_count(items, span) * axes);
    device.for_each(spreads.size, [=] NS_DEVICE(int64_t i) {
        ns_piece piece = ns_piece_in_slot(items, span, i / axes);
        spreads[i] = ns_spread_of_piece(pos, weights, items, piece, i % axes);
    });

    // Each item's centre, and then its diameter.
    Span<double> spheres = device.scratch<double>(items.count * (axes + 1));
    Numbers<char> out = result_matrix(device, result, pos.type, pos.rows, axes);
    Numbers<char> diameters = result_matrix(device, diameter_result, pos.type, items.count, 1);
    device.for_each(items.count, [=] NS_DEVICE(int64_t item) {
        ns_piece whole = ns_whole_item(items, item);
        int64_t first = ns_slot_of(whole, span), stop = first + ns_piece_count(whole, span);
        double diameter = 0;
        for (int64_t axis = 0; axis < axes; axis++) {
            ns_axis_spread spread = ns_no_spread();
            for (int64_t slot = first; slot < stop; slot++) {
                spread = ns_join_spreads(spread, spreads[slot * axes + axis]);
            }
            spheres[item * (axes + 1) + axis] = ns_centre_of(spread);
            diameter = ns_longest_side(diameter, spread);
        }
        spheres[item * (axes + 1) + axes] = diameter;
        ns_store_float(diameters.through(item), pos.type, item, diameter);
    });
    device.for_each(pos.rows, [=] NS_DEVICE(int64_t position) {
        Span<double> sphere = spheres.sub(ns_item_at(items, position) * (axes + 1), axes + 1);
        ns_store_in_sphere(out.bytes.data, pos, ns_row_at(items, position), sphere.data,
                           sphere[axes]);
    });
}

} // namespace NS_NAMESPACE
