#include "cpu/runtime.h"

#include <stdatomic.h>

typedef struct {
    ns_task_fn *task;
    void *job;
    int parts;
    int64_t count, step;
    _Atomic int64_t next;
} schedule;

static void run_own_range(void *argument, int part) {
    schedule *plan = argument;
    int64_t begin = ns_min(part * plan->step, plan->count);
    plan->task(plan->job, begin, ns_min(begin + plan->step, plan->count), part);
}

static void run_free_ranges(void *argument, int part) {
    schedule *plan = argument;
    for (;;) {
        int64_t begin = atomic_fetch_add_explicit(&plan->next, plan->step, memory_order_relaxed);
        if (begin >= plan->count) return;
        plan->task(plan->job, begin, ns_min(begin + plan->step, plan->count), part);
    }
}

static void run(ns_context *context, ns_task task, void (*worker)(void *, int), schedule *plan) {
    plan->task = context->avx2 ? task.avx2 : task.portable;
    if (plan->parts == 1) {
        worker(plan, 0);
    } else {
        context->parallel_for(plan->parts, worker, plan);
    }
}

int ns_parts(const ns_context *context, int64_t work) {
    return (int)ns_max(1, ns_min(ns_min(context->threads, NS_MAX_PARTS), work / context->grain));
}

void ns_split(ns_context *context, int parts, int64_t count, ns_task task, void *job) {
    schedule plan = {.job = job, .parts = parts, .count = count, .step = ns_ceil_div(count, parts)};
    run(context, task, run_own_range, &plan);
}

void ns_for(ns_context *context, int64_t count, ns_task task, void *job) {
    ns_split(context, ns_parts(context, count), count, task, job);
}

void ns_share(ns_context *context, int parts, int64_t count, int64_t step, ns_task task,
              void *job) {
    schedule plan = {.job = job, .parts = parts, .count = count, .step = ns_max(step, 1)};
    run(context, task, run_free_ranges, &plan);
}

void ns_share_groups(ns_context *context, int64_t work, int64_t groups, ns_task task, void *job) {
    int parts = ns_parts(context, work);
    ns_share(context, parts, groups, parts == 1 ? groups : groups / parts / 8, task, job);
}
