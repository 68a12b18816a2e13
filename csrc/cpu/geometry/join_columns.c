/* Joining narrow matrices a block of rows at a time, so that each line of the result is fetched
 * once and not once for each part. */
#include "cpu/kernels.h"
#include "cpu/primitives/gather.h"

typedef struct {
    const ns_matrix *parts;
    int count;
    int64_t row_bytes;
    char *out;
} join_job;

enum { BLOCK = 256 };

NS_INLINE void spread(char *out, int64_t stride, const char *rows, int64_t row_bytes, int64_t count,
                      int64_t piece) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        ns_copy_row(out + i * stride, rows + i * row_bytes, row_bytes, piece);
    }
}

NS_TASK(join_rows, join_job) {
    for (int64_t first = begin; first < end; first += BLOCK) {
        int64_t count = ns_min(BLOCK, end - first), stride = job->row_bytes;
        char *out = job->out + first * stride;
        for (int i = 0; i < job->count; i++) {
            int64_t bytes = 4 * job->parts[i].columns;
            const char *rows = (const char *)job->parts[i].data + first * bytes;
            if (bytes == 4) {
                spread(out, stride, rows, 4, count, 4);
            } else {
                NS_IN_PIECES(bytes, piece, spread(out, stride, rows, bytes, count, piece))
            }
            out += bytes;
        }
    }
}

ns_status ns_cpu_join_columns(ns_context *context, const ns_matrix *parts, int count,
                              ns_result *out) {
    join_job job = {.parts = parts, .count = count};
    for (int i = 0; i < count; i++) job.row_bytes += 4 * parts[i].columns;
    int64_t rows = parts[0].rows;
    NS_RESULT(context, job.out, out, rows);
    ns_split(context, ns_parts(context, rows * count), rows, join_rows, &job);
    return NS_OK;
}
