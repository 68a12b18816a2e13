/* The two passes of attention, for edges that have been checked. forward.h and backward.h are
 * compiled once for each float type. */
#ifndef NS_CPU_ATTENTION_PASSES_H
#define NS_CPU_ATTENTION_PASSES_H

#include "nagsample.h"

ns_graph_attention_fn ns_attend_float, ns_attend_double;
ns_graph_attention_backward_fn ns_attend_backward_float, ns_attend_backward_double;

#endif
