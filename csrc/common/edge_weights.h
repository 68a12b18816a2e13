/* The weight of an edge between neighbouring points. */
#ifndef NS_COMMON_EDGE_WEIGHTS_H
#define NS_COMMON_EDGE_WEIGHTS_H

#include <float.h>

#include "common/number.h"

/* If all edges have the length 0, each counts as one of the mean length. */
NS_INLINE float ns_edge_weight(float square, float mean, float offset) {
    float ratio = square / mean;
    ratio = ratio == ratio ? ratio : 1;
    ratio = ratio < FLT_MAX ? ratio : FLT_MAX;
    ratio = ratio > -FLT_MAX ? ratio : -FLT_MAX;
    return 1 / (ratio + offset);
}

#endif
