/* Numbering keys by their rank among the distinct keys. */
#ifndef NS_CPU_RANK_H
#define NS_CPU_RANK_H

#include "cpu/primitives/scan.h"

/* What to record about each distinct key. */
typedef enum { NS_NOTE_NOTHING, NS_NOTE_KEY, NS_NOTE_LAST_POSITION } ns_note;

typedef struct {
    ns_note note;
    ns_result *result; /* Where the notes go, or NULL for scratch. */
    int64_t distinct, *notes;
} ns_ranking;

/* Fills in the ranking's `distinct` and `notes`. `ranks` may be `keys`. */
ns_status ns_rank(ns_context *context, const int64_t *keys, int64_t count, ns_bounds bounds,
                  int64_t *ranks, ns_ranking *ranking);

/* Replaces values by their ranks, and returns how many are distinct. */
ns_status ns_compress(ns_context *context, int64_t *values, int64_t count, int64_t *distinct);

#endif
