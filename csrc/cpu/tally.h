/* Reductions that count equal values within each group. */
#ifndef NS_CPU_TALLY_H
#define NS_CPU_TALLY_H

#include "cpu/sweep.h"

/* out: [groups, columns] of src's type. */
ns_status ns_vote(ns_context *context, const ns_sweep *sweep, ns_matrix src, void *out);

#endif
