"""PyG's own loaders on the real pyg-lib, where that is installed."""

from collections import Counter

import pytest
import torch
from checks import fits
from pyg_graphs import BUYS, KNOWS, SOLD, contents, graph, shop
from torch_geometric import loader as theirs

from torch_nagsample import pyg as ours

pytest.importorskip("pyg_lib")

# Nothing is random with these. Edges without times are all taken, since "last" would draw them.
LAST = {"temporal_strategy": "last", "num_neighbors": [3, 2]}
SETTINGS = {
    "plain": {},
    "disjoint": {"disjoint": True},
    "bidirectional": {"subgraph_type": "bidirectional"},
    "node times": {"time_attr": "born"},
    "edge times": {"time_attr": "made"},
    "last nodes": {"time_attr": "born", **LAST},
    "last edges": {"time_attr": "made", **LAST},
}


@pytest.fixture(autouse=True)
def _stable_sort(monkeypatch):
    """PyG leaves the order of a node's edges to an unstable sort, and with it that of the batch."""
    monkeypatch.setattr(
        "torch_geometric.sampler.utils.index_sort", lambda values: values.sort(stable=True)
    )


def settings_for(name, is_typed):
    settings = {"num_neighbors": [-1, -1], "batch_size": 7, "shuffle": True} | SETTINGS[name]
    if is_typed:
        own = settings["num_neighbors"]
        settings["num_neighbors"] = {BUYS: own, SOLD: [own[0], 0], KNOWS: [-1, -1]}
    return settings


def assert_same_batches(name, *arguments, **options):
    mine, expected = (contents(getattr(x, name)(*arguments, **options)) for x in (ours, theirs))
    assert mine == expected != []


@pytest.mark.parametrize("is_typed", [False, True])
@pytest.mark.parametrize("name", SETTINGS)
def test_batches_of_nodes(rng, name, is_typed):
    torch.manual_seed(rng.integers(2**31))
    settings, seeds = settings_for(name, is_typed), torch.randperm(45)[:20]
    settings["input_nodes"] = ("user", seeds) if is_typed else seeds
    data, given = shop() if is_typed else graph(), torch.randint(25, (20,))
    for times in {None: [None], "born": [None, given], "made": [given]}[settings.get("time_attr")]:
        assert_same_batches("NeighborLoader", data, input_time=times, **settings)


@pytest.mark.parametrize("mode", [None, "binary", "triplet"])
@pytest.mark.parametrize("kind", [None, BUYS, KNOWS])
@pytest.mark.parametrize("name", SETTINGS)
def test_batches_of_links(rng, name, kind, mode, monkeypatch):
    torch.manual_seed(rng.integers(2**31))
    data, settings = shop() if kind else graph(), settings_for(name, bool(kind))
    links = (data[kind] if kind else data).edge_index[:, :20]
    settings["edge_label_index"] = (kind, links) if kind else links
    settings["edge_label"] = None if mode == "triplet" else torch.arange(20) % 3
    settings["edge_label_time"] = torch.randint(25, (20,)) if "time_attr" in settings else None
    # Both sides get the same negatives. Those that respect the nodes' times are random.
    if mode and settings.get("time_attr") != "born":
        # With a fraction, PyG's `batch` puts the two ends of a link in different items.
        is_whole = mode == "triplet" or name not in ("plain", "bidirectional")
        settings["neg_sampling"] = {"mode": mode, "amount": 2 if is_whole else 1.5}
        monkeypatch.setattr(
            "torch_geometric.sampler.NegativeSampling.sample",
            lambda _, count, end, nodes: (torch.arange(count) * 7 + (end == "src")) % nodes,
        )
    assert_same_batches("LinkNeighborLoader", data, **settings)


@pytest.mark.parametrize("name", ["disjoint", "node times", "edge times"])
def test_both_draw_a_nodes_edges_uniformly(name):
    data, copies = shop(), 6000
    settings = SETTINGS[name] | {"input_nodes": ("item", torch.zeros(copies, dtype=torch.long))}
    if "time_attr" in settings:
        settings["input_time"] = torch.full((copies,), 14)
    (whole,) = theirs.NeighborLoader(data, [-1], batch_size=copies, **settings)
    eligible = Counter(whole[BUYS].e_id.tolist())
    assert len(eligible) > 2
    for side in (ours, theirs):
        (batch,) = side.NeighborLoader(data, [2], batch_size=copies, **settings)
        assert batch[BUYS].num_edges == 2 * copies
        assert fits(batch[BUYS].e_id.tolist(), dict.fromkeys(eligible, 1 / len(eligible)))
