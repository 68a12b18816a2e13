/* Maps of one row of three floats: affine ones, a turn of the hue, and a displacement by a field.
 * They compute in float64, and round once. */
#ifndef NS_COMMON_ROW_MAPS_H
#define NS_COMMON_ROW_MAPS_H

#include "common/geometry.h"

/* ns_store_float, in a form that vectorises for float32. */
NS_INLINE void ns_store_component(void *out, ns_type type, int64_t i, double value) {
    if (type == NS_F32) {
        ((float *)out)[i] = ns_one_nan((float)value);
    } else {
        ns_store_float(out, type, i, value);
    }
}

NS_INLINE void ns_store_vector(void *out, ns_type type, int64_t i, ns_vector v) {
    ns_store_component(out, type, i, v.x);
    ns_store_component(out, type, i + 1, v.y);
    ns_store_component(out, type, i + 2, v.z);
}

NS_INLINE double ns_lesser(double a, double b) { return a < b ? a : b; }
NS_INLINE double ns_greater(double a, double b) { return a > b ? a : b; }

/* NaN stays NaN. */
NS_INLINE double ns_clamped(double value, double low, double high) {
    return ns_lesser(high, ns_greater(low, value));
}

/* A diagonal map treats each column alone, so a NaN does not spread to the others. */
NS_INLINE bool ns_is_diagonal(const ns_affine *map) {
    const double *m = map->linear;
    return m[1] == 0 && m[2] == 0 && m[3] == 0 && m[5] == 0 && m[6] == 0 && m[7] == 0;
}

NS_INLINE double ns_scaled(double value, double gain, double shift, const ns_affine *map) {
    return ns_clamped(value * gain + shift, map->low, map->high);
}

NS_INLINE double ns_mapped_axis(ns_vector v, const ns_affine *map, int64_t axis) {
    const double *m = map->linear + 3 * axis;
    return ns_clamped(v.x * m[0] + v.y * m[1] + v.z * m[2] + map->shift[axis], map->low, map->high);
}

NS_INLINE ns_vector ns_mapped(ns_vector v, const ns_affine *map) {
    ns_vector out = {ns_mapped_axis(v, map, 0), ns_mapped_axis(v, map, 1),
                     ns_mapped_axis(v, map, 2)};
    return out;
}

/* How far a channel is below the brightest, as a share of the chroma. `angle` is that from the
 * channel's own hue, in sixths of a circle. */
NS_INLINE double ns_channel_dip(double angle) {
    double nearest = angle - 6 * rint(angle * (1.0 / 6));
    return ns_clamped(fabs(nearest) - 1, 0, 1);
}

/* Keeps the colour's saturation and value, so any unit of brightness will do. */
NS_INLINE ns_vector ns_hue_turned(ns_vector rgb, double turn) {
    double r = rgb.x, g = rgb.y, b = rgb.z;
    double value = ns_greater(ns_greater(r, g), b), chroma = value - ns_lesser(ns_lesser(r, g), b);
    double lean = value == r ? g - b : value == g ? b - r : r - g;
    double primary = value == r ? 0 : value == g ? 2 : 4;
    double hue = primary + lean / (chroma > 0 ? chroma : 1) + 6 * turn;
    ns_vector out = {value - chroma * ns_channel_dip(hue), value - chroma * ns_channel_dip(hue - 2),
                     value - chroma * ns_channel_dip(hue - 4)};
    return out;
}

/* Where a point is along one axis of a lattice: `share` of the way from `node` to the next. */
typedef struct {
    double node, share;
    bool is_inside;
} ns_station;

NS_INLINE ns_station ns_station_of(double x, const ns_field *field, int axis) {
    double steps = (x - field->origin[axis]) / field->step[axis];
    double last = (double)(field->nodes[axis] - 1), node = ns_lesser(floor(steps), last - 1);
    ns_station station = {node, steps - node, (bool)((steps >= 0) & (steps <= last))};
    return station;
}

/* The first of the eight nodes around a point, or -1 outside the lattice. */
NS_INLINE double ns_corner_of(const ns_field *field, ns_station x, ns_station y, ns_station z) {
    double corner = (x.node * (double)field->nodes[1] + y.node) * (double)field->nodes[2] + z.node;
    return (x.is_inside & y.is_inside & z.is_inside) ? corner : -1;
}

/* A macro, so that it also takes the CPU's vector types. */
#define NS_BETWEEN(from, to, share) ((from) + (share) * ((to) - (from)))

NS_INLINE double ns_along_z(ns_matrix vectors, int64_t at, double share) {
    double from = ns_load_float(vectors.data, vectors.type, at);
    return NS_BETWEEN(from, ns_load_float(vectors.data, vectors.type, at + 3), share);
}

/* Interpolates along z, then y, then x. `at` is a flat position of the corner's vector. */
NS_INLINE double ns_trilinear(const ns_field *field, int64_t at, ns_vector shares) {
    int64_t next_y = 3 * field->nodes[2], next_x = field->nodes[1] * next_y;
    double a = ns_along_z(field->vectors, at, shares.z);
    double b = ns_along_z(field->vectors, at + next_y, shares.z);
    double c = ns_along_z(field->vectors, at + next_x, shares.z);
    double d = ns_along_z(field->vectors, at + next_x + next_y, shares.z);
    double near = NS_BETWEEN(a, b, shares.y), far = NS_BETWEEN(c, d, shares.y);
    return NS_BETWEEN(near, far, shares.x);
}

NS_INLINE ns_vector ns_displaced(ns_vector v, const ns_field *field) {
    ns_station x = ns_station_of(v.x, field, 0), y = ns_station_of(v.y, field, 1);
    ns_station z = ns_station_of(v.z, field, 2);
    int64_t corner = (int64_t)ns_corner_of(field, x, y, z);
    if (corner < 0) return v;
    ns_vector shares = {x.share, y.share, z.share};
    ns_vector out = {v.x + ns_trilinear(field, 3 * corner, shares),
                     v.y + ns_trilinear(field, 3 * corner + 1, shares),
                     v.z + ns_trilinear(field, 3 * corner + 2, shares)};
    return out;
}

#endif
