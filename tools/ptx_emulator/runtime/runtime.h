// A GPU made of one CPU thread. This is the state that the C files of this folder share.
#pragma once

#include "device.h"

#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
// Over the set bits of a mask.
#define FOR_LANES(lane, mask)                                                                      \
    for (u32 rest = (mask), lane; rest && (lane = __builtin_ctz(rest), 1); rest &= rest - 1)

// An H100's limits.
enum {
    MOST_THREADS = 1024,
    BARRIERS = 16,
    DEFAULT_SHARED_BYTES = 48 << 10,
    MOST_SHARED_BYTES = 227 << 10,
};

enum { MOST_RESIDENT = 64 };

typedef struct {
    u32 live, waiting;               // Masks of lanes.
    u32 meetings, last_full_meeting; // Counts of __syncwarp, for races.c.
} Warp;

typedef struct {
    u32 arrived, expected, votes;
} Barrier;

// A block that has started and not yet ended.
typedef struct {
    Thread *threads;
    u32 number, size, live;
    u32 slot; // Its place among the blocks that run side by side.
    u32 pace, polls, at_active_mask, last_barrier;
    u64 seed, draws;
    Warp warps[MOST_THREADS / 32];
    Barrier barriers[BARRIERS];
} Block;

// The running launch and block.
extern Kernel *kernel;
extern void **kernel_arguments;
extern u32 shared_bytes;
extern Block *block;

INLINE u64 mix(u64 a, u64 b) {
    u64 bits = (a ^ a >> 31) * 0x9e3779b97f4a7c15 + b;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    return bits ^ bits >> 32;
}

INLINE u64 draw(void) { return mix(block->seed, block->draws++); }

// scheduler.c
void launch(Kernel *chosen, dim3 grid, dim3 size, void **arguments, size_t dynamic_bytes);

// fibers.c
void resume(Thread *next);
void thread_yield(void);

// collectives.c
void answer_active_masks(void);
void stop_waiting_for_thread(void);

// memory.c
extern u64 last_global_address;
void **copy_arguments(void **arguments);
void *reserve(u64 bytes);

// faults.c. The caller frees the name.
char *demangled(const char *name);

// costs.c
#include "observer.h"
extern Cost cost;
void start_counting_block(void);
void count_sector(u64 address, const Site *site);
void report_launch(void);
void report_transfer(const char *name, u64 bytes);

// races.c
extern const char *races_file; // NULL unless races are looked for.
void note_access(u64 address, const Site *site);
void note_barrier(void);
void forget_block(void);
void forget_launch(void);
