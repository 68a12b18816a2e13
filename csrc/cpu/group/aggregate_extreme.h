/* Minima and maxima of groups. */
#ifndef NS_CPU_AGGREGATE_EXTREME_H
#define NS_CPU_AGGREGATE_EXTREME_H

#include "cpu/group/accumulators.h"

/* Fills job->out, for the reduction NS_MIN or NS_MAX. */
ns_status ns_find_extremes(ns_context *context, ns_aggregation *job);

#endif
