/* Numbering keys by their rank among the distinct keys. */
#ifndef NS_CPU_RANK_H
#define NS_CPU_RANK_H

#include "cpu/scan.h"

typedef struct {
    int64_t distinct;
    int64_t *last; /* The last position of each distinct key. */
} ns_ranking;

/* `ranks` may be `keys`. `last` is made as `result`, or as scratch where that is NULL. */
ns_status ns_rank(ns_context *context, const int64_t *keys, int64_t count, ns_bounds bounds,
                  int64_t *ranks, ns_result *result, ns_ranking *ranking);

/* Replaces values by their ranks, and gives how many are distinct. */
ns_status ns_compress(ns_context *context, int64_t *values, int64_t count, int64_t *distinct);

#endif
