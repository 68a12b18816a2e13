#include "cuda/primitives/uniform_subset.cuh"

#include "cuda/primitives/first_positions.cuh"

namespace NS_NAMESPACE {
namespace {

// Runs take(step, element) for each step.
template <typename Take>
void run_floyd(Device &device, Subsets subsets, Ints steps, SubsetCounts counts, Take take) {
    FirstPositions proposers = make_first_positions(device, counts.steps, counts.range);
    for_each_element(device, steps, counts.steps, [=] NS_DEVICE(Element step) {
        int64_t proposal = ns_proposal(subsets(step.segment), step.nth);
        proposers.note(subsets.bounds[step.segment] + proposal, step.at);
    });
    // A proposal was taken before if an earlier step proposed it, or had to fall back on it. That
    // step is uniformly earlier, so the chain to follow is logarithmically short.
    for_each_element(device, steps, counts.steps, [=] NS_DEVICE(Element own) {
        ns_subset subset = subsets(own.segment);
        int64_t start = subsets.bounds[own.segment], first_step = own.at - own.nth;
        int64_t wanted = ns_proposal(subset, own.nth), step = own.nth, proposal = wanted;
        bool repeated = false;
        for (;;) {
            repeated = proposers.first(start + proposal) != first_step + step;
            if (repeated || !ns_within(proposal - subset.base, step)) break;
            step = proposal - subset.base;
            proposal = ns_proposal(subset, step);
        }
        take(own.at, start + (repeated ? subset.base + own.nth : wanted));
    });
    release(device, proposers);
}

} // namespace

Span<int64_t> plan_steps(Device &device, Subsets subsets, Total total) {
    Span<int64_t> steps = device.scratch<int64_t>(subsets.bounds.size);
    fill_pointers(device, steps, [=] NS_DEVICE(int64_t s) { return subsets(s).steps; }, total);
    return steps;
}

Set take_as_set(Device &device, Subsets subsets, Ints steps, SubsetCounts counts) {
    Set taken = empty_set(device, counts.range);
    run_floyd(device, subsets, steps, counts,
              [=] NS_DEVICE(int64_t, int64_t element) { taken.add_once(element); });
    count_members(device, taken);
    return taken;
}

Sorted take_as_list(Device &device, Subsets subsets, Ints steps, SubsetCounts counts) {
    Span<uint64_t> taken = device.scratch<uint64_t>(counts.steps);
    run_floyd(device, subsets, steps, counts, [=] NS_DEVICE(int64_t step, int64_t element) {
        taken[step] = static_cast<uint64_t>(element);
    });
    Sorted sorted = device.sort(taken, static_cast<uint64_t>(counts.range - 1));
    device.release(taken);
    return sorted;
}

Span<Placement> place_subsets(Device &device, Subsets subsets, Ints steps) {
    Span<Placement> placements = device.scratch<Placement>(steps.size - 1);
    device.for_each(placements.size, [=] NS_DEVICE(int64_t s) {
        bool leaves_out = subsets(s).leaves_out;
        int64_t before = leaves_out ? subsets.bounds[s] - steps[s] : steps[s];
        placements[s] = {subsets.pointers[s] - before, leaves_out};
    });
    return placements;
}

} // namespace NS_NAMESPACE
