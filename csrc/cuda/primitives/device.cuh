// All that differs between a GPU and the host, on which the tests also run these sources.
// device.cu and gpu/ implement the class for a GPU, and tests/cuda_on_host has its plain twin.
#pragma once

#include <cuda/atomic>

#include <memory>
#include <type_traits>
#include <vector>

#include "common/errors.h"

#ifdef __CUDACC__
#define NS_NAMESPACE nagsample_cuda
#define NS_BACKEND ns_cuda_backend
#define NS_DEVICE __device__
#define NS_ANYWHERE __host__ __device__
#define NS_UNROLL _Pragma("unroll")
#define NS_KEEP_LOOP _Pragma("unroll 1")
#else
#define NS_NAMESPACE nagsample_cuda_on_host
#define NS_BACKEND ns_cuda_on_host_backend
#define NS_DEVICE
#define NS_ANYWHERE
#define NS_UNROLL
#define NS_KEEP_LOOP
#endif

namespace NS_NAMESPACE {

// Ends a kernel early. The context has the message.
struct Failure {
    ns_status status;
};

inline void require(ns_status status) {
    if (status != NS_OK) throw Failure{status};
}

#ifdef __CUDACC__
NS_ANYWHERE inline void check_range(int64_t, int64_t, int64_t) {}
#else
[[noreturn]] void fail_range(int64_t first, int64_t count, int64_t size);
inline void check_range(int64_t first, int64_t count, int64_t size) {
    if (first < 0 || count < 0 || first > size - count) fail_range(first, count, size);
}
#endif

// Device memory. Under nvcc, host code that indexes it does not compile.
template <typename T> struct Span {
    T *data = nullptr;
    int64_t size = 0;

    NS_DEVICE T &operator[](int64_t i) const {
        check_range(i, 1, size);
        return data[i];
    }
    NS_ANYWHERE Span sub(int64_t first, int64_t count) const {
        check_range(first, count, size);
        return {data + first, count};
    }
    template <typename U> NS_ANYWHERE Span<U> as() const {
        return {reinterpret_cast<U *>(data), size * int64_t{sizeof(T)} / int64_t{sizeof(U)}};
    }
    NS_ANYWHERE bool exists() const { return data != nullptr; }
    template <typename U, typename = std::enable_if_t<std::is_same_v<U, const T>>>
    NS_ANYWHERE operator Span<U>() const {
        return {data, size};
    }
};

using Ints = Span<const int64_t>;

template <typename T> NS_DEVICE cuda::atomic_ref<T, cuda::thread_scope_device> atomic(T &value) {
    return cuda::atomic_ref<T, cuda::thread_scope_device>(value);
}

constexpr auto kRelaxed = cuda::memory_order_relaxed;

// One of several loops that share a launch: `count` turns, each of which is given `part`.
template <typename Part> struct Job {
    int64_t count;
    Part part;
};

template <typename Part> using Jobs = std::vector<Job<Part>>;

// CSR pointers, which ascend from 0, and what a loop over their elements is given.
template <typename Part> struct Segments {
    Ints pointers;
    Part part;
};

// The `nth` member of a segment, which is at `at` among the members of all segments.
struct Element {
    int64_t segment, nth, at;
};

// 64 flags, and how many are set before them. One load fetches both.
struct alignas(16) FlagWord {
    uint64_t bits;
    int64_t before;
};

// Keys in ascending order, each with the position that it came from. Where both fit one word, the
// position is in the record's low `shift` bits, which halves what a sort moves.
struct Sorted {
    Span<uint64_t> records;
    Span<int64_t> positions;
    int shift;

    NS_DEVICE uint64_t key(int64_t at) const { return records[at] >> shift; }
    NS_DEVICE int64_t position(int64_t at) const {
        if (positions.exists()) return positions[at];
        return static_cast<int64_t>(records[at] & ((uint64_t{1} << shift) - 1));
    }
};

// A bound on keys, where the earlier of two equal keys counts as the smaller.
struct alignas(16) Cut {
    uint64_t key;
    int64_t position;

    NS_DEVICE bool admits(uint64_t other, int64_t at) const {
        return other < key || (other == key && at <= position);
    }
};

// Ways to join numbers that no order can change. 0 is neutral in both.
enum class Join { kSum, kMax };

// Has join(cell, amount).
template <Join> struct Totals;

// Threads that work on one turn of a loop together. Whatever differs between them happens in the
// lambdas that they give to these methods, which get the thread's rank. All else in the loop must
// be the same for the whole team, and must store nothing.
//
//   each(body)            runs body(rank)
//   each_warp(body)       runs body(warp, number)
//   meet()                afterwards the threads see each other's stores
//   least(value_of)       of unsigned integers
//   sum(value_of)         of ints
//   compact(test, store)  meets, runs store(rank, nth) for the nth to pass, and counts them
//
// For a warp alone:
//
//   ballot(test)           a bit for each lane that passes
//   of_lane(values, lane)  that lane's value
//   swapped(values, bits)  for each lane, the value of lane ^ bits
template <int kSize> struct Team;
constexpr int kLanes = 32;
using Warp = Team<kLanes>;
using Block = Team<256>;

// A variable that each thread of a team has, and reaches as values[rank].
template <typename T, int kSize> struct PerThread;
template <typename T> using PerLane = PerThread<T, kLanes>;

// For a team that shares no memory.
struct Nothing {};

// One kernel call's view of the device. Everything is queued on PyTorch's current stream, with
// memory from its allocator, and only `read` waits. The turns of a loop run in any order, all at
// once.
class Device {
  public:
    explicit Device(ns_context *context);
    ~Device();
    // After a kernel has succeeded.
    void finish();

    ns_context *const context;

    template <typename T> Span<const T> input(const T *data, int64_t count) {
        if (!data) return {};
        return {static_cast<const T *>(adopt(data, bytes<T>(count))), count};
    }
    Ints input(ns_ints values) { return input(values.data, values.count); }

    template <typename T> Span<T> scratch(int64_t count) {
        return {static_cast<T *>(allocate(count, sizeof(T))), count};
    }
    // Scratch that starts at 0. Small arrays share one fill.
    template <typename T> Span<T> zeros(int64_t count) {
        return {static_cast<T *>(allocate_zeros(count, sizeof(T))), count};
    }
    template <typename T> void release(Span<T> span) { deallocate(span.data); }
    void release(Sorted sorted) {
        release(sorted.records);
        release(sorted.positions);
    }

    template <typename T> Span<T> result(ns_result *made, int64_t rows, int64_t width = 1) {
        void *data = make_result(made, rows, bytes<T>(width));
        return {static_cast<T *>(data), rows * width};
    }

    template <typename T> Span<const T> upload(const std::vector<T> &values) {
        Span<T> copy = scratch<T>(static_cast<int64_t>(values.size()));
        copy_to_device(copy.data, values.data(), bytes<T>(copy.size));
        return copy;
    }

    template <typename T> std::vector<std::remove_const_t<T>> read(Span<T> span) {
        std::vector<std::remove_const_t<T>> values(static_cast<size_t>(span.size));
        copy_to_host(values.data(), span.data, bytes<T>(span.size));
        return values;
    }

    template <typename T> void clear(Span<T> span) { zero(span.data, bytes<T>(span.size)); }

    // Runs body(i) for each i below `count`.
    template <typename Body> void for_each(int64_t count, Body body);
    // Runs body(part, i) for each turn of each job.
    template <typename Part, typename Body> void for_each(const Jobs<Part> &jobs, Body body);
    // Runs body(team, shared, i), for a Warp or a Block. `shared` is the team's own, and starts as
    // junk.
    template <typename Workers, typename Shared = Nothing, typename Body>
    void for_each_team(int64_t count, Body body);
    // Runs body(table, i), for a table that is read at random. A small one is copied to shared
    // memory, so what the loop writes to it may or may not be seen.
    template <typename Body>
    void for_each_with_table(int64_t count, Span<const uint32_t> table, Body body);
    // Runs body(part, element). A job's count is only a limit: the pointers say how many elements
    // there are, so the host need not know.
    template <typename Part, typename Body>
    void for_each_element(const Jobs<Segments<Part>> &jobs, Body body);

    // Runs body(totals, i), which may join amounts into `cells`. Many may go to one cell.
    template <Join kJoin, typename Body>
    void accumulate(int64_t count, Span<uint64_t> cells, Body body);

    // Runs store(part, i, sum), with the sum modulo 2^64 of value_of(part, j) for the job's j below
    // i, for each i up to and including the job's count. Each value is asked for once.
    template <typename Part, typename Value, typename Store>
    void scan(const Jobs<Part> &jobs, Value value_of, Store store);
    // Runs store(part, w, word) for the count / 64 + 1 words of the flags test(part, i).
    template <typename Part, typename Test, typename Store>
    void pack_flags(const Jobs<Part> &jobs, Test test, Store store);

    // Joins the members of each segment in ascending order, for each column, but leaves out the
    // segments of more than `longest`. A Reducer has a Value whose zero is neutral, load(position,
    // column), join(a, b) and store(segment, column, value, size).
    template <typename Reducer>
    void fold_segments(Ints pointers, int64_t columns, int64_t longest, Reducer reducer);

    // A stable sort, by as many bits as `largest` has. A key above it reads as 0. pointers[k], if
    // given, gets the count of keys below k.
    Sorted sort(Span<const uint64_t> keys, uint64_t largest, Span<int64_t> pointers = {});

    // For each segment, a cut that admits its k smallest keys, or all if it has no more.
    Span<Cut> cut_smallest(Ints pointers, Span<const uint64_t> keys, int64_t k);

#ifdef __CUDACC__
    // For the definitions in gpu/.
    template <typename... Arguments>
    void launch(void (*kernel)(Arguments...), int64_t blocks, Arguments... arguments) {
        void *addresses[] = {&arguments...};
        if (blocks > 0) queue(reinterpret_cast<const void *>(kernel), blocks, addresses);
    }
#endif

  private:
    template <typename T> static size_t bytes(int64_t count) {
        return static_cast<size_t>(count) * sizeof(T);
    }
    const void *adopt(const void *data, size_t bytes);
    void *allocate(int64_t count, size_t item_bytes);
    void *allocate_zeros(int64_t count, size_t item_bytes);
    void deallocate(const void *data);
    void *make_result(ns_result *made, int64_t rows, size_t row_bytes);
    void copy_to_device(void *to, const void *from, size_t bytes);
    void copy_to_host(void *to, const void *from, size_t bytes);
    void zero(void *data, size_t bytes);

#ifdef __CUDACC__
    void queue(const void *kernel, int64_t blocks, void **arguments);
    void check(cudaError_t error) const;

    std::vector<Span<char>> arenas_; // Of zeros. The last has `unused_` left.
    Span<char> unused_;
    bool has_launched_ = false;
#else
    // Opens "device" memory while it lives, and gives the indices of a loop in a scrambled order.
    class Launch {
      public:
        explicit Launch(Device &device, int64_t count = 1);
        ~Launch();
        int64_t next() { return index_ += index_ < count_ - stride_ ? stride_ : stride_ - count_; }

      private:
        Device &device_;
        int64_t count_, stride_, index_;
    };
    struct Memory;
    std::unique_ptr<Memory> memory_;
#endif
};

} // namespace NS_NAMESPACE

#ifdef __CUDACC__
#include "cuda/primitives/gpu/accumulate.cuh"
#include "cuda/primitives/gpu/loops.cuh"
#include "cuda/primitives/gpu/scan.cuh"
#include "cuda/primitives/gpu/segment_tiles.cuh"
#include "cuda/primitives/gpu/teams.cuh"
#endif
