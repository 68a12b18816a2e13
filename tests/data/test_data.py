import copy
import pickle

import numpy as np
import pytest
import torch
from checks import assert_equal, assert_same
from inputs import any_nag, ints, t

import torch_nagsample as ns


def test_attributes():
    data = ns.Data(pos=torch.zeros(2, 3), name="room", gone=None)
    assert (data.keys(), data.x, data["rgb"], data["name"]) == (["pos", "name"], None, None, "room")
    data["x"] = torch.ones(2)
    data.name = None
    del data.pos
    assert "x" in data and data.keys() == ["x"] and data.num_points == 2
    with pytest.raises(AttributeError, match="normal"):
        _ = data.normal
    with pytest.raises(TypeError, match="'pos' must be a tensor .*, not list"):
        data.pos = [[0, 0, 0]] * 2
    with pytest.raises(AttributeError, match="'select'"):
        data.select = torch.ones(2)
    assert repr(data) == "Data(num_nodes=2, x=[2])"


def test_num_nodes():
    assert ns.Data(other=torch.zeros(9), x=torch.zeros(3), pos=torch.zeros(2)).num_nodes == 2
    assert (
        ns.Data(edge_attr=torch.zeros(9), pos_offset=torch.zeros(3), other=torch.zeros(4)).num_nodes
        == 4
    )
    assert ns.Data(num_nodes=7, other=torch.zeros(3)).kind("other") == "global"
    assert ns.Data().num_nodes == 0


def test_kinds_outlive_a_coincidence_of_lengths(backend):
    data = ns.Data(
        centre=t([1.0, 2, 3]), pos=torch.rand(4, 3), size=torch.arange(4), pos_offset=torch.ones(3)
    )
    data.edge_index, data.edge_attr = ints([[0, 1, 2, 3], [1, 0, 3, 3]]), torch.arange(4)
    data.set("length", torch.arange(4) * 2, kind="edge")
    data.v_edge_attr = torch.arange(4)
    smaller = data.select([3, 2, 1]).select([2, 1, 0])
    assert_equal(
        [smaller.centre, smaller.size, smaller.v_edge_attr], [[1, 2, 3], [1, 2, 3], [1, 2, 3]]
    )
    assert_equal(
        [smaller.edge_index, smaller.edge_attr, smaller.length], [[[1, 2], [2, 2]], [2, 3], [4, 6]]
    )


def test_attributes_can_be_replaced_one_by_one(backend):
    data = ns.Data(pos=torch.rand(4, 3), size=torch.arange(4))
    data.size = data.size[:2]
    for operation in (data.validate, lambda: data.select(0)):
        with pytest.raises(ValueError, match="'size' has 2 rows, but there are 4 nodes"):
            operation()
    data.pos = data.pos[:2]
    assert_equal(data.select(1).size, [1])


@pytest.mark.parametrize(
    ("idx", "expected"),
    [
        (2, [2]),
        (slice(None, None, -2), [4, 2, 0]),
        (slice(9, None), []),
        ([], []),
        (np.arange(5)[::-3], [4, 1]),
        (np.array([1, 0], np.uint8), [1, 0]),
        ([True, False, False, True, False], [0, 3]),
        (t([3, 1], dtype=torch.int16), [3, 1]),
    ],
)
def test_ways_to_name_nodes(backend, idx, expected):
    assert_equal(ns.Data(x=torch.arange(5)).select(idx).x, expected)


@pytest.mark.parametrize(
    ("idx", "kind", "words"),
    [
        ([0, 0, 1], ValueError, "idx holds 0 more than once"),
        ([True, False], ValueError, "mask of length 2"),
        (-1, IndexError, "is -1"),
        ([5], IndexError, "is 5"),
        ([0.5], TypeError, "float64"),
        ("a", TypeError, "'a'"),
        ([[0]], ValueError, "1-D"),
    ],
)
def test_bad_selections(backend, idx, kind, words):
    with pytest.raises(kind, match=words):
        ns.Data(x=torch.arange(5)).select(idx)


def test_a_graph_without_node_attributes_keeps_its_count(backend):
    data = ns.Data(num_nodes=5, edge_index=ints([[0], [4]])).select([4, 1, 0])
    assert_equal([data.num_nodes, data.edge_index], [3, [[2], [0]]])


def test_copies(backend, rng):
    scene = any_nag(rng)
    for original in (scene, scene[1], ns.collate([scene, scene])):
        for twin in (
            original.clone(),
            copy.deepcopy(original),
            pickle.loads(pickle.dumps(original)),
        ):
            assert_same(twin, original)
            (twin[1] if isinstance(twin, ns.NAG) else twin).sub.points.add_(1)
            assert not twin.equal(original)
    assert ns.Data.from_tensors(scene[1].to_tensors()).equal(scene[1])
    assert scene.to("meta")[1].sub.points.is_meta and scene.cpu().equal(scene)


def test_equal_minds_types_and_takes_nan():
    assert ns.Data(x=t([np.nan])).equal(ns.Data(x=t([np.nan])))
    assert not ns.Data(x=t([1])).equal(ns.Data(x=t([1]).int()))


def test_cluster(backend):
    cluster = ns.Cluster(ints([0, 2, 2, 3]), ints([2, 0, 1]))
    assert_equal([cluster.sizes, cluster.to_super_index()], [[2, 0, 1], [0, 2, 0]])
    for points in ([2, 2, 1], [3, 0, 1], [-1, 1, 2]):
        with pytest.raises(ValueError, match="not a permutation"):
            ns.Cluster(cluster.pointers, ints(points)).to_super_index()
    with pytest.raises(ValueError, match="'sub': pointers must run from 0 to 2"):
        ns.Data(sub=ns.Cluster(ints([0, 1]), ints([4, 5]))).validate()


def test_instances(backend):
    instances = ns.InstanceData(
        ints([0, 2, 2, 4]), ints([7, 3, 3, 4]), ints([1, 5, 2, 2]), ints([0, 1, 1, 2])
    )
    assert_equal(instances.major(), [[3, -1, 3], [5, 0, 2], [1, -1, 1]])
    assert_equal(
        instances.merge(ints([0, 1, 0]))._tensors(), [[0, 3, 3], [3, 4, 7], [7, 2, 1], [1, 2, 0]]
    )


def test_pyg_round_trip_copies_nothing():
    from torch_geometric.data import Batch, Data

    graph = Data(pos=torch.rand(4, 3), edge_index=ints([[0], [1]]), y=ints([7]), name="chair")
    data = ns.Data.from_pyg(graph)
    assert data.pos is graph.pos and data.to_pyg().edge_index is graph.edge_index
    assert_equal(data.select([1, 0]).y, [7])
    batch = ns.Data.from_pyg(Batch.from_data_list([graph, graph]))
    assert_equal(batch.select([5, 0, 4]).ptr, [0, 1, 3])


def test_dense_lists(backend):
    nodes, t = torch.tensor([2, 0, 2, 2]), torch.tensor
    assert ns.Cluster(nodes, t([5, 6, 7, 8]), dense=True).equal(
        ns.Cluster(t([0, 1, 1, 4]), t([6, 5, 7, 8]))
    )
    dense = ns.InstanceData(nodes, t([9, 4, 3, 9]), t([1, 2, 3, 4]), t([1, 0, 2, 1]), dense=True)
    assert dense.equal(ns.InstanceData(t([0, 1, 1, 3]), t([4, 3, 9]), t([2, 3, 5]), t([0, 2, 1])))


def test_a_void_overlap_of_at_most_half_yields(backend):
    lists = [0, 2, 5, 7], [1, 2, 3, 4, 5, 6, 7], [6, 4, 5, 2, 3, 1, 1], [9, 0, -1, 1, 2, 3, 3]
    major = ns.InstanceData(*map(torch.tensor, lists)).major(num_classes=3)
    assert [part.tolist() for part in major] == [[1, 5, 6], [6, 3, 1], [9, 2, 3]]


def test_norm_index_and_links():
    data = ns.Data(super_index=torch.tensor([1, 0, 2]), batch=torch.tensor([0, 0, 1]))
    found = [data.norm_index(mode).tolist() for mode in ("graph", "node", "segment")]
    assert found == [[0, 0, 1], [0, 1, 2], [2, 0, 5]] and data.is_sub and not data.is_super


def test_trimming(backend):
    edges = torch.tensor([[2, 1, 0, 1, 0], [0, 1, 2, 0, 2]])
    data = ns.Data(num_nodes=3, edge_index=edges, edge_attr=torch.tensor([1.0, 2, 3, 4, 8]))
    assert data.to_trimmed().edge_index.tolist() == [[0, 0], [1, 2]]
    assert data.to_trimmed().edge_attr.tolist() == [4, 4] and data.num_edges == 5
    assert data.to_trimmed("max").edge_attr.tolist() == [4, 8]


def test_adding_keys_in_place_is_all_or_nothing():
    levels = [ns.Data(a=torch.ones(2, requires_grad=True)), ns.Data(b=torch.ones(1))]
    nag = ns.NAG(levels, 1)
    with pytest.raises(ValueError, match="level 2: there is no attribute 'a'"):
        nag.add_keys_to("all", "a")
    assert "x" not in levels[0]
    nag.add_keys_to("1+", ["a", "b"], strict=False)
    assert [level.keys() for level in levels] == [["a", "x"], ["b", "x"]]
    assert not nag.detach()[1].x.requires_grad
    assert (nag.has_atoms, nag.absolute_num_levels) == (False, 3)


def test_an_array_with_a_row_for_each_node_becomes_a_tensor():
    data = ns.Data(pos=np.zeros((9, 3)), w=np.arange(9), short=np.arange(2))
    data.v = np.arange(9, dtype=">f4")[::-1]
    part = data.select([0, 1])
    assert part.w.tolist() == [0, 1] and part.v.tolist() == [8, 7]
    assert part.short is data.short
