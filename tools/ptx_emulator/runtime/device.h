// What the translated PTX may use. The C files of this folder implement it.
#pragma once

#include <fenv.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef unsigned __int128 u128;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef __int128 s128;

#define INLINE static inline __attribute__((always_inline))
// Stands for whatever a GPU leaves undefined.
#define JUNK 0xa5a5a5a5

// Modules. Each array ends in an entry with no name.

typedef void Function(void **arguments);

typedef struct {
    const char *name;
    Function *body;
    u32 static_shared_bytes, most_threads;
    bool blocks_in_order;
    const u32 *parameter_bytes; // Ends in 0.
    u32 allowed_dynamic_bytes;  // From cudaFuncSetAttribute.
} Kernel;

typedef struct {
    const char *name;
    void *data;
    u64 bytes;
} Variable;

typedef struct {
    Kernel *kernels;
    Variable *variables;
} Module;

// Threads.

typedef struct {
    u32 x, y, z;
} Index;

typedef enum {
    WARP_SYNC,
    BALLOT,
    MATCH,
    SHUFFLE_UP,
    SHUFFLE_DOWN,
    SHUFFLE_BFLY,
    SHUFFLE_IDX,
    REDUCE_ADD,
    REDUCE_MIN,
    REDUCE_MAX,
    REDUCE_AND,
    REDUCE_OR,
    REDUCE_XOR,
} Collective;

typedef struct {
    Index index;
    u32 number; // Within the block.
    enum { READY, AT_BARRIER, AT_COLLECTIVE, AT_ACTIVE_MASK, EXITED, CRASHED } state;
    u32 local_bytes;
    u64 instructions, fp64_instructions;
    void **stack_top, *stack_pointer;

    // What it waits at: a barrier's number, a Collective or a line, and with which operands.
    u32 place, mask, lane_operand, segment_operand;
    u64 value;
    // The answer: the lanes that took part, the result, and whether a shuffle was in range.
    u32 members, result;
    bool flag;

    // For races.c: the barriers that it has passed, and its last __syncwarp, fence and atomic.
    u32 epoch, last_meeting, last_met_lanes, fenced_epoch;
    u64 last_atomic_address;
} Thread;

extern Thread *thread;
extern Index block_index, block_size, grid_size;
extern u32 dynamic_shared_bytes;
extern char shared_memory[];

#define LANE (thread->number % 32)
#define TALLY(all, fp64) (thread->instructions += (all), thread->fp64_instructions += (fp64))

// Names the kernel and the thread, and aborts.
_Noreturn void fault(const char *format, ...);
_Noreturn void thread_exit(void);
// These let other threads run.
void thread_poll(void);
void before_atomic(int may_wait);
void before_store(void);
// Gives the count of true votes. A count of 0 threads means the whole block.
u32 barrier_arrive(u32 number, u32 threads, bool vote, bool wait);
u32 warp_collective(Collective kind, u32 mask, u64 value, u32 lane_operand, u32 segment_operand);
u32 active_mask(u32 line);

void call_function(Function *function, void **arguments);
Function device_printf, device_assert;

// Memory.

enum { WRITES = 1, ATOMIC = 2, ACQUIRES = 4, RELEASES = 8 };

// An instruction that loads or stores. All that the checks need is in this constant record, so the
// translated code holds none of them and compiles no slower for them.
typedef struct {
    const char *source_line;
    u32 bytes, kind;
} Site;

// Each checks an access, and gives the host's address.
u64 global_address(u64 address, const Site *site);
u64 shared_address(u32 offset, const Site *site);
u64 local_address(u64 address, const Site *site);
u64 const_address(u64 address, const Site *site);
u64 generic_address(u64 address, const Site *site);
void note_fence(void);
bool is_global(u64 address), is_shared(u64 address), is_local(u64 address);
u64 allocate_local(u32 bytes, u32 alignment);

// Floating point.

typedef union {
    u32 bits;
    float value;
} Float32;

typedef union {
    u64 bits;
    double value;
} Float64;

INLINE float f32_value(u32 bits) { return (Float32){.bits = bits}.value; }
INLINE u32 f32_bits(float value) { return (Float32){.value = value}.bits; }
INLINE double f64_value(u64 bits) { return (Float64){.bits = bits}.value; }
INLINE u64 f64_bits(double value) { return (Float64){.value = value}.bits; }
double f16_value(u16 bits), bf16_value(u16 bits);
u16 f16_bits(double value), bf16_bits(double value);

#define FMA(a, b, c) _Generic((a), float: fmaf, double: fma)(a, b, c)
// Arithmetic in 32 bits on a GPU gives one NaN, whatever went in.
INLINE float gpu_nan(float value) { return value == value ? value : f32_value(0x7fffffff); }
float flush_f32(float value);
double flush_f64(double value);
double float_min(double a, double b), float_max(double a, double b);
u64 float_to_integer(double value, int width, bool is_signed, u64 if_nan);

// Integers.

INLINE int highest_bit(u64 value) { return value ? 63 - __builtin_clzll(value) : -1; }
u64 saturate(s128 value, int width, bool is_signed);
u64 reverse_bits(u64 value);
u32 find_set_bit(u32 mask, u32 base, s32 offset);
u64 extract_bits(u64 value, u32 first, u32 count, bool is_signed);
u64 insert_bits(u64 field, u64 base, u32 first, u32 count);
u32 permute_bytes(u32 low, u32 high, u32 selectors);
u32 truth_table(u32 a, u32 b, u32 c, u32 table);
