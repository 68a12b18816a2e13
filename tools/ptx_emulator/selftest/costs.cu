// What the observer hears.
#include "checks.cuh"

extern "C" {
#include "../runtime/observer.h"
}

static Cost cost;

__global__ void add_rows(const float *in, int stride, int rows, double *total) {
    double sum = 0;
#pragma unroll 1
    for (int row = 0; row < rows; row++) sum += in[row % 2 * 512 + threadIdx.x * stride];
    atomicAdd(total, sum);
}

void test_costs() {
    alignas(32) static float in[2 * 512];
    double total = 0;
    ptx_emulator_observer = [](const Cost *heard) { cost = *heard; };
    add_rows<<<3, 64>>>(in, 1, 10, &total);
    CHECK(cost.sector_bytes == 6 * (10 * 4 + 1) * 32 && cost.atomics == 192);
    CHECK(cost.fp64_instructions >= 192 * 11 && cost.fp64_instructions <= 192 * 21);
    u64 shorter = cost.longest_thread;
    add_rows<<<3, 64>>>(in, 8, 1000, &total);
    CHECK(cost.sector_bytes == 6 * (1000 * 32 + 1) * 32);
    CHECK(shorter < 200 && cost.longest_thread > 4000 && cost.longest_thread < 20000);
    ptx_emulator_observer = nullptr;
}

struct Table {
    double values[40];
};

__device__ __noinline__ double look_up(const Table &table, int i) { return table.values[i]; }

__global__ void read_table(char shift, const __grid_constant__ Table table, double *out) {
    out[threadIdx.x] = look_up(table, threadIdx.x + shift) + table.values[threadIdx.x];
}

// They are read in place, and that is no global traffic.
void test_grid_constants() {
    Table table;
    std::iota(table.values, table.values + 40, 0.5);
    alignas(32) double out[32];
    ptx_emulator_observer = [](const Cost *heard) { cost = *heard; };
    read_table<<<1, 32>>>(3, table, out);
    ptx_emulator_observer = nullptr;
    CHECK(out[0] == 4 && out[31] == 66);
    CHECK(cost.sector_bytes == sizeof out);
}
