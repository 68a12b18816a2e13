/* Adding up all the rows of a narrow matrix of floats, by the rule of NS_SUM_RUN. */
#ifndef NS_CPU_COLUMN_SUMS_H
#define NS_CPU_COLUMN_SUMS_H

#include "cpu/primitives/runtime.h"

enum { NS_MOST_SUMMED_COLUMNS = 8 };

/* Stores the total of each column, in new scratch. The threads share the runs. */
ns_status ns_sum_columns(ns_context *context, ns_matrix src, double **totals);

#endif
