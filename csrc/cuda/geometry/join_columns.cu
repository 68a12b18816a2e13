// Joining narrow matrices, with a thread for each number of the result.
#include "cuda/kernels.cuh"
#include "cuda/primitives/array.cuh"

namespace NS_NAMESPACE {
namespace {

// As many parts as a launch takes in its arguments.
struct JoinedParts {
    static constexpr int kMost = 8;
    Span<const uint32_t> words[kMost];
    int64_t columns[kMost];
};

} // namespace

void join_columns(Device &device, const ns_matrix *parts, int count, ns_result *result) {
    int64_t rows = parts[0].rows, width = 0, first_column = 0;
    for (int i = 0; i < count; i++) width += parts[i].columns;
    Span<uint32_t> out = device.result<uint32_t>(result, rows, width);
    for (int first = 0; first < count; first += JoinedParts::kMost) {
        JoinedParts some{};
        int64_t columns = 0;
        for (int i = 0; i < JoinedParts::kMost && first + i < count; i++) {
            ns_matrix part = parts[first + i];
            some.words[i] =
                device.input(static_cast<const uint32_t *>(part.data), rows * part.columns);
            columns += some.columns[i] = part.columns;
        }
        device.for_each(rows * columns, [=] NS_DEVICE(int64_t cell) {
            int64_t row = cell / columns, column = cell - row * columns, own = column;
            uint32_t word = 0;
            for (int i = 0; i < JoinedParts::kMost; own -= some.columns[i++]) {
                if (ns_within(own, some.columns[i]))
                    word = some.words[i][row * some.columns[i] + own];
            }
            out[row * width + first_column + column] = word;
        });
        first_column += columns;
    }
}

} // namespace NS_NAMESPACE
