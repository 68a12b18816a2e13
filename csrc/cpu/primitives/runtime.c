#include "cpu/primitives/runtime.h"

#include <stdatomic.h>

enum { PARTS_PER_THREAD = 8, GRAINS_PER_PART = 4 };

typedef struct {
    ns_task_fn *task;
    void *job;
    int64_t count, step, ranges;
    bool numbers_ranges; /* Whether a task is told its range's number, or its thread's. */
    _Atomic int64_t next;
} schedule;

/* Returns false if no range was left. */
static bool run_next_range(void *argument, int thread) {
    schedule *plan = argument;
    int64_t range = atomic_fetch_add_explicit(&plan->next, 1, memory_order_relaxed);
    if (range >= plan->ranges) return false;
    int64_t begin = ns_min(range * plan->step, plan->count);
    plan->task(plan->job, begin, ns_min(begin + plan->step, plan->count),
               plan->numbers_ranges ? (int)range : thread);
    return true;
}

static void run(ns_context *context, int threads, ns_task task, schedule *plan) {
    plan->task = context->avx2 ? task.avx2 : task.portable;
    if (threads == 1) {
        while (run_next_range(plan, 0)) continue;
    } else {
        context->parallel_for(threads, run_next_range, plan);
    }
}

int ns_threads(const ns_context *context, int64_t work) {
    return (int)ns_max(1, ns_min(ns_min(context->threads, NS_MAX_PARTS), work / context->grain));
}

int ns_parts(const ns_context *context, int64_t work) {
    int64_t threads = ns_threads(context, work);
    if (threads == 1) return 1;
    int64_t each =
        ns_min(work / threads / context->grain / GRAINS_PER_PART, NS_MAX_PARTS / threads);
    return (int)(threads * ns_max(ns_min(each, PARTS_PER_THREAD), 1));
}

void ns_split(ns_context *context, int parts, int64_t count, ns_task task, void *job) {
    schedule plan = {.job = job,
                     .count = count,
                     .step = ns_ceil_div(count, parts),
                     .ranges = parts,
                     .numbers_ranges = true};
    run(context, (int)ns_min(parts, context->threads), task, &plan);
}

void ns_for(ns_context *context, int64_t count, ns_task task, void *job) {
    ns_split(context, ns_parts(context, count), count, task, job);
}

void ns_share(ns_context *context, int threads, int64_t count, int64_t step, ns_task task,
              void *job) {
    schedule plan = {.job = job, .count = count, .step = ns_max(step, 1)};
    plan.ranges = ns_ceil_div(count, plan.step);
    run(context, threads, task, &plan);
}

void ns_share_groups(ns_context *context, int64_t work, int64_t groups, ns_task task, void *job) {
    int threads = ns_threads(context, work);
    ns_share(context, threads, groups, threads == 1 ? groups : groups / threads / 8, task, job);
}
