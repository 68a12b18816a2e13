/* What the forward and the backward pass both do with a window of rows of ns_real. */
#ifndef NS_CPU_SEGMENT_WINDOWS_H
#define NS_CPU_SEGMENT_WINDOWS_H

#include "common/graph_norm.h"
#include "cpu/primitives/tile_product.h"
#include "cpu/segment/items.h"

#define REAL_TYPE (sizeof(ns_real) == 4 ? NS_F32 : NS_F64)

/* Sums over rows are made for this many columns at once, which fit the registers. */
enum { BLOCK = 32 };

/* How many rows ahead to fetch. */
enum { LEAD = 12 };

/* Calls function(first column, columns, ...) for each block, with a constant count if it is full.
 */
#define IN_BLOCKS(width, function, ...)                                                            \
    for (int64_t column = 0; column < (width); column += BLOCK)                                    \
    ((width) - column >= BLOCK ? function(column, BLOCK, __VA_ARGS__)                              \
                               : function(column, (width) - column, __VA_ARGS__))

/* A matrix whose rows are reached by position: through `order`, or else from the position `first`.
 */
typedef struct {
    ns_real *data;
    int64_t width;
    const int64_t *order;
    int64_t first;
} view;

NS_INLINE view view_of(const void *data, int64_t width, const int64_t *order) {
    return (view){(ns_real *)data, width, order, 0};
}

NS_INLINE view tile_at(ns_real *data, int64_t width, int64_t first) {
    return (view){data, width, NULL, first};
}

NS_INLINE ns_real *row_of(view matrix, int64_t position) {
    int64_t row = matrix.order ? matrix.order[position] : position - matrix.first;
    return matrix.data + row * matrix.width;
}

/* For a loop that sums over rows. Without this, GCC joins two rows in one turn, and then finds no
 * vectors in the loop over their columns. */
/* NOLINTNEXTLINE(portability-no-assembler): it holds no instruction. */
NS_INLINE void keep_rows_apart(void) { __asm__ volatile(""); }

/* Starts to fetch a later row, if the matrix's `rows` rows are out of order. */
NS_INLINE void fetch_ahead(view matrix, int64_t position, int64_t rows) {
    if (!matrix.order || position + LEAD >= rows) return;
    const char *row = (const char *)row_of(matrix, position + LEAD);
    int64_t bytes = matrix.width * (int64_t)sizeof(ns_real);
    for (int64_t i = 0; i < bytes; i += NS_CACHE_LINE) __builtin_prefetch(row + i);
    __builtin_prefetch(row + bytes - 1);
}

/* A layer's input: x, or the values of the layer before with the norms that activate them. */
typedef struct {
    view values;
    const ns_real *norms;
    ns_items items;
    ns_real slope;
} source;

NS_INLINE source source_of(ns_mlp mlp, view values, const ns_real *norms) {
    return (source){values, norms, mlp.items, (ns_real)mlp.slope};
}

NS_INLINE const ns_real *norm_of(const source *input, int64_t item) {
    return input->norms + item * NS_NORM_FIELDS * input->values.width;
}

NS_INLINE void activate_row(const ns_real *restrict values, const ns_real *restrict norm,
                            int64_t width, ns_real slope, bool is_result, ns_real *restrict out) {
    for (int64_t c = 0; c < width; c++) {
        ns_real value = ns_activated(values[c], norm + c, width, slope);
        out[c] = is_result ? ns_settled(value) : value;
    }
}

NS_INLINE void activate(const source *input, int64_t begin, int64_t end, bool is_result, view out) {
    NS_FOR_PIECES(piece, input->items, begin, end) {
        const ns_real *norm = norm_of(input, piece.item);
        for (int64_t at = piece.begin; at < piece.end; at++) {
            fetch_ahead(input->values, at, input->items.rows);
            fetch_ahead(out, at, input->items.rows);
            activate_row(row_of(input->values, at), norm, out.width, input->slope, is_result,
                         row_of(out, at));
        }
    }
}

/* Returns the rows [begin, end) of the input one after another, in `room` if need be. */
NS_INLINE const ns_real *load_window(const source *input, int64_t begin, int64_t end,
                                     ns_real *room) {
    view values = input->values, tile = tile_at(room, values.width, begin);
    if (input->norms) {
        activate(input, begin, end, false, tile);
        return room;
    }
    if (!values.order) return row_of(values, begin);
    for (int64_t at = begin; at < end; at++) {
        fetch_ahead(values, at, input->items.rows);
        memcpy(row_of(tile, at), row_of(values, at), (size_t)values.width * sizeof *room);
    }
    return room;
}

/* out = a b, or out += a b, for a b and an out whose rows follow each other. */
NS_INLINE void multiply(bool avx2, int64_t rows, int64_t columns, int64_t depth, ns_factor a,
                        const ns_real *b, ns_real *out, bool adds) {
    ns_tile_product(avx2, REAL_TYPE,
                    (ns_product){rows, columns, depth, a, b, columns, out, columns, adds});
}

NS_INLINE ns_factor plain(const ns_real *matrix, int64_t width) {
    return (ns_factor){matrix, width, 1};
}

NS_INLINE ns_factor transposed(const ns_real *matrix, int64_t width) {
    return (ns_factor){matrix, 1, width};
}

NS_INLINE ns_real *sums_of(const ns_real *sums, ns_piece piece, int64_t width) {
    return (ns_real *)sums + ns_slot_of(piece, NS_WINDOW) * NS_SUM_FIELDS * width;
}

/* Adds up the sums of an item's pieces, for at most a block of columns. */
NS_INLINE void total_pieces(int64_t column, int64_t count, const ns_real *all_sums, ns_piece whole,
                            int64_t width, double *firsts, double *seconds) {
    int64_t pieces = ns_piece_count(whole, NS_WINDOW);
    const ns_real *pivots = sums_of(all_sums, whole, width) + column;
    for (int64_t c = 0; c < count; c++) firsts[c] = seconds[c] = 0;
    for (int64_t lane = 0; lane < ns_min(pieces, NS_SUM_LANES); lane++) {
        double first[BLOCK] = {0}, second[BLOCK] = {0};
        for (int64_t nth = lane; nth < pieces; nth += NS_SUM_LANES) {
            ns_piece piece = ns_nth_piece(whole, NS_WINDOW, nth);
            const ns_real *sums = sums_of(all_sums, piece, width) + column;
            double rows = (double)(piece.end - piece.begin);
            for (int64_t c = 0; c < count; c++) {
                ns_totals moved = ns_about_pivot(sums + c, width, rows, pivots[c]);
                first[c] += moved.first;
                second[c] += moved.second;
            }
        }
        for (int64_t c = 0; c < count; c++) {
            firsts[c] += first[c];
            seconds[c] += second[c];
        }
    }
}

/* How many ranges to cut `rows` rows into, if each takes about `cost` operations. */
static int parts_for(const ns_context *context, int64_t rows, int64_t cost) {
    return ns_parts(context, rows * (cost / 16 + 1));
}

#endif
