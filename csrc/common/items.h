/* How rows that are listed by item are cut up for sums, for both back ends.
 *
 * Positions are cut at the multiples of a span, and wherever an item ends. Each piece has a slot
 * for its sums: the number of its span plus that of its item. So no list of pieces is made, and the
 * host knows how many slots there are without a look at the pointers.
 *
 * A GPU does not check trusted items, so these functions keep any values within bounds. */
#ifndef NS_COMMON_ITEMS_H
#define NS_COMMON_ITEMS_H

#include "common/errors.h"

/* The span for sums over a column, and the rows of a tile. */
enum { NS_WINDOW = 64 };

/* The span for sums that are large, such as a matrix. It grows as the root of the rows, so that
 * neither the pieces nor their count get long. */
NS_INLINE int64_t ns_chunk_rows(int64_t rows) {
    return (int64_t)NS_WINDOW << ns_max(2, (ns_bit_width((uint64_t)rows) - 9) / 2);
}

NS_INLINE int64_t ns_item_start(ns_items items, int64_t item) {
    if (!items.pointers) return item * items.rows;
    return ns_max(0, ns_min(items.pointers[item], items.rows));
}

NS_INLINE int64_t ns_row_at(ns_items items, int64_t position) {
    int64_t row = items.order ? items.order[position] : position;
    return ns_within(row, items.rows) ? row : 0;
}

/* The last item for which (start >> shift) + step * item is at most `limit`. */
NS_INLINE int64_t ns_last_item(ns_items items, int shift, int64_t step, int64_t limit) {
    int64_t low = 0;
    for (int64_t count = items.count; count > 1; count -= count / 2) {
        int64_t middle = low + count / 2;
        low = (ns_item_start(items, middle) >> shift) + step * middle <= limit ? middle : low;
    }
    return low;
}

NS_INLINE int64_t ns_item_at(ns_items items, int64_t position) {
    return ns_last_item(items, 0, 0, position);
}

/* Positions of one item. There are none if end <= begin. */
typedef struct {
    int64_t item, begin, end;
} ns_piece;

NS_INLINE ns_piece ns_whole_item(ns_items items, int64_t item) {
    ns_piece whole = {item, ns_item_start(items, item), ns_item_start(items, item + 1)};
    return whole;
}

/* Spans are powers of two. */
NS_INLINE int ns_span_shift(int64_t span) { return ns_bit_width((uint64_t)span - 1); }

NS_INLINE int64_t ns_slot_count(ns_items items, int64_t span) {
    return items.rows / span + items.count;
}

/* The slot of a piece, or that of an item's first piece. The others follow it. */
NS_INLINE int64_t ns_slot_of(ns_piece piece, int64_t span) {
    return (piece.begin >> ns_span_shift(span)) + piece.item;
}

NS_INLINE int64_t ns_piece_count(ns_piece whole, int64_t span) {
    int shift = ns_span_shift(span);
    return whole.end > whole.begin ? ((whole.end - 1) >> shift) - (whole.begin >> shift) + 1 : 0;
}

NS_INLINE ns_piece ns_nth_piece(ns_piece whole, int64_t span, int64_t nth) {
    int64_t begin = (whole.begin & -span) + nth * span;
    ns_piece piece = {whole.item, ns_max(begin, whole.begin), ns_min(begin + span, whole.end)};
    return piece;
}

NS_INLINE ns_piece ns_piece_in_slot(ns_items items, int64_t span, int64_t slot) {
    ns_piece whole = ns_whole_item(items, ns_last_item(items, ns_span_shift(span), 1, slot));
    return ns_nth_piece(whole, span, slot - ns_slot_of(whole, span));
}

/* Whether pointers[at] is as ns_group_by_fn could have made it. */
NS_INLINE bool ns_is_item_start(ns_items items, int64_t at) {
    int64_t start = items.pointers[at];
    return (at == 0 ? start == 0 : start >= items.pointers[at - 1]) &&
           (at < items.count || start == items.rows);
}

static inline ns_status ns_fail_item_start(ns_context *context, ns_items items, int64_t at) {
    return NS_FAIL(context, NS_BAD_VALUE,
                   "%s is not what group_by returns: its pointers must ascend from 0 to %" PRId64
                   ", and pointer %" PRId64 " does not",
                   items.name, items.rows, at);
}

static inline ns_status ns_fail_unlisted_row(ns_context *context, ns_items items, int64_t row) {
    return NS_FAIL(context, NS_BAD_VALUE,
                   "%s is not what group_by returns: its order lacks row %" PRId64, items.name,
                   row);
}

static inline ns_status ns_fail_split_group(ns_context *context, int64_t group) {
    return NS_FAIL(context, NS_BAD_VALUE,
                   "group %" PRId64 " of pool_index has rows in more than one item of batch",
                   group);
}

#endif
