#include <stdlib.h>
#include <string.h>

#include "cpu/kernels.h"

const ns_backend *ns_cpu_backend(void) {
#define NS_ENTRY(name) .name = ns_cpu_##name,
    static const ns_backend backend = {NS_KERNELS(NS_ENTRY)};
    return &backend;
}

/* The CUDA library, where it loads, comes before this in the search for the name. */
const ns_backend *ns_cuda_backend(void) { return NULL; }

bool ns_cpu_has_avx2(void) {
    const char *wanted = getenv("NAGSAMPLE_AVX2");
    if (wanted && strcmp(wanted, "0") == 0) return false;
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");
#else
    return false;
#endif
}
