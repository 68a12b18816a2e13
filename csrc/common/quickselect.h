/* Sorting and selection among distinct 64-bit words, in place and on one thread. */
#ifndef NS_COMMON_QUICKSELECT_H
#define NS_COMMON_QUICKSELECT_H

#include "common/random.h"

NS_INLINE void ns_order_two(int64_t *a, int64_t *b) {
    int64_t low = ns_min(*a, *b);
    *b = ns_max(*a, *b);
    *a = low;
}

/* Partitions [begin, end) around its last word, and returns that word's new place. It is Lomuto's
 * scheme without a branch. */
NS_INLINE int64_t ns_partition_words(int64_t *words, int64_t begin, int64_t end) {
    int64_t pivot = words[end - 1], below = begin;
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; i++) {
        int64_t word = words[i];
        words[i] = words[below];
        words[below] = word;
        /* word < pivot. On x86 an unsigned comparison adds its result in one instruction. */
        below += ((uint64_t)word ^ NS_SIGN_BIT) < ((uint64_t)pivot ^ NS_SIGN_BIT);
    }
    return below;
}

/* Gives the places [low, high) the words that a full sort would, with the smaller words before them
 * and the larger ones after. For one place that is quickselect, and for all it is quicksort. */
NS_INLINE void ns_sort_words(int64_t *words, int64_t count, int64_t low, int64_t high) {
    enum { SHORT_RUN = 8 };
    int32_t begins[32], ends[32];
    begins[0] = 0;
    ends[0] = (int32_t)count;
    for (int size = 1; size > 0;) {
        int64_t begin = begins[--size], end = ends[size];
        if (end - begin <= SHORT_RUN) {
            for (int64_t i = begin + 1; i < end; i++) {
                for (int64_t j = i; j > begin; j--) ns_order_two(&words[j - 1], &words[j]);
            }
            continue;
        }
        /* The pivot is a median of three, drawn at random as scans are full of patterns. */
        uint64_t drawn = ns_mix((uint64_t)words[begin]), third = (uint64_t)(end - begin - 1) / 2;
        int64_t *a = &words[begin + (int64_t)((drawn >> 32) * third >> 32)],
                *last = &words[end - 1];
        int64_t *b = &words[end - 2 - (int64_t)((drawn & UINT32_MAX) * third >> 32)];
        ns_order_two(a, last);
        ns_order_two(last, b);
        ns_order_two(a, last);
        int64_t below = ns_partition_words(words, begin, end);
        /* Only parts that reach into [low, high) stay on the stack. Of two, the smaller goes on
         * top, which bounds its depth. */
        bool keeps_front = low < below, keeps_back = below + 1 < high;
        int front = keeps_back & (!keeps_front | (below - begin < end - below));
        begins[size + front] = (int32_t)begin;
        ends[size + front] = (int32_t)below;
        begins[size + 1 - front] = (int32_t)below + 1;
        ends[size + 1 - front] = (int32_t)end;
        size += keeps_front + keeps_back;
    }
}

#endif
