// The index work of selecting nodes of one level of a NAG, with their descendants and ancestors.
// All that is kept is first marked and counted, with the counts left on the device. One wait then
// fetches them, and the results are written. Levels and selections share each launch that they can.
#include "cuda/kernels.cuh"
#include "cuda/primitives/gather.cuh"
#include "cuda/primitives/group_members.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

constexpr int64_t kSlotsPerLevel = 12;

// The kept nodes of a level. An entry is a position in `idx` at the chosen level, whose nodes come
// in that order, and elsewhere any of the level's nodes, kept or not.
struct Kept {
    int64_t nodes;
    Set set; // Counted, but for the chosen level.
    Ints idx;

    NS_ANYWHERE bool is_chosen() const { return idx.exists(); }
    NS_ANYWHERE int64_t entries() const { return is_chosen() ? idx.size : nodes; }
    NS_DEVICE int64_t node(int64_t entry) const { return is_chosen() ? idx[entry] : entry; }
    NS_DEVICE bool holds(int64_t entry) const {
        return is_chosen() ? ns_within(idx[entry], nodes) : set.has(entry);
    }
    NS_DEVICE int64_t number(int64_t entry) const { return is_chosen() ? entry : set.rank(entry); }

    // Between them, the turns call visit(entry, number) for each kept node. There is at least one.
    NS_ANYWHERE int64_t turns() const { return is_chosen() ? idx.size + 1 : set.turns(); }
    template <typename Visit> NS_DEVICE void visit_nodes(int64_t turn, Visit visit) const {
        if (!is_chosen()) return set.visit_members(turn, visit);
        if (turn < idx.size && holds(turn)) visit(turn, turn);
    }
};

struct Choice {
    Kept kept;
    Span<int64_t> names; // The new number of each kept node, where the level has edges.
    Fault stray, repeat;
};

struct Edges {
    Kept kept;
    Ints names, source, target;
    Counted stay;
    Fault bad_source, bad_target;
    Span<int64_t> idx, ends;
};

// `below` has no set under the lowest level, whose children keep their numbers.
struct Children {
    Kept kept, below;
    Ints pointers, points;
    Span<int64_t> packed; // The pointers of the entries' children, side by side.
    Total total;
    Fault malformed, overlap, stray, repeat;
    Span<int64_t> new_points, new_parents;
};

// `above` has no set over the highest level, whose parents keep their numbers.
struct Parents {
    Kept kept, above;
    Ints super_index;
    Fault stray;
};

// What is written for each kept node. All but the first are optional.
struct NodeResults {
    Parents parents;
    Ints packed;
    Span<int64_t> node_idx, super_index, sub_pointers;
    Span<int64_t> keys; // For sorting by parent: its new number + first_group.
    int64_t first_group;
};

// The new sub of a level above the chosen one, as a part of one sort for all such levels.
struct Regrouping {
    int64_t first_group, first_key;
    Span<int64_t> pointers, points;
};

// One level of one selection. A part that the level lacks has no inputs.
struct Level {
    const ns_level *given;
    int height; // Above the chosen level.
    Kept kept;
    Total node_count;
    Choice choice;
    Edges edges;
    Children children;
    Parents parents;
    int64_t count; // Of the kept nodes, after the wait.
};

void open_edges(Report &report, Level &level) {
    Device &device = report.device;
    ns_edges given = level.given->edges;
    if (!given.source.data) return;
    Edges &edges = level.edges;
    edges.kept = level.kept;
    if (level.height == 0) {
        edges.names = level.choice.names = device.scratch<int64_t>(level.kept.nodes);
    }
    edges.source = device.input(given.source);
    edges.target = device.input(given.target);
    edges.stay = {unfilled_set(device, edges.source.size), report.total()};
    edges.bad_source = report.index_fault(edges.source, given.source.name, level.kept.nodes);
    edges.bad_target = report.index_fault(edges.target, given.target.name, level.kept.nodes);
}

void open_children(Report &report, Level &level, Kept below) {
    Device &device = report.device;
    const ns_level &given = *level.given;
    if (!given.sub_pointers.data) return;
    Children &children = level.children;
    Kept kept = children.kept = level.kept;
    children.below = below;
    Ints pointers = children.pointers = device.input(given.sub_pointers);
    Ints points = children.points = device.input(given.sub_points);
    children.packed = device.scratch<int64_t>(kept.entries() + 1);
    children.total = report.total();
    const char *name = given.sub_pointers.name;
    children.malformed = report.fault([=, &device](int64_t entry) {
        int64_t node = kept.is_chosen() ? read_one(device, kept.idx, entry) : entry;
        return fail_segment(device, pointers, name, node, points.size);
    });
    children.overlap = report.fault(
        [=, &device](int64_t) { return ns_fail_overlap(device.context, name, points.size); });
    children.stray = report.index_fault(points, given.sub_points.name, below.nodes);
    children.repeat = repeat_fault(report, given.sub_points.name);
}

void open_parents(Report &report, Level &level, Kept above) {
    ns_ints given = level.given->super_index;
    Ints super_index = report.device.input(given);
    level.parents = {level.kept, above, super_index,
                     report.index_fault(super_index, given.name, above.nodes)};
}

// Faults are declared in the order in which the CPU meets them.
void open_selection(Report &report, Level *levels, int count, int chosen, ns_ints given_idx) {
    Device &device = report.device;
    Ints idx = device.input(given_idx);
    for (int i = 0; i < count; i++) {
        int64_t nodes = levels[i].given->nodes;
        levels[i].height = i - chosen;
        levels[i].kept = {nodes, empty_set(device, nodes), i == chosen ? idx : Ints{}};
        levels[i].node_count = report.total();
    }
    Kept kept = levels[chosen].kept;
    levels[chosen].choice = {kept,
                             {},
                             report.index_fault(idx, given_idx.name, kept.nodes),
                             repeat_fault(report, given_idx.name)};
    for (int i = chosen; i >= 0; i--) {
        open_edges(report, levels[i]);
        open_children(report, levels[i], i > 0 ? levels[i - 1].kept : Kept{});
    }
    for (int i = chosen; i < count; i++) {
        if (i > chosen) open_edges(report, levels[i]);
        open_parents(report, levels[i], i + 1 < count ? levels[i + 1].kept : Kept{});
    }
}

void mark_chosen(Device &device, const std::vector<Level> &levels) {
    Jobs<Choice> jobs;
    for (const Level &level : levels) {
        if (level.height == 0) jobs.push_back({level.kept.idx.size, level.choice});
    }
    device.for_each(jobs, [] NS_DEVICE(const Choice &choice, int64_t i) {
        int64_t node = choice.kept.idx[i];
        if (!choice.stray.unless(ns_within(node, choice.kept.nodes), i)) return;
        bool is_new = choice.repeat.unless(choice.kept.set.add_once(node), node);
        if (is_new && choice.names.exists()) choice.names[node] = i;
    });
}

// Of the levels at one height.
void mark_parents(Device &device, const std::vector<Level> &levels, int height) {
    Jobs<Parents> jobs;
    for (const Level &level : levels) {
        if (level.height == height) jobs.push_back({level.kept.turns(), level.parents});
    }
    device.for_each(jobs, [] NS_DEVICE(const Parents &parents, int64_t turn) {
        parents.kept.visit_nodes(turn, [&](int64_t entry, int64_t) {
            int64_t node = parents.kept.node(entry), parent = parents.super_index[node];
            if (parents.stray.unless(ns_within(parent, parents.above.nodes), node)) {
                parents.above.set.add(parent);
            }
        });
    });
}

NS_DEVICE int64_t position_of_child(const Children &children, Element child) {
    return children.pointers[children.kept.node(child.segment)] + child.nth;
}

// Likewise.
void mark_children(Device &device, const std::vector<Level> &levels, int height) {
    Jobs<Children> sizes;
    Jobs<Segments<Children>> members;
    for (const Level &level : levels) {
        const Children &children = level.children;
        if (level.height != height || !children.pointers.exists()) continue;
        sizes.push_back({level.kept.entries(), children});
        if (!children.below.set.exists()) continue;
        members.push_back({children.points.size, {children.packed, children}});
    }
    device.scan(
        sizes,
        [] NS_DEVICE(const Children &children, int64_t entry) -> int64_t {
            if (!children.kept.holds(entry)) return 0;
            return checked_size(children.pointers, children.kept.node(entry), children.points.size,
                                children.malformed, entry);
        },
        [] NS_DEVICE(const Children &children, int64_t entry, int64_t sum) {
            children.packed[entry] = sum;
            if (entry + 1 < children.packed.size) return;
            children.total.set(sum);
            children.overlap.unless(sum <= children.points.size, 0);
        });
    device.for_each_element(members, [] NS_DEVICE(const Children &children, Element child) {
        int64_t at = position_of_child(children, child), node = children.points[at];
        if (!children.stray.unless(ns_within(node, children.below.nodes), at)) return;
        children.repeat.unless(children.below.set.add_once(node), node);
    });
}

void count_nodes(Device &device, const std::vector<Level> &levels) {
    std::vector<Counted> sets;
    for (const Level &level : levels) {
        if (level.height != 0) sets.push_back({level.kept.set, level.node_count});
    }
    count_members(device, sets);
}

void mark_edges(Device &device, const std::vector<Level> &levels) {
    Jobs<Edges> jobs;
    for (const Level &level : levels) {
        if (level.edges.source.exists()) jobs.push_back({level.edges.source.size, level.edges});
    }
    device.pack_flags(
        jobs,
        [] NS_DEVICE(const Edges &edges, int64_t e) {
            int64_t a = edges.source[e], b = edges.target[e];
            bool valid = edges.bad_source.unless(ns_within(a, edges.kept.nodes), e);
            valid &= edges.bad_target.unless(ns_within(b, edges.kept.nodes), e);
            return valid && edges.kept.set.has(a) && edges.kept.set.has(b);
        },
        [] NS_DEVICE(const Edges &edges, int64_t w, FlagWord word) { edges.stay.store(w, word); });
}

void write_edges(Report &report, const std::vector<Level> &levels) {
    Device &device = report.device;
    Jobs<Edges> jobs;
    for (const Level &level : levels) {
        Edges edges = level.edges;
        if (!edges.source.exists()) continue;
        edges.idx = device.result<int64_t>(level.given->out.edge_idx, report[edges.stay.total]);
        edges.ends = device.result<int64_t>(level.given->out.edge_index, edges.idx.size, 2);
        jobs.push_back({edges.stay.set.turns(), edges});
    }
    device.for_each(jobs, [] NS_DEVICE(const Edges &edges, int64_t turn) {
        auto name = [&](int64_t node) {
            return edges.names.exists() ? edges.names[node] : edges.kept.set.rank(node);
        };
        edges.stay.set.visit_members(turn, [&](int64_t e, int64_t slot) {
            edges.idx[slot] = e;
            edges.ends[slot] = name(edges.source[e]);
            edges.ends[edges.idx.size + slot] = name(edges.target[e]);
        });
    });
}

void write_children(Report &report, const std::vector<Level> &levels) {
    Device &device = report.device;
    Jobs<Segments<Children>> jobs;
    for (const Level &level : levels) {
        Children children = level.children;
        if (!children.pointers.exists()) continue;
        int64_t count = report[children.total];
        children.new_points = device.result<int64_t>(level.given->out.sub_points, count);
        if (children.below.set.exists() && level.given[-1].super_index.data) {
            children.new_parents = device.result<int64_t>(level.given[-1].out.super_index, count);
        }
        jobs.push_back({count, {children.packed, children}});
    }
    device.for_each_element(jobs, [] NS_DEVICE(const Children &children, Element child) {
        int64_t node = children.points[position_of_child(children, child)];
        if (children.below.set.exists()) node = children.below.set.rank(node);
        children.new_points[child.at] = node;
        if (!children.new_parents.exists()) return;
        children.new_parents[node] = children.kept.number(child.segment);
    });
}

void write_each_node(Device &device, const Jobs<NodeResults> &jobs) {
    device.for_each(jobs, [] NS_DEVICE(const NodeResults &out, int64_t turn) {
        const Parents &parents = out.parents;
        if (turn == 0 && out.packed.exists()) {
            out.sub_pointers[out.node_idx.size] = out.packed[out.packed.size - 1];
        }
        parents.kept.visit_nodes(turn, [&](int64_t entry, int64_t number) {
            int64_t node = parents.kept.node(entry);
            out.node_idx[number] = node;
            if (out.packed.exists()) out.sub_pointers[number] = out.packed[entry];
            if (!out.super_index.exists()) return;
            int64_t parent = parents.super_index[node];
            if (parents.above.set.exists()) parent = parents.above.set.rank(parent);
            out.super_index[number] = parent;
            if (out.keys.exists()) out.keys[number] = out.first_group + parent;
        });
    });
}

void regroup(Device &device, const Jobs<Regrouping> &jobs, Index parents) {
    Groups all = sort_into_groups(device, parents);
    device.for_each(jobs, [=] NS_DEVICE(const Regrouping &sub, int64_t i) {
        if (i < sub.pointers.size)
            sub.pointers[i] = all.pointers[sub.first_group + i] - sub.first_key;
        if (i < sub.points.size) sub.points[i] = all.member(sub.first_key + i) - sub.first_key;
    });
}

// Whether the level above lists its new members by the level's new parents.
bool is_regrouped(const Level &level) {
    return level.parents.above.set.exists() && level.given[1].sub_pointers.data;
}

void write_nodes(Device &device, const std::vector<Level> &levels) {
    int64_t key_count = 0;
    for (const Level &level : levels) key_count += is_regrouped(level) ? level.count : 0;
    Span<int64_t> keys = device.scratch<int64_t>(key_count);
    Jobs<NodeResults> nodes;
    Jobs<Regrouping> subs;
    int64_t first_key = 0, first_group = 0;
    for (size_t i = 0; i < levels.size(); i++) {
        const Level &level = levels[i];
        NodeResults out{};
        out.parents = level.parents;
        out.parents.kept = level.kept;
        out.packed = level.children.packed;
        out.node_idx = device.result<int64_t>(level.given->out.node_idx, level.count);
        if (level.parents.super_index.exists()) {
            out.super_index = device.result<int64_t>(level.given->out.super_index, level.count);
        }
        if (out.packed.exists()) {
            out.sub_pointers =
                device.result<int64_t>(level.given->out.sub_pointers, level.count + 1);
        }
        if (is_regrouped(level)) {
            const Level &above = levels[i + 1];
            out.keys = keys.sub(first_key, level.count);
            out.first_group = first_group;
            Regrouping sub{first_group, first_key,
                           device.result<int64_t>(above.given->out.sub_pointers, above.count + 1),
                           device.result<int64_t>(above.given->out.sub_points, level.count)};
            subs.push_back({level.count + 1, sub});
            first_key += level.count;
            first_group += above.count;
        }
        nodes.push_back({level.kept.turns(), out});
    }
    write_each_node(device, nodes);
    if (!subs.empty()) regroup(device, subs, {keys, first_group});
}

} // namespace

void nag_select_each(Device &device, const ns_level *given, int level_count, int chosen,
                     const ns_ints *idx, int selections) {
    std::vector<Level> levels(static_cast<size_t>(level_count) * static_cast<size_t>(selections));
    for (size_t i = 0; i < levels.size(); i++) levels[i].given = &given[i];
    Report report(device, kSlotsPerLevel * static_cast<int64_t>(levels.size()));
    for (int s = 0; s < selections; s++) {
        open_selection(report, levels.data() + s * level_count, level_count, chosen, idx[s]);
    }
    mark_chosen(device, levels);
    for (int height = 0; height >= -chosen; height--) mark_children(device, levels, height);
    for (int height = 0; chosen + height + 1 < level_count; height++) {
        mark_parents(device, levels, height);
    }
    count_nodes(device, levels);
    mark_edges(device, levels);
    report.wait();

    for (Level &level : levels) {
        level.count = level.height == 0 ? level.kept.idx.size : report[level.node_count];
    }
    write_nodes(device, levels);
    write_children(report, levels);
    write_edges(report, levels);
}

void nag_select(Device &device, const ns_level *levels, int level_count, int chosen, ns_ints idx) {
    nag_select_each(device, levels, level_count, chosen, &idx, 1);
}

} // namespace NS_NAMESPACE
