// What the threads of a block do together, and how several jobs share the blocks of one launch.
// The headers of this folder are parts of device.cuh.
#pragma once

// A kernel's argument that is read where it lies. Otherwise an index that is known only at run time
// makes each thread copy all of it to its stack.
#if __CUDA_ARCH__ >= 700
#define NS_IN_PLACE __grid_constant__
#else
#define NS_IN_PLACE
#endif

namespace NS_NAMESPACE::gpu {

// Of every launch.
constexpr int kThreads = 256, kWarps = kThreads / kLanes;
// That must fit one multiprocessor, which leaves a thread 80 registers.
constexpr int kLeastBlocks = 3;
constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline int thread_number() { return static_cast<int>(threadIdx.x); }
__device__ inline int lane_number() { return thread_number() % kLanes; }
__device__ inline int warp_number() { return thread_number() / kLanes; }

// The type that CUDA's atomic functions take.
__device__ inline unsigned long long *as_word(uint64_t &value) {
    return reinterpret_cast<unsigned long long *>(&value);
}

// The sum over this lane and those before it.
__device__ inline uint64_t sum_through_lane(uint64_t value) {
    for (int distance = 1; distance < kLanes; distance *= 2) {
        uint64_t other = __shfl_up_sync(kAllLanes, value, distance);
        if (lane_number() >= distance) value += other;
    }
    return value;
}

__device__ inline uint64_t of_last_lane(uint64_t value) {
    return __shfl_sync(kAllLanes, value, kLanes - 1);
}

struct WarpSums {
    uint64_t before, all;
};

// Of a value that is the same throughout each warp.
__device__ inline WarpSums sum_over_warps(uint64_t value) {
    __shared__ uint64_t values[kWarps];
    if (lane_number() == 0) values[warp_number()] = value;
    __syncthreads();
    WarpSums sums{0, 0};
    for (int warp = 0; warp < kWarps; warp++) {
        if (warp == warp_number()) sums.before = sums.all;
        sums.all += values[warp];
    }
    __syncthreads();
    return sums;
}

__device__ inline uint64_t sum_before_thread(uint64_t value) {
    uint64_t through = sum_through_lane(value);
    return sum_over_warps(of_last_lane(through)).before + through - value;
}

// Numbers the blocks in the order in which they start. A block that waits only for lower numbers
// waits for blocks that are running or done, so it cannot deadlock however they are scheduled.
__device__ inline int64_t take_ticket(uint64_t &counter) {
    __shared__ uint64_t ticket;
    if (thread_number() == 0) ticket = atomicAdd(as_word(counter), 1);
    __syncthreads();
    return static_cast<int64_t>(ticket);
}

// Jobs travel as a kernel's arguments, which spares a copy to the device. Those hold 4 KiB.
template <typename Part> struct Batch {
    static constexpr int kFitting = 3400 / (sizeof(Job<Part>) + sizeof(int64_t));
    static constexpr int kMost = kFitting < 16 ? kFitting : 16;

    Job<Part> jobs[kMost];
    int64_t first_block[kMost + 1];
    int size;

    int64_t blocks() const { return first_block[size]; }
    __device__ int job_of(int64_t block) const {
        int job = 0;
        while (block >= first_block[job + 1]) job++;
        return job;
    }
};

// Gives each job blocks_for(count) blocks, and calls launch(batch) as seldom as it can.
template <typename Part, typename Blocks, typename Launch>
void in_batches(const Jobs<Part> &jobs, Blocks blocks_for, Launch launch) {
    Batch<Part> batch{};
    for (const Job<Part> &job : jobs) {
        int64_t blocks = blocks_for(job.count);
        if (blocks <= 0) continue;
        batch.jobs[batch.size] = job;
        batch.first_block[batch.size + 1] = batch.blocks() + blocks;
        if (++batch.size < Batch<Part>::kMost) continue;
        launch(batch);
        batch.size = 0;
    }
    if (batch.size > 0) launch(batch);
}

} // namespace NS_NAMESPACE::gpu
