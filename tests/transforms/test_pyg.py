"""A PyG graph comes back in its own class, and as PyG itself would have cut it."""

import numpy as np
import pytest
import torch
from checks import assert_equal
from inputs import t

import torch_nagsample as ns
from torch_nagsample import transforms as T

pyg = pytest.importorskip("torch_geometric.data")


class Left(T.Sampler):
    def choose(self, data):
        return data.pos[:, 0] < 0.7


def graph(rng, nodes=30):
    return pyg.Data(
        pos=t(rng.random((nodes, 3))),
        edge_index=t(rng.integers(nodes, size=(2, 70))),
        strength=t(rng.random(70)),
        y=t([4]),
    )


def assert_same_graph(actual, expected):
    assert type(actual) is type(expected)
    torch.testing.assert_close(actual.to_dict(), expected.to_dict(), rtol=0, atol=0)


def test_a_graph(backend, rng):
    whole = graph(rng)
    assert_same_graph(Left()(whole), whole.subgraph(whole.pos[:, 0] < 0.7))


def test_a_batch_can_be_taken_apart(backend, rng):
    items = [graph(rng, nodes) for nodes in (30, 12, 41)]
    out = Left()(pyg.Batch.from_data_list(items))
    assert isinstance(out, pyg.Batch)
    for part, whole in zip(out.to_data_list(), items, strict=True):
        assert_same_graph(part, whole.subgraph(whole.pos[:, 0] < 0.7))


@pytest.mark.parametrize("edges", [2, 4, 5])
def test_pairs_and_their_labels_whatever_the_count_of_edges(backend, edges):
    whole = pyg.Data(
        pos=t([0.9, 0, 0.1, 0.8, 0.2])[:, None],
        edge_index=torch.ones(2, edges, dtype=torch.long),
        edge_label_index=t([[0, 1, 4, 2], [1, 2, 1, 3]]),
        edge_label=t([5, 6, 7, 8]),
    )
    out = Left()(whole)
    assert_equal([out.edge_label_index, out.edge_label], [[[0, 2], [1, 0]], [6, 7]])


def test_a_subclass_and_its_arrays():
    class Own(pyg.Data):
        pass

    out = Left()(Own(pos=t([[0.9], [0.1], [0.2]]), name=np.array(["a", "b", "c"])))
    assert type(out) is Own and out.name.tolist() == ["b", "c"]


def test_what_was_set_on_a_whole_batch_goes_to_each_item():
    batch = pyg.Batch.from_data_list([pyg.Data(pos=torch.ones(3, 3))] * 2)
    batch.priors = t([1.0, 2])
    assert_equal([item.priors for item in ns.Data.from_pyg(batch).to_data_list()], [[1, 2]] * 2)


def test_what_pyg_takes_for_node_numbers_is_a_reference(backend):
    numbers = {key: t([2, 0, 1]) for key in ("twin_index", "super_index", "batch_index")}
    whole = pyg.Data(pos=t([[0.9], [0.1], [0.2]]), edge_index_2=t([[0, 1], [1, 2]]), **numbers)
    out = Left()(whole)
    assert_equal([out.twin_index, out.edge_index_2], [[-1, 0], [[0], [1]]])
    assert_equal([out.super_index, out.batch_index], [[0, 1], [0, 1]])
    batch = ns.Data.from_pyg(pyg.Batch.from_data_list([whole, whole]))
    assert_equal(batch.to_data_list()[1].twin_index, whole.twin_index)


def test_an_index_of_something_else_is_refused(backend):
    with pytest.raises(IndexError, match="'ring_index' .* holds 63, but there are 2 nodes"):
        Left()(pyg.Data(pos=t([[0.9], [0.1]]), ring_index=t([5, 63])))


def test_saved_numbers_are_kept_or_refused():
    whole = pyg.Data(pos=t([[0.9], [0.1], [0.2]]))
    assert_equal(T.Compose([T.SaveNodeIndex("orig_id"), Left()])(whole).orig_id, [1, 2])
    for step in (T.SaveNodeIndex("orig_index"), T.Compose([T.SaveNodeIndex("orig_index"), Left()])):
        with pytest.raises(ValueError, match=r"cannot hold 'orig_index'.*'orig_id'"):
            step(whole)


def test_an_index_that_names_no_nodes_is_to_be_renamed():
    with pytest.raises(IndexError, match="on a PyG graph give it a name without 'index'"):
        T.Shuffle()(pyg.Data(pos=torch.eye(3), class_index=t([5, 0, 1])))


def test_from_pyg_refuses_our_own_data():
    with pytest.raises(TypeError, match="of torch_geometric, not torch_nagsample"):
        ns.Data.from_pyg(ns.Data(pos=torch.eye(3)))
