/* Moving points by the trilinear values of a field. */
#include "common/row_maps.h"
#include "cpu/kernels.h"
#include "cpu/primitives/runtime.h"

enum { BLOCK = 128 };

typedef struct {
    ns_matrix pos;
    ns_field field;
    void *out;
} displace_job;

/* A vector's x, y and z, and a lane of junk. */
typedef double wide_vector __attribute__((vector_size(32)));

/* ns_along_z for three components at once. It reads one float past the second node. */
NS_INLINE void along_z(const float *node, double share, wide_vector *out) {
    wide_vector from = {node[0], node[1], node[2], node[3]};
    wide_vector to = {node[3], node[4], node[5], node[6]};
    *out = NS_BETWEEN(from, to, share);
}

/* The usual case, with points and field in float32. The first loop vectorises across points, and
 * the second across each point's components. */
NS_INLINE void displace_floats(float *restrict out, const float *restrict pos, int64_t count,
                               ns_field field) {
    double corners[BLOCK], share_x[BLOCK], share_y[BLOCK], share_z[BLOCK];
    for (int64_t i = 0; i < count; i++) {
        ns_station x = ns_station_of(pos[3 * i], &field, 0);
        ns_station y = ns_station_of(pos[3 * i + 1], &field, 1);
        ns_station z = ns_station_of(pos[3 * i + 2], &field, 2);
        corners[i] = ns_corner_of(&field, x, y, z);
        share_x[i] = x.share, share_y[i] = y.share, share_z[i] = z.share;
    }
    int64_t next_y = 3 * field.nodes[2], next_x = field.nodes[1] * next_y;
    /* Nothing follows the last cell's last node, so that cell takes the plain rule. */
    int64_t last_cell = 3 * field.vectors.rows - next_x - next_y - 6;
    double moves[3 * BLOCK + 1];
    for (int64_t i = 0; i < count; i++) {
        int64_t at = 3 * (int64_t)corners[i];
        /* Adding a negative zero changes no bit of a point outside. */
        wide_vector move = {-0.0, -0.0, -0.0, 0};
        if (ns_within(at, last_cell)) {
            const float *corner = (const float *)field.vectors.data + at;
            wide_vector a, b, c, d;
            along_z(corner, share_z[i], &a);
            along_z(corner + next_y, share_z[i], &b);
            along_z(corner + next_x, share_z[i], &c);
            along_z(corner + next_x + next_y, share_z[i], &d);
            wide_vector near = NS_BETWEEN(a, b, share_y[i]), far = NS_BETWEEN(c, d, share_y[i]);
            move = NS_BETWEEN(near, far, share_x[i]);
        } else if (at == last_cell) {
            ns_vector shares = {share_x[i], share_y[i], share_z[i]};
            move = (wide_vector){ns_trilinear(&field, at, shares),
                                 ns_trilinear(&field, at + 1, shares),
                                 ns_trilinear(&field, at + 2, shares), 0};
        }
        memcpy(moves + 3 * i, &move, sizeof move);
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): filled above. */
    for (int64_t i = 0; i < 3 * count; i++) ns_store_component(out, NS_F32, i, pos[i] + moves[i]);
}

NS_TASK(displace_rows, displace_job) {
    ns_matrix pos = job->pos;
    if (pos.type == NS_F32 && job->field.vectors.type == NS_F32) {
        for (int64_t i = begin; i < end; i += BLOCK) {
            displace_floats((float *)job->out + 3 * i, (const float *)pos.data + 3 * i,
                            ns_min(BLOCK, end - i), job->field);
        }
        return;
    }
    for (int64_t i = begin; i < end; i++) {
        ns_vector point = ns_load_vector(pos.data, pos.type, 3 * i);
        ns_store_vector(job->out, pos.type, 3 * i, ns_displaced(point, &job->field));
    }
}

ns_status ns_cpu_displace(ns_context *context, ns_matrix pos, ns_field field, ns_result *out) {
    displace_job job = {.pos = pos, .field = field};
    NS_RESULT(context, job.out, out, pos.rows);
    ns_split(context, ns_parts(context, 3 * pos.rows), pos.rows, displace_rows, &job);
    return NS_OK;
}
