"""PyG's layers after `accelerate()`."""

import subprocess
import sys

import pytest
import torch
import torch_geometric
from checks import assert_equal
from inputs import child_environment, ints
from torch_geometric import nn, transforms, utils
from torch_geometric.data import Data

import torch_nagsample as ns
from torch_nagsample.pyg import _layers

RING = torch.stack([torch.arange(20), torch.arange(1, 21) % 20])


@pytest.fixture(autouse=True)
def _accelerated():
    ns.pyg.accelerate()


def clouds():
    """The item 1 has no points."""
    return torch.rand(120, 3), torch.arange(120) // 60 * 2


def test_pygs_functions_give_what_ours_do():
    pos, batch = clouds()
    few, few_batch = pos[::7] + 0.01, batch[::7].clone()
    for items, few_items in [(None, None), (batch, few_batch)]:
        for name, *arguments in [
            ("knn", pos, few, 4, items, few_items, True),
            ("knn_graph", pos, 4, items),
            ("radius", pos, few, 0.4, items, few_items, 5),
            ("radius_graph", pos, 0.4, items, False, 5),
            ("radius_graph", pos, 0.4, items, True, 200, "target_to_source"),
            ("nearest", pos, few, items, few_items),
            ("fps", pos, items, 0.3, False),
            ("voxel_grid", pos, 0.3, items, 0.0, 1.0),
        ]:
            assert_equal(getattr(nn, name)(*arguments), getattr(ns, name)(*arguments))


def test_either_pointer_may_be_missing():
    (pos, _), ptr = clouds(), ints([0, 60, 120])
    assert_equal(torch.ops.pyg.knn(pos, pos, None, ptr, 2), ns.knn(pos, pos, 2))
    assert_equal(torch.ops.pyg.nearest(pos[:60], pos, ptr[:2]), torch.arange(60))
    assert_equal(torch.ops.pyg.knn(pos, pos, ptr), ns.knn(pos[:60], pos, 1))


def test_what_is_not_served_is_refused_by_name():
    pos = clouds()[0]
    with pytest.raises(ValueError, match="ignore_same_index is served only where y is x"):
        torch.ops.pyg.radius(pos, pos[:5], ignore_same_index=True)
    with pytest.raises(ValueError, match="must run from 0 to 120, but runs from 0 to 60"):
        torch.ops.pyg.fps(pos, ints([0, 60]))


def test_layers_train_and_keep_clouds_apart():
    pos, batch = clouds()
    for layer, columns in [
        (nn.DynamicEdgeConv(nn.Linear(6, 8), 5), 1),
        (nn.GravNetConv(3, 8, 2, 4, 5), 1),
        (nn.XConv(3, 8, 3, 4, hidden_channels=2).eval(), 2),
    ]:
        out = layer(*[pos] * columns, batch)
        torch.testing.assert_close(out[60:], layer(*[pos[60:]] * columns))
        out.square().sum().backward()
        assert any(parameter.grad.any() for parameter in layer.parameters())


def test_graclus_pairs_along_the_heaviest_edges():
    edges, weight = utils.to_undirected(RING, torch.arange(20.0) % 2)
    expected = [0, *(node - 1 + node % 2 for node in range(1, 19)), 0, 20]
    assert_equal(nn.graclus(edges, weight, num_nodes=21), expected)


def test_everything_that_walks_runs_but_pyg_lib_stays_absent():
    model = nn.Node2Vec(utils.to_undirected(RING), 4, 5, 5, p=1e30, q=2)
    steps = model.pos_sample(torch.arange(20)).diff() % 20
    assert set(map(tuple, steps.tolist())) == {(1,) * 4, (19,) * 4}
    assert utils.dropout_path(RING, p=1.0)[0].shape == (2, 0)
    rooted = transforms.RootedRWSubgraph(walk_length=2)(Data(edge_index=RING, num_nodes=20))
    assert_equal(rooted.n_id[:3], [0, 1, 2])
    assert not torch_geometric.typing.WITH_PYG_LIB


def test_a_script_makes_two_draws_and_a_compiler_one_graph():
    def draw_twice(pos: torch.Tensor, ptr: torch.Tensor):
        return torch.ops.pyg.fps(pos, ptr), torch.ops.pyg.fps(pos, ptr)

    def search(pos, ptr):
        return torch.ops.pyg.radius(pos, pos, ptr, ptr, 0.4, 5, 1, True)

    pos, ptr, script = clouds()[0], ints([0, 60, 120]), torch.jit.script(draw_twice)
    assert not any(torch.equal(*script(pos, ptr)) for _ in range(4))
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(search, fullgraph=True, backend="aot_eager")
        assert_equal(compiled(pos, ptr), search(pos, ptr))


def test_operators_that_are_defined_already_are_named_and_left_alone():
    """To a second installation, ours are what pyg-lib's would be."""
    with pytest.warns(UserWarning, match="stay pyg-lib's own: knn, radius, .*, random_walk$"):
        _layers._install.__wrapped__()
    assert nn.knn_graph(clouds()[0], 2).shape == (2, 240)


def test_an_old_pyg_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(torch_geometric, "__version__", "2.7.0")
    with pytest.raises(ImportError, match=r"needs PyG 2\.8 or later, but this is PyG 2\.7\.0"):
        _layers._install.__wrapped__()


SPAWNING = """
import torch
{imports}

class Work:
    def __init__(self, model):
        self.model = model

    def __call__(self, starts):
        from torch_geometric.nn import knn_graph

        edges = knn_graph(torch.tensor([[0.0], [1], [3]]), 1)
        return edges.tolist(), self.model.sample(starts)[0].tolist()

if __name__ == "__main__":
    import torch_nagsample as ns
    from torch_geometric.nn import Node2Vec

    ns.pyg.accelerate()
    work = Work(Node2Vec(torch.tensor([[0, 1], [1, 0]]), 4, 3, 3))
    options = dict(collate_fn=work, num_workers=1, multiprocessing_context="spawn")
    print(*torch.utils.data.DataLoader([1], **options))
"""


@pytest.mark.parametrize(
    "imports",
    [
        pytest.param("", marks=pytest.mark.thorough),
        pytest.param("import torch_geometric", marks=pytest.mark.slow),
    ],
)
def test_it_holds_in_a_spawned_worker_that_never_calls_it(tmp_path, imports):
    (tmp_path / "spawning.py").write_text(SPAWNING.format(imports=imports))
    command = [sys.executable, tmp_path / "spawning.py"]
    output = subprocess.check_output(command, env=child_environment(), text=True)
    assert output.strip() == "([[1, 0, 1], [0, 1, 2]], [[1, 0, 1]])"
