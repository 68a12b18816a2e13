/* Scattering into groups with threads, but with no atomics and in the input's order.
 *
 * A scatter plan cuts the groups into spans of consecutive ids, and one thread visits all the
 * members of a span. It skips the blocks of the input whose indices all lie elsewhere, so a cloud
 * in scan order is read about once. Shuffled input is first sorted by span (presort.h). If there
 * are few groups, the input is cut instead of the groups (thread_tables.h). */
#ifndef NS_CPU_GROUP_SCATTER_H
#define NS_CPU_GROUP_SCATTER_H

#include "cpu/primitives/scan.h"

enum { NS_SCATTER_BLOCK = 512, NS_SCATTER_AHEAD = 128 };

typedef struct {
    ns_ints index;
    int64_t groups, span;
    int threads;
    bool avx2;
    /* The range of the indices in each block of the input and, with several threads, in each run of
     * 64. */
    ns_bounds *blocks, *words;
    struct {
        int64_t *starts; /* Where each span's members start. NULL unless the input was presorted. */
        uint32_t *groups, *positions;
        void *rows;
    } sorted;
    struct {
        int count; /* 0 unless the input was sliced. */
        int64_t stride;
        char *tables;
    } slices;
} ns_scatter_plan;

/* Checks the index, and plans a scatter into `groups` groups, which may be NS_INFER. */
ns_status ns_plan_scatter(ns_context *context, ns_ints index, int64_t groups,
                          ns_scatter_plan *plan);

/* The two halves of ns_plan_scatter, for a caller that infers the count of groups from more than
 * the index: check the index and find its largest value, then cut the groups into spans. */
ns_status ns_bound_index(ns_context *context, ns_ints index, int64_t limit, ns_scatter_plan *plan,
                         int64_t *largest);
void ns_cut_spans(ns_scatter_plan *plan, int64_t groups);

/* Narrows the spans for a task that keeps `bytes` of scratch for each group of a span. */
void ns_narrow_spans(ns_scatter_plan *plan, int64_t bytes);

/* Runs the task on each span of groups, or on each slice. */
void ns_run_scatter(ns_context *context, const ns_scatter_plan *plan, ns_task task, void *job);

/* One batch of a span's members. `groups` has their groups, and can be read a little past `count`.
 * `positions` has their positions in the input. `rows` says where their rows are now, which differs
 * only if a presort has moved them. */
typedef struct {
    int64_t count;
    const int64_t *groups, *positions, *rows;
    bool share_a_group; /* All members are in one group. It may be false even then. */

    const ns_scatter_plan *plan;
    int64_t begin, end, next, stop;
    int64_t own_groups[NS_SCATTER_BLOCK + NS_SCATTER_AHEAD];
    int64_t own_positions[NS_SCATTER_BLOCK], own_rows[NS_SCATTER_BLOCK];
} ns_members;

void ns_find_members(ns_members *members, const ns_scatter_plan *plan, int64_t begin, int64_t end,
                     int part);

/* Loads the next batch of members of the groups in [begin, end). Returns false if there is none. */
bool ns_next_members(ns_members *members);

/* Keeps those whose row's flag is set. */
void ns_keep_flagged(ns_members *members, const uint8_t *flags);

/* Runs the statement that follows on each batch of a span's members, which it declares. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared, not evaluated. */
#define NS_FOR_BATCHES(members, plan, begin, end, part)                                            \
    ns_members members;                                                                            \
    for (ns_find_members(&members, plan, begin, end, part); ns_next_members(&members);)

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
#define NS_GROUP_AHEAD(j) (listed[(j) + NS_SCATTER_AHEAD])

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
