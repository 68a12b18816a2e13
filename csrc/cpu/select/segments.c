/* Picking segments of CSR pointers, and finding the segment of each element. */
#include "cpu/kernels.h"
#include "cpu/primitives/gather.h"
#include "cpu/primitives/scan.h"

ns_status ns_cpu_gather_segments(ns_context *context, ns_ints pointers, int64_t values, ns_ints idx,
                                 ns_result *new_pointers, ns_result *positions) {
    NS_TRY(ns_check_indices(context, idx, pointers.count - 1, NULL));
    int64_t *packed, *out;
    NS_RESULT(context, packed, new_pointers, idx.count + 1);
    NS_TRY(ns_pack_segments(context, pointers, values, idx, packed));
    NS_RESULT(context, out, positions, packed[idx.count]);
    ns_copy_segments(context, pointers.data, NULL, idx, packed, out);
    return NS_OK;
}

typedef struct {
    const int64_t *pointers;
    int64_t *out;
} owners_job;

NS_TASK(fill_owners, owners_job) {
    int64_t *out = job->out;
    for (int64_t segment = begin; segment < end; segment++) {
        int64_t stop = job->pointers[segment + 1];
        for (int64_t i = job->pointers[segment]; i < stop; i++) out[i] = segment;
    }
}

ns_status ns_cpu_segment_owners(ns_context *context, ns_ints pointers, int64_t values, bool trusted,
                                ns_result *owners) {
    /* Trusted pointers are checked too: that is cheap on the CPU, and guards the writes. */
    (void)trusted;
    int64_t segments = pointers.count - 1;
    if (pointers.data[0] != 0 || pointers.data[segments] != values) {
        return ns_fail_ends(context, pointers.name, pointers.data[0], pointers.data[segments],
                            values);
    }
    for (int64_t segment = 0; segment < segments; segment++) {
        const int64_t *ends = pointers.data + segment;
        if (ns_is_segment(ends, values)) continue;
        return ns_fail_segment(context, pointers.name, segment, ends[0], ends[1], values);
    }
    owners_job job = {.pointers = pointers.data};
    NS_RESULT(context, job.out, owners, values);
    ns_share_groups(context, values, segments, fill_owners, &job);
    return NS_OK;
}
