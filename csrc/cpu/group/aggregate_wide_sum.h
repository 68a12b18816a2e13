/* Sums and means of groups of wide rows of floats. */
#ifndef NS_CPU_AGGREGATE_WIDE_SUM_H
#define NS_CPU_AGGREGATE_WIDE_SUM_H

#include "cpu/group/accumulators.h"

/* From so many columns on, listing the groups costs less than an accumulator for each. */
enum { NS_WIDE_ROW = 8 };

/* Fills job->out, for the reduction NS_SUM or NS_MEAN. */
ns_status ns_sum_wide_rows(ns_context *context, ns_aggregation *job);

#endif
