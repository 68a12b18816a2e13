// The index work of selecting nodes of one level of a NAG, with their descendants and ancestors.
// The chosen level and all above it share one wait. Each level below needs one more, since the
// count of its nodes sizes the launch that finds their children.
#include "cuda/kernels.cuh"
#include "cuda/primitives/gather.cuh"
#include "cuda/primitives/group_members.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {
namespace {

constexpr int64_t kSlotsPerLevel = 12;

struct Level {
    ns_level given;
    Ints super_index, sub_pointers, sub_points, source, target;
    Set kept, kept_edges;
    Span<int64_t> nodes;  // The kept ones, in their new order.
    Span<int64_t> names;  // Of the kept nodes by rank, where their order changes.
    Span<int64_t> packed; // The new sub_pointers, where they are the old ones' segments.
    Span<uint64_t> node_count, edge_count, child_count;
};

Level open_level(Device &device, const ns_level &given) {
    Level level{};
    level.given = given;
    level.super_index = device.input(given.super_index);
    level.sub_pointers = device.input(given.sub_pointers);
    level.sub_points = device.input(given.sub_points);
    level.source = device.input(given.edges.source);
    level.target = device.input(given.edges.target);
    return level;
}

void find_edges(Report &report, Level &level) {
    Ints source = level.source, target = level.target;
    if (!source.exists()) return;
    int64_t nodes = level.given.nodes;
    Fault bad_source = report.index_fault(source, level.given.edges.source.name, nodes);
    Fault bad_target = report.index_fault(target, level.given.edges.target.name, nodes);
    Set kept = level.kept;
    level.kept_edges = set_where(report.device, source.size, [=] NS_DEVICE(int64_t e) {
        bool valid = bad_source.unless(ns_within(source[e], nodes), e);
        valid &= bad_target.unless(ns_within(target[e], nodes), e);
        return valid && kept.has(source[e]) && kept.has(target[e]);
    });
    level.edge_count = report.watch(last_of(level.kept_edges.before));
}

void write_edges(Report &report, const Level &level) {
    Ints source = level.source, target = level.target, names = level.names;
    if (!source.exists()) return;
    Device &device = report.device;
    Span<int64_t> idx = device.result<int64_t>(level.given.out.edge_idx, report[level.edge_count]);
    Span<int64_t> ends = device.result<int64_t>(level.given.out.edge_index, idx.size, 2);
    Set kept = level.kept;
    for_each_member(device, level.kept_edges, [=] NS_DEVICE(int64_t e, int64_t slot) {
        int64_t a = kept.rank(source[e]), b = kept.rank(target[e]);
        idx[slot] = e;
        ends[slot] = names.exists() ? names[a] : a;
        ends[idx.size + slot] = names.exists() ? names[b] : b;
    });
}

void measure_children(Report &report, Level &level) {
    if (!level.sub_pointers.exists()) return;
    level.packed =
        report.device.result<int64_t>(level.given.out.sub_pointers, level.nodes.size + 1);
    pack_segments(report, level.sub_pointers, level.given.sub_pointers.name, level.sub_points.size,
                  level.nodes, level.packed);
    level.child_count = report.watch(last_of(level.packed));
}

// Makes the level's new sub_points, with the children still under their old numbers.
Span<int64_t> copy_children(Report &report, const Level &level, Fault stray, int64_t limit) {
    Device &device = report.device;
    Ints pointers = level.sub_pointers, points = level.sub_points, nodes = level.nodes,
         packed = level.packed;
    if (report[level.child_count] > points.size) {
        require(ns_fail_overlap(device.context, level.given.sub_pointers.name, points.size));
    }
    Span<int64_t> children =
        device.result<int64_t>(level.given.out.sub_points, report[level.child_count]);
    device.for_each(children.size, [=] NS_DEVICE(int64_t slot) {
        int64_t at = unpacked(pointers, nodes, packed, segment_of(packed, slot), slot);
        children[slot] = points[at];
        if (limit != NS_INFER) stray.unless(ns_within(points[at], limit), at);
    });
    return children;
}

void descend(Report &report, const Level &level, Level &below) {
    Device &device = report.device;
    int64_t limit = below.given.nodes;
    const char *name = level.given.sub_points.name;
    Span<int64_t> children =
        copy_children(report, level, report.index_fault(level.sub_points, name, limit), limit);
    Set kept = below.kept = set_of_distinct(report, children, name, limit);
    below.nodes = device.result<int64_t>(below.given.out.node_idx, children.size);
    list_members(device, kept, below.nodes);
    find_edges(report, below);
    measure_children(report, below);
    report.wait();

    Span<int64_t> parents;
    if (below.super_index.exists())
        parents = device.result<int64_t>(below.given.out.super_index, children.size);
    Ints packed = level.packed;
    device.for_each(children.size, [=] NS_DEVICE(int64_t slot) {
        children[slot] = kept.rank(children[slot]);
        if (parents.exists()) parents[children[slot]] = segment_of(packed, slot);
    });
    write_edges(report, below);
}

void find_parents(Report &report, const Level &level, Level &above) {
    Ints parents = level.super_index;
    int64_t limit = above.given.nodes;
    Fault stray = report.index_fault(parents, level.given.super_index.name, limit);
    Set kept = above.kept = empty_set(report.device, limit);
    for_each_member(report.device, level.kept, [=] NS_DEVICE(int64_t node, int64_t) {
        if (stray.unless(ns_within(parents[node], limit), node)) kept.add(parents[node]);
    });
    count_members(report.device, kept);
    above.node_count = report.watch(last_of(kept.before));
    find_edges(report, above);
}

// Parents are renamed to their ranks in `kept`, where there is such a set.
Ints write_parents(Device &device, const Level &level, Set kept) {
    Ints old = level.super_index, nodes = level.nodes;
    Span<int64_t> parents = device.result<int64_t>(level.given.out.super_index, nodes.size);
    device.for_each(nodes.size, [=] NS_DEVICE(int64_t i) {
        parents[i] = kept.bits.exists() ? kept.rank(old[nodes[i]]) : old[nodes[i]];
    });
    return parents;
}

void ascend(Report &report, const Level &level, Level &above) {
    Device &device = report.device;
    above.nodes = device.result<int64_t>(above.given.out.node_idx, report[above.node_count]);
    list_members(device, above.kept, above.nodes);
    Ints parents = write_parents(device, level, above.kept);
    if (above.sub_pointers.exists()) {
        Groups sub{device.result<int64_t>(above.given.out.sub_pointers, above.nodes.size + 1),
                   device.result<int64_t>(above.given.out.sub_points, parents.size)};
        fill_groups(device, sub, Index{parents, above.nodes.size});
    }
    write_edges(report, above);
}

void keep_chosen(Report &report, Level &level, ns_ints given_idx) {
    Device &device = report.device;
    Ints idx = device.input(given_idx);
    int64_t limit = level.given.nodes;
    Set kept = level.kept = set_of_distinct(report, idx, given_idx.name, limit);
    Span<int64_t> nodes = level.nodes = device.result<int64_t>(level.given.out.node_idx, idx.size);
    Span<int64_t> names = level.names = device.scratch<int64_t>(idx.size);
    device.for_each(idx.size, [=] NS_DEVICE(int64_t i) {
        nodes[i] = idx[i];
        if (ns_within(idx[i], limit)) names[kept.rank(idx[i])] = i;
    });
    find_edges(report, level);
    measure_children(report, level);
}

} // namespace

void nag_select(Device &device, const ns_level *given, int level_count, int chosen_position,
                ns_ints idx) {
    std::vector<Level> levels;
    for (int i = 0; i < level_count; i++) levels.push_back(open_level(device, given[i]));
    Level *lowest = &levels.front(), *chosen = lowest + chosen_position, *top = &levels.back();
    Report report(device, kSlotsPerLevel * level_count);
    keep_chosen(report, *chosen, idx);
    for (Level *level = chosen; level < top; level++) find_parents(report, *level, level[1]);
    report.wait();

    write_edges(report, *chosen);
    for (Level *level = chosen; level < top; level++) ascend(report, *level, level[1]);
    if (top->super_index.exists()) write_parents(device, *top, Set{});
    for (Level *level = chosen; level > lowest; level--) descend(report, *level, level[-1]);
    if (lowest->sub_pointers.exists()) copy_children(report, *lowest, Fault{}, NS_INFER);
}

} // namespace NS_NAMESPACE
