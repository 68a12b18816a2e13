// Layers of a linear map, a graph norm and a leaky ReLU, and the pool after them.
#include "cuda/kernels.cuh"
#include "cuda/segment/products.cuh"

namespace NS_NAMESPACE {
namespace segment {

template <typename Real>
void compute_norms(Device &device, View<const Real> values, ns_items items, ns_layer layer,
                   double eps, Span<Real> norms) {
    int64_t width = layer.width;
    Sums<Real> sums(device, items, width);
    device.for_each(sums.cells(), [=] NS_DEVICE(int64_t cell) {
        int64_t slot = cell / width, column = cell % width;
        ns_piece piece = ns_piece_in_slot(items, NS_WINDOW, slot);
        if (piece.end <= piece.begin) return;
        Real pivot = values[piece.begin][column], first = 0, second = 0;
        for (int64_t at = piece.begin; at < piece.end; at++) {
            Real gap = values[at][column] - pivot;
            first += gap;
            second += gap * gap;
        }
        sums.store(slot, column, pivot, first, second);
    });
    sums.for_each_total(device, [=] NS_DEVICE(int64_t item, int64_t column, ns_totals totals) {
        ns_piece whole = ns_whole_item(items, item);
        ns_store_norm(&norms[item * NS_NORM_FIELDS * width + column], layer, column, totals,
                      sums.pivot(whole, column), whole.end - whole.begin, eps);
    });
    device.release(sums.data);
}

// The first with the highest score, of the positions position_of(0), position_of(1) and so on.
template <typename Real, typename Position>
NS_DEVICE int32_t first_best(View<const Real> values, ns_layer layer, int64_t column, int64_t count,
                             Position position_of) {
    Real direction = ns_direction(static_cast<const Real *>(layer.weight)[column]), top = 0;
    int64_t holder = -1;
    for (int64_t nth = 0; nth < count; nth++) {
        int64_t position = position_of(nth);
        Real score = ns_pool_score(values[position][column], direction);
        if (nth > 0 && score <= top) continue;
        top = score;
        holder = position;
    }
    return static_cast<int32_t>(holder);
}

// A large group is cut into chunks, so that it does not fall to a few threads.
template <typename Real>
void pool(Device &device, View<const Real> values, ns_items members, ns_layer layer,
          Span<Real> pooled, Span<int32_t> holders) {
    int64_t width = layer.width, span = ns_chunk_rows(members.rows);
    Span<int32_t> of_pieces = device.scratch<int32_t>(ns_slot_count(members, span) * width);
    device.for_each(of_pieces.size, [=] NS_DEVICE(int64_t cell) {
        ns_piece piece = ns_piece_in_slot(members, span, cell / width);
        of_pieces[cell] = first_best(values, layer, cell % width, piece.end - piece.begin,
                                     [&](int64_t nth) { return piece.begin + nth; });
    });
    device.for_each(pooled.size, [=] NS_DEVICE(int64_t cell) {
        ns_piece whole = ns_whole_item(members, cell / width);
        int64_t column = cell % width, slot = ns_slot_of(whole, span);
        int32_t holder =
            first_best(values, layer, column, ns_piece_count(whole, span), [&](int64_t nth) {
                return ns_max(of_pieces[(slot + nth) * width + column], 0);
            });
        holders[cell] = holder;
        pooled[cell] = holder < 0 ? 0 : values[holder][column];
    });
    device.release(of_pieces);
}

// Returns the layer's output, which is not yet activated.
template <typename Real>
Source<Real> forward_layer(Device &device, ns_mlp mlp, int number, ns_layer_results saved,
                           Source<Real> input) {
    ns_layer layer = mlp.layers[number];
    int64_t rows = mlp.x.rows, width = layer.width;
    bool pools = ns_pools(mlp, number);
    Source<Real> output = input;
    if (layer.linear) {
        View<Real> values{pools ? device.scratch<Real>(rows * width)
                                : device.result<Real>(saved.values, rows, width),
                          width};
        apply_linear(device, input, layer, values);
        output.values = values.fixed();
    }
    Span<Real> norms = device.result<Real>(saved.norms, mlp.items.count, NS_NORM_FIELDS * width);
    compute_norms(device, output.values, mlp.items, layer, mlp.eps, norms);
    output.norms = norms;
    if (!pools) return output;
    Span<Real> pooled = device.result<Real>(saved.values, mlp.members.count, width);
    pool(device, output.values, mlp.members, layer, pooled,
         device.result<int32_t>(saved.holders, mlp.members.count, width));
    device.release(output.values.data);
    return {{pooled, width}, norms, mlp.groups, input.slope};
}

template <typename Real> void store_output(Device &device, Source<Real> last, ns_result *result) {
    int64_t rows = last.items.rows, width = last.values.width;
    View<Real> out = through_order(device.result<Real>(result, rows, width), width, last.items);
    for_each_row(device, rows, width, [=] NS_DEVICE(int64_t position, Columns columns) {
        Row<Real> row = last.row(position);
        Span<Real> to = out[position];
        columns.each([&](int64_t column) { to[column] = ns_settled(last.read(row, column)); });
    });
}

template <typename Real>
void forward(Device &device, ns_mlp given, const ns_layer_results *saved, ns_result *out) {
    std::vector<ns_layer> layers;
    ns_mlp mlp = input_mlp<Real>(device, given, layers);
    Source<Real> last = source_of_x<Real>(mlp);
    for (int number = 0; number < mlp.depth; number++) {
        last = forward_layer(device, mlp, number, saved[number], last);
    }
    store_output(device, last, out);
}

} // namespace segment

void graph_mlp(Device &device, ns_mlp mlp, const ns_layer_results *saved, ns_result *out) {
    if (mlp.x.type == NS_F32) return segment::forward<float>(device, mlp, saved, out);
    segment::forward<double>(device, mlp, saved, out);
}

} // namespace NS_NAMESPACE
