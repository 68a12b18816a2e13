// The nodes within a distance of each seed. A warp takes one seed and one stretch of the nodes, and
// passes over the runs of nodes whose bounding boxes are out of reach. Many seeds search a tree.
#include <cfloat>

#include "common/neighborhood.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {
namespace {

// A run has a node for each lane, and a stretch has a multiple of a run for each lane.
constexpr int64_t kRun = kLanes, kLeastStretch = kRun * kLanes, kMostWarps = 1 << 20;

struct alignas(16) Interval {
    double low, high;
};

// An interval for each run and column, with a fault at a coordinate that is not finite.
Span<const Interval> bound_runs(Report &report, Matrix pos) {
    Fault non_finite = coordinate_fault(report, pos);
    Span<Interval> boxes =
        report.device.scratch<Interval>(ns_ceil_div(pos.rows, kRun) * pos.columns);
    report.device.for_each(boxes.size, [=] NS_DEVICE(int64_t cell) {
        int64_t first = cell / pos.columns * kRun;
        Interval box{INFINITY, -INFINITY};
        for (int64_t row = first; row < ns_min(first + kRun, pos.rows); row++) {
            int64_t i = row * pos.columns + cell % pos.columns;
            double value = pos.as_float(i);
            non_finite.unless(ns_is_finite(value), i);
            box = {value < box.low ? value : box.low, value > box.high ? value : box.high};
        }
        boxes[cell] = box;
    });
    return boxes;
}

// A squared distance in float32 above this is outside the ball, whatever was rounded or lost to
// underflow. Infinite where there is no such test.
float sure_miss(Matrix pos, ns_ball ball) {
    constexpr int64_t kMostAxes = 1000; // Each adds a relative error of 2^-24.
    double bound = ns_squared_radius(ball) * 1.001 + FLT_MIN;
    bool holds = pos.type == NS_F32 && ball.axes <= kMostAxes && bound < FLT_MAX;
    return holds ? static_cast<float>(bound) : INFINITY;
}

struct Balls {
    Matrix pos;
    Ints seeds, batch;
    Span<const Interval> boxes;
    ns_ball ball;
    double limit;
    float miss;
    int64_t stretch, stretches;

    NS_DEVICE double squared_distance(int64_t node, int64_t seed) const {
        return ns_squared_distance(pos.through_row(ns_max(node, seed)), ball.axes, node, seed);
    }
    // It adds in the order of ns_squared_distance, and rounding is monotonic, so no node of the run
    // is nearer than its box.
    NS_DEVICE bool reaches(int64_t run, int64_t seed) const {
        double sum = 0;
        for (int64_t axis = 0; axis < ball.axes; axis++) {
            Interval box = boxes[run * pos.columns + axis];
            double centre = pos.as_float(seed * pos.columns + axis);
            double step = centre < box.low    ? box.low - centre
                          : centre > box.high ? box.high - centre
                                              : 0;
            sum += step * step;
        }
        return sum < limit;
    }
    // Most GPUs are many times slower in float64.
    NS_DEVICE bool surely_misses(int64_t node, int64_t seed) const {
        if (miss == INFINITY) return false;
        Span<const float> values = pos.bytes.as<const float>();
        float sum = 0;
        for (int64_t axis = 0; axis < ball.axes && !(sum > miss); axis++) {
            float step = values[node * pos.columns + axis] - values[seed * pos.columns + axis];
            sum += step * step;
        }
        return sum > miss;
    }
    NS_DEVICE bool holds(int64_t node, int64_t seed) const {
        if (node >= pos.rows || (batch.exists() && batch[node] != batch[seed])) return false;
        return !surely_misses(node, seed) && squared_distance(node, seed) < limit;
    }
    // Calls visit(first, inside) for runs in ascending order, with a bit for each node in the ball.
    template <typename Visit> NS_DEVICE void search(Warp warp, int64_t task, Visit visit) const {
        int64_t seed = seeds[task / stretches], begin = task % stretches * stretch;
        if (!ns_within(seed, pos.rows)) return;
        for (int64_t at = begin; at < ns_min(begin + stretch, pos.rows); at += kLeastStretch) {
            uint32_t near = warp.ballot([&](int lane) {
                return at + lane * kRun < pos.rows && reaches(at / kRun + lane, seed);
            });
            for (int64_t first = at; near; near >>= 1, first += kRun) {
                if (!(near & 1)) continue;
                visit(first, warp.ballot([&](int lane) { return holds(first + lane, seed); }));
            }
        }
    }
};

// `bounds` are the pointers of `found`.
void keep_nearest(Device &device, Balls balls, Ints bounds, Ints found, Span<int64_t> out) {
    Span<uint64_t> distances = device.scratch<uint64_t>(found.size);
    for_each_element(device, bounds, found.size, [=] NS_DEVICE(Element element) {
        distances[element.at] =
            ns_bits_of(balls.squared_distance(found[element.at], balls.seeds[element.segment]));
    });
    for_each_member(device, smallest_of_each(device, bounds, distances, balls.ball.k_max),
                    [=] NS_DEVICE(int64_t i, int64_t rank) { out[rank] = found[i]; });
}

// Queries in float64 make the distances those of ns_squared_distance.
void search_tree(Device &device, ns_matrix given_pos, ns_ints given_seeds, ns_ints given_batch,
                 ns_ball ball, ns_lists out) {
    Matrix pos = input_matrix(device, given_pos);
    Ints seeds = device.input(given_seeds), batch = device.input(given_batch);
    Report report(device);
    Fault stray = report.index_fault(seeds, given_seeds.name, pos.rows);
    Span<double> centres = device.scratch<double>(seeds.size * ball.axes);
    Span<int64_t> items = batch.exists() ? device.scratch<int64_t>(seeds.size) : Span<int64_t>{};
    device.for_each(seeds.size, [=] NS_DEVICE(int64_t s) {
        if (!stray.unless(ns_within(seeds[s], pos.rows), s)) return;
        for (int64_t axis = 0; axis < ball.axes; axis++) {
            centres[s * ball.axes + axis] = pos.as_float(seeds[s] * pos.columns + axis);
        }
        if (items.exists()) items[s] = batch[seeds[s]];
    });
    report.wait();
    ns_cloud queries{
        {centres.data, NS_F64, seeds.size, ball.axes}, {items.data, seeds.size, ""}, "pos"};
    neighbor_lists(device, {{given_pos, given_batch, "pos"}, queries, {}},
                   {ball.radius, ball.k_max, NS_NEAREST_BY_ID, false, 0}, out);
}

} // namespace

void radius_nodes(Device &device, ns_matrix given_pos, ns_ints given_seeds, ns_ints batch,
                  ns_ball ball, ns_result *idx, ns_result *result_pointers) {
    if (ns_has_many_seeds(given_pos, given_seeds)) {
        return search_tree(device, given_pos, given_seeds, batch, ball,
                           {idx, result_pointers, false});
    }
    Matrix pos = input_matrix(device, given_pos);
    Ints seeds = device.input(given_seeds);
    Report report(device);
    Fault stray = report.index_fault(seeds, given_seeds.name, pos.rows);
    int64_t share = ns_ceil_div(pos.rows, ns_max(kMostWarps / (seeds.size + 1), 1));
    int64_t stretch = ns_max(ns_ceil_div(share, kLeastStretch), 1) * kLeastStretch;
    Balls balls{pos,
                seeds,
                device.input(batch),
                bound_runs(report, pos),
                ball,
                ns_squared_radius(ball),
                sure_miss(pos, ball),
                stretch,
                ns_ceil_div(pos.rows, stretch)};

    Span<int64_t> counts = device.scratch<int64_t>(seeds.size * balls.stretches);
    device.for_each_team<Warp>(counts.size, [=] NS_DEVICE(Warp warp, Nothing, int64_t task) {
        int64_t count = 0;
        balls.search(warp, task, [&](int64_t, uint32_t inside) { count += ns_popcount(inside); });
        warp.each([&](int lane) {
            if (lane == 0) counts[task] = count;
        });
    });
    Total all = report.total(), kept = report.total();
    Span<int64_t> slots = device.scratch<int64_t>(counts.size + 1);
    fill_pointers(device, slots, [=] NS_DEVICE(int64_t task) { return counts[task]; }, all);
    Span<int64_t> pointers = device.result<int64_t>(result_pointers, seeds.size + 1);
    auto kept_of = [=] NS_DEVICE(int64_t s) {
        stray.unless(ns_within(seeds[s], pos.rows), s);
        return ns_min(slots[(s + 1) * balls.stretches] - slots[s * balls.stretches], ball.k_max);
    };
    fill_pointers(device, pointers, kept_of, kept);
    report.wait();

    Span<int64_t> out = device.result<int64_t>(idx, report[kept]);
    Span<int64_t> found = report[all] == out.size ? out : device.scratch<int64_t>(report[all]);
    device.for_each_team<Warp>(counts.size, [=] NS_DEVICE(Warp warp, Nothing, int64_t task) {
        if (counts[task] == 0) return;
        int64_t slot = slots[task];
        balls.search(warp, task, [&](int64_t first, uint32_t inside) {
            warp.each([&](int lane) {
                if (!(inside >> lane & 1)) return;
                found[slot + ns_popcount(inside & ((1U << lane) - 1))] = first + lane;
            });
            slot += ns_popcount(inside);
        });
    });
    if (found.size == out.size) return;
    Span<int64_t> bounds = device.scratch<int64_t>(seeds.size + 1);
    device.for_each(bounds.size,
                    [=] NS_DEVICE(int64_t s) { bounds[s] = slots[s * balls.stretches]; });
    keep_nearest(device, balls, bounds, found, out);
}

} // namespace NS_NAMESPACE
