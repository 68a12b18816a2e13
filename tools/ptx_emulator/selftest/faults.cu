// Kernels that are wrong on purpose, by the words that must stop or report them.
#include "checks.cuh"

#include <cassert>
#include <map>
#include <string>

__global__ void go_wrong(int how, int *data, int one) {
    extern __shared__ int dynamic[];
    int local[8] = {};
    if (how == 0) *data = *(int *)((char *)data + one);
    if (how == 1) dynamic[threadIdx.x + one] = 1;
    if (how == 2) local[data[0]] = 1, *data = local[8 * one];
    if (how == 3) threadIdx.x ? __syncthreads() : __syncwarp();
    if (how == 4) __syncwarp(one);
    if (how == 5) assert(one == 2);
    if (how == 6 && blockIdx.x == 0) printf("%s %d %.1f\n", "printed", one, 2.5), __trap();
    if (how == 9) data[one] = 1;
    if (how == 10) data[0] = data[2 * one];
    if (how == 11) *data = threadIdx.x;
    if (how == 12 && threadIdx.x == 0) *data = blockIdx.x;
    if (how == 13) dynamic[threadIdx.x % 32] = 1, __syncwarp();
    if (how == 14) dynamic[threadIdx.x] = 1, __syncwarp(0xffff << (threadIdx.x & 16));
    if (how == 14 && threadIdx.x == 0) *data = dynamic[16 * one];
    while (how == 7 && *(volatile int *)data == 0) {
    }
}

const std::map<std::string, int> kFaults = {
    {"misaligned", 0},
    {"shared memory out of bounds", 1},
    {"local memory out of bounds", 2},
    {"deadlock", 3},
    {"not in its own mask", 4},
    {"assertion failed: one == 2", 5},
    {"printed 1 2.5", 6},
    {"endless polling", 7},
    {"invalid block", 8},
    {"invalid address", 9},
    {"global memory out of bounds", 10},
    {"global memory, between lanes", 11},
    {"global memory, between blocks", 12},
    {"shared memory, between warps", 13},
    {"shared memory, between lanes", 14},
};

void commit_fault(const char *words) {
    int how = kFaults.at(words), *data = new int[2]{};
    int blocks = how == 12 ? 2 : 1, threads = how == 8 ? 1025 : how == 13 ? 64 : 32;
    go_wrong<<<blocks, threads, 32 * sizeof(int)>>>(how, how == 9 ? nullptr : data, 1);
}

// Some lanes meet more often than others, and each meeting orders its own lanes.
void test_meetings() {
    int found[32], *out = found;
    run(1, 32, [=] __device__() {
        __shared__ int values[32];
        values[threadIdx.x] = threadIdx.x;
        if (threadIdx.x < 16) {
            __syncwarp(0xffff);
            int other = values[threadIdx.x ^ 1];
            __syncwarp(0xffff);
            values[threadIdx.x] = other;
        }
        __syncwarp();
        out[threadIdx.x] = values[threadIdx.x ^ 16];
    });
    CHECK(found[0] == 16 && found[16] == 1);
}
