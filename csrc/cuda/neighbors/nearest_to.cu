// The points nearest to one centre, by a radix select of their distances.
#include "common/nearest_to.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {

void nearest_to(Device &device, ns_matrix given, const double *xyz, int64_t k, ns_result *idx) {
    if (k == 0) return;
    Matrix pos = input_matrix(device, given);
    ns_vector centre{xyz[0], xyz[1], xyz[2]};
    Span<uint64_t> keys = device.scratch<uint64_t>(pos.rows);
    Span<int64_t> bounds = device.scratch<int64_t>(2);
    device.for_each(pos.rows, [=] NS_DEVICE(int64_t i) {
        keys[i] = ns_distance_key(pos.through_row(i).data, pos.type, i, centre);
        if (i > 0) return;
        bounds[0] = 0;
        bounds[1] = pos.rows;
    });
    Set nearest = smallest_of_each(device, bounds, keys, k);
    list_members(device, nearest, device.result<int64_t>(idx, k));
}

} // namespace NS_NAMESPACE
