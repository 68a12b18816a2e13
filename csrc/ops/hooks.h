// Switches and counters for the project's tests and benchmarks, which reach them with ctypes. Not a
// public API.
#pragma once

#include <atomic>

#include "nagsample.h"

struct ns_hooks {
    const ns_backend *cpu_backend; // Serves CPU tensors in place of the C kernels.
    int64_t grain;                 // Lets small inputs be split among threads.
    int64_t portable;              // Turns AVX2 off.
    int64_t capturing;             // Acts as if a CUDA graph were being captured.
    int64_t measure;               // Turns on the counters below. Only one thread may call.
    int64_t allocations;
    int64_t failing_allocation; // Counted from 1.
    int64_t peak_scratch;
    std::atomic<int64_t> threads_seen; // A bit for each thread that ran a part.
};

extern "C" NS_EXPORT ns_hooks nagsample_hooks;

// Takes the place of PyTorch's threads while `parallel_for` is set.
struct ns_simulated_threads {
    decltype(ns_context::parallel_for) parallel_for;
    int count;
};

extern "C" NS_EXPORT ns_simulated_threads nagsample_simulated_threads;
