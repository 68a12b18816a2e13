#include "cpu/graph/weighted_reservoir.h"

#include "cpu/primitives/sort.h"
#include "cpu/primitives/uniform_subset.h"

enum { SHORTLIST = 64, CHUNK = 64, LANES = 8 };

NS_INLINE bool is_later(ns_pair a, ns_pair b) {
    return a.key != b.key ? a.key > b.key : a.value > b.value;
}

/* Sifts `moving` down from `at`, in a heap that has the latest arrival on top. */
static void sift_down(ns_pair *heap, int64_t size, int64_t at, ns_pair moving) {
    for (int64_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && is_later(heap[child + 1], heap[child]);
        if (!is_later(heap[child], moving)) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* Returns an upper bound on the arrival time that `key` encodes. */
NS_INLINE double time_beyond(uint64_t key) {
    uint64_t field = key >> 52;
    if (field <= 1024 + 1 || field >= 1024 + 2046) return INFINITY;
    return ns_double_of(key - ((uint64_t)1024 << 52)) * (1 + 0x1p-30);
}

/* Keeps the first arrivals in a heap. As -log(u) >= 1 - u, most edges lose without a logarithm. */
NS_INLINE int64_t long_race(ns_picker *picker, const ns_graph *graph, ns_column in,
                            int64_t *edges) {
    uint64_t stream = ns_stream(picker->rule.seed, in.key);
    ns_pair *heap = (ns_pair *)picker->room;
    int64_t wanted = picker->rule.fanout, count = 0, i = 0;
    for (; i < in.degree && count < wanted; i++) {
        double weight = ns_weight_at(picker, graph, in.first + i);
        if (weight > 0) heap[count++] = (ns_pair){ns_arrival(stream, i, weight), i};
    }
    for (int64_t at = count / 2 - 1; at >= 0; at--) sift_down(heap, count, at, heap[at]);
    for (double latest = count ? time_beyond(heap[0].key) : 0; i < in.degree; i++) {
        double weight = ns_weight_at(picker, graph, in.first + i);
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

/* Rounds up to full vectors, so that loops have no remainder to mispredict. */
NS_INLINE int64_t round_up_to_lanes(int64_t count) { return (count + LANES - 1) & -LANES; }

/* Loads a chunk of weights from edge `first` on, padded with zeros, and returns the padded count.
 * It does not check the values. */
NS_INLINE int64_t load_chunk(ns_picker *picker, const ns_graph *graph, bool is_plain, ns_column in,
                             int64_t first, double *weights) {
    int64_t count = ns_min(CHUNK, in.degree - first), padded = round_up_to_lanes(count);
    if (is_plain) {
        const float *given = (const float *)graph->edge_weight.data + in.first + first;
        for (int32_t i = 0; i < (int32_t)padded; i++) {
            float weight = given[i];
            weights[i] = i < (int32_t)count ? weight : 0;
        }
    } else {
        for (int64_t i = 0; i < padded; i++) {
            weights[i] = i < count ? ns_weight_at(picker, graph, in.first + first + i) : 0;
        }
    }
    return padded;
}

/* Picks what long_race would for a small fan-out, with no branch on a random value. The total
 * weight predicts when enough edges will have arrived, and only edges that may be that early get an
 * exact time. Returns -1 if the prediction was too early or too late, or a weight is bad. */
NS_INLINE int64_t short_race(ns_picker *picker, const ns_graph *graph, bool is_plain, ns_column in,
                             int64_t *edges) {
    typedef double quad __attribute__((vector_size(32)));
    typedef int64_t flags __attribute__((vector_size(32)));
    int64_t wanted = picker->rule.fanout, count = 0, offsets[SHORTLIST];
    double weights[CHUNK] = {0}, listed[SHORTLIST];
    quad totals = {0};
    flags positive = {0}, negative = {0};
    for (int64_t first = 0; first < in.degree; first += CHUNK) {
        int64_t padded = load_chunk(picker, graph, is_plain, in, first, weights);
        for (int64_t i = 0; i < padded; i += 4) {
            quad four;
            memcpy(&four, weights + i, sizeof four);
            totals += four;
            positive -= four > 0;
            negative |= four < 0;
        }
    }
    double total = (totals[0] + totals[1]) + (totals[2] + totals[3]);
    int64_t eligible = positive[0] + positive[1] + positive[2] + positive[3];
    if (!ns_is_finite(total) || (negative[0] | negative[1] | negative[2] | negative[3])) return -1;

    double deadline = ((double)wanted + 2 * sqrt((double)wanted) + 2) / total;
    uint64_t stream = ns_stream(picker->rule.seed, in.key), keys[SHORTLIST];
    for (int64_t first = 0; first < in.degree; first += CHUNK) {
        int64_t padded = in.degree > CHUNK ? load_chunk(picker, graph, is_plain, in, first, weights)
                                           : round_up_to_lanes(in.degree);
        uint64_t early = 0;
        for (int64_t i = 0; i < padded; i++) {
            early |= (uint64_t)(1 - ns_draw_unit(stream, first + i) <= deadline * weights[i]) << i;
        }
        if (count + ns_popcount(early) > SHORTLIST) return -1;
        for (; early; early &= early - 1, count++) {
            offsets[count] = first + __builtin_ctzll(early);
            listed[count] = weights[__builtin_ctzll(early)];
        }
    }
    for (int64_t i = count; i < round_up_to_lanes(count); i++) listed[i] = (double)(offsets[i] = 0);
    int64_t padded = round_up_to_lanes(count), places[SHORTLIST];
    for (int64_t i = 0; i < padded; i++) keys[i] = ns_arrival(stream, offsets[i], listed[i]);
    for (int64_t first = 0; first < padded; first += LANES) {
        flags front, back, front_places = {0}, back_places = {0};
        memcpy(&front, keys + first, sizeof front);
        memcpy(&back, keys + first + 4, sizeof back);
        for (int64_t j = 0; j < padded; j++) {
            front_places -= (front ^ INT64_MIN) > ns_integer_of_key(keys[j]);
            back_places -= (back ^ INT64_MIN) > ns_integer_of_key(keys[j]);
        }
        memcpy(places + first, &front_places, sizeof front);
        memcpy(places + first + 4, &back_places, sizeof back);
    }
    uint64_t winners = 0, last = 0;
    for (int64_t i = 0; i < padded; i++) {
        uint64_t wins = (places[i] < wanted) & (keys[i] != NS_NEVER);
        winners |= wins << i;
        last |= keys[i] & -(uint64_t)(places[i] == wanted - 1);
    }
    /* Ties are left to long_race. If there is no last winner, time_beyond returns infinity. */
    if (ns_popcount(winners) != ns_min(wanted, eligible)) return -1;
    if (count < eligible && !(time_beyond(last) < deadline)) return -1;
    for (count = 0; winners; winners &= winners - 1) {
        edges[count++] = in.first + offsets[__builtin_ctzll(winners)];
    }
    return count;
}

typedef struct {
    ns_picker *picker;
    ns_column in;
    int64_t *edges, count;
} race_job;

NS_INLINE void race(race_job *job, const ns_graph *graph, bool is_plain) {
    bool is_short = job->picker->rule.fanout <= SHORTLIST / 2;
    job->count = is_short ? short_race(job->picker, graph, is_plain, job->in, job->edges) : -1;
    if (job->count < 0) job->count = long_race(job->picker, graph, job->in, job->edges);
}

NS_STEP(run_race, race_job) {
    const ns_graph *graph = job->picker->graph;
    if (graph->edge_weight.type == NS_F32 && !graph->node_weight.data && !graph->edge_mask &&
        job->in.first + round_up_to_lanes(job->in.degree) <= graph->edge_weight.rows) {
        /* The usual case, with constants that take the choices out of the loop. */
        ns_graph plain = {.edge_weight = {.data = graph->edge_weight.data, .type = NS_F32}};
        race(job, &plain, true);
    } else {
        race(job, graph, false);
    }
}

int64_t ns_pick_by_race(ns_picker *picker, ns_column in, int64_t *edges) {
    race_job job = {.picker = picker, .in = in, .edges = edges};
    run_race(picker->avx2, &job);
    return job.count;
}
