/* The rules of ns_edge_subsets_fn: how many of a node's edges it draws, and how it shuffles them.
 */
#ifndef NS_COMMON_EDGE_QUOTA_H
#define NS_COMMON_EDGE_QUOTA_H

#include "common/random.h"

NS_INLINE int64_t ns_edges_to_draw(ns_edge_quota quota, int64_t degree) {
    return ns_min((int64_t)ceil(quota.share * (double)degree), quota.most);
}

/* The generator's words that a node uses up. Where torch_cluster keeps at least 70% of the edges,
 * it calls torch.randperm, which takes a word for each but the last. Elsewhere it takes none. The
 * limit is where torch.randperm gives up on 32-bit words, as their remainders become uneven. */
NS_INLINE int64_t ns_words_of_shuffle(int64_t degree, int64_t count) {
    bool is_permuted = (double)count >= 0.7 * (double)degree && degree < UINT32_MAX / 20;
    return is_permuted ? ns_max(degree - 1, 0) : 0;
}

enum { NS_SEED_WORDS = 2 };

/* Draws the words of all nodes, and returns a seed for the nodes that have none. So that later
 * draws stay those of torch_cluster, the seed is made of the same words, and takes its own only if
 * there are none and some node has a choice. `words` has room for NS_SEED_WORDS more. */
static inline uint64_t ns_draw_words(ns_generator *generator, uint32_t *words, int64_t count,
                                     bool has_choice) {
    words[0] = words[1] = 0;
    generator(words, count == 0 && has_choice ? (int64_t)NS_SEED_WORDS : count);
    return (uint64_t)words[0] << 32 | words[1];
}

/* A Fisher-Yates shuffle of one node's edges, which stops once `count` are in place. */
typedef struct {
    int64_t degree, count;
    const uint32_t *words; /* ns_words_of_shuffle of them. */
    uint64_t stream;
} ns_shuffle;

/* The place that `step` swaps with, which is never before it. */
NS_INLINE int64_t ns_swapped_place(ns_shuffle shuffle, int64_t step) {
    int64_t left = shuffle.degree - step;
    if (step < ns_words_of_shuffle(shuffle.degree, shuffle.count)) {
        return step + shuffle.words[step] % (uint32_t)left;
    }
    return step + ns_draw_below(shuffle.stream, step, left);
}

#endif
