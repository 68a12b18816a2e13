"""The graph norm, the MLP around it, and unit spheres."""

import itertools

import backends
import inputs
import pytest
import torch
from checks import assert_equal
from inputs import ints, t
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map

import torch_nagsample as ns


def calls(given):
    n, pos, groups = given.n, given.pos, given.n // 4
    items = [ints([0, groups // 2 * 4, n]), torch.arange(n).flip(0)]
    # Two items and the empty one, with groups of four rows.
    pool = [ints([0, groups // 2 * 4, n, n]), items[1], ints([0, groups // 2, groups, groups])]
    pool += [torch.arange(groups), given.pointers]
    parameters = [pos[:3], *pos[3:6], pos[6:9], *pos[9:12]]
    norms, holders = pos[:15].view(3, 5, 3), given.pointers[:-1, None].int() + ints([0, 3, 1]).int()
    saved = [norms, pos, norms, pos[:groups], holders]
    return {
        "_list_items": (given.index, "batch", None),
        "_unit_sphere": (pos, items, given.weights, False),
        "_lay_out_pool": (pos, items, torch.arange(n).flip(0) // 4, None),
        "_graph_mlp": (pos, pool, parameters, 1e-5, 0.1, False),
        "_graph_mlp_backward": (pos[:groups], pos, pool, parameters, saved, 0.1, True, False),
    }


# Twins


def twin_graph_norm(x, batch, weight, bias, mean_scale, eps=1e-5, negative_slope=1.0):
    batch = torch.zeros(len(x), dtype=torch.long) if batch is None else batch

    def mean(values):
        sums = values.new_zeros(int(batch.max()) + 1, x.shape[1]).index_add(0, batch, values)
        return sums[batch] / batch.bincount()[batch, None]

    centred = x - mean_scale * mean(x)
    normal = weight * centred / (mean(centred**2) + eps).sqrt() + bias
    return torch.nn.functional.leaky_relu(normal, negative_slope)


def twin_graph_mlp(x, batch, layers, negative_slope=0.01, pool_index=None, num_groups=None):
    for linear, *norm in layers:
        x = twin_graph_norm(x @ linear.T, batch, *norm, negative_slope=negative_slope)
    if pool_index is None:
        return x
    # `max` sends the gradient to the first holder.
    groups = [x[pool_index == group] for group in range(num_groups or int(pool_index.max()) + 1)]
    return torch.stack([rows.max(0).values if len(rows) else rows.sum(0) for rows in groups])


def twin_unit_sphere(pos, index, weight, groups):
    out, diameters = torch.empty_like(pos), pos.new_zeros(groups, 1)
    for group in index.unique():
        points, weights = pos[index == group], weight[index == group, None]
        centre = (points * weights).sum(0) / weights.sum() if weights.sum() else 0
        diameters[group] = (points.amax(0) - points.amin(0)).max()
        out[index == group] = (points - centre) / (diameters[group] + 0.01)
    return out, diameters


# Inputs


def floats(rng, *shape):
    """Float64 values that float32 can hold."""
    return t(rng.normal(size=shape)).float().double()


def random_layers(rng, *widths):
    return [
        (floats(rng, width, before), *(floats(rng, width) for _ in range(3)))
        for before, width in itertools.pairwise(widths)
    ]


def cast(arguments, dtype):
    def leaf(x):
        is_float = isinstance(x, torch.Tensor) and x.is_floating_point()
        return x.detach().to(dtype).requires_grad_() if is_float else x

    return tree_map(leaf, arguments)


def outcome(function, arguments, dtype=torch.float64):
    """The result, and the gradient of each float argument."""
    arguments = cast(arguments, dtype)
    out = function(*arguments)
    leaves = [x for x in tree_leaves(arguments) if getattr(x, "requires_grad", False)]
    gradient = (torch.arange(out.numel()) * 37 % 17 / 8 - 1).view_as(out).to(out.dtype)
    return [out, *torch.autograd.grad(out, leaves, gradient)]


def assert_like_twin(function, twin, *arguments):
    expected = outcome(twin, arguments)
    for dtype, tolerance in (torch.float64, 1e-9), (torch.float32, 1e-3):
        for ours, theirs in zip(outcome(function, arguments, dtype), expected, strict=True):
            assert ours.dtype == dtype
            atol = tolerance * max(float(theirs.detach().abs().max()), 1)
            assert_close(ours.double(), theirs, rtol=0, atol=atol)


# Results and gradients


@pytest.mark.parametrize("width", [1, 7, 32, 75])
def test_graph_norm(backend, rng, width):
    n = inputs.length(rng)
    batch = None if width == 7 else inputs.index(rng, n)
    norm, slope = floats(rng, 3, width), float(rng.choice([1, 0.2, 0, -0.5]))
    assert_like_twin(
        ns.graph_norm, twin_graph_norm, floats(rng, n, width), batch, *norm, 0.01, slope
    )


@pytest.mark.parametrize("widths", [(1, 1), (12, 32, 16), (70, 5, 67)])
def test_graph_mlp(backend, rng, widths):
    n = int(rng.choice([63, 128, 300, 600]))
    batch, layers = 2 * t(rng.integers(3, size=n)), random_layers(rng, *widths)
    assert_like_twin(ns.graph_mlp, twin_graph_mlp, floats(rng, n, widths[0]), batch, layers, 0.1)


POOLS = {
    # The rows, the groups, the slope and the widths. The first four take the sparse backward pass.
    "usual": (600, 40, 0.01, (5, 16, 40)),
    "one layer": (300, 9, 0.0, (3, 70)),
    "wide": (400, 9, 0.2, (66, 67)),
    "large groups": (1100, 2, 0.2, (2, 3, 5)),
    "small groups": (200, 150, 0.2, (4, 9, 33)),
    "narrowing": (200, 10, 1.0, (20, 6)),
    "negative slope": (200, 10, -0.5, (3, 6)),
}


@pytest.mark.parametrize("pool", POOLS)
def test_a_pool(backend, rng, pool):
    """Some groups and items are empty. With a weight of 0 all rows tie."""
    n, groups, slope, widths = POOLS[pool]
    index, layers = t(rng.integers(groups, size=n)) + 1, random_layers(rng, *widths)
    layers[-1][1][0] = 0
    batch = None if pool == "one layer" else index % 2 * 2
    x = floats(rng, n, widths[0])
    assert_like_twin(ns.graph_mlp, twin_graph_mlp, x, batch, layers, slope, index, groups + 2)


def test_a_tied_maximum_sends_its_gradient_to_the_first_holder(backend, rng):
    x, index = t(rng.integers(3, size=(900, 1))).double(), t(rng.integers(2, size=900))
    assert_like_twin(ns.graph_mlp, twin_graph_mlp, x, None, random_layers(rng, 1, 8), 0.5, index)


@pytest.mark.parametrize("pools", [False, True])
def test_the_parameters_gradients_do_not_need_that_of_x(backend, rng, pools):
    x, layers = floats(rng, 200, 3), random_layers(rng, 3, 5)
    index = torch.arange(200) % 7 if pools else None
    alone = outcome(lambda layers: ns.graph_mlp(x, None, layers, 0.1, index), [layers])
    assert_equal(alone[1:], outcome(ns.graph_mlp, [x, None, layers, 0.1, index])[2:])


def test_graph_norm_is_pygs():
    norm = pytest.importorskip("torch_geometric.nn").GraphNorm(5)
    for parameter in norm.parameters():
        torch.nn.init.normal_(parameter)
    x, batch = torch.randn(99, 5), torch.randint(3, (99,))
    assert_close(ns.graph_norm(x, batch, norm.weight, norm.bias, norm.mean_scale), norm(x, batch))


def test_an_offset_costs_the_variance_no_digits(backend):
    x, ones = torch.randn(3000, 2) + 1e4, torch.ones(2)
    spread = ns.graph_norm(x, None, ones, ones, ones).std(0, correction=0)
    assert_close(spread, ones, rtol=0, atol=2e-5)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("groups", [0, 4, 200])
def test_a_value_that_is_not_finite_spoils_only_its_item(backend, rng, bad, groups):
    x, batch, layers = floats(rng, 200, 3), torch.arange(200) % 2, random_layers(rng, 3, 4, 6)
    arguments = [x, batch, layers, 0.1, torch.arange(200) % groups if groups else None]
    clean = outcome(ns.graph_mlp, arguments, torch.float32)
    x[71, 1] = bad
    for spoilt, expected in zip(outcome(ns.graph_mlp, arguments, torch.float32)[:2], clean):
        assert spoilt[1::2].isnan().all()
        assert_equal(spoilt[::2], expected[::2])


@pytest.mark.parametrize("batch", [None, []])
def test_no_rows(backend, rng, batch):
    x, none, layers = torch.zeros(0, 3), ints([]), random_layers(rng, 3, 3, 4)
    batch = None if batch is None else none
    for function, rest, shape in [
        (ns.graph_norm, layers[0][1:], (0, 3)),
        (ns.graph_mlp, [layers], (0, 4)),
        (ns.graph_mlp, [layers, 0.1, none], (0, 4)),
        (ns.graph_mlp, [layers, 0.1, none, 2], (2, 4)),
    ]:
        results = outcome(function, [x, batch, *rest])
        assert results[0].shape == shape
        assert not any(result.any() for result in results)
    assert_equal(ns.unit_sphere(x, batch), [[], [[0]] if batch is None else []])


@pytest.mark.parametrize("widths", [(0, 3), (3, 0), (3, 0, 2)])
@pytest.mark.parametrize("pools", [False, True])
def test_no_columns(backend, rng, widths, pools):
    index = torch.arange(70) % 3 if pools else None
    arguments = [floats(rng, 70, widths[0]), None, random_layers(rng, *widths), 0.1, index]
    assert_close(outcome(ns.graph_mlp, arguments), outcome(twin_graph_mlp, arguments))


@pytest.mark.parametrize("axes", [1, 3, 5])
def test_unit_sphere(backend, rng, axes):
    n = inputs.length(rng)
    pos, index, weight = floats(rng, n, axes), inputs.index(rng, n), t(rng.integers(3, size=n))
    groups = int(index.max()) + 2
    for given, meant in (weight, weight), (None, torch.ones(n)):
        expected = twin_unit_sphere(pos, index, meant, groups)
        assert_close(ns.unit_sphere(pos, index, given, groups), expected)
        single = ns.unit_sphere(pos.float(), index, given, groups)
        assert_close(single, [each.float() for each in expected])
    assert_equal(ns.unit_sphere(pos, None, weight), ns.unit_sphere(pos, index * 0, weight))


def test_a_nan_spoils_only_its_sphere(backend):
    pos, index = t([[0, 1], [torch.nan, 2], [4, 4], [1, 1]]), ints([0, 0, 1, 0])
    out, diameters = ns.unit_sphere(pos, index)
    assert_equal(out.isnan().all(1), index == 0)
    assert_equal(diameters.isnan(), [[True], [False]])


# In networks


def network(x, batch, index, linear, norm):
    items, (weight, bias, mean_scale) = ns.group_by(batch, 2), norm.unbind()
    local, _ = ns.unit_sphere(x.detach(), index, None, 10)
    x = ns.graph_norm(x + local, items, weight, bias, mean_scale, 1, 0.3)
    x = ns.graph_mlp(x, None, [(linear, weight, bias, mean_scale)])
    return ns.graph_mlp(x, batch, [(linear, bias, weight, mean_scale)], 0.1, index, 10)


def network_inputs(n=90):
    index = torch.randint(10, (n,))
    return torch.randn(n, 3), index % 2, index, torch.randn(3, 3), torch.randn(3, 3)


@pytest.mark.parametrize("way", ["script", "compile"])
def test_a_network_is_one_graph_with_the_same_gradients(way):
    with torch._dynamo.config.patch(
        capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True
    ):
        if way == "script":
            traced = torch.jit.script(network)
        else:
            traced = torch.compile(network, fullgraph=True, backend="aot_eager")
        arguments = network_inputs()
        assert_close(outcome(traced, arguments), outcome(network, arguments))


def test_torch_func_gives_autograds_gradient():
    x, *rest = network_inputs()
    (expected,) = torch.autograd.grad(network(x.requires_grad_(), *rest).sum(), x)
    assert_equal(torch.func.grad(lambda x: network(x, *rest).sum())(x.detach()), expected)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_half_types_are_widened(backend, rng, half):
    arguments = cast([floats(rng, 70, 3), None, random_layers(rng, 3, 4)], half)
    wide = outcome(ns.graph_mlp, arguments, torch.float32)
    assert_close(outcome(ns.graph_mlp, arguments, half), [x.to(half) for x in wide], rtol=0, atol=0)
    pos = arguments[0].detach()
    assert ns.unit_sphere(pos, None)[0].dtype == half
    with torch.autocast(inputs.device().type, torch.bfloat16):
        assert_close(ns.graph_mlp(*arguments), wide[0], rtol=0, atol=0)
        assert_close(ns.unit_sphere(pos, None), ns.unit_sphere(pos.float(), None), rtol=0, atol=0)


def test_missing_derivatives_are_refused():
    x, ones = torch.randn(9, 2, requires_grad=True), torch.ones(2)
    loss = ns.graph_norm(x, None, ones, ones, ones).pow(3).sum()
    for result in *torch.autograd.grad(loss, x, create_graph=True), ns.unit_sphere(x, None)[0]:
        with pytest.raises(RuntimeError, match="not implemented"):
            result.sum().backward()


def test_a_pooled_layer_saves_no_row_of_its_width(rng):
    x, layers = cast([floats(rng, 4000, 4), random_layers(rng, 4, 8, 64)], torch.float32)
    index, saved = torch.arange(4000) % 40, []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.nbytes), lambda x: x):
        ns.graph_mlp(x, index % 2, layers, pool_index=index)
    # x, the first layer's values and the order of the rows, and then a little for each group.
    assert 0 < sum(saved) - 4000 * (16 + 32 + 8) < 40 * 1000


def test_a_prepared_grouping_gives_the_same_bits_without_a_wait(rng):
    x, batch, layers = floats(rng, 99, 3), torch.randint(4, (99,)), random_layers(rng, 3, 4)

    def run(items):
        return [*outcome(ns.graph_mlp, [x, items, layers]), *ns.unit_sphere(x, items)]

    items = ns.group_by(batch)
    with backends.on_host(), backends.WaitCounter() as waits:
        results = run(items)
    assert waits.count == 0
    assert all(map(backends.same_bits, results, run(batch)))


# Errors


def norm_with(**changes):
    ones = torch.ones(2)
    usual = {"x": torch.ones(3, 2), "batch": None, "weight": ones, "bias": ones, "mean_scale": ones}
    return ns.graph_norm(**{**usual, **changes})


def mlp_with(**changes):
    layer = torch.ones(4, 2), *torch.ones(3, 4)
    return ns.graph_mlp(**{"x": torch.ones(3, 2), "batch": None, "layers": [layer], **changes})


ERRORS = [
    (lambda: norm_with(x=torch.ones(3)), ValueError, r"x .* \[3\]"),
    (lambda: norm_with(x=ints([[1, 2]])), TypeError, "x must hold floats, not int64"),
    (lambda: norm_with(batch=ints([0, 1])), ValueError, "batch has length 2, but x .* 3"),
    (lambda: norm_with(batch=ints([0, -1, 0])), IndexError, r"batch\[1\] is -1"),
    (lambda: norm_with(batch=t([0.0, 1, 0])), TypeError, "batch .* float32"),
    (lambda: norm_with(batch=[0, 1, 0]), TypeError, "batch must be .* list"),
    (lambda: norm_with(batch=(ints([0]), ints([0, 1, 2]))), ValueError, "1 pointers for 3 rows"),
    (lambda: norm_with(bias=torch.ones(3)), ValueError, r"bias must have the shape \[2\]"),
    (lambda: norm_with(eps=-1), ValueError, "eps .* -1"),
    (lambda: norm_with(negative_slope=torch.nan), ValueError, "negative_slope .* nan"),
    (lambda: mlp_with(layers=[]), ValueError, "layers must hold one layer or more"),
    (lambda: mlp_with(layers=[(t([1.0]),) * 3]), TypeError, "layers must be"),
    (lambda: mlp_with(x=torch.ones(3, 5)), ValueError, r"map of layer 0 .* \[4, 5\], not \[4, 2\]"),
    (lambda: mlp_with(num_groups=2), ValueError, "num_groups is given, but pool_index is not"),
    (lambda: mlp_with(pool_index=ints([0])), ValueError, "pool_index has length 1"),
    (lambda: mlp_with(pool_index=ints([0, 2, 0]), num_groups=2), IndexError, r"pool_index\[1\]"),
    (lambda: mlp_with(batch=ints([0, 0, 1]), pool_index=ints([0, 1, 1])), ValueError, "group 1"),
    (lambda: ns.unit_sphere(ints([[1]]), None), TypeError, "pos must hold floats"),
    (lambda: ns.unit_sphere(t([[1.0]]), ints([1]), None, 1), IndexError, r"index\[0\] is 1"),
    (lambda: ns.unit_sphere(t([[1.0]]), None, t([1, 2])), ValueError, r"weight .* \[1\], not"),
    (lambda: ns.unit_sphere(t([[1.0]]), None, None, 2), ValueError, "index is not a tensor"),
]


@pytest.mark.parametrize(("call", "kind", "words"), ERRORS, ids=[words for *_, words in ERRORS])
def test_errors_name_the_cause(backend, call, kind, words):
    with pytest.raises(kind, match=words):
        call()


@pytest.mark.unchecked
@pytest.mark.parametrize(
    "pair", [([0, 2], [0, 1, 2]), ([0, 9, -4, 3], [0, 1, 2]), ([0, 3], [7, 1, 2])]
)
def test_a_false_grouping_is_refused_on_the_cpu_and_stays_in_bounds_on_a_gpu(backend, rng, pair):
    arguments = [floats(rng, 3, 2), tuple(map(ints, pair)), random_layers(rng, 2, 4)]
    if backend == "cpu":
        with pytest.raises(ValueError, match="batch is not what group_by returns"):
            ns.graph_mlp(*arguments)
    else:
        assert outcome(ns.graph_mlp, arguments)[0].shape == (3, 4)
