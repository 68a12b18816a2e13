/* Moving positions, directions and offsets, and stretching colours. */
#ifndef NS_COMMON_GEOMETRY_H
#define NS_COMMON_GEOMETRY_H

#include "common/number.h"

typedef struct {
    double x, y, z;
} ns_vector;

NS_INLINE ns_vector ns_load_vector(const void *data, ns_type type, int64_t i) {
    ns_vector v = {ns_load_float(data, type, i), ns_load_float(data, type, i + 1),
                   ns_load_float(data, type, i + 2)};
    return v;
}

NS_INLINE ns_vector ns_times(ns_vector v, double x, double y, double z) {
    ns_vector product = {v.x * x, v.y * y, v.z * z};
    return product;
}

NS_INLINE ns_vector ns_moved(ns_vector v, const ns_move *move, bool is_direction, ns_type type) {
    const double *m = move->numbers;
    if (move->kind == NS_ROTATE) {
        ns_vector turned = {v.x * m[0] + v.y * m[3] + v.z * m[6],
                            v.x * m[1] + v.y * m[4] + v.z * m[7],
                            v.x * m[2] + v.y * m[5] + v.z * m[8]};
        v = turned;
    } else if (move->kind == NS_SCALE && is_direction) {
        v = ns_times(v, m[3], m[4], m[5]);
        double length = sqrt(v.x * v.x + v.y * v.y + v.z * v.z);
        double inverse = length == 0 ? 0 : 1 / length;
        v = ns_times(v, inverse, inverse, inverse);
    } else {
        v = ns_times(v, m[0], m[1], m[2]);
    }
    if (is_direction && move->kind != NS_SCALE && v.z < 0) v = ns_times(v, -1, -1, -1);
    ns_vector stored = {ns_rounded(v.x, type), ns_rounded(v.y, type), ns_rounded(v.z, type)};
    return stored;
}

/* Gives whether the row's vector was finite. */
NS_INLINE bool ns_move_row(void *out, const void *rows, ns_type type, ns_vector_kind kind,
                           int64_t row, const ns_moves *moves) {
    int64_t at = row * (kind == NS_OFFSETS ? 7 : 3);
    ns_vector v = ns_load_vector(rows, type, at);
    bool is_finite = ns_is_finite((v.x - v.x) + (v.y - v.y) + (v.z - v.z));
    for (int i = 0; i < moves->count; i++) {
        v = ns_moved(v, &moves->steps[i], kind == NS_DIRECTIONS, type);
    }
    ns_store_float(out, type, at, v.x);
    ns_store_float(out, type, at + 1, v.y);
    ns_store_float(out, type, at + 2, v.z);
    for (int column = 3; kind == NS_OFFSETS && column < 7; column++) {
        double value = ns_load_float(rows, type, at + column);
        for (int i = 0; i < moves->count; i++) {
            if (moves->steps[i].kind != NS_SCALE) continue;
            value = ns_rounded(value * moves->steps[i].numbers[column < 6 ? 6 : 7], type);
        }
        ns_store_float(out, type, at + column, value);
    }
    return is_finite;
}

/* A column's new value is value * gain + lift. A constant column stays as it is. */
typedef struct {
    double gain, lift;
} ns_contrast;

/* The bounds are those of the column's finite values. Adding 0 gives both zeros one sign. */
NS_INLINE ns_contrast ns_contrast_of(double low, double high, double blend) {
    ns_contrast contrast = {1, 0};
    if (high > low) {
        contrast.gain = (1 - blend) + blend / (high - low);
        contrast.lift = -(low + 0.0) * (blend / (high - low));
    }
    return contrast;
}

#endif
