// Weighing edges by their squared lengths.
#include "common/edge_weights.h"
#include "cuda/kernels.cuh"
#include "cuda/primitives/group_members.cuh"

namespace NS_NAMESPACE {
namespace {

struct MeanSquare {
    using Value = double;
    Span<const float> squares;
    Span<float> mean;

    NS_DEVICE Value load(int64_t edge, int64_t) const { return squares[edge]; }
    NS_DEVICE Value join(Value a, Value b) const { return a + b; }
    NS_DEVICE void store(int64_t, int64_t, Value total, int64_t size) const {
        ns_store_float_total(&mean[0], NS_F32, 0, NS_MEAN, total, size);
    }
};

Span<const float> mean_square(Device &device, Span<const float> squares) {
    Span<float> mean = device.scratch<float>(1);
    Ints pointers = device.upload(std::vector<int64_t>{0, squares.size});
    reduce_groups(device, pointers, squares.size, 1, MeanSquare{squares, mean});
    return mean;
}

} // namespace

void weigh_edges(Device &device, ns_matrix given_squares, const float *given_means, double offset,
                 ns_result *result) {
    Span<const float> squares = input_matrix(device, given_squares).bytes.as<const float>();
    Span<const float> means =
        given_means ? device.input(given_means, squares.size) : mean_square(device, squares);
    Span<float> weights = device.result<float>(result, squares.size);
    device.for_each(weights.size, [=] NS_DEVICE(int64_t edge) {
        float mean = means[means.size == 1 ? 0 : edge];
        weights[edge] = ns_edge_weight(squares[edge], mean, static_cast<float>(offset));
    });
}

} // namespace NS_NAMESPACE
