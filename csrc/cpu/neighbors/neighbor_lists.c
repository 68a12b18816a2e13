/* The points within a reach of each query. One walk counts them, and stops where a row is full,
 * or for a random choice, crowded. Full rows are then chosen, and the others listed by a second
 * walk. */
#include "cpu/kernels.h"
#include "cpu/neighbors/candidates.h"
#include "cpu/neighbors/crowds.h"
#include "cpu/neighbors/nearest_rows.h"
#include "cpu/primitives/sort.h"

enum { QUERIES_PER_TURN = 512 };

typedef struct {
    ns_index index;
    ns_reach reach;
    /* A row holds its self-loop, if there is one, and at most `others` more points. */
    int64_t limit, loops, others;
    int64_t *pointers, *ids, *owners;
    int64_t longest[NS_MAX_PARTS], room;
    ns_match *matches; /* [threads][room] */
    /* For a random choice. */
    ns_crowd_grid grid;
    bool *is_crowded; /* [queries] */
} list_job;

typedef enum { COUNT, LIST, DRAW } purpose;

/* A bit for each point of the leaf that is in reach. */
NS_INLINE uint32_t points_in_reach(bool with_avx2, const ns_tree *tree, ns_query query,
                                   int64_t leaf, int64_t limit) {
    float reach = ns_square_of_key(tree, limit);
    uint32_t mask = 0;
    for (int lane = 0; lane < NS_LEAF; lane += NS_LANES) {
        int64_t first = leaf * NS_LEAF + lane;
        ns_floats squares, negated;
        ns_squares_of_points(tree, query.row, first, &squares);
        uint32_t inside = ns_lanes_at_most(with_avx2, &squares, reach);
        negated = -squares;
        uint32_t unsure =
            tree->is_double ? inside & ns_lanes_at_most(with_avx2, &negated, -reach) : 0;
        for (; unsure; unsure &= unsure - 1) {
            int i = __builtin_ctz(unsure);
            inside ^= (uint32_t)(ns_key_of_point(tree, query.row, first + i) > limit) << i;
        }
        mask |= inside << lane;
    }
    return mask & ns_points_within(query.item, leaf);
}

/* Returns the count of points in reach, the query included, but stops at `enough`. For LIST, `out`
 * takes 32-bit ids and has room for one more leaf. For DRAW, it is a heap. */
NS_INLINE int64_t walk(bool with_avx2, const ns_tree *tree, const list_job *job, ns_asker asker,
                       purpose why, int64_t enough, void *out) {
    ns_query query = asker.query;
    if (query.item.begin == query.item.end) return 0;
    float reach = ns_square_of_key(tree, job->limit);
    uint64_t stream = why == DRAW ? ns_stream(job->reach.seed, asker.id) : 0;
    int top = ns_top_level(query.item), level = top;
    int64_t family = query.item.begin >> ns_node_bits(top + 1), count = 0;
    uint32_t waiting[NS_TREE_LEVELS] = {0};
    for (;;) {
        uint32_t nodes = ns_nodes_in_reach(with_avx2, tree, query, level, family, reach);
        for (; level == 0 && nodes; nodes &= nodes - 1) {
            int64_t leaf = family * NS_FAN + __builtin_ctz(nodes);
            uint32_t mask = points_in_reach(with_avx2, tree, query, leaf, job->limit);
            const int32_t *ids = tree->ids + leaf * NS_LEAF;
            for (int lane = 0; lane < NS_LEAF; lane += NS_LANES) {
                uint32_t some = mask >> lane & 0xff;
                if (why == LIST) ns_keep_lanes(with_avx2, some, ids + lane, (int32_t *)out + count);
                count += __builtin_popcount(some);
            }
            for (; why == DRAW && mask; mask &= mask - 1) {
                int64_t id = ids[__builtin_ctz(mask)];
                if (job->index.order || id != asker.id) {
                    ns_offer(out, (ns_match){ns_lot(stream, id), id});
                }
            }
            if (count >= enough) return enough;
        }
        for (; !nodes; family >>= NS_FAN_BITS) {
            if (level++ == top) return count;
            nodes = waiting[level];
        }
        waiting[level--] = nodes & (nodes - 1);
        family = family * NS_FAN + __builtin_ctz(nodes);
    }
}

NS_INLINE void count_range(bool with_avx2, const ns_tree *tree, list_job *job, int64_t begin,
                           int64_t end, int part) {
    ns_asker asker = {0};
    int64_t self = !job->index.order, full = job->others + self, longest = job->longest[part];
    int64_t enough = job->is_crowded ? job->grid.least_crowd + self : full;
    for (int64_t turn = begin; turn < end; turn++) {
        ns_take_turn(&job->index, turn, &asker);
        int64_t count = job->reach.choice == NS_NEAREST_FIRST
                            ? ns_min(asker.query.item.end - asker.query.item.begin, enough)
                            : walk(with_avx2, tree, job, asker, COUNT, enough, NULL);
        if (job->is_crowded) job->is_crowded[asker.id] = count == enough;
        job->pointers[asker.id] = count = count ? ns_min(count, full) - self + job->loops : 0;
        longest = ns_max(longest, count);
    }
    job->longest[part] = longest;
}

NS_TASK(count_rows, list_job) {
    NS_WITH_SHAPE(tree, &job->index.tree, count_range(with_avx2, &tree, job, begin, end, part));
}

/* `ids` has room for a vector more. */
NS_INLINE void write_ascending(int32_t *ids, int64_t count, int64_t *row, void *spare) {
    if (count <= NS_MOST_RANKED) {
        int32_t ranks[NS_MOST_RANKED];
        ns_rank_lanes(ids, count, ranks);
        for (int64_t i = 0; i < count; i++) row[ranks[i]] = ids[i];
        return;
    }
    ns_pair *pairs = spare;
    for (int64_t i = 0; i < count; i++) pairs[i] = (ns_pair){(uint64_t)ids[i], 0};
    ns_sort_pairs(pairs, count, (ns_sort_room){0}, 0);
    for (int64_t i = 0; i < count; i++) row[i] = (int64_t)pairs[i].key;
}

/* Stores the ids of `others` random points in reach. */
NS_INLINE void pick_at_random(bool with_avx2, const ns_tree *tree, const list_job *job,
                              ns_asker asker, ns_match *matches, int32_t *ids) {
    if (job->is_crowded[asker.id]) {
        ns_crowd crowd = {.row = asker.query.row,
                          .item = asker.item,
                          .limit = job->limit,
                          .skipped = job->index.order ? -1 : asker.id,
                          .stream = ns_stream(job->reach.seed, asker.id)};
        if (ns_pick_by_trying(&job->grid, tree, &crowd, (int64_t *)matches, ids)) return;
    }
    ns_heap heap = ns_empty_heap(matches, job->others, INT64_MAX);
    walk(with_avx2, tree, job, asker, DRAW, INT64_MAX, &heap);
    for (int64_t i = 0; i < heap.size; i++) ids[i] = (int32_t)matches[i].id;
}

/* Returns the row's ids in any order. */
NS_INLINE void gather_row(bool with_avx2, const ns_tree *tree, const list_job *job, ns_asker asker,
                          int64_t size, ns_match *matches, int32_t *ids) {
    const int64_t *row = job->ids + job->pointers[asker.id];
    if (size - job->loops < job->others) {
        int64_t count = walk(with_avx2, tree, job, asker, LIST, INT64_MAX, ids);
        for (int64_t i = 0; count > size && i < size; i++) {
            if (ids[i] == asker.id) ids[i] = ids[size];
        }
    } else if (job->is_crowded) {
        pick_at_random(with_avx2, tree, job, asker, matches, ids);
        ids[job->others] = (int32_t)asker.id;
    } else {
        for (int64_t i = 0; i < size; i++) ids[i] = (int32_t)(i < job->loops ? asker.id : row[i]);
    }
}

NS_INLINE void list_range(bool with_avx2, const ns_tree *tree, const list_job *job, int64_t begin,
                          int64_t end, int part) {
    ns_match *matches = job->matches + part * (job->room + job->room / 4);
    int32_t *ids = (int32_t *)(matches + job->room);
    ns_asker asker = {0};
    for (int64_t turn = begin; turn < end; turn++) {
        ns_take_turn(&job->index, turn, &asker);
        int64_t first = job->pointers[asker.id], size = job->pointers[asker.id + 1] - first;
        if (size == 0) continue;
        gather_row(with_avx2, tree, job, asker, size, matches, ids);
        write_ascending(ids, size, job->ids + first, matches);
    }
}

NS_TASK(list_rows, list_job) {
    NS_WITH_SHAPE(tree, &job->index.tree, list_range(with_avx2, &tree, job, begin, end, part));
}

NS_TASK(name_owners, list_job) {
    bool adds_loops = job->loops && job->reach.choice == NS_NEAREST_FIRST;
    for (int64_t id = begin; id < end; id++) {
        int64_t first = job->pointers[id], stop = job->pointers[id + 1];
        if (adds_loops && first < stop) job->ids[first] = id;
        for (int64_t at = first; job->owners && at < stop; at++) job->owners[at] = id;
    }
}

ns_status ns_cpu_neighbor_lists(ns_context *context, ns_search search, ns_reach reach,
                                ns_lists out) {
    list_job job = {.reach = reach, .loops = reach.loops && reach.k_max > 0};
    NS_TRY(ns_build_index(context, search, &job.index));
    int64_t queries = job.index.queries.pos.rows, points = job.index.tree.count;
    job.limit = ns_limit_of_reach(job.index.tree.is_double, reach);
    job.others = ns_min(reach.k_max - job.loops, points + 1);
    if (out.pointers) {
        NS_RESULT(context, job.pointers, out.pointers, queries + 1);
    } else {
        NS_SCRATCH(context, job.pointers, queries + 1);
    }
    if (reach.choice == NS_AT_RANDOM && job.others > 0) {
        job.grid = ns_plan_crowd_grid(search.points.pos, search.points.batch.data, queries,
                                      reach.radius, job.others);
        NS_SCRATCH(context, job.is_crowded, queries);
    }
    int threads = ns_threads(context, queries * (job.index.is_spatial ? 32 : points / 8 + 1));
    int64_t step = ns_min(queries / threads / 4, QUERIES_PER_TURN);
    ns_share(context, threads, queries, step, count_rows, &job);
    int64_t total = job.pointers[queries] = ns_prefix_sum(context, job.pointers, queries);
    NS_RESULT(context, job.ids, out.idx, total);
    if (!out.pointers) {
        job.owners = job.ids + (out.points_first ? total : 0);
        job.ids += out.points_first ? 0 : total;
    }
    if (total == 0) return NS_OK;

    int64_t longest = 1;
    for (int part = 0; part < threads; part++) longest = ns_max(longest, job.longest[part]);
    bool by_id = reach.choice != NS_NEAREST_FIRST;
    if (!by_id || (reach.choice == NS_NEAREST_BY_ID && longest - job.loops == job.others)) {
        ns_rows rows = {longest - job.loops, job.limit, job.ids, NULL,
                        job.pointers,        job.loops, by_id};
        NS_TRY(ns_fill_nearest(context, &job.index, rows));
    }
    if (job.is_crowded && job.grid.buckets && memchr(job.is_crowded, true, (size_t)queries)) {
        NS_TRY(ns_fill_crowd_grid(context, &job.grid));
    }
    if (by_id) {
        /* Use fewer threads where their scratch would outgrow the result. */
        threads = (int)ns_min(threads, total / longest);
        job.room = ns_ceil_div(longest + NS_CANDIDATE_SLACK, NS_LEAF) * NS_LEAF;
        NS_SCRATCH(context, job.matches, threads * (job.room + job.room / 4));
        ns_share(context, threads, queries, step, list_rows, &job);
    }
    ns_share_groups(context, total, queries, name_owners, &job);
    return NS_OK;
}
