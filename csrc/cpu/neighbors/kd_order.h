/* Ordering points by batch item, and within it as the leaves of a k-d tree. */
#ifndef NS_CPU_KD_ORDER_H
#define NS_CPU_KD_ORDER_H

#include "cpu/primitives/runtime.h"

/* Orders the cloud, and stores in `order` new scratch with a word for each position. The low half
 * of a word is the row that goes there, and the high half is unused. Without `is_spatial`, rows are
 * ordered by batch item only. A coordinate that is not finite is an error. */
ns_status ns_order_cloud(ns_context *context, ns_cloud cloud, int64_t axes, bool is_spatial,
                         uint64_t **order);

/* Moves the `nth` smallest of distinct words to that place, with the smaller ones before it. */
void ns_select_nth(int64_t *words, int64_t count, int64_t nth);

#endif
