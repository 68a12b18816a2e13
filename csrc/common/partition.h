/* The rules of the partition. Segments merge in rounds, border nodes then move to the segment that
 * suits them, and the connected parts merge again. Every sum is in fixed point and every choice is
 * the least of distinct keys, so no order of the work can change the result. */
#ifndef NS_COMMON_PARTITION_H
#define NS_COMMON_PARTITION_H

#include "common/elementary.h"
#include "common/errors.h"
#include "common/number.h"
#include "common/sample.h"

enum {
    NS_REFINEMENTS = 2,
    NS_SWEEPS = 3,
    /* After this many rounds of mutual picks, what is left are chains and stars. */
    NS_CAREFUL_ROUNDS = 12,
    /* After this many, only segments under the least size go on. */
    NS_MOST_ROUNDS = 80,
};

/* Features and node weights are scaled by powers of two to under 1. Probabilities stay as they
 * are. */
typedef struct {
    int64_t columns;
    int64_t features, classes; /* The columns under the squared loss, and then the probabilities. */
    double kl_cost, smoothing;
    double feature_scale, weight_scale, edge_scale;
    double fixed;    /* What a scaled 1 is in fixed point. */
    double least;    /* The least size, in fixed point. */
    double cut_cost; /* Of one unit of edge weight, where a node's weight is in fixed point. */
} ns_energy;

/* On the host. */
static inline double ns_scale_under_one(double largest) {
    int exponent;
    (void)frexp(largest, &exponent);
    return ldexp(1, exponent < -900 ? 900 : -exponent);
}

/* The least weight that is not 0, and the largest. */
typedef struct {
    double least, largest;
} ns_weight_range;

/* On the host. One huge value coarsens the fixed point for all, so it refuses an input whose
 * rounding would come near the costs that decide the result. */
static inline ns_status ns_make_energy(ns_context *context, ns_partition_inputs in,
                                       double largest_feature, ns_weight_range nodes,
                                       ns_weight_range edges, ns_energy *energy) {
    energy->columns = in.x.columns;
    energy->feature_scale = ns_scale_under_one(largest_feature);
    energy->features = in.x.columns - in.kl.classes;
    energy->classes = in.kl.classes;
    energy->kl_cost = fmin(ldexp(in.kl.weight, 2 * ilogb(energy->feature_scale)), 1e250);
    /* Some smoothing keeps every logarithm finite. Cut-pursuit takes this much in float32. */
    energy->smoothing = fmax(in.kl.smoothing, 0x1p-23);
    energy->weight_scale = ns_scale_under_one(nodes.largest);
    int edge_bits = 61 - ns_bit_width((uint64_t)in.edges.source.count);
    energy->edge_scale = ldexp(ns_scale_under_one(edges.largest), edge_bits);
    energy->fixed = ldexp(1, 61 - ns_bit_width((uint64_t)in.x.rows));
    energy->least = in.min_size * energy->weight_scale * energy->fixed;
    int exponent = 2 * ilogb(energy->feature_scale) + ilogb(energy->weight_scale) +
                   ilogb(energy->fixed) - ilogb(energy->edge_scale);
    energy->cut_cost = fmin(ldexp(in.regularization, exponent), 1e280);

    if (!in.edges.source.count || in.regularization == 0) return NS_OK;
    if (largest_feature == 0 || nodes.largest == 0 || edges.largest == 0) return NS_OK;
    /* A node of weight w has its mean rounded by 1 / w, which costs up to w / w^2. */
    double rounding = 1 / fmax(nodes.least * energy->weight_scale * energy->fixed, 1);
    if (256 * rounding > energy->cut_cost * edges.largest * energy->edge_scale) {
        return NS_FAIL(context, NS_BAD_VALUE,
                       "x reaches %g and the node weights %g, which is too wide a range for a "
                       "regularization of %g; replace no-data values, or centre the features",
                       largest_feature, nodes.largest, in.regularization);
    }
    if (edges.least * energy->edge_scale < 1 && energy->cut_cost > energy->fixed * 0x1p-24) {
        return NS_FAIL(context, NS_BAD_VALUE,
                       "edge_weight goes from %g to %g, which is too wide a range to add up; "
                       "replace no-data values, or clamp the weights",
                       edges.least, edges.largest);
    }
    return NS_OK;
}

/* Rounding may have left a probability a little above 1. */
NS_INLINE bool ns_is_probability(double value) { return value >= 0 && value <= 1.01; }

/* On the host. `cell` is a flat position in x. */
static inline ns_status ns_fail_probability(ns_context *context, int64_t cell, int64_t columns,
                                            double value) {
    return NS_FAIL(context, NS_BAD_VALUE,
                   "x[%" PRId64 "][%" PRId64
                   "] is %g, but the columns from kl_start on must be probabilities",
                   cell / columns, cell % columns, value);
}

NS_INLINE double ns_weight_at(ns_matrix weights, int64_t i) {
    return weights.data ? ns_load_float(weights.data, weights.type, i) : 1;
}

NS_INLINE int64_t ns_fixed_edge(const ns_energy *energy, ns_matrix weights, int64_t edge) {
    return (int64_t)(ns_weight_at(weights, edge) * energy->edge_scale + 0.5);
}

/* What a column is measured from. Means are kept in float32, so float64 features are taken from a
 * typical value: the median of a few nodes, which a wild one cannot move. */
NS_INLINE double ns_origin_of(ns_matrix x, int64_t column) {
    enum { SAMPLES = 9 };
    if (x.type != NS_F64) return 0;
    double sorted[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        double value = ns_load_float(x.data, NS_F64, x.rows * i / SAMPLES * x.columns + column);
        int at = i;
        for (; at > 0 && sorted[at - 1] > value; at--) sorted[at] = sorted[at - 1];
        sorted[at] = value;
    }
    return sorted[SAMPLES / 2];
}

/* A segment's sums are its weight and then its weighted features. */
NS_INLINE void ns_sums_of_node(const ns_energy *energy, ns_matrix x, const double *origin,
                               ns_matrix weights, int64_t node, int64_t *sums) {
    sums[0] = (int64_t)(ns_weight_at(weights, node) * energy->weight_scale * energy->fixed + 0.5);
    for (int64_t c = 0; c < energy->features; c++) {
        double value = ns_load_float(x.data, x.type, node * x.columns + c) * energy->feature_scale;
        sums[1 + c] = (int64_t)((value - origin[c] * energy->feature_scale) * (double)sums[0]);
    }
    for (int64_t c = energy->features; c < x.columns; c++) {
        double value = ns_load_float(x.data, x.type, node * x.columns + c);
        sums[1 + c] = (int64_t)(value * (double)sums[0]);
    }
}

/* A segment's summary has its weight and then its mean features, padded with zeros to whole groups
 * of four. Its smoothed mean probabilities follow, if there are any, and then their entropy. That
 * takes two floats, as the costs are small differences of entropies. */
NS_INLINE int64_t ns_first_class(const ns_energy *energy) { return (energy->features + 4) / 4 * 4; }

NS_INLINE int64_t ns_summary_width(const ns_energy *energy) {
    return ns_first_class(energy) + (energy->classes ? energy->classes + 2 : 0);
}

NS_INLINE double ns_entropy_of(const ns_energy *energy, const float *summary) {
    const float *parts = summary + ns_first_class(energy) + energy->classes;
    return (double)parts[0] + parts[1];
}

NS_INLINE void ns_summarise(const ns_energy *energy, const int64_t *sums, float *summary) {
    double share = sums[0] ? 1 / (double)sums[0] : 0;
    summary[0] = (float)sums[0];
    for (int64_t c = 1; c < ns_first_class(energy); c++) {
        summary[c] = c <= energy->features ? (float)((double)sums[c] * share) : 0;
    }
    if (!energy->classes) return;
    float *p = summary + ns_first_class(energy);
    double uniform = energy->smoothing / (double)energy->classes, entropy = 0;
    for (int64_t c = 0; c < energy->classes; c++) {
        double mean = (double)sums[1 + energy->features + c] * share;
        p[c] = (float)((1 - energy->smoothing) * mean + uniform);
        entropy -= p[c] * ns_log(p[c]);
    }
    p[energy->classes] = (float)entropy;
    p[energy->classes + 1] = (float)(entropy - (float)entropy);
}

/* In four partial sums, so that it vectorises. */
NS_INLINE float ns_squared_gap(int64_t columns, const float *a, const float *b) {
    float sums[4];
    for (int i = 0; i < 4; i++) sums[i] = (a[i] - b[i]) * (a[i] - b[i]);
    sums[0] = 0;
    for (int64_t c = 4; c <= columns; c += 4) {
        for (int i = 0; i < 4; i++) sums[i] += (a[c + i] - b[c + i]) * (a[c + i] - b[c + i]);
    }
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

/* What joining two segments adds to the Kullback-Leibler loss: the entropy of their mixture, less
 * their own, each by its weight. */
NS_INLINE double ns_kl_of_merge(const ns_energy *energy, const float *a, const float *b) {
    double both = (double)a[0] + b[0], entropy = 0;
    if (both == 0) return 0;
    double share_a = a[0] / both, share_b = b[0] / both;
    for (int64_t c = ns_first_class(energy), stop = c + energy->classes; c < stop; c++) {
        double mixed = share_a * a[c] + share_b * b[c];
        entropy -= mixed * ns_log(mixed);
    }
    double own = a[0] * ns_entropy_of(energy, a) + b[0] * ns_entropy_of(energy, b);
    double loss = both * entropy - own;
    return loss > 0 ? energy->kl_cost * loss : 0;
}

/* A node's Kullback-Leibler loss in a segment. The differences add up to 0 where both sum to 1, and
 * keep it right where rounding has left them a little off. */
NS_INLINE double ns_kl_of_node(const ns_energy *energy, const float *node, const float *segment) {
    double loss = -ns_entropy_of(energy, node);
    for (int64_t c = ns_first_class(energy), stop = c + energy->classes; c < stop; c++) {
        loss += ((double)segment[c] - node[c]) - node[c] * ns_log(segment[c]);
    }
    return loss > 0 ? energy->kl_cost * (node[0] * loss) : 0;
}

/* The leading half of a cost, above a number that settles ties. */
NS_INLINE uint64_t ns_choice_key(double cost, uint32_t tie) {
    return ns_key_of_float(cost + 0.0) >> 32 << 32 | tie;
}

/* One to one. On a lattice, ties by plain ids would line all picks up in one direction. */
NS_INLINE uint32_t ns_scramble(int64_t id) {
    uint32_t word = (uint32_t)id * 0x9e3779b1U;
    return (word ^ word >> 15) * 0x85ebca6bU;
}

NS_INLINE int64_t ns_unscramble(uint32_t word) {
    word *= 0xa5cb9243U;
    word = (word ^ word >> 15 ^ word >> 30) * 0x0e8b2f51U;
    return word;
}

/* What joining two segments adds to the energy. It is the same from both sides and differs among
 * one segment's neighbours, so the only cycles among the picks are mutual pairs. */
NS_INLINE uint64_t ns_merge_key(const ns_energy *energy, const float *summaries, int64_t a,
                                int64_t b, int64_t weight) {
    int64_t width = ns_summary_width(energy);
    const float *one = summaries + a * width, *other = summaries + b * width;
    double both = (double)one[0] + other[0], reduced = (double)one[0] * other[0] / (both + 1);
    double cost = reduced * ns_squared_gap(energy->features, one, other);
    if (energy->classes) cost += ns_kl_of_merge(energy, one, other);
    return ns_choice_key(cost - energy->cut_cost * (double)weight, ns_scramble(a) ^ ns_scramble(b));
}

/* What a node costs in a segment to which its edges weigh `weight`. On a tie it stays. */
NS_INLINE uint64_t ns_move_key(const ns_energy *energy, const float *node, const float *segment,
                               int64_t number, bool is_own, int64_t weight) {
    double cost = (double)node[0] * ns_squared_gap(energy->features, node, segment);
    if (energy->classes) cost += ns_kl_of_node(energy, node, segment);
    return ns_choice_key(cost - energy->cut_cost * (double)weight,
                         is_own ? 0 : (uint32_t)number + 1);
}

NS_INLINE int64_t ns_segment_of_move(uint64_t key, int64_t own) {
    return (uint32_t)key ? (int64_t)(uint32_t)key - 1 : own;
}

/* What a round knows of each segment. One without a neighbour picks itself. */
typedef struct {
    const int64_t *sums;
    const uint64_t *keys;
    const int32_t *picks; /* Or NULL, since a key also tells which neighbour it is for. */
    int64_t round;
} ns_picks_made;

NS_INLINE int64_t ns_pick_of(ns_picks_made made, int64_t a) {
    if (made.picks) return made.picks[a];
    return made.keys[a] == UINT64_MAX ? a : ns_unscramble((uint32_t)made.keys[a] ^ ns_scramble(a));
}

NS_INLINE bool ns_is_small(const ns_energy *energy, ns_picks_made made, int64_t a) {
    return (double)made.sums[a * (energy->columns + 1)] < energy->least;
}

NS_INLINE bool ns_wants_to_join(const ns_energy *energy, ns_picks_made made, int64_t a) {
    bool gains = !(made.keys[a] & NS_SIGN_BIT) && made.round < NS_MOST_ROUNDS;
    return ns_pick_of(made, a) != a && (gains || ns_is_small(energy, made, a));
}

NS_INLINE bool ns_is_mutual(ns_picks_made made, int64_t a) {
    return ns_pick_of(made, ns_pick_of(made, a)) == a;
}

NS_INLINE bool ns_tosses_heads(ns_picks_made made, int64_t a) {
    return ns_draw((uint64_t)made.round, a) & 1;
}

/* The segment that `a` joins, or itself. Following these leads to a root in a few steps. */
NS_INLINE int64_t ns_parent_of(const ns_energy *energy, ns_picks_made made, int64_t a) {
    int64_t b = ns_pick_of(made, a);
    if (!ns_wants_to_join(energy, made, a)) return a;
    if (ns_is_mutual(made, a)) return a < b && ns_wants_to_join(energy, made, b) ? a : b;
    if (ns_is_small(energy, made, a)) {
        /* A graded chain would become one segment, so it is cut far from its end. */
        bool is_deep = !ns_is_mutual(made, b) && !ns_is_mutual(made, ns_pick_of(made, b));
        return is_deep && ns_tosses_heads(made, a) ? a : b;
    }
    bool is_free = made.round >= NS_CAREFUL_ROUNDS && !ns_is_small(energy, made, b);
    return is_free && !ns_tosses_heads(made, a) && ns_tosses_heads(made, b) ? b : a;
}

NS_INLINE int64_t ns_root_of(const ns_energy *energy, ns_picks_made made, int64_t a) {
    for (int64_t parent; (parent = ns_parent_of(energy, made, a)) != a;) a = parent;
    return a;
}

#endif
