import pytest
import torch
from checks import assert_equal
from inputs import t
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import LinkLoader, NodeLoader

from torch_nagsample.pyg import NeighborLoader, NeighborSampler


def graph(nodes=60, edges=300):
    ends = torch.randint(nodes, (2, edges))
    return Data(torch.rand(nodes, 4), ends, torch.rand(edges, 2), torch.arange(nodes), name="g")


def check_rows(batch, data):
    assert_equal([batch.x, batch.y], [data.x[batch.n_id], batch.n_id])
    assert_equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
    assert_equal(batch.edge_attr, data.edge_attr[batch.e_id])
    assert (sum(batch.num_sampled_nodes), batch.name) == (batch.num_nodes, "g")
    assert sum(batch.num_sampled_edges) == batch.num_edges


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    "seeds", [[5, 3, 40, 7, 9], [5, 3, 5, 5, 3, 8, 1, 1]], ids=["distinct", "repeats"]
)
def test_each_seed_has_its_row_and_its_edges(seeds, workers):
    data = graph()
    degrees = data.edge_index[1].bincount(minlength=60)
    batches = list(NeighborLoader(data, [3, 2], t(seeds), batch_size=4, num_workers=workers))
    assert [node for b in batches for node in b.n_id[: b.batch_size].tolist()] == seeds
    for batch in batches:
        check_rows(batch, data)
        incoming = batch.edge_index[1].bincount(minlength=batch.num_nodes)
        limits = t([3, 2, 0]).repeat_interleave(t(batch.num_sampled_nodes))
        assert_equal(incoming, degrees[batch.n_id].minimum(limits))


def test_the_loader_gives_what_pygs_filter_does():
    data, runs = graph(), []
    data.face_index, data.mask = torch.randint(9, (3, 60)), torch.rand(60) < 0.5
    options = {"batch_size": 9, "shuffle": True, "transform": lambda b: b.update({"z": b.x * 2})}
    for loader in (
        NeighborLoader(data, [3, -1], data.mask, **options),
        NodeLoader(data, NeighborSampler(data, [3, -1]), data.mask, **options),
    ):
        torch.manual_seed(1)
        runs.append([{key: getattr(v, "tolist", lambda v=v: v)() for key, v in b} for b in loader])
    assert runs[0] == runs[1] != []


def test_weights_replacement_and_both_directions(backend):
    data = graph()
    data.weight = (torch.arange(300) % 2).float()
    batch = next(iter(NeighborLoader(data, [30], weight_attr="weight", replace=True, batch_size=9)))
    assert batch.weight.all() and set(batch.edge_index[1].bincount().tolist()) - {0} == {30}
    batch = next(iter(NeighborLoader(data, [2], subgraph_type="bidirectional", batch_size=9)))
    pairs = set(map(tuple, batch.edge_index.T.tolist()))
    assert pairs and pairs == {(j, i) for i, j in pairs}


@pytest.mark.parametrize("mode", [None, "binary", "triplet"])
def test_links(backend, mode):
    data = graph()
    negatives = mode and {"mode": mode, "amount": 2}
    loader = LinkLoader(data, NeighborSampler(data, [2, 2]), neg_sampling=negatives, batch_size=70)
    for batch in loader:
        check_rows(batch, data)
        count = len(batch.input_id)
        if mode == "triplet":
            local = torch.stack([batch.src_index, batch.dst_pos_index])
            assert batch.dst_neg_index.shape == (count, 2)
        else:
            local = batch.edge_label_index[:, :count]
        if mode == "binary":
            assert_equal(batch.edge_label, [1] * count + [0] * 2 * count)
            assert batch.edge_label_index.shape == (2, 3 * count)
        assert_equal(batch.n_id[local], data.edge_index[:, batch.input_id])


REFUSED = {
    "disjoint": True,
    "time_attr": "y",
    "input_time": torch.zeros(60),
    "subgraph_type": "induced",
    "directed": False,
    "weight_attr": "absent",
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_supported_is_refused_by_name(name):
    with pytest.raises(ValueError, match=name):
        NeighborLoader(graph(), [2], **{name: REFUSED[name]})


def test_typed_graphs_are_refused():
    with pytest.raises(TypeError, match="homogeneous.*HeteroData"):
        NeighborLoader(HeteroData(), [2])
