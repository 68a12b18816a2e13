// The gradients of attention. Each is gathered by one thread, so no atomics are needed.
#include "cuda/attention/steps.cuh"
#include "cuda/kernels.cuh"

namespace NS_NAMESPACE {
namespace attention {

// What the steps of the backward pass hand on.
template <typename Real> struct Backward {
    Ints target_pointers, incoming;
    Span<Real> gradients;     // [nodes, width of the values], of `out`.
    Span<Real> means;         // [nodes, lanes], g . out.
    Span<Real> pulls;         // [nodes, value_terms, lanes]
    Span<Real> pulls_by_lane; // [nodes, lanes, value_terms]
    Span<Real> shares;        // [edges, lanes], the scores and then their softmax.
    Span<Real> of_edges;      // [edges, 2 * width], the gradients of each edge's query and key.
};

// Checks the lists that only this pass follows, and finds what each node gives to all its edges.
// `seen` has a bit for each edge, and starts at 0.
template <typename Real>
void pull_back(Device &device, const Graph<Real> &graph, const Backward<Real> &back,
               ns_attended attended, Span<uint64_t> seen) {
    int64_t nodes = graph.layout.nodes, edges = graph.layout.edges, lanes = graph.layout.lanes;
    int64_t terms = graph.layout.value_terms, length = graph.length(NS_VALUE);
    Span<const Real> out = floats<Real>(device, attended.out, nodes * length);
    Span<const Real> gradient = floats<Real>(device, attended.gradient, nodes * length);
    ns_sorted_edges lists{};
    lists.targets = {graph.targets.data, edges, nullptr};
    lists.target_pointers = {back.target_pointers.data, nodes + 1, nullptr};
    lists.incoming = {back.incoming.data, edges, nullptr};
    ns_role_layout value = graph.layout.roles[NS_VALUE];
    int64_t cells = nodes * lanes;
    device.for_each(ns_max(cells, ns_max(edges, nodes + 1)), [=] NS_DEVICE(int64_t i) {
        if (i <= nodes) {
            graph.fault.unless(ns_pointer_is_sound(back.target_pointers.data, nodes, edges, i), 0);
        }
        if (i < edges && ns_within(graph.order[i], edges)) {
            uint64_t bit = uint64_t{1} << graph.order[i] % 64;
            bool is_new = !(atomic(seen[graph.order[i] / 64]).fetch_or(bit, kRelaxed) & bit);
            graph.fault.unless(is_new && ns_incoming_is_sound(&lists, i), 0);
        }
        if (i >= cells) return;
        int64_t node = i / lanes, lane = i % lanes, first = ns_column_of(value, lane, 0);
        Real mean = 0;
        for (int64_t d = 0, column = first; d < value.depth; d++, column += NS_BUNDLE) {
            int64_t element = graph.element(NS_VALUE, column);
            Real own = element < 0 ? 0 : gradient[node * length + element];
            mean += own * (element < 0 ? 0 : out[node * length + element]);
            back.gradients[node * value.width + column] = own;
        }
        back.means[i] = mean;
        for (int64_t t = 0; t < terms; t++) {
            Real pull = 0;
            for (int64_t d = 0, column = first; d < value.depth; d++, column += NS_BUNDLE) {
                pull +=
                    back.gradients[node * value.width + column] * graph.weight(t, NS_VALUE, column);
            }
            back.pulls[(node * terms + t) * lanes + lane] = back.pulls_by_lane[i * terms + t] =
                pull;
        }
    });
}

// Turns the scores into shares, and the factors into gradients. A thread has one lane of an edge.
template <typename Real>
void through_softmax(Device &device, const Graph<Real> &graph, const Backward<Real> &back,
                     Span<const Real> softmax) {
    int64_t lanes = graph.layout.lanes, terms = graph.layout.value_terms, cells = back.shares.size;
    ns_role_layout query = graph.layout.roles[NS_QUERY], value = graph.layout.roles[NS_VALUE];
    device.for_each_team<Warp>(
        ns_ceil_div(cells, kLanes), [=] NS_DEVICE(Warp warp, Nothing &, int64_t turn) {
            if (!graph.is_sound()) return;
            PerLane<Real> gains = sum_in_heads<Real>(warp, graph.layout.split, [&](int rank) {
                int64_t i = turn * kLanes + rank, position = i / lanes, lane = i % lanes;
                Real sum = 0;
                if (i >= cells) return sum;
                int64_t node = graph.sources[position], target = graph.targets[position];
                for (int64_t t = 0; t < terms; t++) {
                    sum += graph.term(position, t) * back.pulls[(node * terms + t) * lanes + lane];
                }
                for (int64_t d = 0; d < value.depth; d++) {
                    int64_t column = ns_column_of(value, lane, d);
                    sum += back.gradients[node * value.width + column] *
                           graph.row(target, NS_VALUE, column);
                }
                return sum - back.means[node * lanes + lane];
            });
            warp.each([&](int rank) {
                int64_t i = turn * kLanes + rank, position = i / lanes, lane = i % lanes;
                if (i >= cells) return;
                int64_t at = 2 * graph.sources[position] * lanes + lane;
                Real share = decay(back.shares[i] - softmax[at]) * softmax[at + lanes];
                Real of_score = share * gains[rank];
                back.shares[i] = share;
                for (int64_t d = 0; d < query.depth; d++) {
                    int64_t cell = 2 * position * query.width + ns_column_of(query, lane, d);
                    back.of_edges[cell] *= of_score;
                    back.of_edges[cell + query.width] *= of_score;
                }
            });
        });
}

template <typename Real> struct OfRoles {
    Span<Real> of[NS_ROLES];
};

template <typename Real>
void sum_for_nodes(Device &device, const Graph<Real> &graph, const Backward<Real> &back,
                   Scales<Real> scale, ns_result *const *results) {
    OfRoles<Real> rows;
    for (int role = 0; role < NS_ROLES; role++) {
        rows.of[role] = device.result<Real>(results[role], graph.layout.nodes, graph.length(role));
    }
    int64_t columns = graph.layout.columns, width = graph.layout.roles[NS_QUERY].width;
    ns_role_layout value = graph.layout.roles[NS_VALUE];
    device.for_each(graph.rows.size, [=] NS_DEVICE(int64_t i) {
        int64_t node = i / columns;
        graph.in_role(i % columns, [&](int role, int64_t column) {
            int64_t element = graph.element(role, column);
            if (element < 0) return;
            Ints pointers = role == NS_QUERY ? graph.pointers : back.target_pointers;
            int64_t start = pointers[node], end = graph.is_sound() ? pointers[node + 1] : start;
            int64_t lane = ns_lane_of(graph.layout.roles[role], column);
            Real sum = graph.is_sound() ? 0 : NAN;
            for (int64_t at = start; at < end; at++) {
                int64_t position = role == NS_QUERY ? at : back.incoming[at];
                sum += role == NS_VALUE
                           ? back.shares[position * graph.layout.lanes + lane] *
                                 back.gradients[graph.sources[position] * value.width + column]
                           : back.of_edges[(2 * position + role) * width + column];
            }
            if (role == NS_QUERY && start < end) sum *= scale(node);
            store(rows.of[role], node * graph.length(role) + element, sum);
        });
    });
}

template <typename Real>
void sum_for_features(Device &device, const Graph<Real> &graph, const Backward<Real> &back,
                      ns_result *result) {
    using Product = BlockProduct<Real, 4>;
    int64_t features = graph.layout.features, across = ns_ceil_div(features, Product::kWidth);
    Span<Real> out = device.result<Real>(result, graph.layout.edges, features);
    device.for_each_team<Block, Product>(
        ns_ceil_div(graph.layout.edges, Product::kHeight) * across,
        [=] NS_DEVICE(Block block, Product &product, int64_t turn) {
            const ns_attention_layout &layout = graph.layout;
            int64_t start = turn / across * Product::kHeight,
                    first = turn % across * Product::kWidth;
            int64_t stride = 2 * layout.roles[NS_QUERY].width, terms = layout.value_terms;
            bool is_sound = graph.is_sound();
            typename Product::Sums sums;
            product.template multiply<false>(
                block, is_sound ? layout.encoded : 0,
                [&](int row, int64_t k) {
                    return start + row < layout.edges
                               ? back.of_edges[(start + row) * stride + layout.first_encoded + k]
                               : 0;
                },
                [&](int64_t k, int column) {
                    return first + column < features
                               ? graph.weight(first + column, NS_QUERY, layout.first_encoded + k)
                               : 0;
                },
                sums);
            block.each([&](int rank) {
                NS_UNROLL
                for (int r = 0; r < Product::kRows; r++) {
                    int64_t position = start + Product::row(rank, r);
                    if (position >= layout.edges) continue;
                    Real(&own)[Product::kColumns] = sums[rank].at[r];
                    int64_t node = graph.sources[position];
                    for (int64_t lane = 0; is_sound && terms && lane < layout.lanes; lane++) {
                        Real share = back.shares[position * layout.lanes + lane];
                        int64_t pulls = (node * layout.lanes + lane) * terms;
                        NS_UNROLL
                        for (int c = 0; c < Product::kColumns; c++) {
                            int64_t t = first + Product::column(rank, c);
                            if (t < features) own[c] += share * back.pulls_by_lane[pulls + t];
                        }
                    }
                    int64_t edge = is_sound ? graph.order[position] : position;
                    NS_UNROLL
                    for (int c = 0; c < Product::kColumns; c++) {
                        int64_t t = first + Product::column(rank, c);
                        if (t >= features) continue;
                        store<Real>(out, edge * features + t, is_sound ? own[c] : NAN);
                    }
                }
            });
        });
}

// Fills the columns of the queries' and keys' encoders in `partials`, [chunks, terms, columns].
template <typename Real>
void sum_chunks_of_edges(Device &device, const Graph<Real> &graph, const Backward<Real> &back,
                         Span<Real> partials) {
    // Five columns to a thread hold 32 features and the 1 after them.
    using Product = BlockProduct<Real, 5>;
    int64_t down = ns_ceil_div(graph.layout.encoded, Product::kHeight);
    int64_t across = ns_ceil_div(graph.layout.terms, Product::kWidth);
    device.for_each_team<Block, Product>(
        ns_chunk_count(&graph.layout) * down * across,
        [=] NS_DEVICE(Block block, Product &product, int64_t turn) {
            if (!graph.is_sound()) return;
            const ns_attention_layout &layout = graph.layout;
            int64_t chunk = turn / across / down, first_term = turn % across * Product::kWidth;
            int64_t first = layout.first_encoded + turn / across % down * Product::kHeight;
            int64_t count = layout.first_encoded + layout.encoded - first;
            Ints pointers = graph.pointers;
            int64_t start = pointers[ns_chunk_start(pointers.data, layout.nodes, chunk)];
            int64_t end = pointers[ns_chunk_start(pointers.data, layout.nodes, chunk + 1)];
            int64_t stride = 2 * layout.roles[NS_QUERY].width;
            typename Product::Sums sums;
            product.template multiply<true>(
                block, end - start,
                [&](int row, int64_t k) {
                    return row < count ? back.of_edges[(start + k) * stride + first + row] : 0;
                },
                [&](int64_t k, int column) { return graph.term(start + k, first_term + column); },
                sums);
            block.each([&](int rank) {
                NS_UNROLL
                for (int r = 0; r < Product::kRows; r++) {
                    NS_UNROLL
                    for (int c = 0; c < Product::kColumns; c++) {
                        int64_t row = Product::row(rank, r),
                                t = first_term + Product::column(rank, c);
                        if (row >= count || t >= layout.terms) continue;
                        partials[(chunk * layout.terms + t) * layout.columns + first + row] =
                            sums[rank].at[r][c];
                    }
                }
            });
        });
}

// Fills the columns of the values' encoder.
template <typename Real>
void sum_chunks_of_nodes(Device &device, const Graph<Real> &graph, const Backward<Real> &back,
                         Span<Real> partials) {
    Span<Real> mixes = mix_terms(device, graph, back.shares);
    ns_role_layout value = graph.layout.roles[NS_VALUE];
    int64_t terms = graph.layout.value_terms, nodes = graph.layout.nodes;
    device.for_each(ns_chunk_count(&graph.layout) * terms * value.width, [=] NS_DEVICE(int64_t i) {
        if (!graph.is_sound()) return;
        int64_t column = i % value.width, row = i / value.width, chunk = row / terms;
        int64_t lanes = graph.layout.lanes, cell = row % terms * lanes + ns_lane_of(value, column);
        Real sum = 0;
        for (int64_t node = ns_chunk_start(graph.pointers.data, nodes, chunk);
             node < nodes && graph.pointers[node] + node < (chunk + 1) * NS_CHUNK; node++) {
            if (graph.pointers[node] == graph.pointers[node + 1]) continue;
            sum += mixes[node * terms * lanes + cell] * back.gradients[node * value.width + column];
        }
        partials[row * graph.layout.columns + value.first + column] = sum;
    });
}

template <typename Real>
void sum_for_encoders(Device &device, const Graph<Real> &graph, const Backward<Real> &back,
                      const ns_attention_gradients &results) {
    int64_t cells = graph.weights.size, features = graph.layout.features;
    OfRoles<Real> weight{}, bias{};
    for (int role = 0; role < NS_ROLES; role++) {
        int64_t length = graph.length(role);
        if (results.weight[role]) {
            weight.of[role] = device.result<Real>(results.weight[role], length, features);
        }
        if (results.bias[role]) bias.of[role] = device.result<Real>(results.bias[role], length);
    }
    if (!graph.layout.encoded && !graph.layout.value_terms) return;
    Span<Real> partials = device.scratch<Real>(ns_chunk_count(&graph.layout) * cells);
    sum_chunks_of_edges(device, graph, back, partials);
    sum_chunks_of_nodes(device, graph, back, partials);
    device.for_each(cells, [=] NS_DEVICE(int64_t i) {
        int64_t t = i / graph.layout.columns;
        graph.in_role(i % graph.layout.columns, [&](int role, int64_t column) {
            int64_t element = graph.element(role, column);
            Span<Real> out = t < features ? weight.of[role] : bias.of[role];
            if (element < 0 || !out.exists()) return;
            double sum = 0;
            for (int64_t at = i; at < partials.size; at += cells) sum += partials[at];
            store<Real>(out, t < features ? element * features + t : element,
                        graph.is_sound() ? static_cast<Real>(sum) : NAN);
        });
    });
}

template <typename Real>
void backward(Device &device, const ns_attention &given, ns_attended attended,
              const ns_attention_gradients &results) {
    int64_t words = ns_ceil_div(given.edges.order.count, 64);
    Report report(device, 1 + words);
    Graph<Real> graph = prepare<Real>(report, given);
    const ns_attention_layout &layout = graph.layout;
    int64_t cells = layout.nodes * layout.lanes;
    Backward<Real> back{device.input(given.edges.target_pointers),
                        device.input(given.edges.incoming),
                        device.scratch<Real>(layout.nodes * layout.roles[NS_VALUE].width),
                        device.scratch<Real>(cells),
                        device.scratch<Real>(cells * layout.value_terms),
                        device.scratch<Real>(cells * layout.value_terms),
                        {},
                        device.scratch<Real>(layout.edges * 2 * layout.roles[NS_QUERY].width)};
    pull_back(device, graph, back, attended, report.slots(words));
    report.settle();
    back.shares = score_edges(device, graph, back.of_edges);
    through_softmax(device, graph, back, floats<Real>(device, attended.softmax, 2 * cells));
    device.release(back.pulls);
    sum_for_nodes(device, graph, back, Scales<Real>(device, given), results.rows);
    if (results.edge_attr) sum_for_features(device, graph, back, results.edge_attr);
    device.release(back.pulls_by_lane);
    sum_for_encoders(device, graph, back, results);
}

} // namespace attention

void graph_attention_backward(Device &device, ns_attention given, ns_attended attended,
                              ns_attention_gradients results) {
    auto run = given.type == NS_F32 ? attention::backward<float> : attention::backward<double>;
    run(device, given, attended, results);
}

} // namespace NS_NAMESPACE
