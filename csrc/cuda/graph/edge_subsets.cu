// A uniform subset of the edges of each of some nodes.
#include "common/edge_quota.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/gather.cuh"
#include "cuda/primitives/uniform_subset.cuh"

namespace NS_NAMESPACE {
namespace {

// Makes no swap, so that each step has a thread of its own. The steps are sorted by the place that
// they swap with. A step gets what the last earlier step left in that place, which is what that
// step's own place held before it, and so on back to a place that no step had touched.
void shuffle_edges(Report &report, Ints rowptr, Ints starts, Ints bounds, Ints pointers,
                   Total range, Total drawn, ns_generator *generator, ns_result *result) {
    Device &device = report.device;
    Total word_count = report.total();
    Span<uint64_t> has_choice = report.slots(1);
    Span<int64_t> first_words = device.scratch<int64_t>(bounds.size);
    auto words_of = [=] NS_DEVICE(int64_t i) {
        int64_t degree = bounds[i + 1] - bounds[i];
        if (degree > 1) raise_to(has_choice[0], 1);
        return ns_words_of_shuffle(degree, pointers[i + 1] - pointers[i]);
    };
    fill_pointers(device, first_words, words_of, word_count);
    report.wait();

    std::vector<uint32_t> on_host(static_cast<size_t>(report[word_count] + NS_SEED_WORDS));
    uint64_t seed =
        ns_draw_words(generator, on_host.data(), report[word_count], report[has_choice] != 0);
    Span<const uint32_t> words = device.upload(on_host);
    Span<int64_t> idx = device.result<int64_t>(result, report[drawn]);
    for_each_element(device, pointers, idx.size, [=] NS_DEVICE(Element step) {
        int64_t i = step.segment;
        ns_shuffle shuffle{bounds[i + 1] - bounds[i], pointers[i + 1] - pointers[i],
                           &words[first_words[i]], ns_stream(seed, i)};
        idx[step.at] = bounds[i] + ns_swapped_place(shuffle, step.nth);
    });
    Sorted swaps = device.sort(idx.as<const uint64_t>(), static_cast<uint64_t>(report[range]));
    for_each_element(device, pointers, idx.size, [=] NS_DEVICE(Element step) {
        int64_t i = step.segment, first = pointers[i], place = idx[step.at];
        auto place_of = [&](int64_t k) { return static_cast<int64_t>(swaps.key(first + k)); };
        for (int64_t now = step.at;; place = bounds[i] + now - first) {
            int64_t before = count_leading(pointers[i + 1] - first, [&](int64_t k) {
                return place_of(k) < place ||
                       (place_of(k) == place && swaps.position(first + k) < now);
            });
            if (before == 0 || place_of(before - 1) != place) break;
            now = swaps.position(first + before - 1);
        }
        idx[step.at] = rowptr[starts[i]] + place - bounds[i];
    });
}

} // namespace

void edge_subsets(Device &device, ns_ints given_rowptr, int64_t edges, ns_ints given_starts,
                  ns_edge_quota quota, uint64_t seed, ns_generator *generator, ns_result *result) {
    Ints rowptr = device.input(given_rowptr), starts = device.input(given_starts);
    Report report(device);
    Fault stray = report.index_fault(starts, given_starts.name, rowptr.size - 1);
    Fault malformed = report.fault([&](int64_t i) {
        return fail_segment(device, rowptr, given_rowptr.name, read_one(device, starts, i), edges);
    });
    Total range = report.total(), drawn = report.total(), step_count = report.total();
    Span<int64_t> bounds = device.scratch<int64_t>(starts.size + 1);
    Span<int64_t> pointers = device.scratch<int64_t>(starts.size + 1);
    auto degree_of = [=] NS_DEVICE(int64_t i) -> int64_t {
        if (!stray.unless(ns_within(starts[i], rowptr.size - 1), i)) return 0;
        return checked_size(rowptr, starts[i], edges, malformed, i);
    };
    auto count_of = [=] NS_DEVICE(int64_t i) {
        return ns_edges_to_draw(quota, bounds[i + 1] - bounds[i]);
    };
    fill_pointers(device, bounds, degree_of, range);
    fill_pointers(device, pointers, count_of, drawn);
    if (generator) {
        shuffle_edges(report, rowptr, starts, bounds, pointers, range, drawn, generator, result);
        return;
    }
    Subsets subsets{bounds, pointers, {}, seed};
    Ints steps = plan_steps(device, subsets, step_count);
    report.wait();

    Span<int64_t> idx = device.result<int64_t>(result, report[drawn]);
    draw_subsets(device, subsets, steps, {report[range], report[step_count], idx.size},
                 [=] NS_DEVICE(int64_t slot, int64_t i, int64_t nth, int64_t) {
                     idx[slot] = rowptr[starts[i]] + nth;
                 });
}

} // namespace NS_NAMESPACE
