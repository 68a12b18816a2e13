/* Bounding boxes of points. */
#ifndef NS_CPU_BOUNDING_BOX_H
#define NS_CPU_BOUNDING_BOX_H

#include "cpu/primitives/runtime.h"

/* Stores in new scratch, for each run of `run` rows, the least of each column and then the
 * greatest. A coordinate that is not finite is an error. */
ns_status ns_find_boxes(ns_context *context, ns_matrix pos, int64_t run, ns_number **boxes);

#endif
