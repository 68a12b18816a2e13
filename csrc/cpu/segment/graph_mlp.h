/* The layers are written once, in forward.h and backward.h, and compiled for each float type. */
#ifndef NS_CPU_GRAPH_MLP_H
#define NS_CPU_GRAPH_MLP_H

#include "nagsample.h"

/* These take items that have been checked. */
typedef struct {
    ns_graph_mlp_fn *forward;
    ns_graph_mlp_backward_fn *backward;
} ns_mlp_passes;

extern const ns_mlp_passes ns_mlp_of_floats, ns_mlp_of_doubles;

#endif
