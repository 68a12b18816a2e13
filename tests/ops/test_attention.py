import backends
import numpy as np
import pytest
import torch
from checks import assert_equal
from inputs import ints, mostly_thorough, t
from torch import Tensor
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map_only

import torch_nagsample as ns

ROLES = "qkv"


def twin(q, k, v, edge_index, scale, edge_attr=None, q_rpe=None, k_rpe=None, v_rpe=None):
    """The plain twin, node by node."""
    i, j = edge_index

    def encoded(rows, encoder):
        if encoder is None:
            return rows
        return rows + torch.nn.functional.linear(edge_attr, *encoder).view(rows.shape)

    scale = scale[i, None, None] if isinstance(scale, Tensor) else scale
    scores = (encoded(q[i] * scale, q_rpe) * encoded(k[j], k_rpe)).sum(2)
    values = encoded(v[j], v_rpe)
    rows = [(scores[i == n].softmax(0)[..., None] * values[i == n]).sum(0) for n in range(len(q))]
    return torch.stack(rows)


def problem(rng, nodes=12, edges=70, widths=(2, 3, 2, 5), encoders=ROLES, dtype=torch.float32):
    """`widths` are the heads, the channels of keys and of values, and the features. The last node
    has no edges."""
    heads, channels, value_channels, features = widths

    def normal(*shape, spread=1.0):
        return t(rng.normal(size=shape) * spread).to(dtype)

    lengths = dict(zip(ROLES, (channels, channels, value_channels)))
    given = {role: normal(nodes, heads, length) for role, length in lengths.items()}
    given["edge_index"] = t(rng.integers([[nodes - 1], [nodes]], size=(2, edges)))
    given["scale"] = normal(nodes, spread=0.5)
    given["edge_attr"] = normal(edges, features)
    for role in encoders:
        length = heads * lengths[role]
        given[f"{role}_rpe"] = normal(length, features, spread=0.15), normal(length)
    return given


def outcome(function, given):
    """The result, and the gradients of all floats but the scale."""
    given = dict(given)
    scale = given.pop("scale")
    given = tree_map_only(Tensor, lambda x: x.detach().requires_grad_(x.is_floating_point()), given)
    out = function(**given, scale=scale)
    floats = [x for x in tree_leaves(given) if isinstance(x, Tensor) and x.requires_grad]
    weights = torch.arange(out.numel()).view(out.shape) % 7 / 4 - 0.5
    return out, *torch.autograd.grad(out, floats, weights.to(out.dtype), materialize_grads=True)


def widened(given):
    return tree_map_only(Tensor, lambda x: x.double() if x.is_floating_point() else x, given)


def assert_like_the_twin(given, tolerance=2e-5):
    found, exact = outcome(ns.graph_attention, given), outcome(twin, widened(given))
    for ours, theirs in zip(found, exact, strict=True):
        assert ours.dtype == given["v"].dtype
        size = theirs.abs().max().item() if theirs.numel() else 0
        assert_close(ours.double(), theirs, rtol=0, atol=tolerance * max(size, 1))


def calls(given):
    """Without `trusted`, so that a GPU reports bad edges too."""
    nodes, count = given.n // 20, given.n // 2
    edges = given.edges[:, :count] % nodes
    q, k, v, gradient = (
        given.pos.flatten()[i::4][: 6 * nodes].reshape(-1, 2, 3) for i in (0, 1, 2, 3)
    )
    # By hand, as the tests that count calls and waits use these arguments too.
    lists = []
    for ends in edges:
        ends, order = (ends[lists[1]] if lists else ends).sort(stable=True)
        lists += [torch.searchsorted(ends, torch.arange(nodes + 1)), order]
    lists.insert(1, edges[1, lists[1]])
    encoders = [x for i in (0, 6, 12) for x in (given.pos[i : i + 6], given.weights[i : i + 6])]
    inputs = q, k, v, lists, given.weights[:nodes], 1.0, given.pos[:count], encoders, False
    return {
        "sort_edges": (given.edges, given.n),
        "_graph_attention": inputs,
        "_graph_attention_backward": (gradient, v, torch.full((nodes, 16), 30.0), True, *inputs),
    }


def test_sort_edges(backend, rng):
    edge_index = t(rng.integers(40, size=(2, 300)))
    edges = ns.sort_edges(edge_index, 43)
    assert_equal(edges.order, edge_index[0].argsort(stable=True))
    assert_equal(edges.targets, edge_index[1, edges.order])
    assert_equal(edges.incoming, edges.targets.argsort(stable=True))
    for pointers, ends in zip((edges.pointers, edges.target_pointers), edge_index):
        assert_equal(pointers, [(ends < node).sum() for node in range(44)])


# Superpoint Transformer's four, and then each way to split or pad the heads.
WIDTHS = [(16, 4, 4, 32), (16, 4, 8, 32), (32, 4, 4, 64), (16, 2, 1, 16)]
WIDTHS += [(1, 41, 9, 3), (2, 5, 3, 1), (3, 3, 11, 45), (4, 8, 8, 8), (5, 1, 2, 7), (9, 6, 5, 9)]
WIDTHS += [(0, 2, 2, 2), (2, 0, 2, 2), (2, 2, 0, 2), (2, 2, 2, 0)]


@pytest.mark.parametrize("widths", WIDTHS, ids=str)
def test_any_width_agrees_with_the_twin(backend, widths):
    assert_like_the_twin(problem(np.random.default_rng(0), widths=widths))


@pytest.mark.parametrize("encoders", ["", "q", "k", "v", "qk", "qv", "kv"])
def test_any_encoder_or_bias_may_be_missing(backend, encoders):
    given = problem(np.random.default_rng(0), widths=(9, 2, 3, 4), encoders=encoders)
    for role in encoders[1:]:
        given[f"{role}_rpe"] = given[f"{role}_rpe"][0], None
    assert_like_the_twin(given | {"scale": 0.7})


def test_any_graph_agrees_with_the_twin(backend, rng):
    """Over several chunks and rounds, with a node whose edges fill some of them."""
    dtype = [torch.float32, torch.float64][rng.integers(2)]
    nodes, edges = [(30, 2500), (700, 900), (40, 9000)][rng.integers(3)]
    given = problem(rng, nodes, edges, tuple(rng.integers(1, [7, 4, 4, 4])), dtype=dtype)
    given["edge_index"][0, : edges // 2 * rng.integers(2)] = nodes // 2
    assert_like_the_twin(given, 5e-5 if dtype == torch.float32 else 1e-12)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float16, 5e-4), (torch.bfloat16, 4e-3), (torch.float64, 1e-13)]
)
def test_results_take_the_inputs_type(backend, dtype, tolerance):
    given = problem(np.random.default_rng(0), edges=150, widths=(9, 5, 4, 3), dtype=dtype)
    assert_like_the_twin(given, tolerance)


def test_shares_are_exact_over_the_range_of_exp(backend):
    """Each node has two edges, whose scores differ by its query."""
    gaps = torch.linspace(0, 55, 400)
    k, v = torch.zeros(2, 400, 1, 1)
    k[1], v[0] = 1, 1
    edge_index = torch.stack([torch.arange(800) // 2, torch.arange(800) % 2])
    shares = ns.graph_attention(gaps.view(-1, 1, 1), k, v, edge_index, 1).flatten()
    assert_close(shares.double(), torch.sigmoid(-gaps.double()), rtol=4e-7, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_huge_scores_do_not_overflow_and_nan_stays_in_its_node(backend, dtype):
    q = t([1e30, -1e30, torch.nan, 1], dtype=dtype).view(4, 1, 1)
    k = v = t([1, 2, 3, -torch.inf], dtype=dtype).view(4, 1, 1)
    edge_index = ints([[0, 0, 1, 1, 2, 3, 3], [0, 1, 0, 1, 0, 2, 3]])
    given = {"q": q, "k": k, "v": v.abs().clamp_max(9), "edge_index": edge_index, "scale": 1.0}
    out, *_, of_v = outcome(ns.graph_attention, given)
    assert_close(out.flatten(), t([2, 1, torch.nan, 3], dtype=dtype), equal_nan=True)
    assert_equal(of_v.flatten()[1:], [-0.5, 0.25, 0])


@pytest.mark.parametrize(("nodes", "edges"), [(5, 9), (5, 0), (0, 0)])
def test_nodes_without_edges_give_zero_whatever_their_scale(backend, nodes, edges):
    given = problem(np.random.default_rng(0), 5, edges)
    given |= {role: given[role][:nodes] for role in ROLES}
    degrees = ns.sort_edges(given["edge_index"], nodes).pointers.diff()
    found = outcome(ns.graph_attention, given | {"scale": degrees**-0.5})
    assert all(x.isfinite().all() and bool(x.any()) == (edges > 0) for x in found)
    assert not found[0][degrees == 0].any()
    assert not found[1][degrees == 0].any()


class Layers(torch.nn.Module):
    """Two layers on one graph, whose queries, keys and values are slices."""

    def __init__(self):
        super().__init__()
        self.qkv, self.rpe = torch.nn.Linear(8, 24), torch.nn.Linear(3, 8)

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        edges = ns.sort_edges(edge_index, x.shape[0])
        rpe = self.rpe.weight, self.rpe.bias
        q, k, v = self.qkv(x).unflatten(1, [3, 2, 4]).unbind(1)
        x = ns.graph_attention(q, k, v, edges, 0.5, edge_attr, rpe, rpe, (rpe[0], None))
        q, k, v = self.qkv(x.flatten(1)).unflatten(1, [3, 2, 4]).unbind(1)
        return ns.graph_attention(q, k, v, edges, edges.pointers.diff() / 9, edge_attr, k_rpe=rpe)


def layer_inputs(nodes=10, edges=200):
    edge_attr = torch.randn(edges, 3, requires_grad=True)
    return torch.randn(nodes, 8), torch.randint(nodes, (2, edges)), edge_attr


def step(module, parameters, inputs):
    out = module(*inputs)
    return out, *torch.autograd.grad(out.square().sum(), [inputs[2], *parameters])


def test_slices_and_sorted_edges_change_nothing(backend):
    given = problem(np.random.default_rng(0), widths=(2, 3, 3, 5))
    expected = outcome(ns.graph_attention, given | {"scale": 0.5})
    given |= zip(ROLES, torch.stack([given[role] for role in ROLES], 1).unbind(1))
    given |= {"edge_index": ns.sort_edges(given["edge_index"], 12), "scale": t(0.5)}
    assert all(map(backends.same_bits, outcome(ns.graph_attention, given), expected))


def test_only_the_sort_waits_and_the_layers_may_be_captured():
    layers, given = Layers(), problem(np.random.default_rng(0))
    with backends.on_host(), backends.WaitCounter() as waits:
        step(layers, layers.parameters(), layer_inputs())
    assert waits.count == 1
    given["edge_index"] = ns.sort_edges(given["edge_index"], 12)
    with backends.on_host(), backends.hooked(capturing=1):
        assert all(x.any() for x in outcome(ns.graph_attention, given))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_layers_save_no_copy_of_the_edges_also_under_autocast(dtype):
    x, edge_index, edge_attr = layer_inputs(edges=2000)
    edge_attr, saved = edge_attr.to(dtype), {}

    def note(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    layers = Layers()
    with (
        torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor),
        torch.autocast("cpu", torch.bfloat16, enabled=dtype != torch.float32),
    ):
        out = layers(x, edge_index, edge_attr)
    assert sorted(size for size in saved.values() if size >= 2000) == sorted(
        [edge_attr.nbytes, *[edge_index[0].nbytes] * 3]
    )
    # The linear layers round to 8 bits.
    exact = layers(x, edge_index, edge_attr)
    assert (out - exact).norm() < 0.02 * exact.norm()
    out.sum().backward()
    assert all(p.grad.isfinite().all() for p in layers.parameters())


WAYS = {
    "script": lambda module, _: torch.jit.script(module),
    "trace": lambda module, _: torch.compile(module, fullgraph=True, backend="aot_eager"),
    "dynamic": lambda module, _: torch.compile(
        module, fullgraph=True, backend="aot_eager", dynamic=True
    ),
    "compile": lambda module, _: torch.compile(module, fullgraph=True),
    "export": lambda module, inputs: torch.export.export(module, inputs).module(),
}


@pytest.mark.parametrize("way", mostly_thorough(WAYS, quick=["script", "trace", "export"]))
def test_layers_script_compile_and_export(way):
    torch.compiler.reset()
    layers, inputs = Layers(), layer_inputs()
    changed = WAYS[way](layers, inputs)
    expected = step(layers, layers.parameters(), inputs)
    assert_close(step(changed, changed.parameters(), inputs), expected)
    with torch.inference_mode():
        assert_equal(layers(*inputs), expected[0])


def test_a_script_may_give_the_scale_as_an_integer():
    def attend(x, edge_index):
        return ns.graph_attention(x, x, x, edge_index, 2)

    given = problem(np.random.default_rng(0))
    x, edge_index = given["q"], given["edge_index"]
    expected = ns.graph_attention(x, x, x, edge_index, 2.0)
    assert_equal(torch.jit.script(attend)(x, edge_index), expected)


def test_torch_func_has_the_gradient_and_other_derivatives_are_refused():
    given = problem(np.random.default_rng(0))
    q = given.pop("q").requires_grad_()

    def loss(q):
        return ns.graph_attention(q, **given).sum()

    (first,) = torch.autograd.grad(loss(q), q, create_graph=True)
    assert_equal(torch.func.grad(loss)(q.detach()), first)
    with pytest.raises(RuntimeError, match="_graph_attention_backward is not implemented"):
        first.sum().backward()
    with pytest.raises(RuntimeError, match="jvp is not implemented"):
        torch.func.jvp(loss, (q.detach(),), (torch.ones_like(q),))


ERRORS = [
    ("q", lambda q: q[:, 0], ValueError, r"q must have the shape \[nodes, heads, .* \[12, 3\]"),
    ("k", lambda k: k[:, :, :2], ValueError, r"k has the shape \[12, 2, 2\], but q .* 3\]"),
    ("v", lambda v: v[1:], ValueError, r"v has the shape \[11, 2, 2\]"),
    ("k", lambda k: k.long(), TypeError, "k must hold floats, not int64"),
    ("edge_index", lambda e: e.T, ValueError, r"edge_index must have the shape \[2, edges\]"),
    ("edge_index", lambda e: e * 0 + ints([[0], [12]]), IndexError, r"edge_index\[1\]\[0\] is 12"),
    ("edge_index", lambda e: e * 0 - ints([[1], [0]]), IndexError, r"edge_index\[0\]\[0\] is -1"),
    ("edge_index", lambda e: ns.sort_edges(e, 13), ValueError, "sorted for 13 nodes, but q has 12"),
    ("edge_index", lambda e: e.tolist(), TypeError, "edge_index must be of type"),
    ("scale", lambda s: s[:, None], ValueError, r"scale must have the shape \[12\], not \[12, 1\]"),
    ("scale", lambda s: s.requires_grad_(), ValueError, "scale requires a gradient"),
    ("scale", lambda _: "1", TypeError, "scale must be of type"),
    ("scale", lambda _: None, TypeError, "scale must be of type"),
    ("edge_attr", lambda _: None, ValueError, "q_rpe needs edge_attr"),
    ("edge_attr", lambda a: a[1:], ValueError, r"edge_attr must have the shape \[70, 5\]"),
    ("k_rpe", lambda e: (e[0].T, e[1]), ValueError, r"k_rpe's weight must have the shape \[6, 5\]"),
    ("v_rpe", lambda e: (e[0], e[1][1:]), ValueError, r"v_rpe's bias must have the shape \[4\]"),
    ("v_rpe", lambda e: e[0], TypeError, "v_rpe must be of type tuple"),
    ("v_rpe", lambda e: (None, e[1]), TypeError, "v_rpe must be of type tuple"),
]


@pytest.mark.parametrize(("name", "change", "kind", "words"), ERRORS, ids=[e[3] for e in ERRORS])
def test_errors_name_the_cause(backend, name, change, kind, words):
    given = problem(np.random.default_rng(0))
    given[name] = change(given[name])
    with pytest.raises(kind, match=words):
        ns.graph_attention(**given)


@pytest.mark.unchecked
@pytest.mark.parametrize("value", [1, 10**9])
@pytest.mark.parametrize("field", ns.SortedEdges._fields)
def test_changed_edges_are_an_error_or_on_a_gpu_nan(backend, field, value):
    given = problem(np.random.default_rng(0))
    given["edge_index"] = ns.sort_edges(given["edge_index"], 12)
    getattr(given["edge_index"], field)[5:7] = value
    if backend == "cpu":
        with pytest.raises(ValueError, match="not as sort_edges made it"):
            outcome(ns.graph_attention, given)
    else:
        assert all(x.isnan().all() for x in outcome(ns.graph_attention, given)[1:])
