// A block's product of two matrices, through shared memory. Each cell is one running sum.
#pragma once

#include "cuda/primitives/device.cuh"

namespace NS_NAMESPACE {

// Each thread has kRows x kColumns cells. Eight neighbouring threads share their rows.
template <typename Real, int kThreadColumns> struct BlockProduct {
    static constexpr int kRows = 16 / sizeof(Real), kColumns = kThreadColumns;
    static constexpr int kAcross = 8, kDown = Block::kSize / kAcross;
    static constexpr int kHeight = kRows * kDown, kWidth = kColumns * kAcross, kStep = 16;

    struct Cells {
        Real at[kRows][kColumns];
    };
    using Sums = PerThread<Cells, Block::kSize>;

    // The odd length spreads a column over the banks.
    Real left[kHeight][kStep + 1], right[kStep][kWidth];

    NS_DEVICE static int row(int rank, int nth) { return nth * kDown + rank / kAcross; }
    NS_DEVICE static int column(int rank, int nth) { return nth * kAcross + rank % kAcross; }

    // Sums left_of(row, k) * right_of(k, column) for k below `depth`. Neighbouring threads fetch
    // neighbouring k of the left matrix, or with kByRow neighbouring rows.
    template <bool kByRow, typename Left, typename Right>
    NS_DEVICE void multiply(Block block, int64_t depth, Left left_of, Right right_of, Sums &sums) {
        block.each([&](int rank) { sums[rank] = {}; });
        for (int64_t first = 0; first < depth; first += kStep) {
            int count = static_cast<int>(ns_min(depth - first, kStep));
            block.each([&](int rank) {
                NS_KEEP_LOOP
                for (int i = rank; i < kHeight * kStep; i += Block::kSize) {
                    int r = kByRow ? i % kHeight : i / kStep, k = kByRow ? i / kHeight : i % kStep;
                    if (k < count) left[r][k] = left_of(r, first + k);
                }
                NS_KEEP_LOOP
                for (int i = rank; i < count * kWidth; i += Block::kSize) {
                    right[i / kWidth][i % kWidth] = right_of(first + i / kWidth, i % kWidth);
                }
            });
            block.meet();
            block.each([&](int rank) {
                NS_KEEP_LOOP
                for (int k = 0; k < count; k++) add(rank, k, sums[rank]);
            });
            block.meet();
        }
    }

    NS_DEVICE void add(int rank, int k, Cells &cells) const {
        NS_UNROLL
        for (int r = 0; r < kRows; r++) {
            NS_UNROLL
            for (int c = 0; c < kColumns; c++) {
                cells.at[r][c] += left[row(rank, r)][k] * right[k][column(rank, c)];
            }
        }
    }
};

} // namespace NS_NAMESPACE
