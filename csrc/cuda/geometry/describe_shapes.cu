// The shape features of neighbourhoods or of samples, with a thread for each.
#include "common/shapes.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE {

void describe_shapes(Device &device, ns_matrix given_pos, ns_point_sets sets,
                     ns_shape_search search, ns_result *result_scalars, ns_result *result_normals) {
    Matrix pos = input_matrix(device, given_pos);
    Ints members = device.input(sets.members), pointers = device.input(sets.pointers);
    Report report(device);
    Fault broken = report.fault([&](int64_t set) {
        auto ends = device.read(pointers.sub(set, 2));
        return ns_fail_segment(device.context, sets.pointers.name, set, ends[0], ends[1],
                               members.size);
    });
    Fault stray = report.index_fault(members, sets.members.name, pos.rows);
    Span<float> scalars = device.result<float>(result_scalars, sets.count, NS_SHAPE_SCALARS);
    Span<float> normals = device.result<float>(result_normals, sets.count, 3);
    auto describe = [=] NS_DEVICE(int64_t set) {
        int64_t first = pointers.exists() ? pointers[set] : set * sets.width;
        int64_t stop = pointers.exists() ? pointers[set + 1] : first + sets.width;
        if (!broken.unless(first >= 0 && first <= stop && stop <= members.size, set)) return;
        ns_moments sums;
        int64_t bad = ns_sum_set({pos.bytes.data, pos.type, pos.rows, 3},
                                 members.sub(first, stop - first).data, stop - first,
                                 sets.adds_self ? set : -1, search, &sums);
        if (!stray.unless(bad < 0, first + bad)) return;
        ns_store_shape(ns_principal_axes(sums), sums.count, &scalars[set], sets.count,
                       normals.sub(3 * set, 3).data);
    };
    // A team's loop limits the registers, so that enough warps fit to hide the scattered loads.
    int64_t count = sets.count;
    device.for_each_team<Block>(ns_ceil_div(count, Block::kSize),
                                [=] NS_DEVICE(Block block, Nothing, int64_t tile) {
                                    block.each([&](int rank) {
                                        if (int64_t set = tile * Block::kSize + rank; set < count)
                                            describe(set);
                                    });
                                });
    report.settle();
}

} // namespace NS_NAMESPACE
