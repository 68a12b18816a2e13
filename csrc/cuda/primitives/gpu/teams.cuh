// A warp or a block that works on one turn of a loop. device.cuh says what a team can do.
#pragma once

#include "cuda/primitives/gpu/block.cuh"

namespace NS_NAMESPACE {
namespace gpu {

__device__ inline uint32_t least_in_warp(uint32_t value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(kAllLanes, value);
#else
    for (int distance = 1; distance < kLanes; distance *= 2) {
        value = min(value, __shfl_xor_sync(kAllLanes, value, distance));
    }
    return value;
#endif
}

__device__ inline uint64_t least_in_warp(uint64_t value) {
    uint32_t high = least_in_warp(static_cast<uint32_t>(value >> 32));
    uint32_t low = least_in_warp(value >> 32 == high ? static_cast<uint32_t>(value) : UINT32_MAX);
    return uint64_t{high} << 32 | low;
}

__device__ inline uint32_t sum_in_warp(uint32_t value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(kAllLanes, value);
#else
    return static_cast<uint32_t>(of_last_lane(sum_through_lane(value)));
#endif
}

// Applies a shuffle of 32 bits to each word of the value.
template <typename T, typename Shuffle> __device__ T shuffled(T value, Shuffle shuffle) {
    uint32_t words[sizeof(T) / 4];
    memcpy(words, &value, sizeof(T));
#pragma unroll
    for (uint32_t &word : words) word = shuffle(word);
    memcpy(&value, words, sizeof(T));
    return value;
}

} // namespace gpu

template <typename T, int kSize> struct PerThread {
    T value;

    __device__ T &operator[](int) { return value; }
    __device__ const T &operator[](int) const { return value; }
};

template <int kThreadCount> struct Team {
    static constexpr int kSize = kThreadCount;
    static_assert(kSize == kLanes || kSize == gpu::kThreads, "a team is a warp or a block");

    __device__ static int rank() { return gpu::thread_number() % kSize; }

    template <typename Body> __device__ void each(Body body) const { body(rank()); }
    template <typename Body> __device__ void each_warp(Body body) const {
        body(Warp{}, rank() / kLanes);
    }
    __device__ void meet() const {
        if constexpr (kSize == kLanes) {
            __syncwarp();
        } else {
            __syncthreads();
        }
    }

    template <typename Value> __device__ auto least(Value value_of) const {
        auto value = gpu::least_in_warp(value_of(rank()));
        if constexpr (kSize > kLanes) {
            __shared__ decltype(value) of_warps[gpu::kWarps];
            if (gpu::lane_number() == 0) of_warps[gpu::warp_number()] = value;
            meet();
            value = gpu::least_in_warp(of_warps[gpu::lane_number() % gpu::kWarps]);
            meet();
        }
        return value;
    }
    template <typename Value> __device__ int sum(Value value_of) const {
        uint32_t value = gpu::sum_in_warp(static_cast<uint32_t>(value_of(rank())));
        return static_cast<int>(kSize == kLanes ? value : gpu::sum_over_warps(value).all);
    }
    template <typename Test, typename Store> __device__ int compact(Test test, Store store) const {
        bool passes = test(rank());
        unsigned passing = __ballot_sync(gpu::kAllLanes, passes);
        gpu::WarpSums sums{0, static_cast<uint64_t>(__popc(passing))};
        if constexpr (kSize == kLanes) {
            meet();
        } else {
            sums = gpu::sum_over_warps(sums.all);
        }
        int before = __popc(passing & ((1U << gpu::lane_number()) - 1));
        if (passes) store(rank(), static_cast<int>(sums.before) + before);
        return static_cast<int>(sums.all);
    }

    template <typename Test> __device__ uint32_t ballot(Test test) const {
        return __ballot_sync(gpu::kAllLanes, test(rank()));
    }
    template <typename T> __device__ T of_lane(PerLane<T> values, int lane) const {
        return gpu::shuffled(
            values.value, [=](uint32_t word) { return __shfl_sync(gpu::kAllLanes, word, lane); });
    }
    template <typename T> __device__ PerLane<T> swapped(PerLane<T> values, int bits) const {
        return {gpu::shuffled(values.value, [=](uint32_t word) {
            return __shfl_xor_sync(gpu::kAllLanes, word, bits);
        })};
    }
};

namespace gpu {

template <typename Workers, typename Shared, typename Body>
__global__ __launch_bounds__(kThreads, kLeastBlocks) void loop_teams(int64_t count,
                                                                     NS_IN_PLACE const Body body) {
    constexpr int kTeams = kThreads / Workers::kSize;
    __shared__ Shared shared[kTeams];
    int team = thread_number() / Workers::kSize;
    int64_t i = int64_t{blockIdx.x} * kTeams + team;
    if (i < count) body(Workers{}, shared[team], i);
}

} // namespace gpu

template <typename Workers, typename Shared, typename Body>
void Device::for_each_team(int64_t count, Body body) {
    launch(gpu::loop_teams<Workers, Shared, Body>,
           ns_ceil_div(count, gpu::kThreads / Workers::kSize), count, body);
}

} // namespace NS_NAMESPACE
