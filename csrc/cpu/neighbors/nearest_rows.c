/* The k nearest points of each query.
 *
 * A heap spends its time on branches that cannot be predicted. Instead, a query guesses from the
 * one before it the distance that holds a few more than k points, collects those without a branch,
 * and ranks them. If no distance works, as among many copies of a point, the heap takes over.
 * Dense queries that want only a few points go in packets. */
#include "cpu/neighbors/nearest_rows.h"

#include <float.h>

#include "cpu/neighbors/candidates.h"
#include "cpu/neighbors/packet_search.h"

/* A search without a tree measures TILE queries against each leaf that it loads. */
enum { TILE = 4, MOST_GUESSES = 8, QUERIES_PER_TURN = 512 };

typedef struct {
    const ns_index *index;
    ns_rows rows;
    int64_t wanted; /* How many points to find, counting the query itself if it is one of them. */
    int64_t capacity, room;
    int32_t *words;    /* [threads][2 * TILE][room] */
    ns_match *matches; /* [threads][room] */
    float guesses[NS_MAX_PARTS];
} nearest_job;

NS_INLINE ns_candidates candidates_at(const nearest_job *job, int part, int64_t nth, float reach) {
    int32_t *words = job->words + ((int64_t)part * TILE + nth) * 2 * job->room;
    return (ns_candidates){(float *)words, words + job->room, 0, job->capacity, reach};
}

/* Collects the points in reach, level by level, alternating between the two lists of `nodes`.
 * Returns false if there are too many. */
NS_INLINE bool collect(bool with_avx2, const ns_tree *tree, ns_query query, ns_candidates *found,
                       int32_t *nodes, int32_t *next) {
    int level = ns_top_level(query.item);
    int64_t count = 1;
    nodes[0] = (int32_t)(query.item.begin >> ns_node_bits(level + 1));
    for (; level >= 0; level--) {
        int64_t children = 0;
        for (int64_t i = 0; i < count; i++) {
            uint32_t mask =
                ns_nodes_in_reach(with_avx2, tree, query, level, nodes[i], found->reach);
            ns_keep_numbers(with_avx2, mask, (int64_t)nodes[i] * NS_FAN, next + children);
            children += __builtin_popcount(mask);
            if (children > found->capacity) return false;
        }
        int32_t *done = nodes;
        nodes = next;
        next = done;
        count = children;
    }
    found->count = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t within = ns_points_within(query.item, nodes[i]);
        for (int lane = 0; lane < NS_LEAF; lane += NS_LANES) {
            int64_t position = (int64_t)nodes[i] * NS_LEAF + lane;
            ns_floats squares;
            ns_squares_of_points(tree, query.row, position, &squares);
            ns_add_candidates(with_avx2, found, &squares, position, within >> lane);
        }
        if (found->count > found->capacity) return false;
    }
    return true;
}

__attribute__((noinline)) static int64_t search_plainly(const nearest_job *job, ns_query query,
                                                        ns_match *matches) {
    ns_heap heap = ns_empty_heap(matches, job->wanted, job->rows.limit);
    NS_WITH_SHAPE(tree, &job->index->tree, ns_search_nearest(&tree, query, -1, &heap));
    ns_sort_heap(&heap);
    return heap.size;
}

/* `guess` is the squared distance to try. It is corrected for the next query. */
NS_INLINE int64_t search_by_guess(bool with_avx2, const ns_tree *tree, const nearest_job *job,
                                  int part, ns_query query, float *guess, ns_match *matches) {
    int64_t k = job->wanted, size = query.item.end - query.item.begin;
    float aim = (float)k + 1.5F * sqrtf((float)k) + 3,
          most = ns_square_of_key(tree, job->rows.limit);
    /* The count grows faster with the reach in more dimensions, so it moves the guess less. */
    float damping = aim * (tree->axes > 3 ? (float)tree->axes / 2 : 0.5F);
    float too_near = 0, too_far = INFINITY, reach = (float)size <= aim ? most : *guess;
    int32_t *nodes = candidates_at(job, part, 1, 0).positions;
    for (int try = 0; try < MOST_GUESSES; try++) {
        ns_candidates found = candidates_at(job, part, 0, reach < most ? reach : most);
        if (!collect(with_avx2, tree, query, &found, nodes, nodes + job->room)) {
            too_far = found.reach;
            reach = too_far / 8;
        } else if (found.count < k && found.reach < most) {
            too_near = found.reach;
            reach = too_near * (aim + 3) / ((float)found.count + 2);
        } else {
            reach = found.reach * (aim + damping) / ((float)found.count + damping);
            if ((float)size > aim && reach >= FLT_MIN && reach <= FLT_MAX) *guess = reach;
            ns_trim_candidates(with_avx2, &found, k);
            return ns_take_nearest(tree, query.row, found, k, job->rows.limit, matches);
        }
        if (reach <= too_near || reach >= too_far) reach = sqrtf(too_near) * sqrtf(too_far);
    }
    int64_t count = search_plainly(job, query, matches);
    reach = count ? ns_square_of_key(tree, matches[count - 1].key) * aim / (float)k : 0;
    if (reach >= FLT_MIN && reach <= FLT_MAX) *guess = reach;
    return count;
}

NS_INLINE bool is_wanted(const nearest_job *job, int64_t id) {
    const ns_rows *rows = &job->rows;
    return !rows->only_of_size_k ||
           rows->pointers[id + 1] - rows->pointers[id] == rows->k + rows->skipped;
}

NS_INLINE void write_row(const ns_tree *tree, const nearest_job *job, int64_t id,
                         const ns_match *matches, int64_t count) {
    ns_rows rows = job->rows;
    int64_t first = rows.pointers ? rows.pointers[id] + rows.skipped : id * rows.k;
    int64_t at = first, end = rows.pointers ? rows.pointers[id + 1] : first + rows.k;
    int64_t self = job->index->order ? -1 : id;
    for (int64_t i = 0; i < count && at < end; i++) {
        rows.ids[at] = matches[i].id;
        if (rows.squares && tree->is_double) ((int64_t *)rows.squares)[at] = matches[i].key;
        if (rows.squares && !tree->is_double) {
            ((int32_t *)rows.squares)[at] = (int32_t)matches[i].key;
        }
        at += matches[i].id != self;
    }
    for (; rows.squares && at < end; at++) {
        rows.ids[at] = -1;
        ns_store_float(rows.squares, tree->is_double ? NS_F64 : NS_F32, at, -1);
    }
}

/* Queries are answered in spatial order, so their result rows are scattered and worth a
 * prefetch. */
NS_INLINE void prefetch_row(const ns_tree *tree, ns_rows rows, int64_t id) {
    int64_t first = rows.pointers ? rows.pointers[id] : id * rows.k,
            bytes = ns_coordinate_bytes(tree);
    for (int64_t i = 0; i < ns_min(rows.k, 64) + 7; i += 8) {
        __builtin_prefetch(rows.ids + first + i, 1);
        if (rows.squares) __builtin_prefetch((char *)rows.squares + (first + i) * bytes, 1);
    }
}

NS_INLINE bool is_same_query(const ns_tree *tree, ns_query a, ns_query b) {
    return a.item.begin == b.item.begin && a.item.end == b.item.end &&
           memcmp(a.row, b.row, (size_t)(tree->axes * ns_coordinate_bytes(tree))) == 0;
}

NS_INLINE void answer_by_index(bool with_avx2, const ns_tree *tree, nearest_job *job, int64_t begin,
                               int64_t end, int part) {
    ns_match *matches = job->matches + part * job->room;
    ns_asker asker = {0};
    ns_query answered = {ns_query_row(job->index, 0), {0, 0}};
    int64_t count = 0;
    float guess = job->guesses[part] > 0 ? job->guesses[part] : 1;
    for (int64_t turn = begin; turn < end; turn++) {
        ns_take_turn(job->index, turn, &asker);
        if (!is_wanted(job, asker.id)) continue;
        prefetch_row(tree, job->rows, asker.id);
        if (asker.query.item.begin == asker.query.item.end) {
            count = 0;
        } else if (!is_same_query(tree, asker.query, answered)) {
            count = search_by_guess(with_avx2, tree, job, part, asker.query, &guess, matches);
        }
        answered = asker.query;
        write_row(tree, job, asker.id, matches, count);
    }
    job->guesses[part] = guess;
}

NS_TASK(answer_near, nearest_job) {
    NS_WITH_SHAPE(tree, &job->index->tree,
                  answer_by_index(with_avx2, &tree, job, begin, end, part));
}

/* ---- A few neighbours ---- */

/* Where queries are much sparser than points, those of a packet share too few leaves. */
static bool suits_packets(const nearest_job *job) {
    const ns_tree *tree = &job->index->tree;
    int64_t queries = job->index->queries.pos.rows;
    return job->wanted <= NS_PACKET_MATCHES && tree->axes == NS_PACKET_AXES && !tree->is_double &&
           job->index->is_spatial && queries >= tree->count / 2;
}

/* Takes the queries of one batch item from `turn`, up to the next multiple of NS_PACKET, as such a
 * run lies together. Stores their ids and returns their count. Spare lanes repeat the first. */
NS_INLINE int fill_packet(const nearest_job *job, int64_t turn, int64_t end, ns_asker *asker,
                          ns_packet *packet, int64_t *ids) {
    ns_take_turn(job->index, turn, asker);
    packet->item = asker->query.item;
    ids[0] = asker->id;
    int count = 1;
    for (int64_t item = asker->item; turn + count < end && (turn + count) % NS_PACKET; count++) {
        ns_take_turn(job->index, turn + count, asker);
        if (asker->item != item) break;
        ids[count] = asker->id;
    }
    for (int lane = 0; lane < count; lane++) prefetch_row(packet->tree, job->rows, ids[lane]);
    for (int lane = 0; lane < NS_PACKET; lane++) {
        const float *row = (const float *)ns_query_row(job->index, ids[lane < count ? lane : 0]);
        for (int axis = 0; axis < NS_PACKET_AXES; axis++) packet->queries[axis][lane] = row[axis];
    }
    return count;
}

NS_TASK(answer_in_packets, nearest_job) {
    ns_tree tree = job->index->tree;
    tree.is_double = false; /* As a constant, it simplifies write_row. */
    ns_packet packet = {
        .tree = &job->index->tree, .k = (int)job->wanted, .limit = (int32_t)job->rows.limit};
    ns_asker asker = {0};
    for (int64_t turn = begin, count; turn < end; turn += count) {
        int64_t ids[NS_PACKET];
        count = fill_packet(job, turn, end, &asker, &packet, ids);
        ns_search_packet(with_avx2, &packet);
        if (!packet.is_answered) {
            (with_avx2 ? answer_near.avx2 : answer_near.portable)(job, turn, turn + count, part);
            continue;
        }
        for (int lane = 0; lane < count; lane++) {
            ns_match matches[NS_PACKET_MATCHES];
            int found = 0;
            for (; found < packet.k && packet.ids[found][lane] != NS_NO_MATCH; found++) {
                matches[found] = (ns_match){packet.keys[found][lane], packet.ids[found][lane]};
            }
            if (is_wanted(job, ids[lane])) write_row(&tree, job, ids[lane], matches, found);
        }
    }
}

/* ---- Many axes ---- */

#ifdef __x86_64__
/* The last loop of measure_tile, which has twice as many additions as multiplications. AMD's cores
 * have as many units for each, so half of the differences are fused multiply-adds here. Multiplying
 * by 1 is exact, so the bits are the same. */
__attribute__((target("avx2,fma"))) static void measure_tile_with_fma(const ns_floats *values,
                                                                      int64_t axes,
                                                                      const ns_asker *askers,
                                                                      ns_floats squares[TILE][2]) {
    ns_floats sums[TILE][2] = {{{0}}};
    for (int64_t axis = 0; axis < axes; axis++) {
        for (int q = 0; q < TILE; q++) {
            __m256 x = _mm256_set1_ps(((const float *)askers[q].query.row)[axis]);
            ns_floats front = values[2 * axis] - x;
            ns_floats back = _mm256_fmsub_ps(values[2 * axis + 1], _mm256_set1_ps(1), x);
            sums[q][0] += front * front;
            sums[q][1] += back * back;
        }
    }
    memcpy(squares, sums, sizeof sums);
}
#endif

NS_INLINE void measure_tile(__attribute__((unused)) bool with_avx2, const ns_tree *tree,
                            const ns_asker *askers, int64_t leaf, ns_floats squares[TILE][2]) {
    if (tree->is_double) {
        for (int q = 0; q < TILE; q++) {
            ns_squares_of_points(tree, askers[q].query.row, leaf * NS_LEAF, &squares[q][0]);
            ns_squares_of_points(tree, askers[q].query.row, leaf * NS_LEAF + NS_LANES,
                                 &squares[q][1]);
        }
        return;
    }
    const ns_floats *values = (const ns_floats *)tree->coordinates + leaf * tree->axes * 2;
#ifdef __x86_64__
    if (with_avx2 && __builtin_cpu_supports("fma")) {
        measure_tile_with_fma(values, tree->axes, askers, squares);
        return;
    }
#endif
    ns_floats sums[TILE][2] = {{{0}}};
    for (int64_t axis = 0; axis < tree->axes; axis++) {
        for (int q = 0; q < TILE; q++) {
            float x = ((const float *)askers[q].query.row)[axis];
            ns_floats front = values[2 * axis] - x, back = values[2 * axis + 1] - x;
            sums[q][0] += front * front;
            sums[q][1] += back * back;
        }
    }
    memcpy(squares, sums, sizeof sums);
}

/* Shrinks `reach` until little more than k candidates are left, or ties prevent that. In many
 * dimensions all distances are alike, and one near point, such as the query itself, would stall
 * the interpolation of ns_trim_candidates. So this halves the range of their bits. */
NS_INLINE void trim_by_halving(bool with_avx2, ns_candidates *found, int64_t k) {
    if (found->count <= k) return;
    uint32_t low = UINT32_MAX, high = 0;
    for (int64_t i = 0; i < found->count; i++) {
        uint32_t bits = ns_bits_of_float(found->squares[i]);
        low = bits < low ? bits : low;
        high = bits > high ? bits : high;
    }
    ns_pad_candidates(found);
    for (int64_t kept = found->count; low < high && kept > k + ns_spare_candidates(k);) {
        uint32_t middle = low + (high - low) / 2;
        int64_t count = ns_count_within(found, ns_float_of(middle));
        if (count >= k) {
            high = middle;
            kept = count;
        } else {
            low = middle + 1;
        }
    }
    ns_narrow_reach(with_avx2, found, ns_float_of(high));
}

/* Answers `count` queries of one batch item. A reach of -1 marks a query with too many tied
 * candidates. */
NS_INLINE void answer_tile(bool with_avx2, const nearest_job *job, ns_asker *askers, int count,
                           int part) {
    const ns_tree *tree = &job->index->tree;
    ns_range item = askers[0].query.item;
    ns_candidates found[TILE];
    for (int q = 0; q < TILE; q++) {
        askers[q] = askers[q < count ? q : 0];
        found[q] = candidates_at(job, part, q, ns_square_of_key(tree, job->rows.limit));
    }
    for (int64_t at = item.begin; at < item.end; at = (at | (NS_LEAF - 1)) + 1) {
        int64_t leaf = at >> NS_LEAF_BITS;
        uint32_t within = ns_points_within(item, leaf);
        ns_floats squares[TILE][2];
        measure_tile(with_avx2, tree, askers, leaf, squares);
        for (int q = 0; q < count; q++) {
            ns_add_candidates(with_avx2, &found[q], &squares[q][0], leaf * NS_LEAF, within);
            ns_add_candidates(with_avx2, &found[q], &squares[q][1], leaf * NS_LEAF + NS_LANES,
                              within >> NS_LANES);
            if (found[q].count <= job->capacity) continue;
            trim_by_halving(with_avx2, &found[q], job->wanted);
            if (found[q].count > job->capacity * 3 / 4) found[q] = candidates_at(job, part, q, -1);
        }
    }
    ns_match *matches = job->matches + part * job->room;
    for (int q = 0; q < count; q++) {
        ns_query query = askers[q].query;
        trim_by_halving(with_avx2, &found[q], job->wanted);
        int64_t size = found[q].reach < 0 ? search_plainly(job, query, matches)
                                          : ns_take_nearest(tree, query.row, found[q], job->wanted,
                                                            job->rows.limit, matches);
        write_row(tree, job, askers[q].id, matches, size);
    }
}

NS_TASK(answer_by_force, nearest_job) {
    ns_asker asker = {0}, tile[TILE];
    for (int64_t turn = begin; turn < end;) {
        int count = 0;
        for (; turn < end && count < TILE; turn++) {
            ns_take_turn(job->index, turn, &asker);
            if (count > 0 && asker.item != tile[0].item) break;
            if (is_wanted(job, asker.id)) tile[count++] = asker;
        }
        if (count > 0) answer_tile(with_avx2, job, tile, count, part);
    }
}

ns_status ns_fill_nearest(ns_context *context, const ns_index *index, ns_rows rows) {
    int64_t queries = index->queries.pos.rows, points = index->tree.count;
    if (queries == 0 || rows.k == 0) return NS_OK;
    nearest_job job = {.index = index, .rows = rows};
    job.wanted = ns_max(ns_min(rows.k + !index->order, points), 1);
    job.capacity = 2 * job.wanted + NS_MOST_RANKED;
    job.room = ns_ceil_div(job.capacity + NS_CANDIDATE_SLACK, NS_LEAF) * NS_LEAF;
    bool has_index = index->tree.axes <= NS_MOST_INDEXED_AXES;
    int64_t each = index->is_spatial ? job.wanted + 32 : points / NS_LANES + 1;
    int threads = (int)ns_min(ns_threads(context, queries * each), queries);
    NS_SCRATCH(context, job.words, job.room * 2 * TILE * threads);
    NS_SCRATCH(context, job.matches, job.room * threads);
    int64_t step = ns_min(ns_ceil_div(queries, (int64_t)threads * 4), QUERIES_PER_TURN);
    ns_task answer = has_index ? answer_near : answer_by_force;
    ns_share(context, threads, queries, step, suits_packets(&job) ? answer_in_packets : answer,
             &job);
    context->release(context, job.matches);
    context->release(context, job.words);
    return NS_OK;
}
