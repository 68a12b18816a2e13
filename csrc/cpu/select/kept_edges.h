/* The edges among selected nodes. */
#ifndef NS_CPU_KEPT_EDGES_H
#define NS_CPU_KEPT_EDGES_H

#include "cpu/primitives/rank_bitmap.h"

/* Makes the level's edge_idx and edge_index. A member of `kept` is renamed to its rank, or to
 * names[rank] where there are names. */
ns_status ns_select_edges(ns_context *context, const ns_level *level, const ns_set *kept,
                          const int64_t *names);

#endif
