/* The random neighbours of crowded queries. common/random_neighbors.h has the rules. */
#ifndef NS_CPU_CROWDS_H
#define NS_CPU_CROWDS_H

#include "common/random_neighbors.h"
#include "cpu/primitives/runtime.h"

/* Gives a planned grid its arrays, by a counting sort. */
static inline ns_status ns_fill_crowd_grid(ns_context *context, ns_crowd_grid *grid) {
    NS_SCRATCH(context, grid->starts, grid->buckets + 1);
    NS_SCRATCH(context, grid->ids, grid->points.rows);
    int32_t *starts = grid->starts;
    memset(starts, 0, (size_t)(grid->buckets + 1) * sizeof *starts);
    for (int64_t id = 0; id < grid->points.rows; id++) starts[ns_bucket_of_point(grid, id)]++;
    for (int64_t bucket = 0; bucket < grid->buckets; bucket++) starts[bucket + 1] += starts[bucket];
    /* Filling each bucket from its end moves that back to its start. */
    for (int64_t id = grid->points.rows - 1; id >= 0; id--) {
        grid->ids[--starts[ns_bucket_of_point(grid, id)]] = (int32_t)id;
    }
    return NS_OK;
}

/* Stores k neighbours in `ids`, and returns whether the tries were enough for that. `seen` has room
 * for a hash table of 2 k ids. */
NS_INLINE bool ns_pick_by_trying(const ns_crowd_grid *grid, const ns_tree *tree, ns_crowd *crowd,
                                 int64_t *seen, int32_t *ids) {
    enum { ROUND = 32 };
    int64_t count = 0, slots = 2 * grid->k;
    for (int64_t slot = 0; slot < slots; slot++) seen[slot] = -1;
    ns_find_candidates(grid, tree, crowd);
    for (int64_t first = 0; first < crowd->most_tries && count < grid->k; first += ROUND) {
        /* Make a round of tries without a branch, so that their loads overlap. */
        int64_t hits[ROUND], hit_count = 0;
        for (int64_t nth = first; nth < ns_min(first + ROUND, crowd->most_tries); nth++) {
            hits[hit_count] = ns_try_neighbor(grid, tree, crowd, nth);
            hit_count += hits[hit_count] >= 0;
        }
        /* Keep the hits that are new. */
        for (int64_t i = 0; i < hit_count && count < grid->k; i++) {
            int64_t id = hits[i], slot = ns_draw_below(0, id, slots);
            while (seen[slot] >= 0 && seen[slot] != id) slot = slot + 1 < slots ? slot + 1 : 0;
            if (seen[slot] < 0) ids[count++] = (int32_t)id;
            seen[slot] = id;
        }
    }
    return count == grid->k;
}

#endif
