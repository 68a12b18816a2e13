/* Drawing some of one node's edges by weight, without replacement, on the calling thread.
 *
 * The draw is a race: each edge "arrives" at the random time -log(u) / weight, and the first to
 * arrive are picked. */
#ifndef NS_CPU_WEIGHTED_RESERVOIR_H
#define NS_CPU_WEIGHTED_RESERVOIR_H

#include "cpu/graph/edge_picking.h"

/* Writes the edges that arrive first, ascending, and returns their count. */
int64_t ns_pick_by_race(ns_picker *picker, ns_column in, int64_t *edges);

#endif
