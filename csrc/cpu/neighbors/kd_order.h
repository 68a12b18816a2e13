/* Ordering points by batch item, and within it as the leaves of a k-d tree. */
#ifndef NS_CPU_KD_ORDER_H
#define NS_CPU_KD_ORDER_H

#include "cpu/primitives/runtime.h"

/* Gives in new scratch a word for each position, whose low half is the row that goes there. The
 * high half is spare. Unless `is_spatial`, only the items are ordered. A coordinate that is not
 * finite is an error. */
ns_status ns_order_cloud(ns_context *context, ns_cloud cloud, int64_t axes, bool is_spatial,
                         uint64_t **order);

/* Moves the `nth` smallest of distinct words to that place, with the smaller ones before it. */
void ns_select_nth(uint64_t *words, int64_t count, int64_t nth);

#endif
