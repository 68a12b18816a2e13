// What the self-test's files share. Device memory is host memory here, so plain host code can
// compare the kernels' results.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

using u32 = uint32_t;
using u64 = uint64_t;
using s64 = int64_t;
#define ANYWHERE __host__ __device__

constexpr u32 kAll = ~0u, kJunk = 0xa5a5a5a5;
inline int checks, failures;

inline void check(const char *what, bool holds) {
    checks++;
    if (!holds) failures++, printf("FAILED: %s\n", what);
}
#define CHECK(...) check(#__VA_ARGS__, (__VA_ARGS__))

template <typename Bit> u32 each_bit(Bit bit) {
    u32 result = 0;
    for (u32 i = 0; i < 32; i++) result |= u32(bit(i) & 1) << i;
    return result;
}

template <typename To, typename From> ANYWHERE To bits_as(From from) {
    To to{};
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

template <typename Body> __global__ void kernel(Body body) { body(); }

template <typename Body> void run(dim3 grid, dim3 block, Body body, size_t shared_bytes = 0) {
    kernel<<<grid, block, shared_bytes>>>(body);
}
