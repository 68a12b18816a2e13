/* Sorting each row of a matrix stably, with the inverse of its order. Codes are ranked first, since
 * those of a scan usually fit a bitmap, which is faster than a radix sort. */
#include "cpu/kernels.h"
#include "cpu/primitives/group_members.h"
#include "cpu/primitives/rank.h"

enum { PREFETCH_DISTANCE = 48 };

typedef struct {
    const int64_t *permutation;
    int64_t *inverse;
} inversion_job;

NS_TASK(invert, inversion_job) {
    const int64_t *permutation = job->permutation;
    int64_t *inverse = job->inverse;
    for (int64_t i = begin; i < end; i++) {
        __builtin_prefetch(&inverse[permutation[ns_min(i + PREFETCH_DISTANCE, end - 1)]], 1);
        inverse[permutation[i]] = i;
    }
}

static ns_status sort_row(ns_context *context, const int64_t *codes, int64_t count, int64_t *order,
                          int64_t *inverse) {
    ns_ranking ranking = {.note = NS_NOTE_NOTHING};
    NS_TRY(ns_rank(context, codes, count, ns_bounds_of(context, codes, count), inverse, &ranking));
    if (ranking.distinct == count) {
        ns_for(context, count, invert, &(inversion_job){inverse, order});
        return NS_OK;
    }
    /* Equal codes share a rank, and a group's members are listed in ascending order. */
    ns_scatter_plan plan;
    int64_t *pointers;
    NS_TRY(ns_plan_scatter(context, (ns_ints){inverse, count, "codes"}, ranking.distinct, &plan));
    NS_SCRATCH(context, pointers, ranking.distinct + 1);
    NS_TRY(ns_list_groups(context, &plan, pointers, order, NULL, NULL));
    context->release(context, pointers);
    ns_for(context, count, invert, &(inversion_job){order, inverse});
    return NS_OK;
}

ns_status ns_cpu_sort_codes(ns_context *context, ns_matrix codes, ns_result *order_result,
                            ns_result *inverse_result) {
    int64_t count = codes.columns, *order, *inverse;
    NS_RESULT(context, order, order_result, count);
    NS_RESULT(context, inverse, inverse_result, count);
    for (int64_t first = 0; first < codes.rows * count; first += count) {
        NS_TRY(sort_row(context, (const int64_t *)codes.data + first, count, order + first,
                        inverse + first));
    }
    return NS_OK;
}
