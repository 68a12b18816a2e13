// Matrix products that add in ascending order, and activate their input as they load it. A block
// makes a tile of 64 by 64, and each of its threads 4 by 4 of that.
#pragma once

#include "cuda/primitives/block_product.cuh"
#include "cuda/segment/rows.cuh"

namespace NS_NAMESPACE::segment {

constexpr int kTile = NS_WINDOW, kPatch = 4, kSide = kTile / kPatch;
template <typename Real> struct Slabs : BlockProduct<Real, kPatch, kSide, kPatch> {
    static_assert(Slabs::kHeight == kTile && Slabs::kStep == kSide, "the loads below assume this");
    Row<Real> rows[kTile];
};

// Stores a tile's first `rows` rows in row_of(row), from the column `first` on.
template <typename Real, typename RowOf>
NS_DEVICE void store_tile(const Block &block, typename Slabs<Real>::Sums &sums, int64_t rows,
                          int64_t first, RowOf row_of) {
    block.each([&](int rank) {
        NS_UNROLL
        for (int i = 0; i < kPatch; i++) {
            if (Slabs<Real>::row(rank, i) >= rows) continue;
            Span<Real> out = row_of(Slabs<Real>::row(rank, i));
            NS_UNROLL
            for (int j = 0; j < kPatch; j++) {
                int64_t column = first + Slabs<Real>::column(rank, j);
                if (column < out.size) out[column] = ns_settled(sums[rank].at[i][j]);
            }
        }
    });
}

// A matrix for each item, or the same for all. Its rows or its columns are contiguous.
template <typename Real> struct Factor {
    const Real *data;
    int64_t item_step, row_step, column_step;
};

// out = input times the factor of each row's item among `items`.
template <typename Real>
void multiply_rows(Device &device, Source<Real> input, ns_items items, Factor<Real> factor,
                   View<Real> out) {
    int64_t strips = ns_ceil_div(out.width, kTile), depth = input.values.width;
    device.for_each_team<Block, Slabs<Real>>(
        ns_slot_count(items, kTile) * strips,
        [=] NS_DEVICE(const Block &block, Slabs<Real> &slabs, int64_t tile) {
            ns_piece piece = ns_piece_in_slot(items, kTile, tile / strips);
            if (piece.end <= piece.begin) return;
            int64_t first = tile % strips * kTile;
            auto rows = static_cast<int>(piece.end - piece.begin);
            const Real *matrix = factor.data + piece.item * factor.item_step;
            block.each([&](int rank) {
                if (rank < rows) slabs.rows[rank] = input.row(piece.begin + rank);
            });
            auto load = [&](int rank, int64_t step, int) {
                int fast = rank % kSide, slow = rank / kSide;
                int k = factor.row_step == 1 ? fast : slow, j = factor.row_step == 1 ? slow : fast;
                NS_UNROLL
                for (int more = 0; more < kTile; more += kSide) {
                    bool has_left = slow + more < rows && step + fast < depth;
                    slabs.left(slow + more, fast) =
                        has_left ? input.read(slabs.rows[slow + more], step + fast) : 0;
                    int64_t column = first + j + more;
                    slabs.right(k, j + more) =
                        column < out.width && step + k < depth
                            ? matrix[(step + k) * factor.row_step + column * factor.column_step]
                            : 0;
                }
            };
            typename Slabs<Real>::Sums sums;
            slabs.multiply_loaded(block, depth, load, sums);
            store_tile<Real>(block, sums, rows, first,
                             [&](int row) { return out[piece.begin + row]; });
        });
}

// For each piece of a chunk of `items`, its slot of `out` gets left' right over its rows.
template <typename Real>
void multiply_chunks(Device &device, View<Real> left, Source<Real> right, ns_items items,
                     Span<Real> out) {
    int64_t height = left.width, width = right.values.width, span = ns_chunk_rows(items.rows);
    int64_t strips = ns_ceil_div(width, kTile), tiles = ns_ceil_div(height, kTile) * strips;
    device.for_each_team<Block, Slabs<Real>>(
        ns_slot_count(items, span) * tiles,
        [=] NS_DEVICE(const Block &block, Slabs<Real> &slabs, int64_t tile) {
            int64_t slot = tile / tiles;
            ns_piece piece = ns_piece_in_slot(items, span, slot);
            if (piece.end <= piece.begin) return;
            int64_t top = tile % tiles / strips * kTile, first = tile % strips * kTile;
            auto load = [&](int rank, int64_t step, int) {
                int k = rank / kSide;
                int64_t position = piece.begin + step + k;
                if (position >= piece.end) return;
                Span<Real> of_left = left[position];
                Row<Real> of_right = right.row(position);
                NS_UNROLL
                for (int more = 0; more < kTile; more += kSide) {
                    int j = rank % kSide + more;
                    slabs.left(j, k) = top + j < height ? of_left[top + j] : 0;
                    slabs.right(k, j) = first + j < width ? right.read(of_right, first + j) : 0;
                }
            };
            typename Slabs<Real>::Sums sums;
            slabs.multiply_loaded(block, piece.end - piece.begin, load, sums);
            store_tile<Real>(block, sums, height - top, first, [&](int row) {
                return out.sub((slot * height + top + row) * width, width);
            });
        });
}

// The values of a layer that has a linear map.
template <typename Real>
void apply_linear(Device &device, Source<Real> input, ns_layer layer, View<Real> out) {
    Factor<Real> linear{static_cast<const Real *>(layer.linear), 0, 1, input.values.width};
    multiply_rows(device, input, one_item(input.items.rows), linear, out);
}

} // namespace NS_NAMESPACE::segment
