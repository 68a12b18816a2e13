// Attention over the edges of a graph.
#include "cuda/attention/steps.cuh"
#include "cuda/kernels.cuh"

namespace NS_NAMESPACE {
namespace attention {

// Replaces each score by e^(score - greatest). `softmax` gets that greatest score of each node, and
// then the inverse of the node's sum.
template <typename Real>
void exponentiate(Device &device, const Graph<Real> &graph, Span<Real> scores, Span<Real> softmax) {
    int64_t lanes = graph.layout.lanes;
    device.for_each(graph.layout.nodes * lanes, [=] NS_DEVICE(int64_t i) {
        if (!graph.is_sound()) return;
        int64_t node = i / lanes, lane = i % lanes;
        int64_t start = graph.pointers[node] * lanes + lane, end = graph.pointers[node + 1] * lanes;
        Real greatest = -INFINITY, sum = 0;
        for (int64_t at = start; at < end; at += lanes) {
            greatest = scores[at] > greatest ? scores[at] : greatest;
        }
        for (int64_t at = start; at < end; at += lanes) {
            sum += scores[at] = decay(scores[at] - greatest);
        }
        softmax[2 * node * lanes + lane] = greatest;
        store(softmax, (2 * node + 1) * lanes + lane, 1 / sum);
    });
}

template <typename Real>
void forward(Device &device, const ns_attention &given, ns_result *out_result,
             ns_result *softmax_result) {
    Report report(device);
    Graph<Real> graph = prepare<Real>(report, given);
    report.settle();
    int64_t nodes = graph.layout.nodes, lanes = graph.layout.lanes,
            terms = graph.layout.value_terms;
    ns_role_layout value = graph.layout.roles[NS_VALUE];
    Span<Real> out = device.result<Real>(out_result, nodes, graph.length(NS_VALUE));
    Span<Real> softmax = device.result<Real>(softmax_result, nodes, 2 * lanes);
    Span<Real> shares = score_edges(device, graph, Span<Real>{});
    exponentiate(device, graph, shares, softmax);
    Span<Real> mixes = mix_terms(device, graph, shares);
    device.for_each(nodes * value.width, [=] NS_DEVICE(int64_t i) {
        int64_t node = i / value.width, column = i % value.width, lane = ns_lane_of(value, column);
        int64_t element = graph.element(NS_VALUE, column);
        if (element < 0) return;
        int64_t start = graph.pointers[node], end = graph.pointers[node + 1];
        Real sum = graph.is_sound() ? 0 : NAN;
        if (graph.is_sound() && start < end) {
            for (int64_t at = start; at < end; at++) {
                sum += shares[at * lanes + lane] * graph.row(graph.targets[at], NS_VALUE, column);
            }
            for (int64_t t = 0; t < terms; t++) {
                sum += mixes[(node * terms + t) * lanes + lane] * graph.weight(t, NS_VALUE, column);
            }
            sum *= softmax[(2 * node + 1) * lanes + lane];
        }
        store(out, node * graph.length(NS_VALUE) + element, sum);
    });
}

} // namespace attention

void graph_attention(Device &device, ns_attention given, ns_result *out, ns_result *softmax) {
    (given.type == NS_F32 ? attention::forward<float> : attention::forward<double>)(device, given,
                                                                                    out, softmax);
}

} // namespace NS_NAMESPACE
