import pickle

import pytest
import torch
import torch_geometric
from checks import assert_equal, assert_fits, uniform
from inputs import FIXTURES, ints, t
from pyg_graphs import BUYS, KNOWS, SOLD, contents, graph, shop
from torch.utils.data import DataLoader
from torch_geometric.data import Data
from torch_geometric.loader import LinkLoader, NodeLoader
from torch_geometric.sampler import NumNeighbors

import torch_nagsample as ns
from torch_nagsample.pyg import LinkNeighborLoader, NeighborLoader, NeighborSampler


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


SETTINGS = {
    "plain": {},
    "disjoint": {"disjoint": True},
    "induced": {"subgraph_type": "induced"},
    "bidirectional": {"subgraph_type": "bidirectional"},
    "node times": {"time_attr": "born"},
    "edge times": {"time_attr": "made", "temporal_strategy": "last"},
}


@pytest.mark.parametrize("make", [graph, shop])
@pytest.mark.parametrize("name", SETTINGS)
def test_a_batch_of_nodes_is_what_pygs_filter_gives(make, name):
    data, settings, mask = make(), SETTINGS[name], torch.arange(45 if make is shop else 60) % 3 == 0
    data.node_stores[0].face_index = torch.randint(9, (3, data.node_stores[0].num_nodes))
    data.node_stores[0].array = data.node_stores[0].x.numpy()
    seeds = ("user", mask) if make is shop else mask
    times = torch.randint(20, (int(mask.sum()),)) if "time_attr" in settings else None
    options = {"batch_size": 9, "shuffle": True}
    options["transform"] = lambda batch: batch.apply(torch.neg, "x")
    ours = NeighborLoader(data, [3, -1], seeds, times, **settings, **options)
    pygs = NodeLoader(data, NeighborSampler(data, [3, -1], **settings), seeds, times, **options)
    assert contents(ours) == contents(pygs) != []


@pytest.mark.parametrize("kind", [None, BUYS, KNOWS])
@pytest.mark.parametrize("mode", [None, "binary", "triplet"])
@pytest.mark.parametrize("name", ["plain", "node times"])
def test_a_batch_of_links_is_what_pygs_filter_gives(kind, mode, name):
    data, settings = shop() if kind else graph(), SETTINGS[name]
    store = data[kind] if kind else data
    store.edge_label_index = links = store.edge_index[:, :12]
    given = (kind, links) if kind else links, None, torch.arange(12) if settings else None
    options = {"neg_sampling": mode and {"mode": mode, "amount": 2}, "batch_size": 7}
    ours = LinkNeighborLoader(data, [2, 2], *given, **settings, **options)
    pygs = LinkLoader(data, NeighborSampler(data, [2, 2], **settings), *given, **options)
    assert contents(ours) == contents(pygs) != []
    for batch in ours:
        own, ends = (
            (batch[kind], [batch[end] for end in kind[::2]]) if kind else (batch, [batch] * 2)
        )
        local = (
            (ends[0].src_index, ends[1].dst_pos_index)
            if mode == "triplet"
            else own.edge_label_index
        )
        found = [end.n_id[index[: len(own.input_id)]] for end, index in zip(ends, local)]
        assert_equal(found, links[:, own.input_id])


@pytest.mark.parametrize(
    "fanouts", [{BUYS: [1], SOLD: [3], KNOWS: [1]}, NumNeighbors({SOLD: [3]}, [1])]
)
def test_each_edge_type_has_its_fanouts(backend, fanouts):
    batch = next(iter(NeighborLoader(shop(), fanouts, "user", batch_size=45)))
    assert [int(batch[kind].edge_index[1].bincount().max()) for kind in (SOLD, KNOWS)] == [3, 1]


@pytest.mark.parametrize("kind", [("user", "item"), ("user", "rates", "item")])
def test_links_may_have_a_short_name_or_a_new_type(kind):
    (batch,) = LinkNeighborLoader(shop(), [2], (kind, ints([[7], [3]])))
    source, target = batch[kind].edge_label_index
    assert_equal([batch["user"].n_id[source], batch["item"].n_id[target]], [[7], [3]])


def test_an_induced_batch_has_all_the_edges_among_its_nodes(backend):
    data = graph()
    for batch in NeighborLoader(data, [2, 1], directed=False, batch_size=20):
        among = torch.isin(data.edge_index, batch.n_id).all(0).nonzero()[:, 0]
        assert_equal(batch.e_id.sort().values, among)
        assert_equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])


@pytest.mark.parametrize("name", ["born", "made"])
@pytest.mark.parametrize("subgraph_type", ["directional", "induced"])
def test_no_batch_of_links_holds_what_is_later_than_its_link(backend, name, subgraph_type):
    data = shop()
    users, items = data[BUYS].edge_index
    times = data["user"].born[users].maximum(data["item"].born[items])
    options = {"time_attr": name, "subgraph_type": subgraph_type, "neg_sampling_ratio": 1.5}
    for batch in LinkNeighborLoader(data, [3, 3], BUYS, None, times, batch_size=100, **options):
        limits = times[batch[BUYS].input_id]
        for kind in (BUYS, SOLD):
            sources, store = batch[kind[0]], batch[kind]
            links = sources.batch if name == "born" else sources.batch[store.edge_index[0]]
            slack = limits[links] - (sources.born if name == "born" else store.made)
            assert slack.min() == 0


@pytest.mark.parametrize("weights", [None, [9.0, 1.0, 3.0, 9.0, 0.0]])
def test_negatives_are_drawn_among_the_nodes_that_are_early_enough(weights):
    data = Data(edge_index=ints([[1], [2]]), born=ints([8, 5, 2, 6, 1]), num_nodes=5)
    rule = {"mode": "triplet", "amount": 20_000, "dst_weight": weights and t(weights)}
    loader = LinkNeighborLoader(
        data, [], None, None, ints([5]), time_attr="born", neg_sampling=rule
    )
    (batch,) = loader
    drawn = batch.n_id[batch.dst_neg_index[0]].tolist()
    assert_fits(drawn, {1: 0.25, 2: 0.75} if weights else uniform([1, 2, 4]))


def test_a_worker_sends_the_same_batches():
    data = shop()
    data["user"].wide, data["item"].wide = torch.rand(45, 20_000), torch.rand(20, 2000)
    data.table = torch.rand(3)
    options = {"time_attr": "born", "temporal_strategy": "last", "batch_size": 12}
    here, sent = (
        list(NeighborLoader(data, [-1], "user", num_workers=n, **options)) for n in (0, 1)
    )
    for one, other in zip(here, sent, strict=True):
        for a, b in zip(one.stores, other.stores, strict=True):
            torch.testing.assert_close(dict(a), dict(b), rtol=0, atol=0)
            assert list(a) == list(b)
    # Small tensors came as bytes in the message, and not in a file each.
    assert not sent[0]["user"].x.is_shared()


@pytest.mark.parametrize("has_room", [True, False])
def test_a_worker_gathers_wide_attributes_into_shared_memory(monkeypatch, has_room):
    """Batches differ in size, so files grow and shrink, and every fourth is held meanwhile."""

    def no_room(*_):
        raise OSError("No space left on device")

    def note_sharing(batch):
        batch.was_shared = [batch[key].is_shared() for key in keys]
        return batch

    data, keys, held = graph(3000, 9000), ("x", "cubes", "y"), []
    data.x, data.cubes = torch.rand(3000, 801)[:, 1:], torch.rand(3000, 2, 900).bfloat16()
    if not has_room:
        monkeypatch.setattr("torch_nagsample.data._shared_memory._set_size", no_room)
    options = {"batch_size": 250, "num_workers": 1, "multiprocessing_context": "fork"}
    for number, batch in enumerate(NeighborLoader(data, [-1], transform=note_sharing, **options)):
        assert batch.was_shared == [has_room, has_room, False]
        assert all(batch[key].equal(data[key][batch.n_id]) for key in keys)
        held += [batch] * (number % 4 == 0)
    assert len(held) == 3 and all(batch.x.equal(data.x[batch.n_id]) for batch in held)


def test_a_loader_runs_inside_the_worker_of_another():
    inner = NeighborLoader(graph(), [2], batch_size=5)
    outer = DataLoader([0], collate_fn=lambda _: next(iter(inner)).batch_size, num_workers=1)
    assert list(outer) == [5]


def test_edges_are_excluded_from_a_batch():
    data = shop()
    batch = next(iter(LinkNeighborLoader(data, [-1], BUYS, batch_size=9)))
    links = data[BUYS].edge_index[:, :9]
    kept = ns.exclude_edges(ns.SampledSubgraph.from_sample(batch), {BUYS: links})
    pairs = data[BUYS].edge_index.T.tolist()
    assert_equal(
        kept.reverse_edge_ids[BUYS],
        [e for e in batch[BUYS].e_id.tolist() if pairs[e] not in pairs[:9]],
    )
    batch = next(iter(NeighborLoader(graph(), [2])))
    assert_equal(ns.SampledSubgraph.from_sample(batch).reverse_edge_ids, batch.e_id)


def test_a_pickled_loader_gives_the_same_batches():
    loader = LinkNeighborLoader(shop(), [2], BUYS, batch_size=99)
    assert contents(pickle.loads(pickle.dumps(loader))) == contents(loader)


def test_a_sampler_of_0_4_loads_and_draws_what_it_drew():
    sampler, edges, drawn = pickle.loads((FIXTURES / "sampler_0_4.pickle").read_bytes())
    data, seeds = Data(edge_index=edges, num_nodes=30), ints([5, 3, 5, 5, 3, 8, 1, 1])
    loader = NeighborLoader(data, None, seeds, neighbor_sampler=sampler, batch_size=4)
    torch.manual_seed(1)
    assert [[b.n_id.tolist(), b.edge_index.tolist(), b.e_id.tolist()] for b in loader] == drawn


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


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"weight_attr": "absent"}, ValueError, "weight_attr is 'absent'"),
        ({"time_attr": "absent"}, ValueError, "time_attr is 'absent'"),
        ({"time_attr": "x"}, ValueError, r"time_attr 'x' has the shape \[60, 4\]"),
        ({"time_attr": "made"}, ValueError, "time_attr needs input_time"),
        ({"input_time": torch.arange(60)}, ValueError, "input_time needs time_attr"),
        (
            {"input_time": torch.arange(9), "time_attr": "born"},
            ValueError,
            "input_time .* 60 seeds",
        ),
        ({"input_time": torch.ones(60), "time_attr": "born"}, TypeError, "input_time .* integers"),
        ({"temporal_strategy": "last"}, ValueError, "temporal_strategy='last' needs time_attr"),
        (
            {"temporal_strategy": "old", "time_attr": "born"},
            ValueError,
            "temporal_strategy .* 'old'",
        ),
        ({"subgraph_type": "whole"}, ValueError, "subgraph_type .* 'whole'"),
        ({"num_neighbors": {BUYS: [1]}}, ValueError, "num_neighbors has edge types"),
        ({"custom_cls": Data}, ValueError, "custom_cls"),
        ({"collate_fn": list}, ValueError, "collate_fn"),
        ({"num_neighbors": 5}, TypeError, "num_neighbors"),
        ({"directed": False, "subgraph_type": "bidirectional"}, ValueError, "directed=False"),
        ({"input_nodes": [True] * 7}, ValueError, "input_nodes is a mask of length 7, .* 60"),
        ({"input_nodes": torch.ones(60, 3).bool()}, ValueError, "input_nodes must be 1-D"),
        ({"input_nodes": [1.5]}, TypeError, "input_nodes must hold integers"),
        ({"input_nodes": [60]}, IndexError, "input_nodes holds 60"),
        ({"data": shop(), "input_nodes": ("item", [20])}, IndexError, "input_nodes holds 20"),
        ({"input_time": [1] * 60, "time_attr": "born"}, TypeError, "input_time must be a tensor"),
        ({"data": (None, None)}, TypeError, "FeatureStore"),
        ({"data": Data(adj_t=torch.eye(2))}, ValueError, "adj_t"),
        ({"data": Data(x=torch.eye(2))}, ValueError, "edge_index"),
        ({"data": shop()}, ValueError, "input_nodes must name"),
    ],
)
def test_what_is_not_served_is_refused_by_name(options, kind, words):
    with pytest.raises(kind, match=words):
        NeighborLoader(**{"data": graph(), "num_neighbors": [2]} | options)


def test_what_is_not_served_for_links_is_refused_by_name():
    with pytest.raises(ValueError, match="time_attr needs edge_label_time"):
        LinkNeighborLoader(graph(), [2], time_attr="born")
    with pytest.raises(ValueError, match="edge_label has length 2, but there are 300"):
        LinkNeighborLoader(graph(), [2], edge_label=torch.ones(2))
    links = ints([[0], [0]])
    for given in (None, links, ("user", "rates", "item"), (("user", "rates", "film"), links)):
        with pytest.raises(ValueError, match="edge_label_index must name"):
            LinkNeighborLoader(shop(), [2], given)
    with pytest.raises(ValueError, match="sample_direction='backward'"):
        NeighborSampler(graph(), [2], sample_direction="backward")


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"edge_label_index": ints([[0, 1]] * 3)}, ValueError, r"\[2, L\], not \[3, 2\]"),
        ({"edge_label_index": [[0], [1]]}, TypeError, "edge_label_index must be a tensor"),
        (
            {"data": shop(), "edge_label_index": (("user", "item"), ints([[44], [44]]))},
            IndexError,
            r"edge_label_index\[1\] holds 44",
        ),
        ({"edge_label": [1] * 300}, TypeError, "edge_label must be a tensor"),
        ({"neg_sampling": "triplet", "neg_sampling_ratio": 1}, ValueError, "would replace"),
        ({"neg_sampling": ("binary", 3), "neg_sampling_ratio": 2}, ValueError, "would replace"),
        ({"neg_sampling": ("binary", 1, torch.ones(3))}, ValueError, "src_weight .* 60 nodes"),
        ({"neg_sampling": ("binary", 1, None, -torch.ones(60))}, ValueError, "dst_weight must"),
    ],
)
def test_bad_links_and_negatives_are_refused_at_once(options, kind, words):
    with pytest.raises(kind, match=words):
        LinkNeighborLoader(**{"data": graph(), "num_neighbors": [2]} | options)


@pytest.mark.parametrize("convert", [torch.Tensor.numpy, torch.Tensor.tolist])
def test_a_mask_need_not_be_a_tensor(convert):
    (batch,) = NeighborLoader(graph(), [], convert(torch.arange(60) > 57), batch_size=60)
    assert_equal(batch.n_id, [58, 59])


def test_lists_and_a_stored_count_of_edges_follow_the_sample():
    data = graph()
    data.names, data["num_edges"] = list(map(str, range(60))), 300
    batch = next(iter(NeighborLoader(data, [2], batch_size=5)))
    assert batch.names == list(map(str, batch.n_id.tolist()))
    assert batch.num_edges == len(batch.e_id)


def test_a_given_sampler_must_share_the_loaders_settings():
    data = graph()
    with pytest.raises(ValueError, match="time_attr='born' would be ignored"):
        NeighborLoader(data, [2], time_attr="born", neighbor_sampler=NeighborSampler(data, [2]))
    timed = NeighborLoader(data, [2], time_attr="born")
    own = {"neighbor_sampler": timed.node_sampler, "collate_fn": timed.collate_fn}
    assert contents(NeighborLoader(data, [2], time_attr="born", **own)) == contents(timed)


def test_reversed_edges_without_their_times_are_refused():
    data = shop()
    del data[SOLD].made
    with pytest.raises(ValueError, match=r"rev_buys.* reversed, but have no times"):
        NeighborLoader(data, [2], "user", torch.arange(45), time_attr="made")


@pytest.mark.parametrize(
    ("version", "options", "words"),
    [
        ("2.2.0", {}, "LinkNeighborLoader needs PyG 2.3"),
        ("2.3.1", {"subgraph_type": "bidirectional"}, "'bidirectional' needs PyG 2.4"),
        ("2.5.3", {"neg_sampling_ratio": 1}, "neg_sampling needs PyG 2.6 .* PyG 2.5.3"),
    ],
)
def test_a_release_of_pyg_that_is_too_old_is_named(monkeypatch, version, options, words):
    monkeypatch.setattr(torch_geometric, "__version__", version)
    with pytest.raises(ImportError, match=words):
        ns.pyg.LinkNeighborLoader(graph(), [2], **options)
