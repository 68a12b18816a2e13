// Two kernels that the check of registers and stack must refuse, and one that it must let through.

__global__ void modest(float *values) { values[threadIdx.x] *= 2; }

__global__ void many_registers(volatile float *values) {
    float kept[120];
#pragma unroll
    for (int i = 0; i < 120; i++) kept[i] = values[i];
#pragma unroll
    for (int i = 0; i < 120; i++) values[i] = kept[119 - i];
}

__device__ __noinline__ float pick(const float *values, int which) {
    float kept[100];
    for (int i = 0; i < 100; i++) kept[(i + which) % 100] = values[i];
    return kept[which];
}

// The stack is that of a function which it calls.
__global__ void deep_stack(float *values, int which) { *values = pick(values, which); }
