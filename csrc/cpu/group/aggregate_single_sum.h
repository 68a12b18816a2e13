/* Sums and means of narrow float rows that are all in one group. */
#ifndef NS_CPU_AGGREGATE_SINGLE_SUM_H
#define NS_CPU_AGGREGATE_SINGLE_SUM_H

#include "cpu/group/accumulators.h"

/* For at least one row, of fewer than NS_WIDE_ROW columns. */
ns_status ns_sum_single_group(ns_context *context, const ns_aggregation *job);

#endif
