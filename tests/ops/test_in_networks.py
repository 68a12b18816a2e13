"""The operators inside networks: torch.func, and the manual's examples compiled and exported."""

import importlib
import re

import pytest
import torch
from calls import PUBLIC, calls
from inputs import ROOT, ints
from torch.testing import assert_close

import torch_nagsample as ns

INDEX = ints([3, 0, 3, 1, 0, 3])
LAYERS = {
    **{
        how: lambda x, how=how: ns.aggregate(x, INDEX, how)
        for how in ("sum", "mean", "min", "max", "first", "last")
    },
    "gather_rows": lambda x: ns.gather_rows([INDEX, x], INDEX)[1],
    "knn_interpolate": lambda x: ns.knn_interpolate(x, torch.eye(6), torch.eye(6)[:2] / 2),
    "nearest_neighbors": lambda x: ns.nearest_neighbors(x, 2)[1],
}


@pytest.mark.parametrize("name", LAYERS)
def test_torch_func_gives_autograds_first_and_second_derivatives(name):
    def loss(x):
        return LAYERS[name](x.sin()).pow(3).sum()

    x = torch.rand(6, 2, dtype=torch.float64, requires_grad=True)
    (first,) = torch.autograd.grad(loss(x), x, create_graph=True)
    (second,) = torch.autograd.grad(first.square().sum(), x)
    gradient = torch.func.grad(loss)
    assert_close(gradient(x.detach()), first)
    assert_close(torch.func.grad(lambda x: gradient(x).square().sum())(x.detach()), second)


def test_the_gradient_of_interpolation_scripts_and_compiles():
    given = torch.rand(6, 2, requires_grad=True), torch.rand(6, 3), torch.rand(9, 3)
    compiled = torch.compile(ns.knn_interpolate, fullgraph=True, dynamic=True, backend="aot_eager")
    expected, *others = (
        torch.autograd.grad(f(*given).square().sum(), given[0])[0]
        for f in (ns.knn_interpolate, torch.jit.script(ns.knn_interpolate), compiled)
    )
    assert all(torch.equal(other, expected) for other in others)


def test_the_gradient_of_distances_compiles():
    """`opcheck` cannot differentiate an operator whose first result is of integers."""
    layer, x = LAYERS["nearest_neighbors"], torch.rand(6, 2, requires_grad=True)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_close(*(torch.autograd.grad(f(x).sum(), x) for f in (compiled, layer)))


@pytest.mark.parametrize("name", ["mean", "gather_rows", "knn_interpolate", "nearest_neighbors"])
def test_forward_mode_is_refused_and_not_taken_for_zero(name):
    with pytest.raises(RuntimeError, match="jvp is not implemented"):
        torch.func.jvp(LAYERS[name], (torch.rand(6, 2),), (torch.ones(6, 2),))
    assert torch.func.grad(lambda x: LAYERS[name](x).sum())(torch.rand(6, 2)).any()


@pytest.fixture
def compiler():
    torch.compiler.reset()
    # Newer versions of torch capture these whenever the graph must be whole.
    with torch._dynamo.config.patch(
        capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True
    ):
        yield lambda function: torch.compile(function, fullgraph=True, backend="aot_eager")


def test_one_process_compiles_every_function(compiler):
    """They share a decorator, which must not use up one limit on recompilations for all."""
    arguments = calls()
    for name in PUBLIC:
        function = getattr(ns, name)
        expected = function(*arguments[name])
        assert_close(compiler(function)(*arguments[name]), expected, equal_nan=True)


def run_page(name):
    names, text = {}, (ROOT / "docs" / name).read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return names


def neighbours_guide():
    pytest.importorskip("torch_geometric")
    page = run_page("neighbors.md")
    return page["network"], (page["pos"], page["batch"])


def test_the_neighbours_guide_scripts(tmp_path, monkeypatch):
    pytest.importorskip("torch_geometric")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/neighbors.md").read_text(), re.DOTALL)
    (tmp_path / "neighbours_page.py").write_text("\n".join(blocks))  # TorchScript reads the source.
    monkeypatch.syspath_prepend(tmp_path)
    page = importlib.import_module("neighbours_page")
    results = []
    for network in (torch.jit.script(page.network), page.network):
        torch.manual_seed(1)
        results.append(network(page.pos, page.batch))
    assert_close(*results)


def graphs_guide():
    pytest.importorskip("torch_geometric")
    page = run_page("graphs.md")
    return page["model"], (page["batch"].x, page["batch"].edge_index)


def pointnet2():
    example = importlib.import_module("pointnet2")

    class WithItsSearches(example.PointNet2):
        def forward(self, pos, batch):
            return super().forward(pos[:, 2:], example.make_stages(ns, pos, batch, 0.2))

    return WithItsSearches(ns, 1, 4), (torch.rand(400, 3), torch.arange(400) // 200)


def segment_classifier():
    example, pos = importlib.import_module("train"), torch.rand(400, 3)
    nag = ns.NAG.from_grid(ns.Data(pos=pos, rgb=pos.flip(1), elevation=pos[:, 2].clone()), [0.3])
    return example.Classifier(4, 0.1), example.inputs_of(nag)


@pytest.mark.parametrize("way", ["compile", "export"])
@pytest.mark.parametrize("make", [neighbours_guide, graphs_guide, pointnet2, segment_classifier])
def test_an_example_network_is_one_graph(compiler, monkeypatch, make, way):
    monkeypatch.syspath_prepend(ROOT / "examples")
    network, inputs = make()
    traced = (
        compiler(network) if way == "compile" else torch.export.export(network, inputs).module()
    )

    def outcome(module):
        torch.manual_seed(1)
        out = module(*inputs)
        return out, torch.autograd.grad(out.square().sum(), list(module.parameters()))

    assert_close(outcome(traced), outcome(network))
