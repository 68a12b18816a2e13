// How a program hears of the costs. costs.py has the same in ctypes.
#pragma once

#include <stdint.h>

// Of a launch, a memset or a copy.
typedef struct {
    const char *name;
    uint64_t threads, sector_bytes, atomics, fp64_instructions, longest_thread;
} Cost;

// While it is set, costs are counted, and blocks run one after another.
extern void (*ptx_emulator_observer)(const Cost *);
