/* Renumbering values without gaps. */
#include "cpu/kernels.h"
#include "cpu/primitives/rank.h"

ns_status ns_cpu_consecutive_cluster(ns_context *context, ns_ints src, ns_result *inverse,
                                     ns_result *perm) {
    int64_t *ranks;
    NS_RESULT(context, ranks, inverse, src.count);
    ns_bounds bounds = ns_bounds_of(context, src.data, src.count);
    ns_ranking ranking = {.note = NS_NOTE_LAST_POSITION, .result = perm};
    return ns_rank(context, src.data, src.count, bounds, ranks, &ranking);
}
