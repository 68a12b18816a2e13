#include "cpu/segment/items.h"

typedef struct {
    const int64_t *order;
    int64_t rows;
    uint8_t *is_listed;
} listing_job;

NS_TASK(flag_listed_rows, listing_job) {
    listing_job own = *job;
    for (int64_t position = begin; position < end; position++) {
        int64_t row = own.order[position];
        if (ns_within(row, own.rows)) ns_raise_flag(&own.is_listed[row]);
    }
}

ns_status ns_check_items(ns_context *context, ns_items items) {
    for (int64_t at = 0; items.pointers && at <= items.count; at++) {
        if (!ns_is_item_start(items, at)) return ns_fail_item_start(context, items, at);
    }
    if (!items.order) return NS_OK;
    /* A repeated or stray value leaves some row out. */
    listing_job job = {items.order, items.rows, NULL};
    NS_SCRATCH(context, job.is_listed, items.rows);
    memset(job.is_listed, 0, (size_t)items.rows);
    ns_for(context, items.rows, flag_listed_rows, &job);
    const uint8_t *unlisted = memchr(job.is_listed, 0, (size_t)items.rows);
    if (unlisted) return ns_fail_unlisted_row(context, items, unlisted - job.is_listed);
    context->release(context, job.is_listed);
    return NS_OK;
}
