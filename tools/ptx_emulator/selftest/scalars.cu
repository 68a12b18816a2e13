// Scalar instructions, on all pairs of some edge cases and on random numbers.
#include "checks.cuh"

#include <cfenv>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

struct Inputs {
    u32 a, b, c;
    u64 p, q;
    float f, g, h;
    double x, y, z;
};

std::vector<Inputs> make_inputs() {
    std::mt19937_64 random;
    auto any_float = [&] { return ldexp(double(s64(random())), int(random() % 60) - 93); };
    std::vector<u64> integers = {0, 1, 7, 31, 32, 33, 64, 1u << 31, kAll, 1ull << 63, ~0ull};
    std::vector<double> floats = {0, -0.0, 1, -2.5, 3.5, 65520, 1e-40, 3e9, -1e30, INFINITY, NAN};
    std::vector<Inputs> all;
    for (size_t i = 0, n = integers.size(); i < 2048; i++) {
        bool edge = i < n * n;
        u64 p = edge ? integers[i / n] : random(), q = edge ? integers[i % n] : random() >> i % 64;
        double x = edge ? floats[i / n] : any_float(), y = edge ? floats[i % n] : any_float(),
               z = any_float();
        all.push_back({u32(p), u32(q), u32(random()), p, q, float(x), float(y), float(z), x, y, z});
    }
    return all;
}

template <typename T> bool agree(T found, T expected, double tolerance) {
    if constexpr (std::is_floating_point_v<T>) {
        if (std::isnan(expected)) return std::isnan(found);
        if (tolerance && fabs(found - expected) <= tolerance * fabs(expected) + 1e-37) return true;
    }
    return bits_as<u64>(found) == bits_as<u64>(expected);
}

template <typename Body, typename T> __global__ void map(Body body, const Inputs *in, T *out) {
    u32 i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = body(in[i]);
}

template <typename Device, typename Host>
void compare(const char *what, double tolerance, Device device, Host host) {
    static const std::vector<Inputs> all = make_inputs();
    using T = decltype(host(all[0]));
    std::vector<T> found(all.size());
    map<<<all.size() / 64, 64>>>(device, all.data(), found.data());
    size_t i = 0;
    while (i < all.size() && agree(found[i], host(all[i]), tolerance)) i++;
    if (i < all.size())
        printf("input %zu: %a, not %a\n", i, double(found[i]), double(host(all[i])));
    check(what, i == all.size());
}

#define OF_INPUTS(where, ...)                                                                      \
    [] where(Inputs in) {                                                                          \
        [[maybe_unused]] auto [a, b, c, p, q, f, g, h, x, y, z] = in;                              \
        return __VA_ARGS__;                                                                        \
    }
#define WITHIN(tolerance, device, host)                                                            \
    compare(#device, tolerance, OF_INPUTS(__device__, device), OF_INPUTS(, host))
#define SAME(device, host) WITHIN(0, device, host)
#define BOTH(expression) SAME(expression, expression)
#define NEAR(tolerance, expression) WITHIN(tolerance, expression, expression)

#define PTX_FUNCTION(name, text)                                                                   \
    __device__ u32 name(u32 a, u32 b = 0, u32 c = 0) {                                             \
        u32 result;                                                                                \
        asm(text : "=r"(result) : "r"(a), "r"(b), "r"(c));                                         \
        return result;                                                                             \
    }
PTX_FUNCTION(bfe_u32, "bfe.u32 %0, %1, %2, %3;")
PTX_FUNCTION(bfe_s32, "bfe.s32 %0, %1, %2, %3;")
PTX_FUNCTION(bfi, "bfi.b32 %0, %1, %2, %3, 9;")
PTX_FUNCTION(bfind_s32, "bfind.s32 %0, %1;")
PTX_FUNCTION(bfind_shift, "bfind.shiftamt.u32 %0, %1;")
PTX_FUNCTION(bmsk, "bmsk.clamp.b32 %0, %1, %2;")
PTX_FUNCTION(lop3, "lop3.b32 %0, %1, %2, %3, 0xca;")
PTX_FUNCTION(set_less, "set.lt.u32.s32 %0, %1, %2;")
PTX_FUNCTION(jump,
             "{ T: .branchtargets A, B; mov.u32 %0, 5; brx.idx %1, T; A: not.b32 %0, %0; B: }")

u32 field(u32 value, u32 first, u32 count, bool is_signed) {
    u32 sign = is_signed && count ? value >> std::min(first + count - 1, 31u) : 0;
    return each_bit(
        [=](u32 i) { return i < count && first + i < 32 ? value >> (first + i) : sign; });
}

u32 top_bit(u32 value) { return value ? 1 + top_bit(value >> 1) : kAll; }

template <typename Byte> int dot(u32 a, u32 b) {
    return a ? Byte(a) * Byte(b) + dot<Byte>(a >> 8, b >> 8) : 0;
}

template <typename T> T clamped(double value, T if_nan) {
    using Limits = std::numeric_limits<T>;
    return std::isnan(value) ? if_nan
                             : T(std::clamp<long double>(value, Limits::min(), Limits::max()));
}

template <typename T> T rounded(int mode, long double a, long double b = 1) {
    volatile long double left = a, right = b;
    fesetround(mode);
    volatile T result = left * right;
    fesetround(FE_TONEAREST);
    return result;
}

template <typename T> T least(T a, T b) { return a == b ? (std::signbit(a) ? a : b) : fmin(a, b); }

__constant__ int constant_table[4] = {3, -1, 4, 1};
__device__ double global_table[3] = {0.5, -2, 1e100};
__device__ double *pointer_table[2] = {global_table, global_table + 2};

struct Pair {
    double value;
    u32 count;
};

__noinline__ ANYWHERE Pair descend(Pair pair, const u32 *outer) {
    u32 inner[4] = {outer[pair.count % 4], 1, 2, pair.count};
    if (pair.count == 0) return {pair.value, outer[0]};
    Pair below = descend({pair.value / 2, pair.count - 1}, inner);
    return {below.value + inner[below.count % 4], below.count + outer[1]};
}

ANYWHERE double through_calls(u32 a, u32 b, double x) {
    u32 first[4] = {a, b, a ^ b, 9};
    return descend({x, b % 6}, first).value;
}

ANYWHERE u32 through_local_memory(u32 a, u32 b) {
    u32 sorted[40];
    for (u32 i = 0; i < 40; i++) {
        u32 value = a = a * 1664525 + b, j = i;
        for (; j > 0 && sorted[j - 1] > value; j--) sorted[j] = sorted[j - 1];
        sorted[j] = value;
    }
    return sorted[b % 40];
}

void test_integers() {
    SAME(bfe_u32(a, b % 40, c % 40), field(a, b % 40, c % 40, false));
    SAME(bfe_s32(a, b % 40, c % 40), field(a, b % 40, c % 40, true));
    SAME(bfi(a, b, c % 32), (b & ~(511u << c % 32)) | (a & 511) << c % 32);
    SAME(bfind_s32(a), top_bit(int(a) < 0 ? ~a : a));
    SAME(bfind_shift(b), b ? 31 - top_bit(b) : kAll);
    SAME(bmsk(a % 32, b % 33), field(kAll, 0, b % 33, false) << a % 32);
    SAME(lop3(a, b, c), (a & b) | (~a & c));
    SAME(set_less(a, b), int(a) < int(b) ? kAll : 0);
    SAME(jump(a % 2), a % 2 ? 5u : ~5u);
    SAME(__funnelshift_l(a, b, c), u32((u64(b) << 32 | a) << c % 32 >> 32));
    SAME(__funnelshift_rc(a, c, b), u32((u64(c) << 32 | a) >> std::min(b, 32u)));
    SAME(__byte_perm(a, b, 0x0123), __builtin_bswap32(a));
    SAME(__brev(a), each_bit([value = a](u32 i) { return value >> (31 - i); }));
    SAME(__clz(b) + __ffsll(q) + __popcll(p),
         31 - top_bit(b) + __builtin_ffsll(q) + __builtin_popcountll(p));
    SAME(__sad(a, b, c), u32(c + llabs(s64(int(a)) - int(b))));
    SAME(__usad(a, b, c), u32(c + llabs(s64(a) - b)));
    SAME(__dp4a(int(a), int(c), 5), 5 + dot<int8_t>(a, c));
    SAME(__dp4a(a, c, b), b + dot<uint8_t>(a, c));
    SAME(__fns(0xaaaaaaaa, 3, a % 5 - 2), (std::vector{1u, 3u, 3u, 3u, 5u}[a % 5]));
    SAME(__fns(a, 0, 2), a & (a - 1) ? __builtin_ctz(a & (a - 1)) : kAll);
    SAME(__mul64hi(p, q), s64(__int128(s64(p)) * s64(q) >> 64));
    BOTH(s64(int(a)) * int(b) + (s64(p) >> b % 64) + abs(short(c)) + (q ? p % q : 0));
    BOTH(s64((__int128(s64(p)) * c - q) / (s64(q) | 1)));
    BOTH(through_local_memory(a, b));
    BOTH(through_calls(a, b, x));
    SAME(constant_table[a % 4], (std::vector{3, -1, 4, 1}[a % 4]));
    SAME(__ldg(pointer_table[a % 2]), a % 2 ? 1e100 : 0.5);
    int changed = 77;
    cudaMemcpyToSymbolAsync(constant_table, &changed, 4, 8, cudaMemcpyHostToDevice);
    SAME(constant_table[a % 4], (std::vector{3, -1, 77, 1}[a % 4]));
}

void test_floats() {
    BOTH(fmaf(f, g, h));
    BOTH(fma(x, y, z));
    BOTH(sqrtf(f) / g + 1 / h);
    BOTH(copysignf(f, g));
    BOTH(copysign(x, y));
    BOTH((x < y) + 2 * !(f >= g) + 4 * (x != y) + 8 * std::isfinite(x) + 16 * std::isnan(g));
    SAME(fminf(f, g), least(f, g));
    SAME(fmax(x, y), -least(-x, -y));
    SAME(__saturatef(f) + 0, f > 0 ? std::min(f, 1.0f) : 0);
    SAME(__fmul_ru(f, g), rounded<float>(FE_UPWARD, f, g));
    SAME(__dmul_rz(x, y), rounded<double>(FE_TOWARDZERO, x, y));
    SAME(__double2float_rd(x), rounded<float>(FE_DOWNWARD, x));
    SAME(__ull2float_rz(p), rounded<float>(FE_TOWARDZERO, p));
    BOTH(float(s64(p)) + double(q) + floorf(f) + ceil(x) + trunc(y) + rintf(g));
    SAME(__float2int_rn(f), clamped<int>(rint(f), 0));
    SAME(__float2uint_ru(f), clamped<u32>(ceil(f), 0));
    SAME(__double2ll_rd(x), clamped<s64>(floor(x), INT64_MIN));
    SAME(__double2ull_rz(x), clamped<u64>(trunc(x), 1ull << 63));
    // On the host, the headers do these with integers.
    BOTH(__half_as_ushort(__float2half_rn(f)));
    BOTH(__half_as_ushort(__float2half_rz(f)));
    BOTH(__half_as_ushort(__float2half_rd(f)));
    BOTH(__half_as_ushort(__double2half(x)));
    BOTH(__half2float(__ushort_as_half(c)));
    BOTH(__half2float(__hmul(__ushort_as_half(a), __ushort_as_half(c))));
    BOTH(bits_as<u32>(__floats2half2_rn(f, g)));
    BOTH(bits_as<u32>(__hmul2(bits_as<__half2>(a), bits_as<__half2>(c))));
    BOTH(bits_as<u32>(__hadd2(bits_as<__nv_bfloat162>(a), bits_as<__nv_bfloat162>(c))));
    BOTH(__bfloat16_as_ushort(__float2bfloat16_rn(f)));
    BOTH(__bfloat16_as_ushort(__float2bfloat16_rz(f)));
    BOTH(__bfloat162float(__ushort_as_bfloat16(c)));
    // CUDA's math library, which is PTX too.
    NEAR(1e-15, cos(x));
    NEAR(1e-15, acos(x));
    NEAR(1e-15, atan2(x, y));
    NEAR(1e-15, cbrt(x));
    NEAR(1e-15, hypot(x, y));
    NEAR(1e-15, pow(x, y));
    NEAR(1e-15, exp(x) + log1p(fabs(y)));
    WITHIN(1e-15, rsqrt(x), 1 / sqrt(x));
    NEAR(1e-6, sinf(f));
    NEAR(1e-6, acosf(f));
    NEAR(1e-6, atan2f(f, g));
    NEAR(1e-6, cbrtf(f));
    NEAR(1e-6, expf(f) + log1pf(fabsf(g)));
}
