/* Copying the chosen rows of several tables. */
#include "cpu/kernels.h"
#include "cpu/primitives/gather.h"
#include "cpu/primitives/scan.h"

enum { BLOCK = 2048, BYTES_WORTH_A_MEMCPY = 192 };

typedef struct {
    const ns_table *tables;
    int table_count;
    const int64_t *idx;
    char **outs;
} rows_job;

/* Writes where each run of consecutive rows starts, and then `count`. */
NS_INLINE void find_runs(const int64_t *idx, int count, int *starts) {
    int runs = 1;
    starts[0] = 0;
    for (int i = 1; i < count; i++) {
        starts[runs] = i;
        runs += idx[i] != idx[i - 1] + 1;
    }
    starts[runs] = count;
}

/* Crops keep long runs of consecutive rows. They are found once a block, for all the tables. */
NS_TASK(gather_blocks, rows_job) {
    for (int64_t first = begin; first < end; first += BLOCK) {
        const int64_t *idx = job->idx + first;
        int count = (int)ns_min(BLOCK, end - first), starts[BLOCK + 1];
        int64_t runs = 1;
        for (int i = 1; i < count; i++) runs += idx[i] != idx[i - 1] + 1;
        bool has_long_runs = count >= 6 * runs;
        if (has_long_runs) find_runs(idx, count, starts);
        for (int t = 0; t < job->table_count; t++) {
            const char *src = job->tables[t].data;
            int64_t bytes = job->tables[t].row_bytes, stride = job->tables[t].stride;
            char *out = job->outs[t] + first * bytes;
            if (stride != bytes || !has_long_runs || count * bytes / runs < BYTES_WORTH_A_MEMCPY) {
                ns_copy_rows(out, src, bytes, stride, idx, count);
                continue;
            }
            for (int r = 0; r < runs; r++) {
                memcpy(out + starts[r] * bytes, src + idx[starts[r]] * bytes,
                       (size_t)((starts[r + 1] - starts[r]) * bytes));
            }
        }
    }
}

ns_status ns_cpu_gather_rows(ns_context *context, const ns_table *tables, int table_count,
                             int64_t rows, ns_ints idx) {
    NS_TRY(ns_check_indices(context, idx, rows, NULL));
    rows_job job = {.tables = tables, .table_count = table_count, .idx = idx.data};
    NS_SCRATCH(context, job.outs, table_count);
    int64_t work = 0;
    for (int t = 0; t < table_count; t++) {
        NS_RESULT(context, job.outs[t], tables[t].out, idx.count);
        work += idx.count * (1 + tables[t].row_bytes / 16);
    }
    ns_split(context, ns_parts(context, work), idx.count, gather_blocks, &job);
    return NS_OK;
}
