/* Scattering into groups with threads, but with no atomics and in the input's order.
 *
 * The groups are cut into spans, and one thread visits all the members of a span. It skips the
 * blocks of the input whose indices lie elsewhere, so in a scanned cloud each block is read about
 * once and a span's state stays in cache. */
#ifndef NS_CPU_SWEEP_H
#define NS_CPU_SWEEP_H

#include "cpu/scan.h"

enum { NS_SWEEP_BLOCK = 512, NS_SWEEP_AHEAD = 32 };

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

/* The members of a span in one block of the input. `groups` can be read a little past `count`. */
typedef struct {
    const ns_sweep *sweep;
    const uint8_t *flags; /* If not NULL, only the members whose flag is set count. */
    int64_t begin, end, block;
    int64_t count, positions[NS_SWEEP_BLOCK];
    const int64_t *groups;
    int64_t picked_groups[NS_SWEEP_BLOCK + NS_SWEEP_AHEAD];
} ns_members;

NS_INLINE void ns_find_members(ns_members *members, const ns_sweep *sweep, int64_t begin,
                               int64_t end) {
    members->sweep = sweep;
    members->begin = begin;
    members->end = end;
    members->block = 0;
    members->flags = NULL;
}

/* Keeps the members of a block that are in the span and, if there are flags, have theirs set. */
NS_INLINE void ns_filter_block(ns_members *members, int64_t first, int64_t size) {
    const int64_t *index = members->sweep->index.data;
    const uint8_t *flags = members->flags;
    int64_t begin = members->begin, span = members->end - begin, count = 0;
    for (int64_t word = first; word < first + size; word += 64) {
        int64_t width = ns_min(64, first + size - word);
        uint64_t inside = 0, flagged = flags ? 0 : UINT64_MAX;
        for (int64_t i = 0; i < width; i++) {
            inside |= (uint64_t)ns_within(index[word + i] - begin, span) << i;
        }
        for (int64_t i = 0; flags && i < width; i++)
            flagged |= (uint64_t)(flags[word + i] != 0) << i;
        for (inside &= flagged; inside; inside &= inside - 1, count++) {
            int64_t position = word + __builtin_ctzll(inside);
            members->positions[count] = position;
            members->picked_groups[count] = index[position];
        }
    }
    for (int64_t i = 0; i < NS_SWEEP_AHEAD; i++) members->picked_groups[count + i] = begin;
    members->groups = members->picked_groups;
    members->count = count;
}

/* Moves on to the next members of the groups in [begin, end), until there are none. */
NS_INLINE bool ns_next_members(ns_members *members) {
    const ns_sweep *sweep = members->sweep;
    while (members->block * NS_SWEEP_BLOCK < sweep->index.count) {
        int64_t first = members->block * NS_SWEEP_BLOCK;
        ns_bounds bounds = sweep->blocks[members->block++];
        if (bounds.high < members->begin || bounds.low >= members->end) continue;
        int64_t left = sweep->index.count - first;
        bool is_whole =
            bounds.low >= members->begin && bounds.high < members->end && !members->flags;
        if (is_whole && left >= NS_SWEEP_BLOCK + NS_SWEEP_AHEAD) {
            for (int64_t i = 0; i < NS_SWEEP_BLOCK; i++) members->positions[i] = first + i;
            members->groups = sweep->index.data + first;
            members->count = NS_SWEEP_BLOCK;
        } else {
            ns_filter_block(members, first, ns_min(NS_SWEEP_BLOCK, left));
        }
        return true;
    }
    return false;
}

/* Runs the statement that follows for each j below members.count, with `group` set. Groups are
 * loaded three turns early: where speculative store bypass is off, as on most cloud hosts, no load
 * passes a store whose address is unknown, and a plain scatter runs three times slower. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared, not evaluated. */
#define NS_FOR_GROUPS(j, group, members)                                                           \
    for (int64_t j = 0, stop = (members).count, group = (members).groups[0],                       \
                 second = (members).groups[1], third = (members).groups[2], fourth;                \
         j < stop && (fourth = (members).groups[j + 3], true);                                     \
         j++, group = second, second = third, third = fourth)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The same for all the members of the groups in [begin, end), which the two macros below name. */
#define NS_FOR_MEMBERS(group, sweep, begin, end)                                                   \
    ns_members visited;                                                                            \
    ns_find_members(&visited, sweep, begin, end);                                                  \
    while (ns_next_members(&visited))                                                              \
        NS_FOR_GROUPS(turn, group, visited)

#define NS_MEMBER_POSITION (visited.positions[turn])
#define NS_GROUP_AHEAD (visited.groups[turn + NS_SWEEP_AHEAD])

/* Gives each member its group's next slot, and advances that. */
NS_INLINE void ns_claim_slots(const ns_members *members, int64_t *next, int64_t *slots) {
    NS_FOR_GROUPS(j, group, *members) {
        __builtin_prefetch(&next[members->groups[j + NS_SWEEP_AHEAD]], 1);
        slots[j] = next[group]++;
    }
}

/* sizes[g] becomes the count of g's members, or of those whose flag is set. */
void ns_count_members(ns_context *context, const ns_sweep *sweep, const uint8_t *flags,
                      int64_t *sizes);

/* Makes pointers[g + 1] the start of group g. Advancing it by each member leaves CSR pointers. */
void ns_start_groups(ns_context *context, const ns_sweep *sweep, int64_t *pointers);

/* Writes CSR pointers, and each group's members in ascending order. */
void ns_list_groups(ns_context *context, const ns_sweep *sweep, int64_t *pointers, int64_t *order);

#endif
