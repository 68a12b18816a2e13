"""What holds for all transforms: settings, subclasses, batches and the pickles of releases."""

import inspect
import pickle
from pathlib import Path

import pytest
import torch
from checks import assert_same
from transforms.catalog import ARGUMENTS, build, input_of, seeded

import torch_nagsample as ns
from torch_nagsample import transforms as T

every_transform = pytest.mark.parametrize("name", ARGUMENTS)
REQUIRED = {"size": 7, "key": "other", "device": "meta"}
# The items of a batch share a number of nodes, edges or seeds.
SHARE_A_BUDGET = {"NAGRestrictSize", "RestrictSize", "SampleSegments"}
SHARE_A_BUDGET |= {"SampleKHopSubgraphs", "SampleRadiusSubgraphs"}
# Each node or edge has a draw of its own, so only the distribution is the same.
DRAW_FOR_EACH_ROW = {"DropoutRows", "NAGDropoutRows", "NAGJitterKey", "SampleEdges", "Shuffle"}
DRAW_FOR_EACH_ROW |= {"SampleSubNodes"}


def items_of(batch):
    return batch.to_nag_list() if isinstance(batch, ns.NAG) else batch.to_data_list()


def test_the_catalog_is_complete():
    assert set(T.__all__) - set(ARGUMENTS) == {
        "BaseSampleSubgraphs",
        "Compose",
        "Sampler",
        "Transform",
    }


@every_transform
def test_settings_are_read_at_the_call(name):
    step = getattr(T, name)(**{k: v for k, v in REQUIRED.items() if k in ARGUMENTS[name]})
    for setting, value in ARGUMENTS[name].items():
        setattr(step, setting, value)
    given = input_of(name)
    expected = seeded(build(name), given)
    assert_same(seeded(step, given), expected)
    assert_same(seeded(T.Compose([step]), given), expected)


@every_transform
def test_a_changed_setting_is_checked(name):
    step = build(name)
    for setting in [setting for setting in vars(step) if setting != "idx"]:
        with pytest.raises((TypeError, ValueError)):
            setattr(step, setting, object())
    assert repr(step) == repr(build(name))


def test_a_compose_obeys_a_schedule():
    nag, drop = ns.NAG([ns.Data(rgb=torch.ones(2, 3))]), T.NAGColorDrop(p=0)
    chain = T.Compose([drop])
    assert chain(nag)[0].rgb.sum() == 6
    drop.p = 1
    assert chain(nag)[0].rgb.sum() == 0


@every_transform
def test_a_subclass_may_have_attributes_of_its_own(name):
    step = type("Own", (getattr(T, name),), {})(**ARGUMENTS[name])
    step.name, step.history, step.transform = "mine", [1, 2, 3, 4, 5], len
    given = input_of(name)
    assert_same(seeded(T.Compose([step]), given), seeded(build(name), given))


@pytest.mark.parametrize("name", sorted(ARGUMENTS.keys() - SHARE_A_BUDGET - DRAW_FOR_EACH_ROW))
def test_an_item_of_a_batch_gets_what_it_gets_alone(name):
    step, items = build(name), [input_of(name, seed) for seed in (0, 2, 1)]
    assert_same(items_of(seeded(step, ns.collate(items))), [seeded(step, item) for item in items])


@pytest.mark.parametrize("name", sorted(DRAW_FOR_EACH_ROW))
def test_an_item_of_a_batch_is_drawn_from_as_it_is_alone(name):
    def facts(result):
        levels = result if isinstance(result, ns.NAG) else [result]
        return [
            (level.num_nodes, level.num_edges, level.x.max(), level.x.min()) for level in levels
        ]

    changes = {"p": 1} if "Dropout" in name else {}
    step = build(name, **changes) if name != "SampleSubNodes" else T.SampleSubNodes(1, 0, 2, 2)
    items = [input_of(name, seed) for seed in (0, 2, 1)]
    if name == "SampleSubNodes":
        for item in items:
            item[0].x = item[1].x[item[0].super_index]
    assert list(map(facts, items_of(step(ns.collate(items))))) == [facts(step(i)) for i in items]


@pytest.mark.parametrize("name", sorted(SHARE_A_BUDGET))
def test_a_budget_for_a_batch_of_one_is_that_of_the_item(name):
    step, item = build(name), input_of(name)
    alone = seeded(step, item)
    assert_same(items_of(seeded(step, ns.collate([item]))), items_of(ns.collate([alone])))


@pytest.mark.parametrize("preset", ["indoor", "aerial"])
def test_an_item_of_a_batch_gets_the_superpoints_that_it_gets_alone(preset):
    clouds = [ns.example_scene(count) for count in (2500, 4000)]
    clouds[1].pos = clouds[1].pos * 0.5 + torch.tensor([40.0, 0, 50])
    clouds[1].y[:9] = -1

    def make(cloud):
        return ns.NAG.from_cloud(cloud, preset)

    assert_same(items_of(seeded(make, ns.collate(clouds))), [seeded(make, c) for c in clouds])


def test_an_item_without_edges_gets_its_loops():
    items = [ns.NAG.from_grid(ns.Data(pos=torch.eye(3)), [size]) for size in (1, 9)]
    features = T.OnTheFlyHorizontalEdgeFeatures("centroid_dist")
    for step in T.NAGAddSelfLoops(), T.Compose([features, T.NAGAddSelfLoops()]):
        assert_same(items_of(step(ns.collate(items))), step(items))
    assert T.NAGAddSelfLoops(legacy=True)(items[1])[1].num_edges == 0


PICKLES = sorted((Path(__file__).parent / "pickles").iterdir())
OLD_DEFAULTS = {"legacy": True, "proportional": False, "order": "position"}


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: path.stem)
def test_a_pickled_transform_keeps_its_behaviour(path):
    steps = pickle.loads(path.read_bytes())
    assert len(steps) > 20
    defaults = OLD_DEFAULTS if path.stem < "0.4" else {}
    for name, step in steps.items():
        taken = inspect.signature(type(step)).parameters
        twin = build(name, **{key: value for key, value in defaults.items() if key in taken})
        items = [input_of(name, seed) for seed in (0, 1)]
        given = items[0] if name == "SampleSubNodes" else ns.collate(items)
        expected = seeded(twin, given)
        assert_same(seeded(step, given), expected)
        assert_same(seeded(pickle.loads(pickle.dumps(step)), given), expected)
