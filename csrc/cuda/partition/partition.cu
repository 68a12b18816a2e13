// The partition of a graph into segments. common/partition.h has the method. A graph is a list of
// distinct edges; contracting it is a sort, and each choice is an atomic minimum over the edges.
#include <utility>

#include "common/partition.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

struct Link {
    int32_t from, to;
    int64_t weight;
};

using Links = Span<Link>;
using Labels = Span<int32_t>;

// The distinct pairs among link_of(0), link_of(1) and so on, with their weights added up. A link
// whose `from` is negative is left out. It waits once.
template <typename LinkOf>
Links add_up(Device &device, int64_t count, int64_t ends, LinkOf link_of) {
    int bits = ns_bit_width(static_cast<uint64_t>(ends));
    uint64_t none = static_cast<uint64_t>(ends) << bits;
    Sorted sorted = sort_by(device, count, none, [=] NS_DEVICE(int64_t i) {
        Link link = link_of(i);
        return link.from < 0 ? none : static_cast<uint64_t>(link.from) << bits | link.to;
    });
    Report report(device);
    Total distinct = report.total();
    Set firsts = set_where(
        device, count,
        [=] NS_DEVICE(int64_t at) {
            return sorted.key(at) != none && (at == 0 || sorted.key(at) != sorted.key(at - 1));
        },
        distinct);
    report.wait();
    Links links = device.scratch<Link>(report[distinct]);
    device.clear(links);
    device.for_each(count, [=] NS_DEVICE(int64_t at) {
        if (sorted.key(at) == none) return;
        Link link = link_of(sorted.position(at)), &sum = links[firsts.rank(at + 1) - 1];
        if (firsts.has(at)) {
            sum.from = link.from;
            sum.to = link.to;
        }
        atomic(sum.weight).fetch_add(link.weight, kRelaxed);
    });
    release(device, firsts);
    device.release(sorted);
    return links;
}

NS_DEVICE Link undirected(int64_t a, int64_t b, int64_t weight) {
    return {static_cast<int32_t>(a == b ? -1 : ns_min(a, b)), static_cast<int32_t>(ns_max(a, b)),
            weight};
}

Links contract(Device &device, Links links, Labels labels, int64_t count) {
    return add_up(device, links.size, count, [=] NS_DEVICE(int64_t i) {
        return undirected(labels[links[i].from], labels[links[i].to], links[i].weight);
    });
}

struct SumTable {
    int64_t count, columns;
    Span<int64_t> sums;
    Span<float> summaries;

    NS_DEVICE int64_t *sums_of(int64_t i) const {
        return sums.sub(i * (columns + 1), columns + 1).data;
    }
    NS_DEVICE float *summary_of(int64_t i) const {
        return summaries.sub(i * ns_summary_width(columns), ns_summary_width(columns)).data;
    }
};

SumTable make_table(Device &device, int64_t count, int64_t columns) {
    return {count, columns, device.scratch<int64_t>(count * (columns + 1)),
            device.scratch<float>(count * ns_summary_width(columns))};
}

void release(Device &device, SumTable table) {
    device.release(table.sums);
    device.release(table.summaries);
}

SumTable sum_up(Device &device, SumTable parts, Labels labels, int64_t count) {
    SumTable table = make_table(device, count, parts.columns);
    int64_t width = parts.columns + 1;
    device.clear(table.sums);
    device.accumulate<Join::kSum>(parts.sums.size, table.sums.as<uint64_t>(),
                                  [=] NS_DEVICE(const Totals<Join::kSum> &totals, int64_t i) {
                                      totals.join(labels[i / width] * width + i % width,
                                                  static_cast<uint64_t>(parts.sums[i]));
                                  });
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        ns_summarise(table.columns, table.sums_of(i), table.summary_of(i));
    });
    return table;
}

// Numbers the groups by their lowest members, and counts them. The report's wait comes with it.
int64_t renumber(Report &report, Labels labels) {
    Device &device = report.device;
    Labels lowest = device.scratch<int32_t>(labels.size);
    device.for_each(labels.size, [=] NS_DEVICE(int64_t i) { lowest[i] = INT32_MAX; });
    device.for_each(labels.size, [=] NS_DEVICE(int64_t i) {
        atomic(lowest[labels[i]]).fetch_min(static_cast<int32_t>(i), kRelaxed);
    });
    Total groups = report.total();
    Set firsts = set_where(
        device, labels.size, [=] NS_DEVICE(int64_t i) { return lowest[labels[i]] == i; }, groups);
    device.for_each(labels.size, [=] NS_DEVICE(int64_t i) {
        labels[i] = static_cast<int32_t>(firsts.rank(lowest[labels[i]]));
    });
    report.wait();
    release(device, firsts);
    device.release(lowest);
    return report[groups];
}

struct Solver {
    ns_energy energy;
    Links links;
    SumTable nodes;
    Labels labels;
    int64_t count;
};

NS_DEVICE void lower_to(uint64_t &least, uint64_t key) {
    if (atomic(least).load(kRelaxed) > key) atomic(least).fetch_min(key, kRelaxed);
}

// Gives each segment's root, and whether any wants to join another.
void find_roots(Device &device, ns_energy energy, Links links, SumTable segments, int64_t round,
                Labels roots, Span<uint64_t> is_wanted) {
    Span<uint64_t> keys = device.scratch<uint64_t>(segments.count);
    Labels picks = device.scratch<int32_t>(segments.count);
    device.for_each(segments.count, [=] NS_DEVICE(int64_t a) {
        keys[a] = UINT64_MAX;
        picks[a] = static_cast<int32_t>(a);
    });
    for (bool is_settled : {false, true}) {
        device.for_each(links.size, [=] NS_DEVICE(int64_t i) {
            Link link = links[i];
            uint64_t key =
                ns_merge_key(&energy, segments.summaries.data, link.from, link.to, link.weight);
            if (!is_settled) lower_to(keys[link.from], key);
            if (!is_settled) lower_to(keys[link.to], key);
            if (is_settled && keys[link.from] == key) picks[link.from] = link.to;
            if (is_settled && keys[link.to] == key) picks[link.to] = link.from;
        });
    }
    ns_picks_made made{segments.sums.data, keys.data, picks.data, round};
    device.for_each(segments.count, [=] NS_DEVICE(int64_t a) {
        roots[a] = static_cast<int32_t>(ns_root_of(&energy, made, a));
        if (ns_wants_to_join(&energy, made, a)) raise_to(is_wanted[0], 1);
    });
    device.release(keys);
    device.release(picks);
}

int64_t merge(Device &device, Solver state) {
    Labels labels = state.labels;
    Links links = contract(device, state.links, labels, state.count);
    SumTable segments = sum_up(device, state.nodes, labels, state.count);
    Labels room = device.scratch<int32_t>(state.count);
    for (int64_t round = 0;; round++) {
        Report report(device);
        Span<uint64_t> is_wanted = report.slots(1);
        Labels roots = room.sub(0, segments.count);
        find_roots(device, state.energy, links, segments, round, roots, is_wanted);
        int64_t count = renumber(report, roots);
        if (!report[is_wanted]) break;
        device.for_each(labels.size, [=] NS_DEVICE(int64_t i) { labels[i] = roots[labels[i]]; });
        device.release(std::exchange(links, contract(device, links, roots, count)));
        release(device, std::exchange(segments, sum_up(device, segments, roots, count)));
    }
    device.release(room);
    device.release(links);
    release(device, segments);
    return segments.count;
}

void move_borders(Device &device, Solver state) {
    Labels labels = state.labels;
    Links links = state.links;
    SumTable segments = sum_up(device, state.nodes, labels, state.count);
    // From each node to each segment that it touches.
    Links ties = add_up(device, 2 * links.size, labels.size, [=] NS_DEVICE(int64_t i) {
        Link link = links[i / 2];
        return Link{i % 2 ? link.to : link.from, labels[i % 2 ? link.from : link.to], link.weight};
    });
    Span<uint64_t> keys = device.scratch<uint64_t>(labels.size);
    auto key_of = [=] NS_DEVICE(Link tie) {
        return ns_move_key(&state.energy, state.nodes.summary_of(tie.from),
                           segments.summary_of(tie.to), tie.to, tie.to == labels[tie.from],
                           tie.weight);
    };
    device.for_each(labels.size, [=] NS_DEVICE(int64_t node) {
        keys[node] = key_of(Link{static_cast<int32_t>(node), labels[node], 0});
    });
    device.for_each(ties.size,
                    [=] NS_DEVICE(int64_t i) { lower_to(keys[ties[i].from], key_of(ties[i])); });
    device.for_each(labels.size, [=] NS_DEVICE(int64_t node) {
        labels[node] = static_cast<int32_t>(ns_segment_of_move(keys[node], labels[node]));
    });
    device.release(keys);
    device.release(ties);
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
        int32_t a = links[i].from, b = links[i].to;
        if (labels[a] != labels[b]) return;
        while ((a = find_root(parents, a)) != (b = find_root(parents, b))) {
            int32_t high = a > b ? a : b;
            if (atomic(parents[high]).compare_exchange_strong(high, a < b ? a : b, kRelaxed))
                return;
        }
    });
    device.for_each(labels.size, [=] NS_DEVICE(int64_t i) {
        labels[i] = find_root(parents, static_cast<int32_t>(i));
    });
    device.release(parents);
    Report report(device);
    return renumber(report, labels);
}

// The largest magnitude, with a fault at a value that is no weight, or for features not finite.
Extent check_values(Report &report, Matrix values, const char *name, bool are_weights) {
    Device &device = report.device;
    Fault fault = report.fault([=, &device](int64_t i) {
        double value = read_real(device, values, i);
        return are_weights ? ns_fail_weight(device.context, name, i, value)
                           : ns_fail_point(device.context, name, i / values.columns, value);
    });
    return find_extent(report, values.rows * values.columns, 1, [=] NS_DEVICE(int64_t i) {
        double value = values.real(i);
        fault.unless(ns_is_weight(are_weights ? value : fabs(value)), i);
        return ns_bits_of(fabs(value));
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
    Report report(device);
    Extent features = check_values(report, x, "x", false);
    Extent node_weights = check_values(report, node_weight, "node_weight", true);
    Extent edge_weights = check_values(report, edge_weight, "edge_weight", true);
    extent_of_indices(report, sources, in.edges.source.name, x.rows);
    extent_of_indices(report, targets, in.edges.target.name, x.rows);
    report.wait();
    auto largest = [&](ns_matrix given, Extent extent) {
        return given.data ? ns_double_of(report.high(extent)) : 1;
    };
    ns_energy energy =
        ns_make_energy(in, largest(in.x, features), largest(in.node_weight, node_weights),
                       largest(in.edge_weight, edge_weights));

    Links links = add_up(device, sources.size, x.rows, [=] NS_DEVICE(int64_t e) {
        return undirected(sources[e], targets[e], ns_fixed_edge(&energy, plain(edge_weight), e));
    });
    SumTable nodes = make_table(device, x.rows, x.columns);
    Labels labels = device.scratch<int32_t>(x.rows);
    device.for_each(x.rows, [=] NS_DEVICE(int64_t node) {
        ns_sums_of_node(&energy, plain(x), plain(node_weight), node, nodes.sums_of(node));
        ns_summarise(x.columns, nodes.sums_of(node), nodes.summary_of(node));
        labels[node] = static_cast<int32_t>(node);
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
