/* Checking rows that are listed by item, and walking through them. */
#ifndef NS_CPU_ITEMS_H
#define NS_CPU_ITEMS_H

#include "common/items.h"
#include "cpu/primitives/runtime.h"

/* Trusted items are checked too: that is cheap on the CPU, and guards the writes. */
ns_status ns_check_items(ns_context *context, ns_items items);

/* The positions from `begin`, up to `end` or to the end of their item, which is `item` or later. */
NS_INLINE ns_piece ns_piece_from(ns_items items, int64_t item, int64_t begin, int64_t end) {
    if (begin == end) return (ns_piece){item, end, end};
    while (ns_item_start(items, item + 1) <= begin) item++;
    return (ns_piece){item, begin, ns_min(end, ns_item_start(items, item + 1))};
}

/* Runs the statement that follows on each item's piece of the positions [from, to). */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared, not evaluated. */
#define NS_FOR_PIECES(piece, items, from, to)                                                      \
    for (ns_piece piece = ns_piece_from(items, ns_item_at(items, from), from, to);                 \
         piece.begin < (to); piece = ns_piece_from(items, piece.item, piece.end, to))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
