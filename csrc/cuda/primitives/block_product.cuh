// A block's product of two matrices, through shared memory. Each cell is one running sum, in
// ascending order.
#pragma once

#include "cuda/primitives/device.cuh"

namespace NS_NAMESPACE {

// Each thread has kRows x kColumns cells, and kAcross neighbouring threads share their rows. By
// default a thread's rows take one load of 16 bytes.
template <typename Real, int kThreadColumns, int kThreadsAcross = 8,
          int kThreadRows = 16 / sizeof(Real)>
struct BlockProduct {
    static constexpr int kRows = kThreadRows, kColumns = kThreadColumns, kAcross = kThreadsAcross;
    static constexpr int kHeight = Block::kSize / kAcross * kRows, kWidth = kColumns * kAcross;
    static constexpr int kStep = 16, kPadding = 4;

    struct Cells {
        Real at[kRows][kColumns];
    };
    using Sums = PerThread<Cells, Block::kSize>;

    // kStep terms of both factors, with each thread's values side by side. The padding spreads the
    // terms over the banks.
    alignas(16) Real lefts[kStep][kHeight + kPadding], rights[kStep][kWidth + kPadding];

    NS_DEVICE static int row(int rank, int nth) { return rank / kAcross * kRows + nth; }
    NS_DEVICE static int column(int rank, int nth) { return nth * kAcross + rank % kAcross; }

    NS_DEVICE Real &left(int r, int k) { return lefts[k][r]; }
    NS_DEVICE Real &right(int k, int c) { return rights[k][c % kAcross * kColumns + c / kAcross]; }

    // Sums `depth` terms. load(rank, first, count) sets `left` and `right` for `count` terms from
    // `first` on. The threads meet before each load.
    template <typename Load>
    NS_DEVICE void multiply_loaded(const Block &block, int64_t depth, Load load, Sums &sums) {
        block.each([&](int rank) { sums[rank] = {}; });
        for (int64_t first = 0; first < depth; first += kStep) {
            int count = static_cast<int>(ns_min(depth - first, kStep));
            block.meet();
            block.each([&](int rank) { load(rank, first, count); });
            block.meet();
            block.each([&](int rank) {
                NS_KEEP_LOOP
                for (int k = 0; k < count; k++) add(rank, k, sums[rank]);
            });
        }
    }

    // Sums left_of(row, k) * right_of(k, column) for k below `depth`. Neighbouring threads fetch
    // neighbouring k of the left matrix, or with kByRow neighbouring rows.
    template <bool kByRow, typename Left, typename Right>
    NS_DEVICE void multiply(Block block, int64_t depth, Left left_of, Right right_of, Sums &sums) {
        auto load = [&](int rank, int64_t first, int count) {
            NS_KEEP_LOOP
            for (int i = rank; i < kHeight * kStep; i += Block::kSize) {
                int r = kByRow ? i % kHeight : i / kStep, k = kByRow ? i / kHeight : i % kStep;
                if (k < count) left(r, k) = left_of(r, first + k);
            }
            NS_KEEP_LOOP
            for (int i = rank; i < count * kWidth; i += Block::kSize) {
                right(i / kWidth, i % kWidth) = right_of(first + i / kWidth, i % kWidth);
            }
        };
        multiply_loaded(block, depth, load, sums);
    }

    NS_DEVICE void add(int rank, int k, Cells &cells) const {
        const Real *down = &lefts[k][row(rank, 0)], *across = &rights[k][rank % kAcross * kColumns];
        NS_UNROLL
        for (int r = 0; r < kRows; r++) {
            NS_UNROLL
            for (int c = 0; c < kColumns; c++) cells.at[r][c] += down[r] * across[c];
        }
    }
};

} // namespace NS_NAMESPACE
