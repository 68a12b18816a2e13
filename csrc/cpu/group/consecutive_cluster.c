/* Renumbering values without gaps. */
#include "cpu/kernels.h"
#include "cpu/primitives/rank.h"

static ns_status renumber(ns_context *context, ns_ints src, ns_bounds bounds, ns_result *inverse,
                          ns_result *perm) {
    int64_t *ranks;
    NS_RESULT(context, ranks, inverse, src.count);
    ns_ranking ranking = {.note = NS_NOTE_LAST_POSITION, .result = perm};
    return ns_rank(context, src.data, src.count, bounds, ranks, &ranking);
}

ns_status ns_cpu_consecutive_cluster(ns_context *context, ns_ints src, ns_result *inverse,
                                     ns_result *perm) {
    return renumber(context, src, ns_bounds_of(context, src.data, src.count), inverse, perm);
}

ns_status ns_cpu_consecutive_below(ns_context *context, ns_ints src, int64_t limit,
                                   ns_result *inverse, ns_result *perm) {
    ns_bounds bounds;
    NS_TRY(ns_check_indices(context, src, limit, &bounds));
    return renumber(context, src, bounds, inverse, perm);
}
