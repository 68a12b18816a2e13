/* Scattering into groups with threads, but with no atomics and in the input's order.
 *
 * The groups are cut into spans, and one thread visits all the members of a span. It skips the
 * blocks of the input whose indices lie elsewhere, so in a scanned cloud each block is read about
 * once and a span's state stays in cache. */
#ifndef NS_CPU_SWEEP_H
#define NS_CPU_SWEEP_H

#include "cpu/scan.h"

enum { NS_SWEEP_BLOCK = 512 };

typedef struct {
    ns_ints index;
    int64_t groups, span;
    int parts;
    ns_bounds *blocks;
} ns_sweep;

/* Checks the index. `groups` may be NS_INFER. */
ns_status ns_plan_sweep(ns_context *context, ns_ints index, int64_t groups, ns_sweep *sweep);

/* Narrows the spans for a task that keeps `bytes` of scratch for each group of a span. */
void ns_narrow_sweep(ns_sweep *sweep, int64_t bytes);

/* Runs the task on each span of groups. */
void ns_run_sweep(ns_context *context, const ns_sweep *sweep, ns_task task, void *job);

typedef struct {
    const ns_sweep *sweep;
    int64_t begin, end, block;
    int64_t count, positions[NS_SWEEP_BLOCK];
} ns_members;

NS_INLINE void ns_find_members(ns_members *members, const ns_sweep *sweep, int64_t begin,
                               int64_t end) {
    members->sweep = sweep;
    members->begin = begin;
    members->end = end;
    members->block = 0;
}

/* Fills `positions` with the next members of the groups in [begin, end), until there are none. */
NS_INLINE bool ns_next_members(ns_members *members) {
    const ns_sweep *sweep = members->sweep;
    const int64_t *index = sweep->index.data;
    int64_t begin = members->begin, end = members->end;
    while (members->block * NS_SWEEP_BLOCK < sweep->index.count) {
        int64_t first = members->block * NS_SWEEP_BLOCK;
        ns_bounds bounds = sweep->blocks[members->block++];
        if (bounds.high < begin || bounds.low >= end) continue;
        int64_t size = ns_min(NS_SWEEP_BLOCK, sweep->index.count - first), count = 0;
        if (bounds.low >= begin && bounds.high < end) {
            for (; count < size; count++) members->positions[count] = first + count;
        } else {
#pragma GCC unroll 4
            for (int64_t i = first; i < first + size; i++) {
                members->positions[count] = i;
                count += ns_within(index[i] - begin, end - begin);
            }
        }
        members->count = count;
        return true;
    }
    return false;
}

/* Runs the statement that follows with `i` at each member of the groups in [begin, end). */
#define NS_FOR_MEMBERS(i, sweep, begin, end)                                                       \
    ns_members visited;                                                                            \
    ns_find_members(&visited, sweep, begin, end);                                                  \
    while (ns_next_members(&visited))                                                              \
        for (int64_t *at = visited.positions, *stop = at + visited.count, i;                       \
             at < stop && (i = *at, true); at++)

/* sizes[g] becomes the count of g's members, or of those whose flag is set. */
void ns_count_members(ns_context *context, const ns_sweep *sweep, const uint8_t *flags,
                      int64_t *sizes);

/* Makes pointers[g + 1] the start of group g. Advancing it by each member leaves CSR pointers. */
void ns_start_groups(ns_context *context, const ns_sweep *sweep, int64_t *pointers);

#endif
