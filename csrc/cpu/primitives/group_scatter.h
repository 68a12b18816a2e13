/* Scattering into groups with threads, but with no atomics and in the input's order.
 *
 * The groups are cut into spans, and one thread visits all the members of a span. It skips the
 * stretches of the input whose indices lie elsewhere, so a scanned cloud is read about once. A
 * shuffled one is first sorted by span (presort.h), and for few groups the input is cut instead
 * (thread_tables.h). */
#ifndef NS_CPU_GROUP_SCATTER_H
#define NS_CPU_GROUP_SCATTER_H

#include "cpu/primitives/scan.h"

enum { NS_SWEEP_BLOCK = 512, NS_SWEEP_AHEAD = 128 };

typedef struct {
    ns_ints index;
    int64_t groups, span;
    int threads;
    bool avx2;
    ns_bounds *blocks, *words; /* Of each block of the index and, for threads, of each 64. */
    struct {
        int64_t *starts; /* Of each span. NULL unless the input was presorted. */
        uint32_t *groups, *positions;
        void *rows;
    } sorted;
    struct {
        int count; /* 0 unless the input was sliced. */
        int64_t stride;
        char *tables;
    } slices;
} ns_sweep;

/* Checks the index. `groups` may be NS_INFER. */
ns_status ns_plan_sweep(ns_context *context, ns_ints index, int64_t groups, ns_sweep *sweep);

/* Its two halves, for a caller that infers the count of groups from more than the index. */
ns_status ns_bound_sweep(ns_context *context, ns_ints index, int64_t limit, ns_sweep *sweep,
                         int64_t *largest);
void ns_cut_sweep(ns_sweep *sweep, int64_t groups);

/* Narrows the spans for a task that keeps `bytes` of scratch for each group of a span. */
void ns_narrow_sweep(ns_sweep *sweep, int64_t bytes);

/* Runs the task on each span of groups, or on each slice. */
void ns_run_sweep(ns_context *context, const ns_sweep *sweep, ns_task task, void *job);

/* Some members of a span: their groups, which can be read a little past `count`, their positions
 * in the input, and where their rows are, which differs only if a presort has moved the rows. */
typedef struct {
    int64_t count;
    const int64_t *groups, *positions, *rows;
    bool share_a_group; /* May be false even where they do. */

    const ns_sweep *sweep;
    int64_t begin, end, next, stop;
    int64_t own_groups[NS_SWEEP_BLOCK + NS_SWEEP_AHEAD];
    int64_t own_positions[NS_SWEEP_BLOCK], own_rows[NS_SWEEP_BLOCK];
} ns_members;

void ns_find_members(ns_members *members, const ns_sweep *sweep, int64_t begin, int64_t end,
                     int part);

/* Moves on to the next members of the groups in [begin, end), until there are none. */
bool ns_next_members(ns_members *members);

/* Keeps those whose row's flag is set. */
void ns_keep_flagged(ns_members *members, const uint8_t *flags);

/* Runs the statement that follows on each batch of a span's members, which it declares. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared, not evaluated. */
#define NS_FOR_BATCHES(members, sweep, begin, end, part)                                           \
    ns_members members;                                                                            \
    for (ns_find_members(&members, sweep, begin, end, part); ns_next_members(&members);)

/* Runs the statement that follows for each j below members.count, with `group` set. Groups are
 * loaded three turns early: where speculative store bypass is off, as on most cloud hosts, no load
 * passes a store whose address is unknown, and a plain scatter runs three times slower. */
#define NS_FOR_GROUPS(j, group, members)                                                           \
    for (const int64_t *listed = (members).groups, *rows = (members).rows; listed; listed = NULL)  \
        for (int64_t j = 0, stop = (members).count, group = listed[0], second = listed[1],         \
                     third = listed[2], fourth;                                                    \
             j < stop && ((void)rows, ns_read_ahead(listed + j, 1), fourth = listed[j + 3], true); \
             j++, group = second, second = third, third = fourth)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Within that statement: the member's row, and a group to prefetch. */
#define NS_ROW(j) (rows[j])
#define NS_GROUP_AHEAD(j) (listed[(j) + NS_SWEEP_AHEAD])

/* Gives each member its group's next slot, and advances that. */
NS_INLINE void ns_claim_slots(const ns_members *members, int64_t *next, int64_t *slots) {
    if (members->share_a_group) {
        int64_t first = next[members->groups[0]], count = members->count;
        for (int64_t j = 0; j < count; j++) slots[j] = first + j;
        next[members->groups[0]] += count;
        return;
    }
    NS_FOR_GROUPS(j, group, *members) {
        __builtin_prefetch(&next[NS_GROUP_AHEAD(j)], 1);
        slots[j] = next[group]++;
    }
}

#endif
