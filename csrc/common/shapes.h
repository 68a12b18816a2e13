/* The shape features of a set of points, as Superpoint Transformer defines them. */
#ifndef NS_COMMON_SHAPES_H
#define NS_COMMON_SHAPES_H

#include "common/elementary.h"
#include "common/principal_axes.h"

/* The logarithm for an exponent of 0. Values that are not positive, or are huge, give NaN. */
NS_INLINE double ns_log_or_power(double x, double exponent) {
    bool is_valid = (x > 1e-300) & (x < 1e300);
    double logarithm = ns_log(x), scaled = logarithm * exponent;
    if (exponent == 0) return is_valid ? logarithm : NAN;
    is_valid &= fabs(scaled) < 700;
    double grown = 1 + ns_expm1(ns_pick(is_valid, fabs(scaled), 0));
    double power = scaled < 0 ? 1 / grown : grown;
    return ns_pick(is_valid, power, NAN);
}

NS_INLINE double ns_eigenentropy(ns_moments sums) {
    ns_axes axes = ns_principal_axes(sums);
    const double *values = axes.values;
    double total = values[0] + values[1] + values[2] + 1e-3, entropy = 0;
    for (int i = 0; i < 3; i++) entropy -= values[i] / total * ns_log(values[i] / total + 1e-3);
    return entropy;
}

/* Sums the points that decide a set's shape into `best`, whose count is 0 if there are too few.
 * Gives the position in `members` of the first that is beyond pos, or -1. */
NS_INLINE int64_t ns_sum_set(ns_matrix pos, const int64_t *members, int64_t count, int64_t self,
                             ns_shape_search search, ns_moments *best) {
    int64_t least = search.k_step > 0 ? ns_max(search.k_min, search.k_min_search) : search.k_min;
    int64_t size = 0, first = -1;
    ns_moments sums = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0};
    *best = sums;
    double lowest = INFINITY, origin[3] = {0, 0, 0};
    for (int64_t i = self < 0 ? 0 : -1; i <= count; i++) {
        if (i < count) {
            int64_t point = i < 0 ? self : members[i];
            if (point >= pos.rows) return i;
            if (point < 0) continue;
            double x = ns_load_float(pos.data, pos.type, 3 * point);
            double y = ns_load_float(pos.data, pos.type, 3 * point + 1);
            double z = ns_load_float(pos.data, pos.type, 3 * point + 2);
            if (first < 0) {
                first = point;
                origin[0] = x;
                origin[1] = y;
                origin[2] = z;
            }
            ns_add_point(&sums, x - origin[0], y - origin[1], z - origin[2]);
            size++;
            if (search.k_step <= 0 || (size != least && size % search.k_step != 0)) continue;
        }
        if (size < least || size == 0) continue;
        double entropy = search.k_step > 0 ? ns_eigenentropy(sums) : 0;
        if (entropy < lowest) {
            *best = sums;
            lowest = entropy;
        }
    }
    return -1;
}

/* Stores the features of a set with these axes, or zeros if its count of points is 0. */
NS_INLINE void ns_store_shape(ns_axes axes, double count, float *scalars, int64_t stride,
                              float *normal) {
    double s1 = sqrt(axes.values[0]), s2 = sqrt(axes.values[1]), s3 = sqrt(axes.values[2]), u[3];
    for (int i = 0; i < 3; i++) {
        u[i] = axes.values[0] * fabs(axes.vectors[0][i]) +
               axes.values[1] * fabs(axes.vectors[1][i]) +
               axes.values[2] * fabs(axes.vectors[2][i]);
    }
    double spread = sqrt(u[0] * u[0] + u[1] * u[1] + u[2] * u[2]), share = 1 / (s1 + 1e-3);
    double features[NS_SHAPE_SCALARS] = {(s1 - s2) * share,
                                         (s2 - s3) * share,
                                         s3 * share,
                                         spread > 0 ? u[2] / spread : 0,
                                         s3 / (s1 + s2 + s3 + 1e-3),
                                         s1,
                                         sqrt(s1 * s2 + 1e-6),
                                         ns_log_or_power(s1 * s2 * s3 + 1e-9, 1.0 / 3)};
    for (int i = 0; i < NS_SHAPE_SCALARS; i++)
        scalars[i * stride] = ns_one_nan((float)ns_pick(count > 0, features[i], 0));
    for (int i = 0; i < 3; i++) {
        double upward = ns_pick(axes.vectors[2][2] < 0, -axes.vectors[2][i], axes.vectors[2][i]);
        normal[i] = ns_one_nan((float)ns_pick(count > 0, upward, 0));
    }
}

/* `plane` is a, b and c of z = a x + b y + c. */
NS_INLINE bool ns_is_on_plane(float x, float y, float z, const float *plane, float tolerance) {
    return fabsf(plane[0] * x + plane[1] * y + plane[2] - z) <= tolerance;
}

#endif
