// What both passes of attention do: rearrange the inputs, score the edges and mix their terms.
#pragma once

#include "common/attention.h"
#include "cuda/primitives/block_product.cuh"
#include "cuda/primitives/report.cuh"

namespace NS_NAMESPACE::attention {

NS_DEVICE inline float decay(float x) { return ns_decay_float(x); }
NS_DEVICE inline double decay(double x) { return ns_decay_double(x); }

template <typename Real> NS_DEVICE void store(Span<Real> result, int64_t i, Real value) {
    ns_store_float(&result[i], sizeof(Real) == 4 ? NS_F32 : NS_F64, 0, value);
}

template <typename Real> Span<const Real> floats(Device &device, const void *data, int64_t count) {
    return device.input(static_cast<const Real *>(data), count);
}

// The inputs, with heads as lanes.
template <typename Real> struct Graph {
    ns_attention_layout layout;
    Ints pointers, targets, order;
    Span<const Real> edge_attr;
    Span<int64_t> sources; // [edges]
    Span<Real> rows;       // [nodes, columns], with the queries scaled.
    Span<Real> weights;    // [terms, columns]
    Fault fault;

    // If not, no index may be followed, and the results are NaN.
    NS_DEVICE bool is_sound() const { return fault.slot[0] == 0; }

    NS_DEVICE Real term(int64_t position, int64_t nth) const {
        return nth < layout.features ? edge_attr[order[position] * layout.features + nth] : 1;
    }
    NS_DEVICE Real row(int64_t node, int role, int64_t column) const {
        return rows[node * layout.columns + layout.roles[role].first + column];
    }
    NS_DEVICE Real weight(int64_t term, int role, int64_t column) const {
        return weights[term * layout.columns + layout.roles[role].first + column];
    }

    // Runs body(role, column from the role's first). The role is then a constant, so arrays that it
    // indexes can stay out of local memory.
    template <typename Body> NS_DEVICE void in_role(int64_t column, Body body) const {
        NS_UNROLL
        for (int role = 0; role < NS_ROLES; role++) {
            int64_t own = column - layout.roles[role].first;
            if (ns_within(own, layout.roles[role].width)) body(role, own);
        }
    }
    NS_DEVICE int64_t element(int role, int64_t column) const {
        return ns_element_of(&layout, layout.roles[role], column);
    }
    // The length of a role's row as the caller has it.
    NS_ANYWHERE int64_t length(int role) const {
        return layout.heads * layout.roles[role].channels;
    }
};

template <typename Real> struct Scales {
    Span<const Real> each;
    Real all;

    Scales(Device &device, const ns_attention &given)
        : each(floats<Real>(device, given.scales, given.edges.pointers.count - 1)),
          all(static_cast<Real>(given.scale)) {}
    NS_DEVICE Real operator()(int64_t node) const { return each.exists() ? each[node] : all; }
};

template <typename Real> struct GivenRoles {
    Span<const Real> rows[NS_ROLES], weight[NS_ROLES], bias[NS_ROLES];
    int64_t stride[NS_ROLES];
};

// Checks the edges and rearranges the inputs, in one launch.
template <typename Real> Graph<Real> prepare(Report &report, const ns_attention &given) {
    Device &device = report.device;
    ns_attention_layout layout = ns_lay_out_attention(&given);
    int64_t nodes = layout.nodes, edges = layout.edges, columns = layout.columns;
    Graph<Real> graph{
        layout,
        device.input(given.edges.pointers),
        device.input(given.edges.targets),
        device.input(given.edges.order),
        floats<Real>(device, given.edge_attr, edges * layout.features),
        device.scratch<int64_t>(edges),
        device.scratch<Real>(nodes * columns),
        device.scratch<Real>(layout.terms * columns),
        report.fault([&device](int64_t) { return ns_fail_sorted_edges(device.context); })};
    GivenRoles<Real> roles;
    for (int role = 0; role < NS_ROLES; role++) {
        ns_role own = given.roles[role];
        int64_t length = graph.length(role);
        roles.rows[role] =
            floats<Real>(device, own.rows, nodes && length ? (nodes - 1) * own.stride + length : 0);
        roles.weight[role] = floats<Real>(device, own.weight, length * layout.features);
        roles.bias[role] = floats<Real>(device, own.bias, length);
        roles.stride[role] = own.stride;
    }
    Scales<Real> scale(device, given);
    int64_t cells = ns_max(graph.rows.size, graph.weights.size);
    device.for_each(ns_max(cells, ns_max(edges, nodes + 1)), [=] NS_DEVICE(int64_t i) {
        if (i <= nodes) {
            graph.fault.unless(ns_pointer_is_sound(graph.pointers.data, nodes, edges, i), 0);
        }
        if (i < edges) {
            graph.fault.unless(
                ns_within(graph.targets[i], nodes) && ns_within(graph.order[i], edges), 0);
            graph.sources[i] = segment_of(graph.pointers, i);
        }
        if (i >= cells) return;
        int64_t row = i / columns, features = graph.layout.features;
        graph.in_role(i % columns, [&](int role, int64_t column) {
            int64_t element = graph.element(role, column);
            if (row < nodes) {
                Real value = 0;
                if (element >= 0) value = roles.rows[role][row * roles.stride[role] + element];
                graph.rows[i] = role == NS_QUERY && element >= 0 ? value * scale(row) : value;
            }
            if (row < features) {
                bool exists = element >= 0 && roles.weight[role].exists();
                graph.weights[i] = exists ? roles.weight[role][element * features + row] : 0;
            } else if (row == features) {
                bool exists = element >= 0 && roles.bias[role].exists();
                graph.weights[i] = exists ? roles.bias[role][element] : 0;
            }
        });
    });
    return graph;
}

// Gives each lane the sum of value_of(lane) over the lanes of its head.
template <typename Real, typename Value>
NS_DEVICE PerLane<Real> sum_in_heads(Warp warp, int64_t split, Value value_of) {
    PerLane<Real> sums;
    warp.each([&](int lane) { sums[lane] = value_of(lane); });
    for (int bits = 1; bits < split; bits *= 2) {
        PerLane<Real> others = warp.swapped(sums, bits);
        warp.each([&](int lane) { sums[lane] += others[lane]; });
    }
    return sums;
}

// Returns the scores, [edges, lanes]. `factors`, if it exists, gets each edge's key and then its
// query: what the gradient of the score is multiplied by for the query and for the key.
template <typename Real>
Span<Real> score_edges(Device &device, const Graph<Real> &graph, Span<Real> factors) {
    // A block takes one bundle of some edges. A thread encodes kDepth channels of one lane at once,
    // for the query and then for the key.
    constexpr int kDepth = 4;
    using Product = BlockProduct<Real, 2 * kDepth>;
    struct Scores {
        Real at[Product::kRows];
    };
    int64_t bundles = graph.layout.lanes / NS_BUNDLE;
    Span<Real> scores = device.scratch<Real>(graph.layout.edges * graph.layout.lanes);
    device.for_each_team<Block, Product>(
        ns_ceil_div(graph.layout.edges, Product::kHeight) * bundles,
        [=] NS_DEVICE(Block block, Product &product, int64_t turn) {
            if (!graph.is_sound()) return;
            const ns_attention_layout &layout = graph.layout;
            ns_role_layout query = layout.roles[NS_QUERY];
            int64_t start = turn / bundles * Product::kHeight, lane = turn % bundles * NS_BUNDLE;
            int count = static_cast<int>(ns_min(layout.edges - start, Product::kHeight));
            bool encodes_query = layout.first_encoded == 0;
            bool encodes_key = layout.first_encoded + layout.encoded > query.width;
            PerThread<Scores, Block::kSize> own;
            block.each([&](int rank) { own[rank] = {}; });
            for (int64_t first = 0; first < query.depth; first += kDepth) {
                int64_t base = ns_column_of(query, lane, first);
                int depth = static_cast<int>(ns_min(query.depth - first, kDepth));
                typename Product::Sums encoded;
                product.template multiply<false>(
                    block, layout.encoded ? layout.terms : 0,
                    [&](int row, int64_t k) {
                        return row < count ? graph.term(start + row, k) : 0;
                    },
                    [&](int64_t k, int column) {
                        int role = column / (kDepth * NS_BUNDLE),
                            at = column % (kDepth * NS_BUNDLE);
                        return at < depth * NS_BUNDLE
                                   ? graph.weight(k, NS_QUERY, role * query.width + base + at)
                                   : 0;
                    },
                    encoded);
                block.each([&](int rank) {
                    NS_UNROLL
                    for (int r = 0; r < Product::kRows; r++) {
                        if (Product::row(rank, r) >= count) continue;
                        int64_t position = start + Product::row(rank, r);
                        int64_t source = graph.sources[position], target = graph.targets[position];
                        NS_UNROLL
                        for (int d = 0; d < kDepth; d++) {
                            if (d >= depth) continue;
                            int64_t column = base + Product::column(rank, d);
                            Real q = graph.row(source, NS_QUERY, column) +
                                     (encodes_query ? encoded[rank].at[r][d] : 0);
                            Real k = graph.row(target, NS_KEY, column) +
                                     (encodes_key ? encoded[rank].at[r][kDepth + d] : 0);
                            own[rank].at[r] += q * k;
                            if (!factors.exists()) continue;
                            factors[2 * position * query.width + column] = k;
                            factors[(2 * position + 1) * query.width + column] = q;
                        }
                    }
                });
            }
            block.each_warp([&](Warp warp, int number) {
                NS_UNROLL
                for (int r = 0; r < Product::kRows; r++) {
                    PerLane<Real> sums = sum_in_heads<Real>(
                        warp, layout.split, [&](int i) { return own[number * kLanes + i].at[r]; });
                    warp.each([&](int i) {
                        int row = Product::row(number * kLanes + i, r);
                        if (row >= count) return;
                        scores[(start + row) * layout.lanes + lane + i % NS_BUNDLE] = sums[i];
                    });
                }
            });
        });
    return scores;
}

// Returns each node's sum of its edges' terms times their `shares`, [nodes, value_terms, lanes].
template <typename Real>
Span<Real> mix_terms(Device &device, const Graph<Real> &graph, Span<Real> shares) {
    constexpr int kTerms = 4;
    int64_t lanes = graph.layout.lanes, terms = graph.layout.value_terms;
    int64_t runs = ns_ceil_div(terms, kTerms);
    Span<Real> mixes = device.scratch<Real>(graph.layout.nodes * terms * lanes);
    device.for_each(graph.layout.nodes * runs * lanes, [=] NS_DEVICE(int64_t i) {
        if (!graph.is_sound()) return;
        int64_t lane = i % lanes, first = i / lanes % runs * kTerms, node = i / lanes / runs;
        Real sums[kTerms] = {};
        for (int64_t at = graph.pointers[node], end = graph.pointers[node + 1]; at < end; at++) {
            NS_UNROLL
            for (int t = 0; t < kTerms; t++) {
                sums[t] += graph.term(at, first + t) * shares[at * lanes + lane];
            }
        }
        NS_UNROLL
        for (int t = 0; t < kTerms; t++) {
            if (first + t < terms) mixes[(node * terms + first + t) * lanes + lane] = sums[t];
        }
    });
    return mixes;
}

} // namespace NS_NAMESPACE::attention
