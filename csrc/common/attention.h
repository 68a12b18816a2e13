/* The rules of graph attention that decide its bits.
 *
 * An edge from i to j has the terms a: its features, and then a 1 that takes the biases. In each
 * head, with the encoders Wq, Wk and Wv:
 *
 *     score  = (scale[i] q[i] + Wq a) . (k[j] + Wk a)
 *     p      = the softmax of the scores of the edges from i
 *     out[i] = sum of p v[j] + Wv (sum of p a)
 *
 * So values are encoded once for each node, from its "mix" of terms. The backward pass encodes the
 * queries and keys again. With g, the gradient of out[i], and the node's "pull" u = g Wv:
 *
 *     gradient of score = p (u . a + g . v[j] - g . out[i])
 *
 * Every sum starts at 0 and adds in ascending order of position, node, term or column. */
#ifndef NS_COMMON_ATTENTION_H
#define NS_COMMON_ATTENTION_H

#include "common/elementary.h"
#include "common/errors.h"

/* ---- Heads are lanes ----
 *
 * A row is rearranged as [bundles][depth][8 lanes], so that dot products and the softmax never mix
 * lanes. Up to four heads would leave half of the lanes idle, so each is then split among `split`
 * neighbouring lanes, whose dot products are added in pairs. Lanes and channels are padded with 0.
 */

/* Where the queries, keys or values are in a row of all three. */
typedef struct {
    int64_t channels, depth, first, width;
} ns_role_layout;

typedef struct {
    ns_role_layout roles[NS_ROLES];
    int64_t nodes, edges, heads, split, lanes, columns, features, terms;
    /* The columns of the queries and keys that have an encoder. */
    int64_t first_encoded, encoded;
    /* `terms` if the values have an encoder, or else 0. */
    int64_t value_terms;
} ns_attention_layout;

static inline ns_attention_layout ns_lay_out_attention(const ns_attention *given) {
    ns_attention_layout layout;
    layout.nodes = given->edges.pointers.count - 1;
    layout.edges = given->edges.targets.count;
    layout.heads = given->heads;
    layout.split = ns_max(NS_BUNDLE >> ns_bit_width((uint64_t)ns_max(given->heads - 1, 0)), 1);
    layout.lanes = ns_ceil_div(given->heads, NS_BUNDLE) * NS_BUNDLE;
    layout.columns = 0;
    for (int role = 0; role < NS_ROLES; role++) {
        int64_t channels = given->roles[role].channels, depth = ns_ceil_div(channels, layout.split);
        ns_role_layout own = {channels, depth, layout.columns, depth * layout.lanes};
        layout.roles[role] = own;
        layout.columns += own.width;
    }
    layout.features = given->features;
    layout.terms = given->features + 1;
    int64_t width = layout.roles[NS_QUERY].width;
    layout.first_encoded = given->roles[NS_QUERY].weight ? 0 : width;
    layout.encoded = (given->roles[NS_KEY].weight ? 2 * width : width) - layout.first_encoded;
    layout.value_terms = given->roles[NS_VALUE].weight ? layout.terms : 0;
    return layout;
}

/* The column, from its role's first, at which `lane` holds its `nth` channel. */
NS_INLINE int64_t ns_column_of(ns_role_layout role, int64_t lane, int64_t nth) {
    return (lane / NS_BUNDLE * role.depth + nth) * NS_BUNDLE + lane % NS_BUNDLE;
}

NS_INLINE int64_t ns_lane_of(ns_role_layout role, int64_t column) {
    return column / (role.depth * NS_BUNDLE) * NS_BUNDLE + column % NS_BUNDLE;
}

/* The element of the caller's row that a role's `column` holds, or -1 for padding. */
NS_INLINE int64_t ns_element_of(const ns_attention_layout *layout, ns_role_layout role,
                                int64_t column) {
    int64_t lane = ns_lane_of(role, column), head = lane / layout->split;
    int64_t channel = column / NS_BUNDLE % role.depth * layout->split + lane % layout->split;
    return head < layout->heads && channel < role.channels ? head * role.channels + channel : -1;
}

/* ---- Chunks ----
 *
 * The encoders' gradients are summed within each chunk of whole nodes, and those sums in float64. A
 * chunk has about NS_CHUNK nodes and edges together, and more only by its last node's edges. */

enum { NS_CHUNK = 512 };

NS_INLINE int64_t ns_chunk_count(const ns_attention_layout *layout) {
    return ns_ceil_div(layout->nodes + layout->edges, NS_CHUNK);
}

/* The first node of a chunk. A chunk that lies within one node's edges has none. */
NS_INLINE int64_t ns_chunk_start(const int64_t *pointers, int64_t nodes, int64_t chunk) {
    int64_t low = 0, high = nodes;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (pointers[middle] + middle < chunk * NS_CHUNK) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* ---- e^x for x <= 0 ---- */

/* It has no branch, so loops of it are vectorised. Results below e^-60 are 0, which keeps slow
 * subnormal numbers out of the gradients. */
NS_INLINE float ns_decay_float(float x) {
    /* Adding this rounds to an integer, which is left in the sum's low bits. */
    const float rounder = 0x1.8p23F;
    float shifted = x * 1.44269504F + rounder, k = shifted - rounder;
    float r = (x - k * 0.693359375F) + k * 2.12194440e-4F;
    float tail = 1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720)));
    float power = ns_float_of((ns_bits_of_float(shifted) + 127) << 23);
    return x < -60 ? 0 : (1 + r * (1 + r * (0.5F + r * tail))) * power;
}

NS_INLINE double ns_decay_double(double x) {
    if (x != x) return x;
    return x <= -700 ? 0 : 1 / (1 + ns_expm1(x < 0 ? -x : 0));
}

/* ---- Checking sorted edges ---- */

/* For i from 0 to `nodes`. */
NS_INLINE bool ns_pointer_is_sound(const int64_t *pointers, int64_t nodes, int64_t edges,
                                   int64_t i) {
    return (i > 0 || pointers[0] == 0) &&
           (i < nodes ? pointers[i] <= pointers[i + 1] : pointers[i] == edges);
}

/* Whether `incoming[at]` is listed under its edge's target, and after the position before it. */
NS_INLINE bool ns_incoming_is_sound(const ns_sorted_edges *edges, int64_t at) {
    const int64_t *incoming = edges->incoming.data, *pointers = edges->target_pointers.data;
    if (!ns_within(incoming[at], edges->targets.count)) return false;
    int64_t target = edges->targets.data[incoming[at]];
    if (!ns_within(target, edges->target_pointers.count - 1)) return false;
    return pointers[target] <= at && at < pointers[target + 1] &&
           (at == 0 || at == pointers[target] || incoming[at - 1] < incoming[at]);
}

static inline ns_status ns_fail_sorted_edges(ns_context *context) {
    return NS_FAIL(context, NS_BAD_VALUE,
                   "edge_index is not as sort_edges made it; sort the edges again after a change");
}

#endif
