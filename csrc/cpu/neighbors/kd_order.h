/* Ordering points by batch item, and within it as the leaves of a k-d tree. */
#ifndef NS_CPU_KD_ORDER_H
#define NS_CPU_KD_ORDER_H

#include "cpu/primitives/runtime.h"

/* Orders the cloud, and stores in `order` new scratch with the row that goes to each position.
 * Without `is_spatial`, rows are ordered by batch item only. A coordinate that is not finite is an
 * error. */
ns_status ns_order_cloud(ns_context *context, ns_cloud cloud, int64_t axes, bool is_spatial,
                         int32_t **order);

#endif
