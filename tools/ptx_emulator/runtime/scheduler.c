// Runs a launch. Blocks, warps and lanes take turns in a seeded order, so that code which relies on
// any order fails.
#include "runtime.h"

#include <pthread.h>

Kernel *kernel;
void **kernel_arguments;
Block *block;
Index block_index, block_size, grid_size;
u32 shared_bytes, dynamic_shared_bytes;

// The blocks that run side by side. All but the running one have their shared memory put aside.
static Block residents[MOST_RESIDENT];
static Thread resident_threads[MOST_RESIDENT][MOST_THREADS];
static char shared_put_aside[MOST_RESIDENT][MOST_SHARED_BYTES];

// Visits each of [0, count) once in every `count` steps.
typedef struct {
    u64 count, stride, position;
} Order;

static u64 common_divisor(u64 a, u64 b) { return b ? common_divisor(b, a % b) : a; }

static Order scrambled(u64 count, u64 seed) {
    Order order = {count, mix(seed, 1) % count, mix(seed, 2) % count};
    while (common_divisor(order.stride, count) != 1) order.stride++;
    return order;
}

static u64 next_in(Order *order) {
    order->position += order->stride;
    if (order->position >= order->count) order->position -= order->count;
    return order->position;
}

static Index index_of(u64 number, Index size) {
    if (number < size.x) return (Index){number, 0, 0};
    return (Index){number % size.x, number / size.x % size.y, number / size.x / size.y};
}

// Runs each of the warp's lanes that can, once, and tells whether there was one.
static bool run_round(u32 warp) {
    u64 bits = draw();
    bool ran = false;
    for (u32 i = 0, lane = bits, stride = bits >> 32 | 1; i < 32; i++, lane += stride) {
        Thread *next = &block->threads[32 * warp + lane % 32];
        if (!(block->warps[warp].live >> lane % 32 & 1) || next->state != READY) continue;
        resume(next);
        ran = true;
    }
    answer_active_masks();
    return ran;
}

static void switch_to(Block *next) {
    if (next != block) {
        if (block && block->live)
            memcpy(shared_put_aside[block->slot], shared_memory, shared_bytes);
        if (next->live) memcpy(shared_memory, shared_put_aside[next->slot], shared_bytes);
    }
    block = next;
    block_index = index_of(block->number, grid_size);
}

static void start_block(u32 slot, u32 number, u64 seed) {
    residents[slot] =
        (Block){.threads = resident_threads[slot], .number = number, .slot = slot, .seed = seed};
    switch_to(&residents[slot]);
    // Some blocks crawl, so that others overtake them.
    block->pace = 1 << 2 * (draw() % 3);
    memset(shared_memory, (u8)JUNK, shared_bytes);
    start_counting_block();
    block->size = block->live = block_size.x * block_size.y * block_size.z;
    for (u32 i = 0; i < block->size; i++) {
        block->threads[i] = (Thread){.index = index_of(i, block_size), .number = i};
        block->warps[i / 32].live |= 1u << i % 32;
    }
}

// Gives each warp a turn, `turns` times. Beside other blocks, a turn is short.
static void run_turns(u32 turns, bool is_alone) {
    while (block->live && turns--) {
        bool ran = false;
        Order order = scrambled((block->size + 31) / 32, draw());
        for (u32 i = 0; i < order.count; i++) {
            // Some warps take one step and some run far ahead, as a missing barrier allows.
            u32 warp = next_in(&order), rounds = 1 << 2 * (draw() % (is_alone ? 5 : 2));
            while (rounds-- && run_round(warp)) ran = true;
        }
        if (ran) continue;
        for (thread = block->threads; thread->state == EXITED;) thread++;
        fault("deadlock at a %s", thread->state == AT_BARRIER ? "barrier" : "warp's collective");
    }
    thread = NULL;
}

static void check_configuration(dim3 grid, dim3 size, size_t dynamic_bytes) {
    u64 count = (u64)size.x * size.y * size.z;
    if (!grid.x || !grid.y || !grid.z || grid.x > INT32_MAX || grid.y > 65535 || grid.z > 65535)
        fault("invalid grid (%u, %u, %u)", grid.x, grid.y, grid.z);
    if (!count || count > kernel->most_threads || size.z > 64)
        fault("invalid block (%u, %u, %u)", size.x, size.y, size.z);
    u64 bytes = kernel->static_shared_bytes + dynamic_bytes;
    bool allowed = bytes <= DEFAULT_SHARED_BYTES || dynamic_bytes <= kernel->allowed_dynamic_bytes;
    if (!allowed || bytes > MOST_SHARED_BYTES) fault("too much shared memory: %lu bytes", bytes);
}

static u64 setting(const char *name) {
    const char *given = getenv(name);
    return given ? atol(given) : 0;
}

static void run_blocks(u64 count) {
    // The order does not depend on earlier launches, so a test that fails also fails alone.
    u64 seed = mix(setting("PTX_EMULATOR_SEED"), cost.threads);
    Order order = scrambled(count, seed);
    u64 slots = ptx_emulator_observer ? 0 : setting("PTX_EMULATOR_BLOCKS");
    bool in_order = kernel->blocks_in_order && slots == 0;
    if (slots > MOST_RESIDENT) fault("PTX_EMULATOR_BLOCKS is above %d", MOST_RESIDENT);
    slots = slots == 0 ? 1 : slots < count ? slots : count;
    for (u64 started = 0, ended = 0, step = 0; ended < count; step++) {
        u32 slot = mix(seed, ~step) % slots;
        if (residents[slot].live) {
            switch_to(&residents[slot]);
        } else if (started < count) {
            start_block(slot, in_order ? started : next_in(&order), mix(seed, started));
            started++;
        } else {
            continue;
        }
        run_turns(slots > 1 ? block->pace : ~0u, slots == 1);
        if (block->live) continue;
        forget_block();
        ended++;
    }
}

void launch(Kernel *chosen, dim3 grid, dim3 size, void **arguments, size_t dynamic_bytes) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    kernel = chosen;
    check_configuration(grid, size, dynamic_bytes);
    kernel_arguments = copy_arguments(arguments);
    grid_size = (Index){grid.x, grid.y, grid.z};
    block_size = (Index){size.x, size.y, size.z};
    dynamic_shared_bytes = dynamic_bytes;
    shared_bytes = kernel->static_shared_bytes + dynamic_bytes;
    u64 blocks = (u64)grid.x * grid.y * grid.z;
    cost = (Cost){.threads = blocks * size.x * size.y * size.z};
    races_file = getenv("PTX_EMULATOR_RACES");
    run_blocks(blocks);
    forget_launch();
    report_launch();
    kernel = NULL;
    pthread_mutex_unlock(&lock);
}
