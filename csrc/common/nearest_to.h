/* The order of points by their distance to one centre. */
#ifndef NS_COMMON_NEAREST_TO_H
#define NS_COMMON_NEAREST_TO_H

#include "common/geometry.h"

/* The key of a NaN, which is above every distance's. */
NS_INLINE uint64_t ns_last_distance_key(ns_type type) {
    return type == NS_F32 ? 0x7fc00000 : 0x7ff8000000000000;
}

/* The bits of the squared distance, which is computed in the points' type. */
NS_INLINE uint64_t ns_distance_key(const void *pos, ns_type type, int64_t row, ns_vector centre) {
    if (type == NS_F32) {
        const float *point = (const float *)pos + 3 * row;
        float x = point[0] - (float)centre.x, y = point[1] - (float)centre.y;
        float z = point[2] - (float)centre.z;
        return ns_bits_of_float(ns_one_nan(x * x + y * y + z * z));
    }
    const double *point = (const double *)pos + 3 * row;
    double x = point[0] - centre.x, y = point[1] - centre.y, z = point[2] - centre.z;
    double square = x * x + y * y + z * z;
    return square == square ? ns_bits_of(square) : ns_last_distance_key(type);
}

#endif
