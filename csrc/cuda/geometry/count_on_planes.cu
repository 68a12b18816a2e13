// How many points lie on each plane. Neighbouring threads try different planes on one run of
// points.
#include "common/shapes.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/array.cuh"

namespace NS_NAMESPACE {

void count_on_planes(Device &device, ns_matrix given_axes, ns_matrix given_planes,
                     double given_tolerance, ns_result *result) {
    constexpr int64_t kRun = 256;
    Span<const float> axes = input_matrix(device, given_axes).bytes.as<const float>();
    Span<const float> planes = input_matrix(device, given_planes).bytes.as<const float>();
    int64_t points = given_axes.columns;
    auto tolerance = static_cast<float>(given_tolerance);
    Span<uint64_t> counts = device.result<uint64_t>(result, given_planes.rows);
    device.clear(counts);
    device.accumulate<Join::kSum>(
        ns_ceil_div(points, kRun) * counts.size, counts,
        [=] NS_DEVICE(const Totals<Join::kSum> &totals, int64_t turn) {
            int64_t plane = turn % counts.size, first = turn / counts.size * kRun;
            uint64_t count = 0;
            for (int64_t i = first; i < ns_min(first + kRun, points); i++) {
                count += ns_is_on_plane(axes[i], axes[points + i], axes[2 * points + i],
                                        planes.sub(3 * plane, 3).data, tolerance);
            }
            totals.join(plane, count);
        });
}

} // namespace NS_NAMESPACE
