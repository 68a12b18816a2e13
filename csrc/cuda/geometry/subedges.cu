// The anchors and the offsets of the edges between segments, with a thread for each edge.
#include "common/subedges.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {
namespace {

// An edge needs a word for each point of its two ends. This many share one launch.
constexpr int64_t kWordsPerLaunch = int64_t{1} << 26;

struct Pairs {
    Span<const float> axes;
    Ints pointers, sources, targets;

    NS_DEVICE ns_segment end(int side, int64_t edge) const {
        return ns_segment_at(axes.data, axes.size / 3, pointers.data, pointers.size - 1,
                             (side ? targets : sources)[edge]);
    }
};

Pairs input_pairs(Device &device, ns_segment_pairs pairs) {
    return {input_matrix(device, pairs.axes).bytes.as<const float>(), device.input(pairs.pointers),
            device.input(pairs.edges.source), device.input(pairs.edges.target)};
}

Fault pair_fault(Report &report) {
    return report.fault(
        [&report](int64_t edge) { return ns_fail_pair(report.device.context, edge); });
}

} // namespace

void segment_anchors(Device &device, ns_segment_pairs given, ns_matrix given_means, int64_t cycles,
                     ns_result *result) {
    Pairs pairs = input_pairs(device, given);
    Span<const float> means = input_matrix(device, given_means).bytes.as<const float>();
    int64_t edges = pairs.sources.size;
    Report report(device);
    Fault fault = pair_fault(report);
    Span<int64_t> anchors = device.result<int64_t>(result, edges, 2);
    device.for_each(edges, [=] NS_DEVICE(int64_t edge) {
        ns_segment source = pairs.end(0, edge), target = pairs.end(1, edge);
        if (!fault.unless(source.count > 0 && target.count > 0, edge)) return;
        ns_find_anchors(source, target, ns_triple_at(means.sub(3 * pairs.sources[edge], 3).data),
                        cycles, &anchors[edge], &anchors[edges + edge]);
    });
    report.settle();
}

void subedge_offsets(Device &device, ns_segment_pairs given, ns_ints given_anchors,
                     ns_subedge_rules rules, ns_result *result) {
    Pairs pairs = input_pairs(device, given);
    Ints anchors = device.input(given_anchors);
    int64_t edges = pairs.sources.size;
    Report report(device);
    Fault fault = pair_fault(report);
    Total total = report.total();
    Span<uint64_t> largest = report.slots(1);
    Span<int64_t> starts = device.scratch<int64_t>(edges + 1);
    auto room_of = [=] NS_DEVICE(int64_t edge) {
        int64_t size = 0;
        for (int side = 0; side < 2; side++) {
            ns_segment end = pairs.end(side, edge);
            int64_t anchor = anchors[side * edges + edge];
            fault.unless(anchor >= end.first && anchor < end.first + end.count, edge);
            size += end.count;
        }
        raise_to(largest[0], static_cast<uint64_t>(size));
        return size;
    };
    fill_pointers(device, starts, room_of, total);
    report.wait();

    Span<float> offsets = device.result<float>(result, edges, 7);
    Span<int64_t> words =
        device.scratch<int64_t>(ns_min(report[total], kWordsPerLaunch + report[largest]));
    for (int64_t first = 0; first < report[total]; first += kWordsPerLaunch) {
        device.for_each(edges, [=] NS_DEVICE(int64_t edge) {
            if (!ns_within(starts[edge] - first, kWordsPerLaunch)) return;
            ns_segment source = pairs.end(0, edge), target = pairs.end(1, edge);
            ns_describe_subedges(source, target, anchors[edge] - source.first,
                                 anchors[edges + edge] - target.first, rules,
                                 words.sub(starts[edge] - first, source.count + target.count).data,
                                 offsets.sub(7 * edge, 7).data);
        });
    }
}

} // namespace NS_NAMESPACE
