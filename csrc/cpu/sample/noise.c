/* Arrays of random values. */
#include "common/noise.h"
#include "cpu/kernels.h"
#include "cpu/primitives/runtime.h"

typedef struct {
    uint64_t seed;
    ns_matrix values;
    ns_noise noise;
    void *out;
} noise_job;

NS_TASK(draw_bits, noise_job) {
    uint64_t seed = job->seed, *out = job->out;
    for (int64_t i = begin; i < end; i++) out[i] = ns_stream(seed, i);
}

ns_status ns_cpu_random_bits(ns_context *context, int64_t count, uint64_t seed, ns_result *bits) {
    noise_job job = {.seed = seed};
    NS_RESULT(context, job.out, bits, count);
    ns_for(context, count, draw_bits, &job);
    return NS_OK;
}

/* The common callers pass constants for `type` and `has_tail`, so that the loop has no branch. */
NS_INLINE void add_run(noise_job job, ns_type type, bool has_tail, int64_t begin, int64_t end) {
    uint64_t stream = ns_stream(job.seed, begin / NS_NOISE_RUN);
    int first = (int)(begin % NS_NOISE_RUN), count = (int)(end - begin);
    const char *values = (const char *)job.values.data + begin * ns_type_bytes(type);
    char *out = (char *)job.out + begin * ns_type_bytes(type);
    job.noise.has_tail = has_tail;
    for (int i = 0; i < count; i++) {
        float noise = ns_draw_noise(job.noise, stream, (uint32_t)(first + i));
        ns_store_noisy(out, values, type, i, noise);
    }
}

NS_TASK(add_noise, noise_job) {
    while (begin < end) {
        int64_t stop = ns_min(end, (begin / NS_NOISE_RUN + 1) * NS_NOISE_RUN);
        if (job->values.type != NS_F32) {
            add_run(*job, job->values.type, job->noise.has_tail, begin, stop);
        } else if (job->noise.has_tail) {
            add_run(*job, NS_F32, true, begin, stop);
        } else {
            add_run(*job, NS_F32, false, begin, stop);
        }
        begin = stop;
    }
}

ns_status ns_cpu_add_noise(ns_context *context, ns_matrix values, double sigma, double trunc,
                           uint64_t seed, ns_result *out) {
    noise_job job = {.seed = seed, .values = values, .noise = ns_noise_of(sigma, trunc)};
    NS_RESULT(context, job.out, out, values.rows);
    ns_for(context, values.rows * values.columns, add_noise, &job);
    return NS_OK;
}
