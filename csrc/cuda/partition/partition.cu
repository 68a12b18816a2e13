// The partition of a graph into segments. common/partition.h has the method. A graph is a list of
// links with gaps in it. Contracting it fills a hash table, and each choice is an atomic minimum.
#include <utility>

#include "common/partition.h"
#include "cuda/kernels.cuh"
#include "cuda/partition/link_table.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

using Labels = Span<int32_t>;

constexpr int64_t kLinksWorthAWait = 1 << 17;

struct SumTable {
    int64_t count;
    ns_energy energy;
    Span<int64_t> sums;
    Span<float> summaries;

    NS_DEVICE int64_t *sums_of(int64_t i) const {
        return sums.sub(i * (energy.columns + 1), energy.columns + 1).data;
    }
    NS_DEVICE float *summary_of(int64_t i) const {
        return summaries.sub(i * ns_summary_width(&energy), ns_summary_width(&energy)).data;
    }
    NS_DEVICE void summarise(int64_t i) const { ns_summarise(&energy, sums_of(i), summary_of(i)); }
};

SumTable make_table(Device &device, int64_t count, ns_energy energy) {
    return {count, energy, device.zeros<int64_t>(count * (energy.columns + 1)),
            device.scratch<float>(count * ns_summary_width(&energy))};
}

void release(Device &device, SumTable table) {
    device.release(table.sums);
    device.release(table.summaries);
}

// Adds up the parts' sums by label_of(part). The summaries are left to the caller's next loop.
template <typename LabelOf>
SumTable sum_up(Device &device, SumTable parts, int64_t count, LabelOf label_of) {
    SumTable table = make_table(device, count, parts.energy);
    int64_t width = parts.energy.columns + 1;
    device.accumulate<Join::kSum>(parts.sums.size, table.sums.as<uint64_t>(),
                                  [=] NS_DEVICE(const Totals<Join::kSum> &totals, int64_t i) {
                                      totals.join(label_of(i / width) * width + i % width,
                                                  static_cast<uint64_t>(parts.sums[i]));
                                  });
    return table;
}

NS_DEVICE void lower_to(uint64_t &least, uint64_t key) {
    if (atomic(least).load(kRelaxed) > key) atomic(least).fetch_min(key, kRelaxed);
}

// Numbers groups by their lowest members. Each member is put under its group's root first.
struct GroupNumbers {
    Labels roots;
    Span<uint32_t> lowest; // For each root, the complement of its lowest member.
    Set firsts;

    NS_DEVICE void put(int64_t member, int64_t root) const {
        roots[member] = static_cast<int32_t>(root);
        auto least = atomic(lowest[root]);
        uint32_t own = ~static_cast<uint32_t>(member);
        if (least.load(kRelaxed) < own) least.fetch_max(own, kRelaxed);
    }
    NS_DEVICE int64_t first_with(int64_t member) const { return ~lowest[roots[member]]; }
    NS_DEVICE int32_t operator()(int64_t member) const {
        return static_cast<int32_t>(firsts.rank(first_with(member)));
    }
};

GroupNumbers start_numbering(Device &device, int64_t members) {
    return {device.scratch<int32_t>(members), device.zeros<uint32_t>(members), {}};
}

// Gives the count of groups. The report's wait comes with it.
int64_t finish_numbering(Report &report, GroupNumbers &numbering) {
    Total groups = report.total();
    numbering.firsts = set_where(
        report.device, numbering.roots.size,
        [=] NS_DEVICE(int64_t member) { return numbering.first_with(member) == member; }, groups);
    report.wait();
    return report[groups];
}

void release(Device &device, GroupNumbers numbering) {
    device.release(numbering.roots);
    device.release(numbering.lowest);
    release(device, numbering.firsts);
}

struct Solver {
    ns_energy energy;
    Links links; // The edges as they were given, with their repeats.
    SumTable nodes;
    Labels labels;
    int64_t count;
};

// What one round of merging works on.
struct SegmentGraph {
    Links links;
    SumTable segments;
    Span<uint64_t> keys; // The least of each segment's links.
};

void release(Device &device, SegmentGraph graph) {
    device.release(graph.links);
    release(device, graph.segments);
    device.release(graph.keys);
}

struct GivenLabels {
    Labels labels;

    NS_DEVICE int32_t operator()(int64_t i) const { return labels[i]; }
};

// The graph of the `count` groups that label_of puts the parts in. At most `used` of the links
// exist. The nodes' `labels`, if given, go from parts to groups.
template <typename LabelOf>
SegmentGraph contract(Device &device, Links links, int64_t used, SumTable parts, int64_t count,
                      LabelOf label_of, Labels labels) {
    SumTable segments = sum_up(device, parts, count, label_of);
    LinkTable table(device, ns_min(used, count * count / 2), count);
    Span<uint64_t> keys = device.scratch<uint64_t>(count);
    device.for_each(ns_max(ns_max(links.size, labels.size), count), [=] NS_DEVICE(int64_t i) {
        if (i < labels.size) labels[i] = label_of(labels[i]);
        if (i < count) {
            segments.summarise(i);
            keys[i] = UINT64_MAX;
        }
        if (Link link = i < links.size ? links[i] : Link{}; link.exists()) {
            table.add(Link::undirected(label_of(link.from()), label_of(link.to()), link.weight));
        }
    });
    return {table.slots, segments, keys};
}

// Counts the links into `used` as well.
void pick_neighbors(Device &device, ns_energy energy, SegmentGraph graph, Span<uint64_t> used) {
    device.accumulate<Join::kSum>(
        graph.links.size, used, [=] NS_DEVICE(const Totals<Join::kSum> &totals, int64_t i) {
            Link link = graph.links[i];
            if (!link.exists()) return;
            uint64_t key = ns_merge_key(&energy, graph.segments.summaries.data, link.from(),
                                        link.to(), link.weight);
            lower_to(graph.keys[link.from()], key);
            lower_to(graph.keys[link.to()], key);
            totals.join(0, 1);
        });
}

int64_t merge(Device &device, Solver state) {
    SegmentGraph graph = contract(device, state.links, state.links.size, state.nodes, state.count,
                                  GivenLabels{state.labels}, {});
    ns_energy energy = state.energy;
    for (int64_t round = 0;; round++) {
        Report report(device);
        Span<uint64_t> used = report.slots(1), is_wanted = report.slots(1);
        pick_neighbors(device, energy, graph, used);
        GroupNumbers groups = start_numbering(device, graph.segments.count);
        ns_picks_made made{graph.segments.sums.data, graph.keys.data, nullptr, round};
        device.for_each(graph.segments.count, [=] NS_DEVICE(int64_t a) {
            groups.put(a, ns_root_of(&energy, made, a));
            if (ns_wants_to_join(&energy, made, a)) raise_to(is_wanted[0], 1);
        });
        int64_t count = finish_numbering(report, groups);
        SegmentGraph next{};
        if (report[is_wanted]) {
            next = contract(device, graph.links, report[used], graph.segments, count, groups,
                            state.labels);
        }
        release(device, groups);
        release(device, std::exchange(graph, next));
        if (!report[is_wanted]) return count;
    }
}

void move_borders(Device &device, Solver state) {
    Labels labels = state.labels;
    Links links = state.links;
    SumTable segments = sum_up(device, state.nodes, state.count, GivenLabels{labels});
    // Most edges stay inside a segment, so their weights get a plain array.
    Span<int64_t> inside = device.zeros<int64_t>(labels.size);
    Report report(device);
    Span<uint64_t> cut = report.slots(1);
    device.accumulate<Join::kSum>(links.size, cut,
                                  [=] NS_DEVICE(const Totals<Join::kSum> &totals, int64_t i) {
                                      Link link = links[i];
                                      if (!link.exists()) return;
                                      if (labels[link.from()] != labels[link.to()])
                                          return totals.join(0, 1);
                                      atomic(inside[link.from()]).fetch_add(link.weight, kRelaxed);
                                      atomic(inside[link.to()]).fetch_add(link.weight, kRelaxed);
                                  });
    // In a small graph, a table for all links costs less than the wait for their count.
    bool is_small = links.size <= kLinksWorthAWait;
    if (!is_small) report.wait();

    // From each node to each other segment that it touches.
    LinkTable ties(device, 2 * (is_small ? links.size : report[cut]), labels.size);
    Span<uint64_t> keys = device.scratch<uint64_t>(labels.size);
    device.for_each(ns_max(links.size, labels.size), [=] NS_DEVICE(int64_t i) {
        if (i < segments.count) segments.summarise(i);
        if (i < labels.size) keys[i] = UINT64_MAX;
        Link link = i < links.size ? links[i] : Link{};
        if (!link.exists() || labels[link.from()] == labels[link.to()]) return;
        ties.add(Link::directed(link.from(), labels[link.to()], link.weight));
        ties.add(Link::directed(link.to(), labels[link.from()], link.weight));
    });
    auto key_of = [=] NS_DEVICE(int64_t node, int64_t segment, bool is_own, int64_t weight) {
        return ns_move_key(&state.energy, state.nodes.summary_of(node),
                           segments.summary_of(segment), segment, is_own, weight);
    };
    device.for_each(ties.slots.size, [=] NS_DEVICE(int64_t i) {
        Link tie = ties.slots[i];
        if (!tie.exists()) return;
        lower_to(keys[tie.from()], key_of(tie.from(), tie.to(), false, tie.weight));
    });
    device.for_each(labels.size, [=] NS_DEVICE(int64_t node) {
        if (keys[node] == UINT64_MAX) return;
        if (key_of(node, labels[node], true, inside[node]) < keys[node]) return;
        labels[node] = static_cast<int32_t>(ns_segment_of_move(keys[node], labels[node]));
    });
    device.release(keys);
    device.release(ties.slots);
    device.release(inside);
    release(device, segments);
}

// Parents only ever fall, so a stale one is still an ancestor. It halves the path on the way.
NS_DEVICE int32_t find_root(Labels parents, int32_t node) {
    for (int32_t parent; (parent = atomic(parents[node]).load(kRelaxed)) != node;) {
        int32_t above = atomic(parents[parent]).load(kRelaxed);
        if (above != parent) atomic(parents[node]).fetch_min(above, kRelaxed);
        node = above;
    }
    return node;
}

int64_t split_into_parts(Device &device, Links links, Labels labels) {
    Labels parents = device.scratch<int32_t>(labels.size);
    device.for_each(labels.size,
                    [=] NS_DEVICE(int64_t i) { parents[i] = static_cast<int32_t>(i); });
    device.for_each(links.size, [=] NS_DEVICE(int64_t i) {
        int32_t a = links[i].from(), b = links[i].to();
        if (!links[i].exists() || labels[a] != labels[b]) return;
        while ((a = find_root(parents, a)) != (b = find_root(parents, b))) {
            int32_t high = a > b ? a : b;
            if (atomic(parents[high]).compare_exchange_strong(high, a < b ? a : b, kRelaxed))
                return;
        }
    });
    // A root is the lowest member of its part.
    Report report(device);
    Total parts = report.total();
    Set roots =
        set_where(device, labels.size, [=] NS_DEVICE(int64_t i) { return parents[i] == i; }, parts);
    device.for_each(labels.size, [=] NS_DEVICE(int64_t i) {
        labels[i] = static_cast<int32_t>(roots.rank(find_root(parents, static_cast<int32_t>(i))));
    });
    report.wait();
    release(device, roots);
    device.release(parents);
    return report[parts];
}

// Column 0 has the magnitudes, and column 1 those that are not 0. There is a fault at a value that
// is no weight, or for features not finite.
Extent check_values(Report &report, Matrix values, const char *name, bool are_weights) {
    Device &device = report.device;
    Fault fault = report.fault([=, &device](int64_t i) {
        double value = read_float(device, values, i);
        return are_weights ? ns_fail_weight(device.context, name, i, value)
                           : ns_fail_point(device.context, name, i / values.columns, value);
    });
    return find_extent(report, values.rows * values.columns, 2, [=] NS_DEVICE(int64_t i) {
        double value = values.as_float(i / 2);
        fault.unless(ns_is_weight(are_weights ? value : fabs(value)), i / 2);
        return ns_bits_of(i % 2 && value == 0 ? INFINITY : fabs(value));
    });
}

void check_probabilities(Report &report, Matrix x, int64_t classes) {
    Device &device = report.device;
    Fault fault = report.fault([=, &device](int64_t i) {
        return ns_fail_probability(device.context, i, x.columns, read_float(device, x, i));
    });
    device.for_each(x.rows * classes, [=] NS_DEVICE(int64_t i) {
        int64_t cell = (i / classes + 1) * x.columns - classes + i % classes;
        fault.unless(ns_is_probability(x.as_float(cell)), cell);
    });
}

NS_DEVICE ns_matrix plain(Matrix matrix) {
    return {matrix.bytes.data, matrix.type, matrix.rows, matrix.columns};
}

} // namespace

void partition(Device &device, ns_partition_inputs in, ns_result *result) {
    Matrix x = input_matrix(device, in.x), node_weight = input_matrix(device, in.node_weight);
    Matrix edge_weight = input_matrix(device, in.edge_weight);
    Ints sources = device.input(in.edges.source), targets = device.input(in.edges.target);
    Report report(device, 32);
    Extent features = check_values(report, x, "x", false);
    if (in.kl.classes) check_probabilities(report, x, in.kl.classes);
    Extent node_weights = check_values(report, node_weight, "node_weight", true);
    Extent edge_weights = check_values(report, edge_weight, "edge_weight", true);
    extent_of_indices(report, sources, in.edges.source.name, x.rows);
    extent_of_indices(report, targets, in.edges.target.name, x.rows);
    report.wait();
    auto range_of = [&](ns_matrix given, Extent extent) {
        if (!given.data) return ns_weight_range{1, 1};
        return ns_weight_range{ns_double_of(report.low(extent, 1)),
                               ns_double_of(report.high(extent))};
    };
    ns_energy energy;
    require(ns_make_energy(device.context, in, ns_double_of(report.high(features)),
                           range_of(in.node_weight, node_weights),
                           range_of(in.edge_weight, edge_weights), &energy));

    Span<double> origin = device.scratch<double>(x.columns);
    device.for_each(x.rows ? x.columns : 0,
                    [=] NS_DEVICE(int64_t c) { origin[c] = ns_origin_of(plain(x), c); });
    Links links = device.scratch<Link>(sources.size);
    SumTable nodes = make_table(device, x.rows, energy);
    Labels labels = device.scratch<int32_t>(x.rows);
    device.for_each(ns_max(x.rows, links.size), [=] NS_DEVICE(int64_t i) {
        if (i < links.size) {
            int64_t weight = ns_fixed_edge(&energy, plain(edge_weight), i);
            links[i] = Link::undirected(sources[i], targets[i], weight);
        }
        if (i >= x.rows) return;
        ns_sums_of_node(&energy, plain(x), origin.data, plain(node_weight), i, nodes.sums_of(i));
        nodes.summarise(i);
        labels[i] = static_cast<int32_t>(i);
    });
    Solver state{energy, links, nodes, labels, x.rows};
    state.count = merge(device, state);
    for (int pass = 0; pass < NS_REFINEMENTS; pass++) {
        for (int sweep = 0; sweep < NS_SWEEPS; sweep++) move_borders(device, state);
        state.count = split_into_parts(device, links, labels);
        state.count = merge(device, state);
    }
    Span<int64_t> out = device.result<int64_t>(result, x.rows);
    device.for_each(x.rows, [=] NS_DEVICE(int64_t node) { out[node] = labels[node]; });
}

} // namespace NS_NAMESPACE
