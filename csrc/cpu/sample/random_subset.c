/* A uniform subset of a range. */
#include "cpu/kernels.h"
#include "cpu/primitives/runtime.h"
#include "cpu/primitives/uniform_subset.h"

ns_status ns_cpu_random_subset(ns_context *context, int64_t n, int64_t k, uint64_t seed,
                               ns_result *idx) {
    ns_subset subset = ns_plan_subset(seed, 0, n, k);
    int64_t *ranks;
    uint64_t *room;
    NS_RESULT(context, ranks, idx, k);
    NS_SCRATCH(context, room, ns_exact_subset_room(subset, k));
    ns_list_subset(subset, ranks, room);
    return NS_OK;
}
