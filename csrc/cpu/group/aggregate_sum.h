/* Sums and means of groups. */
#ifndef NS_CPU_AGGREGATE_SUM_H
#define NS_CPU_AGGREGATE_SUM_H

#include "cpu/group/accumulators.h"

/* Fills job->out, for the reduction NS_SUM or NS_MEAN. */
ns_status ns_sum_groups(ns_context *context, ns_aggregation *job);

#endif
