// Each thread of a block is a fiber. It runs until it must wait, or reaches an atomic, a load that
// may be polling or, by chance, a store.
#include "runtime.h"

#include <sys/mman.h>

enum {
    STACK_BYTES = 256 << 10,
    // In one block, with no thread leaving and no barrier opening in between.
    MOST_POLLS = 5 * 1000 * 1000,
};

Thread *thread;

#ifndef __x86_64__
#error "switch_stack is written for x86-64"
#endif
enum { SAVED_REGISTERS = 6 };
void switch_stack(void **save, void *resume);
__asm__(".pushsection .text\n"
        "switch_stack:\n"
        "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "  ret\n"
        ".popsection");

static void *scheduler_stack;
static void **free_stacks[MOST_RESIDENT * MOST_THREADS];
static u32 free_stack_count;

static void **take_stack(void) {
    static u32 made;
    if (free_stack_count) return free_stacks[--free_stack_count];
    char *base = reserve(STACK_BYTES);
    if (mprotect(base, 4096, PROT_NONE)) fault("out of memory");
    // Staggered, so that the stacks do not compete for the same cache lines.
    return (void **)(base + STACK_BYTES - made++ % 61 * 192);
}

void thread_yield(void) { switch_stack(&thread->stack_pointer, scheduler_stack); }

static void thread_main(void) {
    kernel->body(kernel_arguments);
    thread_exit();
}

void resume(Thread *next) {
    thread = next;
    if (!next->stack_top) {
        next->stack_top = take_stack();
        next->stack_top[-1] = NULL;
        next->stack_top[-2] = thread_main;
        next->stack_pointer = next->stack_top - 2 - SAVED_REGISTERS;
    }
    switch_stack(&scheduler_stack, next->stack_pointer);
    if (next->state == CRASHED)
        fault("invalid address; the last global access was at %#lx", last_global_address);
    if (next->state == EXITED) free_stacks[free_stack_count++] = next->stack_top;
}

void thread_poll(void) {
    if (++block->polls > MOST_POLLS)
        fault("endless polling, maybe for a block that has not started");
    thread_yield();
}

void before_atomic(int may_wait) {
    cost.atomics++;
    if (may_wait) {
        thread_poll();
    } else {
        thread_yield();
    }
}

// So that `x += 1` loses updates where it should have been an atomic.
void before_store(void) {
    if (!ptx_emulator_observer && draw() % 4 == 0) thread_yield();
}

void thread_exit(void) {
    thread->state = EXITED;
    block->live--;
    block->polls = 0;
    stop_waiting_for_thread();
    cost.fp64_instructions += thread->fp64_instructions;
    if (thread->instructions > cost.longest_thread) cost.longest_thread = thread->instructions;
    thread_yield();
    abort();
}
