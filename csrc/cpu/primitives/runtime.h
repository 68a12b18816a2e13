/* How a CPU kernel gets memory, threads and vector instructions. */
#ifndef NS_CPU_RUNTIME_H
#define NS_CPU_RUNTIME_H

#include "common/errors.h"

/* Both return from the calling function when memory runs out. */
#define NS_SCRATCH(context, pointer, count)                                                        \
    do {                                                                                           \
        (pointer) = (context)->scratch(context, count, sizeof *(pointer));                         \
        if (!(pointer)) return NS_NO_MEMORY;                                                       \
    } while (0)

#define NS_RESULT(context, pointer, handle, rows)                                                  \
    do {                                                                                           \
        (pointer) = (context)->result(context, handle, rows);                                      \
        if (!(pointer)) return NS_NO_MEMORY;                                                       \
    } while (0)

typedef void ns_task_fn(void *job, int64_t begin, int64_t end, int part);

typedef struct {
    ns_task_fn *portable, *avx2;
} ns_task;

#ifdef __x86_64__
#define NS_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#else
#define NS_AVX2
#endif

/* Defines a task whose body follows, and sees `job`, `begin`, `end`, `part` and the constant
 * `with_avx2`. The one body is compiled twice, so the AVX2 path cannot drift from the portable one.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared, not evaluated. */
#define NS_TASK(name, job_type)                                                                    \
    NS_INLINE void name##_body(job_type *, int64_t, int64_t, int, bool);                           \
    static void name##_portable(void *job, int64_t begin, int64_t end, int part) {                 \
        name##_body(job, begin, end, part, false);                                                 \
    }                                                                                              \
    NS_AVX2 static void name##_avx2(void *job, int64_t begin, int64_t end, int part) {             \
        name##_body(job, begin, end, part, true);                                                  \
    }                                                                                              \
    static const ns_task name = {name##_portable, name##_avx2};                                    \
    NS_INLINE void name##_body(job_type *job, int64_t begin, int64_t end,                          \
                               __attribute__((unused)) int part,                                   \
                               __attribute__((unused)) bool with_avx2)

/* The same for a function `name(avx2, job)` that a task calls, and is too large to inline. */
#define NS_STEP(name, job_type)                                                                    \
    NS_INLINE void name##_body(job_type *);                                                        \
    static void name##_portable(job_type *job) { name##_body(job); }                               \
    NS_AVX2 static void name##_avx2(job_type *job) { name##_body(job); }                           \
    static void name(bool avx2, job_type *job) { (avx2 ? name##_avx2 : name##_portable)(job); }    \
    NS_INLINE void name##_body(job_type *job)
/* NOLINTEND(bugprone-macro-parentheses) */

enum { NS_CACHE_LINE = 64, NS_STREAM_LEAD = 4096 };

/* For a stream that has reached `place`: fetches `bytes` of what comes a while later. The
 * processor's own prefetching loses a stream that is read between random accesses. */
NS_INLINE void ns_read_ahead(const void *place, int64_t bytes) {
    for (int64_t i = 0; i < bytes; i += NS_CACHE_LINE) {
        __builtin_prefetch((const char *)place + NS_STREAM_LEAD + i);
    }
}

/* Jobs keep a slot for each part's result. */
enum { NS_MAX_PARTS = 64 };

/* How many threads are worth starting for `work` elements. */
int ns_threads(const ns_context *context, int64_t work);

/* How many ranges to cut them into: several for each thread, so that a slow core holds up none. */
int ns_parts(const ns_context *context, int64_t work);

/* Cuts [0, count) into `parts` ascending ranges, the same on every call, and runs each, even if it
 * is empty. */
void ns_split(ns_context *context, int parts, int64_t count, ns_task task, void *job);

/* ns_split for a light task, with the count of parts chosen from `count`. */
void ns_for(ns_context *context, int64_t count, ns_task task, void *job);

/* For uneven work: threads take ranges of `step` until [0, count) is done. The task's `part` is
 * then the number of its thread. */
void ns_share(ns_context *context, int threads, int64_t count, int64_t step, ns_task task,
              void *job);

/* ns_share for `groups` groups of any sizes that hold `work` elements together. */
void ns_share_groups(ns_context *context, int64_t work, int64_t groups, ns_task task, void *job);

#endif
