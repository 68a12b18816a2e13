/* A uniform subset of a range, by Floyd's method (common/sample.h).
 *
 * Each step of the method proposes a random rank. If that is already taken, the step falls back on
 * a rank of its own. It is taken if an earlier step proposed it, which threads can find out in
 * parallel, or fell back on it, which needs the steps in order but is cheap. The subset is all the
 * proposals and all the fallbacks. */
#include "cpu/kernels.h"
#include "cpu/primitives/sort.h"
#include "cpu/primitives/uniform_subset.h"

/* Threads own the bitmap in stripes. Each reads all the proposals, so more would gain little. */
enum { STRIPE_BITS = 12, MOST_OWNERS = 8 };

typedef struct {
    ns_subset subset;
    int64_t size, *ranks;
    /* Bitmaps. `fallbacks` has one for each owner, of the ranks from 64 * first_word up. */
    uint64_t *taken, *fallbacks;
    int64_t first_word, own_words, owners;
    ns_pair *sorted;
    int64_t before[NS_MAX_PARTS];
} subset_job;

/* The steps whose own ranks are in one word of `fallbacks`, where step s has the bit s - origin. */
typedef struct {
    int64_t origin, begin, end;
} word_of_steps;

NS_INLINE word_of_steps steps_of(const subset_job *job, int64_t word) {
    int64_t origin = 64 * word - job->subset.base % 64;
    return (word_of_steps){origin, ns_max(origin, 0), ns_min(origin + 64, job->subset.steps)};
}

NS_TASK(propose, subset_job) {
    ns_subset subset = job->subset;
    int64_t *ranks = job->ranks;
    for (int64_t step = begin; step < end; step++) ranks[step] = ns_proposal(subset, step);
}

NS_INLINE uint64_t test_and_set(uint64_t *bitmap, uint64_t rank) {
    uint64_t word = bitmap[rank / 64];
    bitmap[rank / 64] = word | (uint64_t)1 << (rank % 64);
    return (word >> (rank % 64)) & 1;
}

NS_TASK(find_repeats_by_bitmap, subset_job) {
    const int64_t *ranks = job->ranks, last_owner = job->owners - 1;
    uint64_t *taken = job->taken;
    for (int64_t owner = begin; owner < end; owner++) {
        for (int64_t word = 0; word < job->own_words; word++) {
            word_of_steps steps = steps_of(job, word);
            uint64_t owned = 0, repeats = 0;
            ns_read_ahead(ranks + steps.begin, 64 * sizeof *ranks);
            for (int64_t s = steps.begin; s < steps.end; s++) {
                bool is_owned = ((ranks[s] >> STRIPE_BITS) & last_owner) == owner;
                owned |= (uint64_t)is_owned << (s - steps.origin);
            }
            for (uint64_t rest = owned; rest; rest &= rest - 1)
                __builtin_prefetch(&taken[ranks[steps.origin + __builtin_ctzll(rest)] >> 6], 1);
            for (; owned; owned &= owned - 1) {
                int bit = __builtin_ctzll(owned);
                repeats |= test_and_set(taken, (uint64_t)ranks[steps.origin + bit]) << bit;
            }
            job->fallbacks[owner * job->own_words + word] = repeats;
        }
    }
}

/* Finds the proposals that repeat an earlier one. They are rare in a sparse subset. */
static void find_repeats_in_sorted(subset_job *job) {
    const ns_pair *sorted = job->sorted;
    memset(job->fallbacks, 0, (size_t)job->own_words * sizeof *job->fallbacks);
    for (int64_t i = 1, earliest = sorted[0].value; i < job->subset.steps; i++) {
        int64_t step = sorted[i].value;
        if (sorted[i].key == sorted[i - 1].key) {
            test_and_set(job->fallbacks,
                         (uint64_t)(job->subset.base % 64 + ns_max(step, earliest)));
            step = ns_min(step, earliest);
        }
        earliest = step;
    }
}

/* Joins the owners' bitmaps into the first, and adds the steps that met an earlier fallback. */
NS_STEP(follow_fallbacks, subset_job) {
    const int64_t *ranks = job->ranks, base = job->subset.base, lowest = 64 * job->first_word;
    uint64_t *fallbacks = job->fallbacks;
    for (int64_t word = 0; word < job->own_words; word++) {
        word_of_steps steps = steps_of(job, word);
        uint64_t high = 0, own = 0;
        for (int64_t owner = 0; owner < job->owners; owner++)
            own |= fallbacks[owner * job->own_words + word];
        ns_read_ahead(ranks + steps.begin, 64 * sizeof *ranks);
        for (int64_t s = steps.begin; s < steps.end; s++)
            high |= (uint64_t)(ranks[s] >= base) << (s - steps.origin);
        for (; high; high &= high - 1) {
            int bit = __builtin_ctzll(high);
            int64_t met = ranks[steps.origin + bit] - lowest;
            own |= (((met >> 6 == word ? own : fallbacks[met >> 6]) >> (met & 63)) & 1) << bit;
        }
        fallbacks[word] = own;
    }
}

NS_TASK(clear_taken, subset_job) {
    memset(job->taken + begin, 0, (size_t)(end - begin) * sizeof *job->taken);
}

NS_TASK(count_kept, subset_job) {
    int64_t count = 0;
    for (int64_t w = begin; w < end; w++) {
        uint64_t kept = job->taken[w];
        if (w >= job->first_word) kept |= job->fallbacks[w - job->first_word];
        if (job->subset.leaves_out) kept = ~kept;
        if (job->size - w * 64 < 64) kept &= ((uint64_t)1 << (job->size % 64)) - 1;
        count += ns_popcount(job->taken[w] = kept);
    }
    job->before[part] = count;
}

NS_TASK(list_kept, subset_job) {
    int64_t *ranks = job->ranks + job->before[part];
    for (int64_t w = begin; w < end; w++) {
        for (uint64_t kept = job->taken[w]; kept; kept &= kept - 1)
            *ranks++ = w * 64 + __builtin_ctzll(kept);
    }
}

NS_TASK(copy_sorted, subset_job) {
    for (int64_t i = begin; i < end; i++) job->ranks[i] = (int64_t)job->sorted[i].key;
}

static ns_status list_dense(ns_context *context, subset_job *job) {
    int64_t words = job->first_word + job->own_words;
    int parts = ns_parts(context, job->subset.steps);
    while (2 * job->owners <= ns_min(ns_threads(context, job->subset.steps), MOST_OWNERS))
        job->owners *= 2;
    NS_SCRATCH(context, job->taken, words);
    NS_SCRATCH(context, job->fallbacks, job->owners * job->own_words);
    ns_for(context, words, clear_taken, job);
    ns_share(context, (int)job->owners, job->owners, 1, find_repeats_by_bitmap, job);
    follow_fallbacks(context->avx2, job);
    ns_split(context, parts, words, count_kept, job);
    ns_prefix_sum_serial(job->before, parts);
    ns_split(context, parts, words, list_kept, job);
    return NS_OK;
}

static ns_status list_sparse(ns_context *context, subset_job *job) {
    ns_bounds bounds = {0, job->size - 1};
    NS_SCRATCH(context, job->fallbacks, job->own_words);
    NS_TRY(ns_sort_keys(context, job->ranks, job->subset.steps, bounds, &job->sorted));
    find_repeats_in_sorted(job);
    follow_fallbacks(context->avx2, job);
    int64_t changed = 0;
    for (int64_t word = 0; word < job->own_words; word++) {
        for (uint64_t rest = job->fallbacks[word]; rest; rest &= rest - 1, changed++) {
            int64_t step = steps_of(job, word).origin + __builtin_ctzll(rest);
            job->ranks[step] = job->subset.base + step;
        }
    }
    if (changed) {
        context->release(context, job->sorted);
        NS_TRY(ns_sort_keys(context, job->ranks, job->subset.steps, bounds, &job->sorted));
    }
    ns_for(context, job->subset.steps, copy_sorted, job);
    return NS_OK;
}

ns_status ns_cpu_random_subset(ns_context *context, int64_t n, int64_t k, uint64_t seed,
                               ns_result *idx) {
    subset_job job = {.subset = ns_plan_subset(seed, 0, n, k), .size = n, .owners = 1};
    NS_RESULT(context, job.ranks, idx, k);
    if (job.subset.steps < context->grain) {
        uint64_t *room;
        NS_SCRATCH(context, room, ns_exact_subset_room(job.subset, k));
        ns_list_subset(job.subset, job.ranks, room);
        return NS_OK;
    }
    job.first_word = job.subset.base / 64;
    job.own_words = (n - 1) / 64 + 1 - job.first_word;
    ns_for(context, job.subset.steps, propose, &job);
    return ns_is_dense_subset(job.subset) ? list_dense(context, &job) : list_sparse(context, &job);
}
