// Sampling a graph hop by hop. One wait serves both the numbering of a hop's nodes and the counting
// of the next hop's edges, for all types. No table is as large as the graph, unless the sample
// nearly is.
#include "cuda/graph/edge_picking.cuh"
#include "cuda/kernels.cuh"
#include "cuda/primitives/first_positions.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

// Seeds, or else the sources of a hop's edges of one type. A bad one reads as node 0.
struct Mentions {
    Ints values;
    Matrix row; // Absent for seeds.
    Ints trees; // Absent unless the sample is disjoint.
    int64_t graph_nodes;
    Fault stray;
    int64_t first; // Its place among all the mentions of its node type.

    NS_DEVICE int64_t key(ns_keys keys, int64_t i) const {
        bool is_seed = !row.bytes.exists();
        int64_t node = is_seed ? values[i] : row.as_integer(values[i]);
        if (!stray.unless(ns_within(node, graph_nodes), is_seed ? i : values[i])) node = 0;
        return ns_key_of(keys, trees.exists() ? trees[i] : 0, node);
    }
};

// The nodes of one type, and the mentions of that type that are still to be numbered.
struct NodeList {
    Ints known;        // Keys.
    int64_t range;     // See ns_key_range.
    int64_t max_nodes; // Beyond these, mentions get a number but no place.
    Jobs<Mentions> mentions;
    int64_t mention_count;
    std::vector<int64_t> per_hop;

    // Returns the place of the first.
    int64_t mention(Mentions more) {
        more.first = mention_count;
        mentions.push_back({more.values.size, more});
        mention_count += more.values.size;
        return more.first;
    }
};

// The numbers, by first appearance, of nodes that are mentioned after the known ones.
struct Numbering {
    Ints numbers; // Of each mention.
    Ints nodes;   // The known, then the fresh ones up to max_nodes, then -1 for any other mention.
    Total fresh;
};

Numbering number(Report &report, const NodeList &list, ns_keys keys, bool keeps_repeats) {
    Device &device = report.device;
    Ints known = list.known;
    int64_t count = list.mention_count, max_nodes = list.max_nodes;
    Span<int64_t> nodes = device.scratch<int64_t>(known.size + count);
    Span<int64_t> mentioned = device.scratch<int64_t>(count),
                  numbers = device.scratch<int64_t>(count);
    // One key more, for a bad mention of a type without nodes.
    FirstPositions table = make_first_positions(device, nodes.size, list.range + 1);
    // The known nodes share the launch, as a job that comes before the first mention.
    Jobs<Mentions> jobs = list.mentions;
    jobs.push_back({known.size, {{}, {}, {}, 0, {}, -known.size}});
    device.for_each(jobs, [=] NS_DEVICE(const Mentions &some, int64_t i) {
        int64_t at = some.first + i, key = at < 0 ? known[i] : some.key(keys, i);
        nodes[known.size + at] = at < 0 ? key : -1;
        if (at >= 0) mentioned[at] = key;
        table.note(key, known.size + at);
    });
    Total total = report.total();
    auto is_fresh = [=] NS_DEVICE(int64_t i) {
        numbers[i] = keeps_repeats ? known.size + i : table.first(mentioned[i]);
        return numbers[i] == known.size + i;
    };
    Set fresh = set_where(device, count, is_fresh, total);
    device.for_each(count, [=] NS_DEVICE(int64_t i) {
        int64_t first = numbers[i] - known.size;
        if (first < 0) return;
        int64_t own = numbers[i] = known.size + fresh.rank(first);
        if (first == i && own < max_nodes) nodes[own] = mentioned[i];
    });
    release(device, table);
    release(device, fresh);
    device.release(mentioned);
    return {numbers, nodes, total};
}

// Declared before the graph's faults, so that it is the one reported.
void limit_seeds(Report &report, Total distinct, int64_t max_nodes) {
    Fault too_many = report.fault([&report, distinct, max_nodes](int64_t) {
        return ns_fail_seeds(report.device.context, report[distinct], max_nodes);
    });
    report.device.for_each(
        1, [=] NS_DEVICE(int64_t) { too_many.unless(distinct.get() <= max_nodes, 0); });
}

Set edges_within(Device &device, Ints sources, int64_t max_nodes, Total total) {
    return set_where(
        device, sources.size, [=] NS_DEVICE(int64_t i) { return sources[i] < max_nodes; }, total);
}

Ints trees_of_seeds(Device &device, int64_t first, int64_t count) {
    Span<int64_t> trees = device.scratch<int64_t>(count);
    device.for_each(count, [=] NS_DEVICE(int64_t i) { trees[i] = first + i; });
    return trees;
}

Ints trees_of_picks(Device &device, Picks picks, Ints frontier, ns_keys keys) {
    Span<int64_t> trees = device.scratch<int64_t>(picks.edges.size);
    for_each_element(device, picks.pointers, trees.size, [=] NS_DEVICE(Element pick) {
        trees[pick.at] = ns_tree_of(keys, frontier[pick.segment]);
    });
    return trees;
}

// One hop along one edge type.
struct Hop {
    int64_t first_node; // Of its frontier.
    Picks picks;
    Ints trees, sources;
    Set kept; // Absent where max_nodes can drop no edge.
    int64_t kept_count;
};

struct EdgeList {
    DeviceGraph graph;
    size_t source_type, target_type;
    std::vector<Hop> hops;
    // Of the hop that is under way.
    int64_t first_mention, first_node;
    Total kept;
    PickPlan plan;
};

struct HopWriter {
    Hop hop;
    Matrix ids;
    Span<int64_t> src, dst, edge_id; // Its own part of the results.
};

void write_edges(Device &device, ns_typed_graph graph, const std::vector<EdgeList> &lists,
                 size_t first_hop) {
    Jobs<Segments<HopWriter>> jobs;
    for (size_t e = 0; e < lists.size(); e++) {
        const std::vector<Hop> &hops = lists[e].hops;
        int64_t count = 0, first = 0;
        for (size_t h = first_hop; h < hops.size(); h++) count += hops[h].kept_count;
        Span<int64_t> src = device.result<int64_t>(graph.edge_types[e].src, count);
        Span<int64_t> dst = device.result<int64_t>(graph.edge_types[e].dst, count);
        Span<int64_t> edge_id = device.result<int64_t>(graph.edge_types[e].edge_id, count);
        for (size_t h = first_hop; h < hops.size(); first += hops[h++].kept_count) {
            int64_t kept = hops[h].kept_count;
            HopWriter writer{hops[h], lists[e].graph.edge_id, src.sub(first, kept),
                             dst.sub(first, kept), edge_id.sub(first, kept)};
            jobs.push_back({hops[h].sources.size, {hops[h].picks.pointers, writer}});
        }
    }
    device.for_each_element(jobs, [=] NS_DEVICE(const HopWriter &to, Element pick) {
        const Hop &hop = to.hop;
        if (hop.kept.exists() && !hop.kept.has(pick.at)) return;
        int64_t slot = hop.kept.exists() ? hop.kept.rank(pick.at) : pick.at;
        int64_t edge = hop.picks.edges[pick.at];
        to.src[slot] = hop.sources[pick.at];
        to.dst[slot] = hop.first_node + pick.segment;
        to.edge_id[slot] = to.ids.bytes.exists() ? to.ids.as_integer(edge) : edge;
    });
}

struct ListWriter {
    enum Part { kWhole, kNode, kTree };
    Ints from;
    Span<int64_t> to;
    Part part;
};

struct Listed {
    Ints values;
    ns_result *result;
    ListWriter::Part part;
};

void write_lists(Device &device, const std::vector<Listed> &lists, ns_keys keys) {
    Jobs<ListWriter> jobs;
    for (auto [values, result, part] : lists) {
        jobs.push_back({values.size, {values, device.result<int64_t>(result, values.size), part}});
    }
    device.for_each(jobs, [=] NS_DEVICE(const ListWriter &list, int64_t i) {
        int64_t value = list.from[i];
        if (list.part == ListWriter::kNode) value = ns_node_of(keys, value);
        if (list.part == ListWriter::kTree) value = ns_tree_of(keys, value);
        list.to[i] = value;
    });
}

class HopSampler {
  public:
    HopSampler(Device &device, ns_typed_graph graph, ns_sampling how)
        : device_(device), graph_(graph), how_(how) {
        require(ns_plan_keys(device.context, graph, how, &keys_));
        how_.seed_time.data = device.input(how.seed_time).data;
        for (int t = 0; t < graph.node_type_count; t++) {
            int64_t range = ns_key_range(keys_, how, &graph.node_types[t]);
            nodes_.push_back({{}, range, how.max_nodes, {}, 0, {}});
        }
        for (int e = 0; e < graph.edge_type_count; e++) {
            const ns_edge_type &type = graph.edge_types[e];
            EdgeList &list = edges_.emplace_back();
            list.graph = input_graph(device, type.graph);
            list.source_type = static_cast<size_t>(type.source_type);
            list.target_type = static_cast<size_t>(type.target_type);
        }
    }

    // Numbers what hop h - 1 has found, or the seeds, and picks the edges of hop h if there is one.
    void take_round(int h) {
        constexpr int64_t kNodeSlots = 3, kEdgeSlots = 12;
        Report report(device_,
                      kNodeSlots * graph_.node_type_count + kEdgeSlots * graph_.edge_type_count);
        if (h == 0) mention_seeds(report);
        if (h > 0) mention_sources(report);
        std::vector<Numbering> numberings;
        for (NodeList &list : nodes_) {
            if (h > how_.hops) list.max_nodes = list.known.size;
            numberings.push_back(number(report, list, keys_, h == 0 && !how_.merges_seeds));
            if (h == 0 && list.mention_count > list.max_nodes) {
                limit_seeds(report, numberings.back().fresh, list.max_nodes);
            }
        }
        if (h > 0) number_edges(report, numberings);
        bool goes_on = h < ns_hop_count(how_);
        if (goes_on) plan_hop(report, h, numberings);
        report.wait();

        if (h > 0) count_edges(report);
        for (size_t t = 0; t < nodes_.size(); t++) admit(report, nodes_[t], numberings[t]);
        if (goes_on) pick_hop(report, h);
    }

    void write(ns_result *nodes_per_hop, ns_result *edges_per_hop) {
        auto hops = static_cast<size_t>(how_.hops);
        std::vector<Listed> lists;
        std::vector<int64_t> node_counts, edge_counts;
        for (size_t t = 0; t < nodes_.size(); t++) {
            const ns_node_type &type = graph_.node_types[t];
            lists.push_back({nodes_[t].known, type.nodes, ListWriter::kNode});
            if (how_.disjoint) lists.push_back({nodes_[t].known, type.trees, ListWriter::kTree});
            for (size_t h = 0; h <= hops; h++) node_counts.push_back(nodes_[t].per_hop[h]);
        }
        for (const EdgeList &list : edges_) {
            for (size_t h = 0; h < hops; h++) edge_counts.push_back(list.hops[h].kept_count);
        }
        lists.push_back({device_.upload(node_counts), nodes_per_hop, ListWriter::kWhole});
        lists.push_back({device_.upload(edge_counts), edges_per_hop, ListWriter::kWhole});
        write_lists(device_, lists, keys_);
        write_edges(device_, graph_, edges_, how_.induced ? hops : 0);
    }

  private:
    ns_pick_rule rule(size_t e, int h) const {
        return ns_rule_of_hop(graph_, how_, keys_, static_cast<int>(e), h);
    }

    void mention_seeds(Report &report) {
        int64_t first_tree = 0;
        for (size_t t = 0; t < nodes_.size(); t++) {
            const ns_node_type &type = graph_.node_types[t];
            Ints seeds = device_.input(type.seeds);
            Ints trees = how_.disjoint ? trees_of_seeds(device_, first_tree, seeds.size) : Ints{};
            Fault stray = report.index_fault(seeds, type.seeds.name, type.count);
            nodes_[t].mention({seeds, {}, trees, type.count, stray, 0});
            first_tree += seeds.size;
        }
    }

    void mention_sources(Report &report) {
        for (EdgeList &list : edges_) {
            const Hop &hop = list.hops.back();
            list.first_mention = nodes_[list.source_type].mention(
                {hop.picks.edges, list.graph.row, hop.trees, list.graph.raw.sources,
                 source_fault(report, list.graph), 0});
        }
    }

    void number_edges(Report &report, const std::vector<Numbering> &numberings) {
        for (EdgeList &list : edges_) {
            const Numbering &numbering = numberings[list.source_type];
            int64_t max_nodes = nodes_[list.source_type].max_nodes;
            Hop &hop = list.hops.back();
            device_.release(hop.trees);
            hop.sources = numbering.numbers.sub(list.first_mention, hop.picks.edges.size);
            if (numbering.nodes.size <= max_nodes) continue;
            list.kept = report.total();
            hop.kept = edges_within(device_, hop.sources, max_nodes, list.kept);
        }
    }

    void count_edges(const Report &report) {
        for (EdgeList &list : edges_) {
            Hop &hop = list.hops.back();
            hop.kept_count = hop.kept.exists() ? report[list.kept] : hop.sources.size;
        }
    }

    // How many nodes are fresh is not known yet, so each frontier is as long as it can be.
    void plan_hop(Report &report, int h, const std::vector<Numbering> &numberings) {
        for (size_t e = 0; e < edges_.size(); e++) {
            EdgeList &list = edges_[e];
            const NodeList &targets = nodes_[list.target_type];
            Ints nodes = numberings[list.target_type].nodes;
            int64_t first = h == how_.hops ? 0 : targets.known.size;
            Ints frontier = nodes.sub(first, ns_min(nodes.size, targets.range) - first);
            list.plan = plan_picks(report, list.graph, frontier, rule(e, h));
            list.first_node = first;
        }
    }

    void admit(const Report &report, NodeList &list, const Numbering &numbering) {
        int64_t fresh = ns_min(report[numbering.fresh], list.max_nodes - list.known.size);
        list.per_hop.push_back(fresh);
        device_.release(list.known);
        list.known = numbering.nodes.sub(0, list.known.size + fresh);
        list.mentions.clear();
        list.mention_count = 0;
    }

    void pick_hop(Report &report, int h) {
        for (size_t e = 0; e < edges_.size(); e++) {
            EdgeList &list = edges_[e];
            Hop &hop = list.hops.emplace_back();
            hop.first_node = list.first_node;
            Ints known = nodes_[list.target_type].known;
            Ints frontier = known.sub(hop.first_node, known.size - hop.first_node);
            hop.picks = pick_edges(report, list.graph, frontier, rule(e, h), list.plan);
            if (how_.disjoint) hop.trees = trees_of_picks(device_, hop.picks, frontier, keys_);
        }
    }

    Device &device_;
    ns_typed_graph graph_;
    ns_sampling how_;
    ns_keys keys_{};
    std::vector<NodeList> nodes_;
    std::vector<EdgeList> edges_;
};

} // namespace

void neighbor_sample(Device &device, ns_typed_graph graph, ns_sampling how,
                     ns_result *nodes_per_hop, ns_result *edges_per_hop) {
    HopSampler sampler(device, graph, how);
    for (int h = 0; h <= ns_hop_count(how); h++) sampler.take_round(h);
    sampler.write(nodes_per_hop, edges_per_hop);
}

} // namespace NS_NAMESPACE
