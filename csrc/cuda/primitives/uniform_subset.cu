#include "cuda/primitives/uniform_subset.cuh"

namespace NS_NAMESPACE {

Span<int64_t> plan_steps(Device &device, Subsets subsets) {
    Span<int64_t> steps = device.scratch<int64_t>(subsets.bounds.size);
    fill_pointers(device, steps, [=] NS_DEVICE(int64_t s) { return subsets(s).steps; });
    return steps;
}

void draw_subsets(Device &device, Subsets subsets, int64_t range, Ints steps, int64_t step_count,
                  Span<int64_t> out) {
    int bits = ns_bit_width(static_cast<uint64_t>(range));
    Span<uint64_t> taken = device.scratch<uint64_t>(step_count);
    Span<int64_t> order = device.scratch<int64_t>(step_count), no_values;
    device.for_each(step_count, [=] NS_DEVICE(int64_t t) {
        int64_t s = segment_of(steps, t);
        taken[t] = static_cast<uint64_t>(subsets.bounds[s] + ns_proposal(subsets(s), t - steps[s]));
        order[t] = t;
    });
    device.sort(taken, order, 0, bits);
    Span<bool> repeated = device.scratch<bool>(step_count);
    device.for_each(step_count, [=] NS_DEVICE(int64_t i) {
        repeated[order[i]] = i > 0 && taken[i - 1] == taken[i];
    });
    device.release(order);

    // A proposal was taken before if an earlier step proposed it, or had to fall back on it. That
    // step is uniformly earlier, so the chain to follow is logarithmically short.
    device.for_each(step_count, [=] NS_DEVICE(int64_t t) {
        int64_t s = segment_of(steps, t), own = t - steps[s], step = own;
        ns_subset subset = subsets(s);
        while (!repeated[steps[s] + step]) {
            int64_t earlier = ns_proposal(subset, step) - subset.base;
            if (!ns_within(earlier, step)) break;
            step = earlier;
        }
        int64_t rank = repeated[steps[s] + step] ? subset.base + own : ns_proposal(subset, own);
        taken[t] = static_cast<uint64_t>(subsets.bounds[s] + rank);
    });
    device.sort(taken, no_values, 0, bits);

    device.for_each(out.size, [=] NS_DEVICE(int64_t slot) {
        int64_t s = segment_of(subsets.pointers, slot), nth = slot - subsets.pointers[s];
        Ints own = taken.as<const int64_t>().sub(steps[s], steps[s + 1] - steps[s]);
        if (own.size == subsets.pointers[s + 1] - subsets.pointers[s]) {
            out[slot] = own[nth];
        } else {
            int64_t element = subsets.bounds[s] + nth;
            out[slot] =
                element + count_leading(own.size, [&](int64_t i) { return own[i] - i <= element; });
        }
    });
    device.release(taken);
    device.release(repeated);
}

} // namespace NS_NAMESPACE
