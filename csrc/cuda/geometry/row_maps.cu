// Affine maps, turns of the hue and displacements, with a thread for each row.
#include "common/row_maps.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/array.cuh"

namespace NS_NAMESPACE {

template <typename Map>
void map_each_row(Device &device, ns_matrix given, ns_result *result, Map map) {
    Matrix rows = input_matrix(device, given);
    Numbers<char> out = result_matrix(device, result, rows.type, rows.rows, 3);
    device.for_each(rows.rows, [=] NS_DEVICE(int64_t i) {
        ns_vector v = ns_load_vector(rows.through(3 * i + 2), rows.type, 3 * i);
        ns_store_vector(out.through(3 * i + 2), out.type, 3 * i, map(v));
    });
}

void map_affine(Device &device, ns_matrix rows, ns_affine map, ns_result *out) {
    bool is_diagonal = ns_is_diagonal(&map);
    map_each_row(device, rows, out, [=] NS_DEVICE(ns_vector v) {
        if (!is_diagonal) return ns_mapped(v, &map);
        return ns_vector{ns_scaled(v.x, map.linear[0], map.shift[0], &map),
                         ns_scaled(v.y, map.linear[4], map.shift[1], &map),
                         ns_scaled(v.z, map.linear[8], map.shift[2], &map)};
    });
}

void turn_hue(Device &device, ns_matrix colors, double turn, ns_result *out) {
    map_each_row(device, colors, out,
                 [=] NS_DEVICE(ns_vector rgb) { return ns_hue_turned(rgb, turn); });
}

void displace(Device &device, ns_matrix pos, ns_field field, ns_result *out) {
    field.vectors.data = input_matrix(device, field.vectors).bytes.data;
    map_each_row(device, pos, out, [=] NS_DEVICE(ns_vector v) { return ns_displaced(v, &field); });
}

} // namespace NS_NAMESPACE
