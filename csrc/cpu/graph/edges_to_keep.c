/* Filtering a list of edges. */
#include "common/random.h"
#include "cpu/kernels.h"
#include "cpu/primitives/rank_bitmap.h"

/* The excluded pairs are in a hash table, behind a filter that is small enough to stay in cache and
 * turns away nearly all other edges. */
typedef struct {
    ns_edges edges, excluded;
    int64_t *slots; /* An excluded edge's position plus 1. */
    uint64_t *filter;
    int slot_shift, filter_shift;
    ns_set kept;
} exclusion_job;

/* SLOTS_PER_FILTER_WORD is a base-2 logarithm. */
enum { SLOTS_PER_FILTER_WORD = 2, BLOCK_WORDS = 16 };

/* A weak but cheap hash: a collision only costs a lookup in the table. The high bits choose a word
 * of the filter. */
NS_INLINE uint64_t filter_hash(int64_t source, int64_t target) {
    uint64_t sum = (uint64_t)source * NS_GOLDEN_GAMMA + (uint64_t)target;
    return (sum ^ sum >> 32) * 0xbf58476d1ce4e5b9;
}

NS_INLINE uint64_t filter_bits(uint64_t hash) {
    return (uint64_t)1 << (hash >> 20) % 64 | (uint64_t)1 << (hash >> 26) % 64;
}

NS_INLINE uint64_t first_slot(const exclusion_job *job, int64_t source, int64_t target) {
    return ns_mix(ns_mix((uint64_t)source) + (uint64_t)target) >> job->slot_shift;
}

NS_INLINE int64_t *slot_of(const exclusion_job *job, uint64_t at, int64_t source, int64_t target) {
    for (;; at = (at + 1) & (UINT64_MAX >> job->slot_shift)) {
        int64_t i = job->slots[at] - 1;
        if (i < 0 ||
            (job->excluded.source.data[i] == source && job->excluded.target.data[i] == target))
            return &job->slots[at];
    }
}

/* Tests up to 64 edges against the filter. Returns a bit for each that is surely not excluded. */
NS_INLINE uint64_t sift(const exclusion_job *job, int64_t first, int64_t count) {
    const int64_t *source = job->edges.source.data + first,
                  *target = job->edges.target.data + first;
    uint8_t flags[64] = {0};
    ns_read_ahead(source, 64 * sizeof *source);
    ns_read_ahead(target, 64 * sizeof *target);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        uint64_t hash = filter_hash(source[i], target[i]);
        flags[i] = (filter_bits(hash) & ~job->filter[hash >> job->filter_shift]) != 0;
    }
    return ns_pack_flags(flags, 64);
}

NS_TASK(flag_kept, exclusion_job) {
    const exclusion_job own = *job;
    const int64_t *source = own.edges.source.data, *target = own.edges.target.data;
    for (int64_t block = begin; block < end; block += BLOCK_WORDS) {
        /* Edges that may be excluded are looked up at the end of the block, once their slots have
         * been prefetched. */
        struct {
            int64_t edge;
            uint64_t slot;
        } suspects[64 * BLOCK_WORDS];
        int64_t found = 0;
        for (int64_t w = block; w < ns_min(block + BLOCK_WORDS, end); w++) {
            int64_t count = ns_min(64, own.edges.source.count - 64 * w);
            uint64_t stays = own.kept.words[w].bits = sift(&own, 64 * w, count);
            for (uint64_t left = ~stays & UINT64_MAX >> (64 - count); left; left &= left - 1) {
                int64_t e = suspects[found].edge = 64 * w + __builtin_ctzll(left);
                suspects[found].slot = first_slot(&own, source[e], target[e]);
                __builtin_prefetch(&own.slots[suspects[found++].slot]);
            }
        }
        for (int64_t i = 0; i < found; i++) {
            int64_t e = suspects[i].edge;
            uint64_t stays = !*slot_of(&own, suspects[i].slot, source[e], target[e]);
            own.kept.words[e / 64].bits |= stays << e % 64;
        }
    }
}

ns_status ns_cpu_edges_to_keep(ns_context *context, ns_edges edges, ns_edges excluded,
                               ns_result *idx) {
    int bits = (int)ns_max(ns_bit_width((uint64_t)(excluded.source.count * 3 / 2)), 6);
    int64_t slots = (int64_t)1 << bits, words = slots >> SLOTS_PER_FILTER_WORD, *out;
    exclusion_job job = {.edges = edges,
                         .excluded = excluded,
                         .slot_shift = 64 - bits,
                         .filter_shift = 64 - bits + SLOTS_PER_FILTER_WORD};
    NS_SCRATCH(context, job.slots, slots);
    NS_SCRATCH(context, job.filter, words);
    memset(job.slots, 0, (size_t)slots * sizeof *job.slots);
    memset(job.filter, 0, (size_t)words * sizeof *job.filter);
    for (int64_t i = 0; i < excluded.source.count; i++) {
        int64_t source = excluded.source.data[i], target = excluded.target.data[i];
        uint64_t hash = filter_hash(source, target);
        job.filter[hash >> job.filter_shift] |= filter_bits(hash);
        *slot_of(&job, first_slot(&job, source, target), source, target) = i + 1;
    }
    NS_TRY(ns_begin_set(context, edges.source.count, &job.kept));
    ns_split(context, ns_parts(context, edges.source.count), ns_set_words(&job.kept), flag_kept,
             &job);
    ns_count_set(context, &job.kept);
    NS_RESULT(context, out, idx, job.kept.members);
    ns_list_set(context, &job.kept, out);
    return NS_OK;
}
