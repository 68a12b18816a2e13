/* Filling rows with the nearest points of each query. */
#ifndef NS_CPU_NEAREST_ROWS_H
#define NS_CPU_NEAREST_ROWS_H

#include "cpu/neighbors/tree.h"

/* The rows of a search's result. Without `pointers`, each has k places in `idx` and `squares`,
 * padded with -1. With them, rows are packed as in CSR, and each has exactly the size that its
 * query will find. */
typedef struct {
    int64_t k, limit;
    int64_t *ids;
    void *squares;
    const int64_t *pointers;
    int64_t skipped;     /* Places at the start of each row that the search leaves alone. */
    bool only_of_size_k; /* Shorter rows are left as they are. */
} ns_rows;

ns_status ns_fill_nearest(ns_context *context, const ns_index *index, ns_rows rows);

#endif
