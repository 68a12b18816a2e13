#include "cpu/pick.h"

#include "cpu/sort.h"
#include "cpu/subset.h"

enum { SHORTLIST = 64 };

typedef struct {
    int64_t node, first, degree;
} column;

/* 0 for an edge with a bad value, once that is noted. */
NS_INLINE double weight_at(ns_picker *picker, const ns_graph *graph, int64_t edge) {
    double weight = ns_weight_of_edge(graph, edge);
    if (weight >= 0) return weight;
    picker->bad_edge = ns_min(picker->bad_edge, edge);
    return 0;
}

/* Writes ascending ranks below `range`. */
static void draw_with_replacement(const ns_picker *picker, int64_t node, int64_t range,
                                  int64_t *ranks) {
    uint64_t stream = ns_stream(picker->seed, node);
    for (int64_t i = 0; i < picker->fanout; i++) ranks[i] = ns_draw_below(stream, i, range);
    ns_sort_ranks(ranks, picker->fanout, picker->room);
}

static int64_t draw_ranks(const ns_picker *picker, int64_t node, int64_t eligible, int64_t *ranks) {
    int64_t count = ns_fanout_count(picker->fanout, picker->replace, eligible);
    if (picker->replace && picker->fanout != NS_ALL_EDGES && count > 0) {
        draw_with_replacement(picker, node, eligible, ranks);
    } else if (count == eligible) {
        for (int64_t i = 0; i < count; i++) ranks[i] = i;
    } else {
        ns_list_subset(ns_plan_subset(picker->seed, node, eligible, count), ranks, picker->room);
    }
    return count;
}

/* Draws ranks among the eligible edges, or among their shares, then finds the edges again. */
static int64_t pick_by_rank(ns_picker *picker, column in, bool by_shares, int64_t *edges) {
    const ns_graph *graph = picker->graph;
    int64_t eligible = 0, stop = in.first + in.degree;
    double heaviest = 0;
    for (int64_t edge = in.first; edge < stop; edge++) {
        double weight = weight_at(picker, graph, edge);
        eligible += weight > 0;
        heaviest = weight > heaviest ? weight : heaviest;
    }
    int64_t range = by_shares ? 0 : eligible;
    for (int64_t edge = in.first; by_shares && edge < stop; edge++) {
        double weight = weight_at(picker, graph, edge);
        if (weight > 0) range += ns_shares(weight, heaviest, eligible);
    }
    int64_t count = draw_ranks(picker, in.node, range, edges);
    for (int64_t edge = in.first, passed = 0, found = 0; found < count; edge++) {
        double weight = weight_at(picker, graph, edge);
        if (weight > 0) passed += by_shares ? ns_shares(weight, heaviest, eligible) : 1;
        while (found < count && edges[found] < passed) edges[found++] = edge;
    }
    return count;
}

NS_INLINE bool is_later(ns_pair a, ns_pair b) {
    return a.key != b.key ? a.key > b.key : a.value > b.value;
}

/* Puts `moving` at `at` in a heap with the latest on top, or as far below as it belongs. */
static void sift_down(ns_pair *heap, int64_t size, int64_t at, ns_pair moving) {
    for (int64_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && is_later(heap[child + 1], heap[child]);
        if (!is_later(heap[child], moving)) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* A little over the time that an arrival's key stands for. */
NS_INLINE double time_beyond(uint64_t key) {
    uint64_t field = key >> 52;
    if (field <= 1024 + 1 || field >= 1024 + 2046) return INFINITY;
    return ns_double_of(key - ((uint64_t)1024 << 52)) * (1 + 0x1p-30);
}

/* Keeps the first arrivals in a heap. As -log(u) >= 1 - u, most edges lose without a logarithm. */
NS_INLINE int64_t long_race(ns_picker *picker, const ns_graph *graph, column in, int64_t *edges) {
    uint64_t stream = ns_stream(picker->seed, in.node);
    ns_pair *heap = (ns_pair *)picker->room;
    int64_t wanted = picker->fanout, count = 0, i = 0;
    for (; i < in.degree && count < wanted; i++) {
        double weight = weight_at(picker, graph, in.first + i);
        if (weight > 0) heap[count++] = (ns_pair){ns_arrival(stream, i, weight), i};
    }
    for (int64_t at = count / 2 - 1; at >= 0; at--) sift_down(heap, count, at, heap[at]);
    for (double latest = count ? time_beyond(heap[0].key) : 0; i < in.degree; i++) {
        double weight = weight_at(picker, graph, in.first + i);
        if (1 - ns_draw_unit(stream, i) > latest * weight) continue;
        uint64_t key = ns_arrival(stream, i, weight);
        if (key >= heap[0].key) continue;
        sift_down(heap, count, 0, (ns_pair){key, i});
        latest = time_beyond(heap[0].key);
    }
    for (i = 0; i < count; i++) edges[i] = in.first + heap[i].value;
    ns_sort_ranks(edges, count, picker->room);
    return count;
}

/* The same result for a small fan-out, with no branch on a random value. The total weight tells
 * about when enough edges will have arrived, and only those that may be that early are timed. Gives
 * -1 where that guess proves too early or too late. */
NS_INLINE int64_t short_race(ns_picker *picker, const ns_graph *graph, column in, int64_t *edges) {
    int64_t wanted = picker->fanout, eligible = 0, count = 0, offsets[SHORTLIST];
    double total = 0;
    for (int64_t i = 0; i < in.degree; i++) {
        double weight = weight_at(picker, graph, in.first + i);
        total += weight;
        eligible += weight > 0;
    }
    double deadline = ((double)wanted + 2 * sqrt((double)wanted) + 2) / total;
    uint64_t stream = ns_stream(picker->seed, in.node), keys[SHORTLIST];
    for (int64_t first = 0; first < in.degree; first += 64) {
        uint64_t early = 0;
        for (int64_t i = first; i < ns_min(first + 64, in.degree); i++) {
            double weight = weight_at(picker, graph, in.first + i);
            early |= (uint64_t)(1 - ns_draw_unit(stream, i) <= deadline * weight) << (i - first);
        }
        for (; early; early &= early - 1) {
            if (count == SHORTLIST) return -1;
            offsets[count++] = first + __builtin_ctzll(early);
        }
    }
    for (int64_t i = 0; i < count; i++) {
        keys[i] = ns_arrival(stream, offsets[i], weight_at(picker, graph, in.first + offsets[i]));
    }
    uint64_t winners = 0, last = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t place = 0;
        for (int64_t j = 0; j < count; j++) place += keys[j] < keys[i] + (j < i);
        winners |= (uint64_t)(place < wanted) << i;
        last = place == wanted - 1 ? keys[i] : last;
    }
    if (count < eligible && (count < wanted || !(time_beyond(last) < deadline))) return -1;
    for (count = 0; winners; winners &= winners - 1) {
        edges[count++] = in.first + offsets[__builtin_ctzll(winners)];
    }
    return count;
}

NS_INLINE int64_t race(ns_picker *picker, const ns_graph *graph, column in, int64_t *edges) {
    int64_t count = picker->fanout <= SHORTLIST / 2 ? short_race(picker, graph, in, edges) : -1;
    return count < 0 ? long_race(picker, graph, in, edges) : count;
}

static int64_t pick_by_race(ns_picker *picker, column in, int64_t *edges) {
    const ns_graph *graph = picker->graph;
    if (graph->edge_weight.type == NS_F32 && !graph->node_weight.data && !graph->edge_mask) {
        /* The usual case, with constants that take the choices out of the loop. */
        ns_graph plain = {.edge_weight = {.data = graph->edge_weight.data, .type = NS_F32}};
        return race(picker, &plain, in, edges);
    }
    return race(picker, graph, in, edges);
}

static int64_t pick_all(ns_picker *picker, column in, int64_t *edges) {
    int64_t count = 0;
    for (int64_t edge = in.first; edge < in.first + in.degree; edge++) {
        edges[count] = edge;
        count += weight_at(picker, picker->graph, edge) > 0;
    }
    return count;
}

void ns_pick_edges(ns_picker *picker, int64_t node, int64_t *edges, int64_t slots) {
    if (slots == 0) return;
    const ns_graph *graph = picker->graph;
    column in = {node, ns_entry(graph->colptr, node), ns_degree(graph, node)};
    bool weighted = ns_is_weighted(graph);
    int64_t count;
    if (!weighted && !graph->edge_mask) {
        count = draw_ranks(picker, node, in.degree, edges);
        for (int64_t i = 0; i < count; i++) edges[i] += in.first;
    } else if (picker->fanout == NS_ALL_EDGES || (!picker->replace && slots == in.degree)) {
        count = pick_all(picker, in, edges);
    } else if (weighted && !picker->replace) {
        count = pick_by_race(picker, in, edges);
    } else {
        count = pick_by_rank(picker, in, weighted, edges);
    }
    while (count < slots) edges[count++] = NS_NO_EDGE;
}
