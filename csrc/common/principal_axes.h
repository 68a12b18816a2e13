/* The covariance of points in space, and its eigenvalues and axes. */
#ifndef NS_COMMON_PRINCIPAL_AXES_H
#define NS_COMMON_PRINCIPAL_AXES_H

#include "common/number.h"

/* `condition ? a : b`. Compilers turn several of those with one condition into a branch, and then
 * cannot vectorise the loop around them. */
NS_INLINE double ns_pick(bool condition, double a, double b) {
    uint64_t mask = 0 - (uint64_t)condition;
    return ns_double_of((ns_bits_of(a) & mask) | (ns_bits_of(b) & ~mask));
}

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
    axes->values[p] = ns_pick(swaps, axes->values[q], held);
    axes->values[q] = ns_pick(swaps, held, axes->values[q]);
    for (int i = 0; i < 3; i++) {
        held = axes->vectors[p][i];
        axes->vectors[p][i] = ns_pick(swaps, axes->vectors[q][i], held);
        axes->vectors[q][i] = ns_pick(swaps, held, axes->vectors[q][i]);
    }
}

/* A covariance on its way to being diagonal: `axes` has the diagonal and the rotation so far. The
 * steps below have no branches, so that the CPU can take them for many sets at once. */
typedef struct {
    ns_axes axes;
    double xy, xz, yz, negligible;
} ns_jacobi;

enum { NS_MOST_SWEEPS = 8 };

NS_INLINE ns_jacobi ns_start_jacobi(ns_moments sums) {
    double share = 1 / sums.count, x = sums.x * share, y = sums.y * share, z = sums.z * share;
    double xx = sums.xx * share - x * x, yy = sums.yy * share - y * y, zz = sums.zz * share - z * z;
    ns_jacobi state = {{{xx, yy, zz}, {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}},
                       sums.xy * share - x * y,
                       sums.xz * share - x * z,
                       sums.yz * share - y * z,
                       1e-9 * (xx + yy + zz)};
    return state;
}

NS_INLINE bool ns_needs_sweep(const ns_jacobi *state) {
    return fabs(state->xy) + fabs(state->xz) + fabs(state->yz) > state->negligible;
}

/* A sweep is the rotations 0, 1 and 2. */
NS_INLINE void ns_rotate_jacobi(ns_jacobi *state, int rotation) {
    if (rotation == 0) ns_rotate_axes(&state->axes, 0, 1, &state->xy, &state->xz, &state->yz);
    if (rotation == 1) ns_rotate_axes(&state->axes, 0, 2, &state->xz, &state->xy, &state->yz);
    if (rotation == 2) ns_rotate_axes(&state->axes, 1, 2, &state->yz, &state->xy, &state->xz);
}

NS_INLINE ns_axes ns_finish_jacobi(const ns_jacobi *state) {
    ns_axes axes = state->axes;
    ns_order_axes(&axes, 0, 1);
    ns_order_axes(&axes, 1, 2);
    ns_order_axes(&axes, 0, 1);
    for (int i = 0; i < 3; i++) axes.values[i] = ns_pick(axes.values[i] > 0, axes.values[i], 0);
    return axes;
}

/* Without any point, the axes mean nothing. */
NS_INLINE ns_axes ns_principal_axes(ns_moments sums) {
    ns_jacobi state = ns_start_jacobi(sums);
    for (int sweep = 0; sweep < NS_MOST_SWEEPS && ns_needs_sweep(&state); sweep++) {
        ns_rotate_jacobi(&state, 0);
        ns_rotate_jacobi(&state, 1);
        ns_rotate_jacobi(&state, 2);
    }
    return ns_finish_jacobi(&state);
}

#endif
