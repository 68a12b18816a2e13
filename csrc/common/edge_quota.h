/* How many of a node's edges ns_edge_subsets_fn draws. */
#ifndef NS_COMMON_EDGE_QUOTA_H
#define NS_COMMON_EDGE_QUOTA_H

#include "common/inline.h"

NS_INLINE int64_t ns_edges_to_draw(ns_edge_quota quota, int64_t degree) {
    return ns_min((int64_t)ceil(quota.share * (double)degree), quota.most);
}

#endif
