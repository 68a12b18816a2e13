/* The covariance of points in space, and its eigenvalues and axes. */
#ifndef NS_COMMON_PRINCIPAL_AXES_H
#define NS_COMMON_PRINCIPAL_AXES_H

#include "common/number.h"

/* Of points that are given relative to one near them. It starts as zeros. */
typedef struct {
    double count, x, y, z, xx, xy, xz, yy, yz, zz;
} ns_moments;

NS_INLINE void ns_add_point(ns_moments *sums, double x, double y, double z) {
    sums->count += 1;
    sums->x += x;
    sums->y += y;
    sums->z += z;
    sums->xx += x * x;
    sums->xy += x * y;
    sums->xz += x * z;
    sums->yy += y * y;
    sums->yz += y * z;
    sums->zz += z * z;
}

/* The largest value first. None is negative. */
typedef struct {
    double values[3], vectors[3][3];
} ns_axes;

/* Jacobi's rotation, which clears the entry `pq` between axes p and q. The others join them to r.
 */
NS_INLINE void ns_rotate_axes(ns_axes *axes, int p, int q, double *pq, double *pr, double *qr) {
    double gap = axes->values[q] - axes->values[p], twice = 2 * *pq;
    double divisor = fabs(gap) + sqrt(gap * gap + twice * twice);
    double tangent = divisor > 0 ? (gap < 0 ? -twice : twice) / divisor : 0;
    double cosine = 1 / sqrt(1 + tangent * tangent), sine = tangent * cosine, held = *pr;
    axes->values[p] -= tangent * *pq;
    axes->values[q] += tangent * *pq;
    *pq = 0;
    *pr = cosine * held - sine * *qr;
    *qr = sine * held + cosine * *qr;
    for (int i = 0; i < 3; i++) {
        held = axes->vectors[p][i];
        axes->vectors[p][i] = cosine * held - sine * axes->vectors[q][i];
        axes->vectors[q][i] = sine * held + cosine * axes->vectors[q][i];
    }
}

NS_INLINE void ns_order_axes(ns_axes *axes, int p, int q) {
    bool swaps = axes->values[p] < axes->values[q];
    double held = axes->values[p];
    axes->values[p] = swaps ? axes->values[q] : held;
    axes->values[q] = swaps ? held : axes->values[q];
    for (int i = 0; i < 3; i++) {
        held = axes->vectors[p][i];
        axes->vectors[p][i] = swaps ? axes->vectors[q][i] : held;
        axes->vectors[q][i] = swaps ? held : axes->vectors[q][i];
    }
}

/* Of at least one point. */
NS_INLINE ns_axes ns_principal_axes(ns_moments sums) {
    enum { MOST_SWEEPS = 8 };
    double share = 1 / sums.count, x = sums.x * share, y = sums.y * share, z = sums.z * share;
    ns_axes axes = {{sums.xx * share - x * x, sums.yy * share - y * y, sums.zz * share - z * z},
                    {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    double xy = sums.xy * share - x * y, xz = sums.xz * share - x * z, yz = sums.yz * share - y * z;
    double negligible = 1e-9 * (axes.values[0] + axes.values[1] + axes.values[2]);
    for (int sweep = 0; sweep < MOST_SWEEPS && fabs(xy) + fabs(xz) + fabs(yz) > negligible;
         sweep++) {
        ns_rotate_axes(&axes, 0, 1, &xy, &xz, &yz);
        ns_rotate_axes(&axes, 0, 2, &xz, &xy, &yz);
        ns_rotate_axes(&axes, 1, 2, &yz, &xy, &xz);
    }
    ns_order_axes(&axes, 0, 1);
    ns_order_axes(&axes, 1, 2);
    ns_order_axes(&axes, 0, 1);
    for (int i = 0; i < 3; i++) axes.values[i] = axes.values[i] > 0 ? axes.values[i] : 0;
    return axes;
}

#endif
