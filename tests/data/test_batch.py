import inputs
import pytest
import torch
from checks import assert_equal, assert_same
from inputs import ints, t

import torch_nagsample as ns
from torch_nagsample.transforms import GridSampling3D, NAGCast, SampleRadiusSubgraphs


def items_of(rng):
    items = [
        inputs.nag(rng, sizes, with_instances=True)
        for sizes in [(90, 9, 2), (200, 120, 3), (30, 4, 1), (8, 2, 1)]
    ]
    items[2][1].edge_index = items[2][1].edge_attr = None
    items[3] = items[3].select(0, [])
    items[0][0].name = "first"
    return items


def test_a_batch_gives_back_what_went_in(backend, rng):
    for items in (items_of(rng), NAGCast(int_dtype="int16")(items_of(rng))):
        batch = ns.collate(items)
        batch.validate()
        assert isinstance(batch, ns.NAGBatch) and isinstance(batch[1], ns.Batch)
        assert_same(batch.to_nag_list(), items)
        assert_same(ns.collate([ns.collate(items[:2]), ns.collate(items[2:])]), batch)
        level = [item[1] for item in items]
        assert_same(ns.Batch.from_data_list(level).to_data_list(), level)


def test_what_is_shifted(backend):
    def item(objects):
        instances = ns.InstanceData(ints([0, 1, 2]), ints(objects), ints([1, 1]), ints([0, 0]))
        sub = ns.Cluster(ints([0, 1, 2]), ints([8, 9]))
        return ns.Data(
            obj=instances,
            sub=sub,
            super_index=ints([4, 4]),
            edge_index=t([[0], [1]]).byte(),
            pos_offset=torch.ones(3),
        )

    batch = ns.Batch.from_data_list([item([0, 5]), item([2, 1]), item([0, 0])])
    assert_equal([batch.obj.obj, batch.edge_index], [[0, 5, 8, 7, 9, 9], [[0, 2, 4], [1, 3, 5]]])
    assert_equal([batch.sub.points, batch.super_index], [[8, 9] * 3, [4] * 6])
    assert_equal(
        [batch.batch, batch.ptr, batch.pos_offset.shape], [[0, 0, 1, 1, 2, 2], [0, 2, 4, 6], [3, 3]]
    )


def test_selecting_from_a_batch_selects_from_each_item(backend, rng):
    items = items_of(rng)
    batch = ns.collate(items)
    for i in range(3):
        idx = t(rng.permutation(batch[i].num_nodes)[:5])
        result = batch.select(i, idx)
        result.validate()
        own = [idx[batch[i].batch[idx] == b] - batch[i].ptr[b] for b in range(4)]
        assert_same(
            result.to_nag_list(), [item.select(i, nodes) for item, nodes in zip(items, own)]
        )


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (ns.Data(pos=torch.zeros(1, 3)), "lacks the node attribute"),
        (ns.Data(x=torch.zeros(1).double()), "'x' has torch.float32 .* torch.float64"),
        (ns.Data(x=torch.zeros(1), batch=ints([0])), "item 1 has 'batch'"),
    ],
)
def test_items_that_do_not_fit(other, words):
    with pytest.raises(ValueError, match=words):
        ns.collate([ns.Data(x=torch.zeros(1)), other])


def test_collate_reaches_into_tuples_dicts_and_lists():
    data = ns.Data(x=torch.zeros(2))
    batch, labels = ns.collate([({"tiles": [data, data]}, 3), ({"tiles": [data]}, 4)])
    assert_equal([batch["tiles"].num_graphs, labels], [3, [3, 4]])


def test_a_narrow_type_comes_back_only_where_it_fits(backend):
    batch = ns.collate([ns.Data(num_nodes=300, edge_index=t([[0], [1]]).byte())])
    assert_equal(batch.select(slice(None, None, -1)).to_data_list()[0].edge_index, [[299], [298]])
    assert NAGCast()(batch).to_data_list()[0].edge_index.dtype == torch.long


def test_some_levels_of_a_batch_are_the_batch_of_those_levels(backend, rng, tmp_path):
    items = items_of(rng)
    ns.collate(items).save(tmp_path / "a.h5")
    for low, high in [(1, 2), (0, 1), (1, 1)]:
        expected = [item[low : high + 1] for item in items]
        assert_same(ns.collate(items)[low : high + 1].to_nag_list(), expected)
        assert_same(ns.NAG.load(tmp_path / "a.h5", low, high).to_nag_list(), expected)


def test_plain_object_ids_are_shifted_too(backend):
    data = ns.Data(pos=torch.rand(2, 3), obj=t([0, 1]).int())
    for batch in (ns.collate([data, data]), SampleRadiusSubgraphs(9, 0, 2, disjoint=True)(data)):
        assert_equal([batch.obj, GridSampling3D(9)(batch).obj.obj], [[0, 1, 2, 3]] * 2)
        assert_equal(batch.to_data_list()[1].obj, [0, 1])


def test_the_globals_of_a_pyg_batch_go_to_their_items():
    from torch_geometric.data import Batch, Data

    graphs = [Data(pos=torch.zeros(4, 3), pos_offset=t([x, 0.0, 0])) for x in (1, 2)]
    assert_equal(
        ns.Data.from_pyg(Batch.from_data_list(graphs)).to_data_list()[1].pos_offset, [2, 0, 0]
    )
