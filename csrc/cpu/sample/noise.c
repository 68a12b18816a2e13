/* Arrays of random values. */
#include "common/number.h"
#include "common/random.h"
#include "cpu/kernels.h"
#include "cpu/primitives/runtime.h"

typedef struct {
    uint64_t seed;
    ns_type type;
    double sigma, limit;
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

NS_TASK(draw_normal, noise_job) {
    noise_job noise = *job;
    for (int64_t i = begin; i < end; i++) {
        double value = noise.sigma * ns_draw_normal(ns_stream(noise.seed, i), noise.limit);
        ns_store_real(noise.out, noise.type, i, value);
    }
}

ns_status ns_cpu_random_normal(ns_context *context, int64_t count, ns_type type, double sigma,
                               double limit, uint64_t seed, ns_result *noise) {
    noise_job job = {.seed = seed, .type = type, .sigma = sigma, .limit = limit};
    NS_RESULT(context, job.out, noise, count);
    ns_for(context, count, draw_normal, &job);
    return NS_OK;
}
