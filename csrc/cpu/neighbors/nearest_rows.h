/* Filling rows with the nearest points of each query. */
#ifndef NS_CPU_NEAREST_ROWS_H
#define NS_CPU_NEAREST_ROWS_H

#include "cpu/neighbors/tree.h"

/* Without `pointers`, each row has k places, in `squares` too, and -1 in those that stay empty.
 * With them, a query's row ends at the next pointer, and has just as many places as it will find.
 */
typedef struct {
    int64_t k, limit;
    int64_t *ids;
    void *squares;
    const int64_t *pointers;
    int64_t skipped;     /* Places at the start of each row that are not the search's. */
    bool only_of_size_k; /* Shorter rows are left as they are. */
} ns_rows;

ns_status ns_fill_nearest(ns_context *context, const ns_index *index, ns_rows rows);

#endif
