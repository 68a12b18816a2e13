// The nodes within a distance of each seed. A thread takes one seed and one tile of nodes.
#include "common/neighborhood.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {
namespace {

constexpr int64_t kSmallestTile = 8, kMostThreads = 1 << 22;

struct Balls {
    Matrix pos;
    Ints seeds, batch;
    ns_ball ball;
    int64_t tile, tiles;

    NS_DEVICE double squared_distance(int64_t node, int64_t seed) const {
        return ns_squared_distance(pos.through_row(ns_max(node, seed)), ball.axes, node, seed);
    }
    template <typename Visit> NS_DEVICE void search(int64_t thread, Visit visit) const {
        int64_t seed = seeds[thread / tiles], first = thread % tiles * tile;
        if (!ns_within(seed, pos.rows)) return;
        double limit = ns_squared_radius(ball);
        for (int64_t node = first; node < ns_min(first + tile, pos.rows); node++) {
            bool same_item = !batch.exists() || batch[node] == batch[seed];
            if (same_item && squared_distance(node, seed) < limit) visit(node);
        }
    }
};

// `bounds` are the pointers of `found`.
void keep_nearest(Device &device, Balls balls, Ints bounds, Ints found, Span<int64_t> out) {
    Span<uint64_t> distances = device.scratch<uint64_t>(found.size);
    device.for_each(found.size, [=] NS_DEVICE(int64_t i) {
        distances[i] =
            ns_bits_of(balls.squared_distance(found[i], balls.seeds[segment_of(bounds, i)]));
    });
    for_each_member(device, smallest_of_each(device, bounds, distances, balls.ball.k_max),
                    [=] NS_DEVICE(int64_t i, int64_t rank) { out[rank] = found[i]; });
}

} // namespace

void radius_nodes(Device &device, ns_matrix given_pos, ns_ints given_seeds, ns_ints batch,
                  ns_ball ball, ns_result *idx, ns_result *result_pointers) {
    Matrix pos = input_matrix(device, given_pos);
    Ints seeds = device.input(given_seeds);
    Report report(device);
    extent_of_indices(report, seeds, given_seeds.name, pos.rows);
    Fault non_finite = coordinate_fault(report, pos);
    device.for_each(pos.rows * pos.columns,
                    [=] NS_DEVICE(int64_t i) { non_finite.unless(ns_is_finite(pos.real(i)), i); });

    int64_t tile =
        ns_max(kSmallestTile, ns_ceil_div(pos.rows, ns_max(kMostThreads / (seeds.size + 1), 1)));
    Balls balls{pos, seeds, device.input(batch), ball, tile, ns_ceil_div(pos.rows, tile)};
    Span<int64_t> slots = device.scratch<int64_t>(seeds.size * balls.tiles + 1);
    fill_pointers(device, slots, [=] NS_DEVICE(int64_t thread) {
        int64_t count = 0;
        balls.search(thread, [&](int64_t) { count++; });
        return count;
    });
    Span<int64_t> bounds = device.scratch<int64_t>(seeds.size + 1);
    device.for_each(bounds.size, [=] NS_DEVICE(int64_t s) { bounds[s] = slots[s * balls.tiles]; });
    Span<int64_t> pointers = device.result<int64_t>(result_pointers, seeds.size + 1);
    fill_pointers(device, pointers, [=] NS_DEVICE(int64_t s) {
        return ns_min(bounds[s + 1] - bounds[s], ball.k_max);
    });
    Span<uint64_t> all = report.watch(last_of(bounds)), kept = report.watch(last_of(pointers));
    report.wait();

    Span<int64_t> out = device.result<int64_t>(idx, report[kept]);
    Span<int64_t> found = report[all] == out.size ? out : device.scratch<int64_t>(report[all]);
    device.for_each(slots.size - 1, [=] NS_DEVICE(int64_t thread) {
        int64_t slot = slots[thread];
        if (slot < slots[thread + 1])
            balls.search(thread, [&](int64_t node) { found[slot++] = node; });
    });
    if (found.size > out.size) keep_nearest(device, balls, bounds, found, out);
}

} // namespace NS_NAMESPACE
