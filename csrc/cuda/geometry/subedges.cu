// The anchors and the offsets of the edges between segments, with a warp for each edge, and a block
// for each large one.
#include "cuda/geometry/segment_pair.cuh"
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {
namespace {

// An edge needs a word for each point of its two ends. This many share one launch.
constexpr int64_t kWordsPerLaunch = int64_t{1} << 26;
// Of both ends together.
constexpr int64_t kMostPointsForAWarp = 2048;

template <typename Workers> NS_DEVICE bool is_work_for(int64_t points) {
    return (points <= kMostPointsForAWarp) == std::is_same_v<Workers, Warp>;
}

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

template <typename Workers>
void anchor_edges(Device &device, Pairs pairs, Span<const float> means, int64_t cycles, Fault fault,
                  Span<int64_t> anchors) {
    int64_t edges = pairs.sources.size;
    device.for_each_team<Workers>(edges, [=] NS_DEVICE(Workers team, Nothing, int64_t edge) {
        ns_segment source = pairs.end(0, edge), target = pairs.end(1, edge);
        if (!is_work_for<Workers>(source.count + target.count)) return;
        if (!fault.unless(source.count > 0 && target.count > 0, edge)) return;
        ns_triple start = ns_triple_at(means.sub(3 * pairs.sources[edge], 3).data);
        PairTeam<Workers>{team}.find_anchors(source, target, start, cycles, &anchors[edge],
                                             &anchors[edges + edge]);
    });
}

// The edges whose words start within kWordsPerLaunch of `first`.
struct EdgeWords {
    Ints starts;
    int64_t first;
    Span<int64_t> words;
};

template <typename Workers>
void describe_edges(Device &device, Pairs pairs, Ints anchors, ns_subedge_rules rules,
                    EdgeWords scratch, Span<float> offsets) {
    int64_t edges = pairs.sources.size;
    device.for_each_team<Workers, PairRoom<Workers>>(
        edges, [=] NS_DEVICE(Workers team, PairRoom<Workers> &room, int64_t edge) {
            int64_t start = scratch.starts[edge], size = scratch.starts[edge + 1] - start;
            start -= scratch.first;
            if (!ns_within(start, kWordsPerLaunch) || !is_work_for<Workers>(size)) return;
            ns_segment source = pairs.end(0, edge), target = pairs.end(1, edge);
            PairTeam<Workers>{team}.describe(room, source, target, anchors[edge] - source.first,
                                             anchors[edges + edge] - target.first, rules,
                                             scratch.words.sub(start, size).data,
                                             offsets.sub(7 * edge, 7).data);
        });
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
    anchor_edges<Warp>(device, pairs, means, cycles, fault, anchors);
    anchor_edges<Block>(device, pairs, means, cycles, fault, anchors);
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
        EdgeWords scratch{starts, first, words};
        describe_edges<Warp>(device, pairs, anchors, rules, scratch, offsets);
        if (report[largest] <= kMostPointsForAWarp) continue;
        describe_edges<Block>(device, pairs, anchors, rules, scratch, offsets);
    }
}

} // namespace NS_NAMESPACE
