// Listing a table of neighbours as edges.
#include "cuda/kernels.cuh"
#include "cuda/primitives/rank_bitmap.cuh"

namespace NS_NAMESPACE {

void table_edges(Device &device, ns_matrix given_table, int64_t k, ns_matrix given_values,
                 ns_result *edge_index, ns_result *result_values) {
    int64_t columns = given_table.columns, count = given_table.rows * k;
    Ints table = input_matrix(device, given_table).bytes.as<const int64_t>();
    int64_t stride = given_values.columns;
    Span<const float> values = input_matrix(device, given_values).bytes.as<const float>();
    auto neighbor = [=] NS_DEVICE(int64_t cell) { return table[cell / k * columns + cell % k]; };
    Report report(device);
    Total total = report.total();
    auto is_edge = [=] NS_DEVICE(int64_t cell) { return neighbor(cell) >= 0; };
    Set kept = set_where(device, count, is_edge, total);
    report.wait();
    int64_t edges = report[total];
    Span<int64_t> ends = device.result<int64_t>(edge_index, edges, 2);
    Span<float> edge_values;
    if (given_values.data) edge_values = device.result<float>(result_values, edges);
    for_each_member(device, kept, [=] NS_DEVICE(int64_t cell, int64_t edge) {
        if (values.exists()) edge_values[edge] = values[cell / k * stride + cell % k];
        ends[edge] = cell / k;
        ends[edges + edge] = neighbor(cell);
    });
}

} // namespace NS_NAMESPACE
