// A warp's instructions. In each of two warps, the lanes of a mask and the others call apart.
#include "checks.cuh"

constexpr u32 kSome = 0x0f35c0a7;
ANYWHERE int lane_value(u32 lane) { return int(lane * 37 % 11) - 4; }

template <typename Body> __global__ void map_lanes(Body body, u32 some, u32 *out) {
    u32 lane = threadIdx.x % 32;
    out[threadIdx.x] = body(lane, some >> lane & 1 ? some : ~some, lane_value(lane));
}

template <typename Device, typename Host>
void compare_lanes(const char *what, u32 some, Device device, Host host) {
    u32 found[64];
    map_lanes<<<1, 64>>>(device, some, found);
    bool same = true;
    for (u32 i = 0, lane = 0; i < 64; lane = ++i % 32)
        same &= found[i] == host(lane, some >> lane & 1 ? some : ~some, lane_value(lane));
    check(what, same);
}

#define LANES(some, device, host)                                                                  \
    compare_lanes(                                                                                 \
        #device, some, [] __device__(u32 lane, u32 mask, int v) -> u32 { return device; },         \
        [](u32 lane, u32 mask, int v) -> u32 { return host; })
#define WHERE(test)                                                                                \
    (mask & each_bit([&](u32 i) {                                                                  \
         int w = lane_value(i);                                                                    \
         return test;                                                                              \
     }))
#define FOLD(start, step) fold(mask, start, [](auto a, decltype(a) w) { return step; })

template <typename T, typename Step> T fold(u32 mask, T total, Step step) {
    for (u32 i = 0; i < 32; i++)
        if (mask >> i & 1) total = step(total, lane_value(i));
    return total;
}

__device__ u32 match_all(u32 mask, int value) {
    int same;
    u32 members = __match_all_sync(mask, value, &same);
    return members + same;
}

// Both halves differ from lane to lane.
ANYWHERE u64 wide(u32 lane) { return (lane + 1) * 0x9e3779b97f4a7c15; }
ANYWHERE u32 folded(u64 value) { return u32(value >> 32) * 3 + u32(value); }

void test_warps() {
    LANES(kAll, folded(__shfl_xor_sync(mask, wide(lane), 9)), folded(wide(lane ^ 9)));
    LANES(kAll, folded(__shfl_up_sync(mask, wide(lane), 1)), folded(wide(lane ? lane - 1 : 0)));
    LANES(kAll, folded(__shfl_sync(mask, wide(lane), 31 - lane)), folded(wide(31 - lane)));
    LANES(kAll, __shfl_down_sync(mask, lane / 3.0, 2) == (lane + 2) / 3.0, lane < 30);
    LANES(kSome, __match_any_sync(mask, v), WHERE(w == v));
    LANES(kAll, __shfl_up_sync(mask, v, 3, 8), lane_value(lane % 8 < 3 ? lane : lane - 3));
    LANES(0xffff, __shfl_down_sync(mask, v, 5, 16), lane_value(lane % 16 > 10 ? lane : lane + 5));
    LANES(0x55555555, __shfl_xor_sync(mask, v, 6), lane_value(lane ^ 6));
    LANES(kAll, __shfl_sync(mask, v, 9, 4), lane_value(lane / 4 * 4 + 1));
    LANES(kSome, __shfl_sync(mask, v, 2), mask >> 2 & 1 ? lane_value(2) : kJunk);
    LANES(kSome, __ballot_sync(mask, v > 0), WHERE(w > 0));
    LANES(0x1, __any_sync(mask, v > 0), WHERE(w > 0) != 0);
    LANES(0x1, __all_sync(mask, v < 0), WHERE(w < 0) == mask);
    LANES(0x1, __uni_sync(mask, v > 0), WHERE(w > 0) == mask || WHERE(w > 0) == 0);
    LANES(kSome, __match_any_sync(mask, (long long)v << 32), WHERE(w == v));
    LANES(0x801, match_all(mask, v), WHERE(w == v) == mask ? mask + 1 : 0);
    LANES(kSome, __reduce_add_sync(mask, v), FOLD(0, a + w));
    LANES(kSome, __reduce_min_sync(mask, v), FOLD(99, std::min(a, w)));
    LANES(kSome, __reduce_max_sync(mask, u32(v)), FOLD(0u, std::max(a, w)));
    LANES(kSome, __reduce_and_sync(mask, v | 48), FOLD(kAll, a & (w | 48)));
    LANES(kSome, __reduce_or_sync(mask, v & 5), FOLD(0, a | (w & 5)));
    LANES(kSome, __reduce_xor_sync(mask, v), FOLD(0, a ^ w));
    LANES(kAll, v > 1 ? __activemask() : 0, v > 1 ? WHERE(w > 1) : 0);
    LANES(kAll, v > 1 ? __ballot_sync(mask, v > 3) : 0, v > 1 ? WHERE(w > 3) : 0);
}
