// Barriers, shared memory, parameters, and CUB's work within a block.
#include "checks.cuh"

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>

__global__ void transpose(const int *in, int *out) {
    __shared__ char offset[3];
    extern __shared__ int tile[];
    u32 x = blockIdx.x * blockDim.x, y = blockIdx.y * blockDim.y, side = blockDim.y;
    offset[2] = 7;
    tile[threadIdx.y * side + threadIdx.x] =
        in[(y + threadIdx.y) * gridDim.x * side + x + threadIdx.x];
    __syncthreads();
    out[(x + threadIdx.y) * gridDim.y * side + y + threadIdx.x] =
        tile[threadIdx.x * side + threadIdx.y] + *(volatile char *)&offset[2];
}

struct Results {
    int sorted[256], merged[256], before[128], votes[3];
    double sum, warp_sums[16];
};

__global__ void primitives(const int *in, Results *out) {
    using Sort = cub::BlockRadixSort<int, 128, 2>;
    using Merge = cub::WarpMergeSort<int, 2, 32>;
    __shared__ Sort::TempStorage sort_room;
    __shared__ Merge::TempStorage merge_room[4];
    __shared__ cub::BlockScan<int, 128>::TempStorage scan_room;
    __shared__ cub::BlockReduce<double, 128>::TempStorage sum_room;
    __shared__ cub::WarpReduce<double, 8>::TempStorage warp_room[16];
    int i = threadIdx.x, keys[2] = {in[2 * i], in[2 * i + 1]}, more[2] = {keys[0], keys[1]};
    Sort(sort_room).Sort(keys);
    Merge(merge_room[i / 32]).Sort(more, [](int a, int b) { return a < b; });
    for (int k = 0; k < 2; k++) out->sorted[2 * i + k] = keys[k], out->merged[2 * i + k] = more[k];
    cub::BlockScan<int, 128>(scan_room).ExclusiveSum(in[i], out->before[i]);
    double sum = cub::BlockReduce<double, 128>(sum_room).Sum(in[i]);
    double warp_sum = cub::WarpReduce<double, 8>(warp_room[i / 8]).Sum(in[i]);
    if (i == 0) out->sum = sum;
    if (i % 8 == 0) out->warp_sums[i / 8] = warp_sum;
    out->votes[0] = __syncthreads_count(i % 3 == 0);
    out->votes[1] = 2 * __syncthreads_and(i != 77) + __syncthreads_and(i < 128);
    out->votes[2] = 2 * __syncthreads_or(i == 77) + __syncthreads_or(i > 128);
}

// Each block reverses its values, through more shared memory than a launch has by default.
__global__ __launch_bounds__(1024) void reverse(u64 *values, int count) {
    extern __shared__ u64 staged[];
    values += blockIdx.x * count;
    for (int i = threadIdx.x; i < count; i += blockDim.x) staged[i] = values[i];
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = staged[count - 1 - i];
}

void test_large_blocks() {
    constexpr int kCount = 20000, kBytes = kCount * sizeof(u64);
    std::vector<u64> values(3 * kCount);
    std::iota(values.begin(), values.end(), 0);
    cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes);
    reverse<<<3, 1024, kBytes>>>(values.data(), kCount);
    for (u64 *part = values.data(); part < values.data() + values.size(); part += kCount)
        std::reverse(part, part + kCount);
    CHECK(std::is_sorted(values.begin(), values.end()) && values.back() == 3 * kCount - 1);
}

void test_blocks() {
    std::vector<int> in(24 * 16), found(in.size()), expected(in.size());
    for (int i = 0; i < 24 * 16; i++) in[i] = i * 7919 % 1001 - 500;
    for (int i = 0; i < 24 * 16; i++) expected[i % 24 * 16 + i / 24] = in[i] + 7;
    transpose<<<dim3(3, 2), dim3(8, 8), 8 * 8 * sizeof(int)>>>(in.data(), found.data());
    CHECK(found == expected);

    Results results;
    primitives<<<1, 128>>>(in.data(), &results);
    std::exclusive_scan(&in[0], &in[128], expected.begin(), 0);
    CHECK(std::equal(&expected[0], &expected[128], results.before));
    CHECK(results.sum == std::accumulate(&in[0], &in[128], 0));
    CHECK(results.warp_sums[5] == std::accumulate(&in[40], &in[48], 0));
    CHECK(results.votes[0] == 43 && results.votes[1] == 1 && results.votes[2] == 2);
    for (int first = 0; first < 256; first += 64) std::sort(&in[first], &in[first + 64]);
    CHECK(std::equal(&in[0], &in[256], results.merged));
    std::sort(&in[0], &in[256]);
    CHECK(std::equal(&in[0], &in[256], results.sorted));

    // With no barrier, some threads must find the junk that shared memory starts as.
    int *out = found.data();
    run(1, 64, [=] __device__() {
        __shared__ int values[64];
        values[threadIdx.x] = 1;
        out[threadIdx.x] = values[threadIdx.x ? threadIdx.x - 1 : 0];
    });
    CHECK(std::count(out, out + 64, int(kJunk)) > 0);
    // So must some that a warp's barrier holds back, in place of the block's.
    run(1, 256, [=] __device__() {
        __shared__ int values[256];
        values[threadIdx.x] = 1;
        for (int i = 0; i < 3; i++) __syncwarp();
        out[threadIdx.x] = values[threadIdx.x ^ 32];
    });
    CHECK(std::count(out, out + 256, int(kJunk)) > 0);
    // And a sum that is not atomic must come out short.
    *out = 0;
    run(1, 64, [=] __device__() { *out += 1; });
    CHECK(*out < 64);

    cudaDeviceProp device;
    CHECK(!cudaGetDeviceProperties(&device, 0) && device.multiProcessorCount == 2);
    CHECK(!cudaFuncSetCacheConfig(transpose, cudaFuncCachePreferShared));
}
