import pickle

import backends
import inputs
import numpy as np
import pytest
import torch
from checks import assert_same
from inputs import any_nag

import torch_nagsample as ns
from torch_nagsample import transforms as T


def random_transform(rng, levels):
    def pick(*options):
        return options[rng.integers(len(options))]

    def flag():
        return pick(False, True)

    level, low = pick(*levels), levels[0]
    seeds = {
        "i_level": pick(level, levels[1]),
        "k": pick(1, 3),
        "by_size": flag(),
        "by_class": flag(),
        "disjoint": flag(),
    }
    thin = T.SampleSubNodes(low + 1, low, pick(0, 3, 8), pick(0, 1, 2, 3))
    return pick(
        *[thin] * 4,
        T.SampleSubNodes(level, pick(low - 1, low, max(level - 1, low)), 9, 4),
        *[T.SampleRadiusSubgraphs(pick(4, 8), **seeds, k_max=pick(None, 9), use_batch=flag())] * 3,
        T.SampleKHopSubgraphs(pick(1, 2), **seeds),
        *[T.SampleSegments(0.2, flag(), flag(), proportional=flag())] * 2,
        T.SampleEdges(pick("all", "1+"), 1, 2),
        T.NAGRestrictSize(pick(level, "1+"), pick(0, 25), pick(0, 20)),
        T.NodeSize(pick(low - 1, low)),
        T.NAGSaveNodeIndex(),
        T.QuantizePointCoordinates(0.7 if low == 0 else 0),
        T.NAGJitterKey("pos"),
        T.NAGCast(int_dtype=torch.int32),
        T.Compose([thin, T.NodeSize(low)]),
    )


def one_by_one(transforms, data):
    for transform in transforms:
        data = (
            one_by_one(transform.transforms, data)
            if isinstance(transform, T.Compose)
            else transform(data)
        )
    return data


def check_against_one_by_one(transforms, given):
    before = [item.clone() for item in given] if isinstance(given, list) else given.clone()
    torch.manual_seed(5)
    expected, state = one_by_one(transforms, given), torch.get_rng_state()
    torch.manual_seed(5)
    result = pickle.loads(pickle.dumps(T.Compose(transforms)))(given)
    assert_same(result, expected)
    assert torch.equal(state, torch.get_rng_state())
    for item in result if isinstance(result, list) else [result]:
        item.validate()
    if isinstance(result, ns.NAGBatch):
        assert_same(result.to_nag_list(), expected.to_nag_list())
    assert_same(given, before)


@pytest.mark.parametrize("form", ["nag", "batch", "list"])
@pytest.mark.parametrize("start", [0, 1])
def test_compose_equals_one_by_one(backend, rng, form, start):
    for _ in range(3):
        scene = any_nag(rng, start=start)
        given = {
            "nag": scene,
            "batch": ns.collate([scene, scene.select(-1, 0)]),
            "list": [scene, scene],
        }[form]
        check_against_one_by_one(
            [random_transform(rng, scene.level_range) for _ in range(rng.integers(2, 7))], given
        )


def test_compose_of_data_transforms_equals_one_by_one(backend, rng):
    pool = [
        T.Shuffle(),
        T.SaveNodeIndex(),
        T.RestrictSize(150, 99),
        T.SampleXYTiling(1, 0, (2, 1)),
        T.SampleRecursiveMainXYAxisTiling(1, 1),
        T.SampleRadiusSubgraphs(6, 0, 2, disjoint=True),
        T.SampleEdges(0, 1, 2),
        T.DropoutRows(key="pos"),
    ]
    data = inputs.nag(rng, (300,), with_instances=True, point_edges=True)[0]
    check_against_one_by_one([pool[i] for i in rng.integers(len(pool), size=5)], data)


def training_chain():
    return T.Compose(
        [
            T.SampleSubNodes(1, 0, 8, 2),
            T.SampleRadiusSubgraphs(2.5, k=4, disjoint=True),
            T.SampleSegments(0.1, by_size=True),
            T.NAGRestrictSize("1+", 50_000),
        ]
    )


def large_scene():
    scene = inputs.nag(np.random.default_rng(0), (40_000, 2000, 500, 100))
    del scene[0].sub
    return scene


class Calls(backends.TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.made.append((operator.overloadpacket.__name__, args))
        return operator(*args, **(kwargs or {}))


def test_points_move_once_and_only_cropped_ones_are_sampled():
    scene = large_scene()
    with Calls() as calls:
        result = training_chain()(scene)
    moves = [
        args
        for name, args in calls.made
        if name == "_gather_rows" and any(x.dtype == torch.uint8 for x in args[0])
    ]
    assert [len(args[1]) for args in moves] == result.num_points
    (sampled,) = [
        len(args[0]) for name, args in calls.made if name in ("_sample_segments", "sparse_sample")
    ]
    assert sampled < scene[0].num_nodes / 4


def test_the_training_chain_waits_at_most_20_times():
    scene = large_scene()
    with backends.on_host(), backends.WaitCounter() as waits:
        training_chain()(scene)
    assert 10 < waits.count <= 20


class Loud(T.Shuffle):
    def __call__(self, data):
        return "called", super().__call__(data)


def test_any_callable_and_a_subclass_are_called_as_they_are():
    assert (
        T.Compose([T.Shuffle(), Loud(), lambda pair: pair[0]])(ns.Data(x=torch.ones(2))) == "called"
    )
    with pytest.raises(TypeError, match="Shuffle takes a Data.*not NAG"):
        T.Compose([T.NodeSize(), T.Shuffle()])(large_scene())


def test_from_config():
    entries = [
        {"transform": "SampleSubNodes", "lparams": [2], "params": {"n_min": 3}},
        {"transform": "Mine", "params": None},
    ]
    first, second = T.Compose.from_config(entries, {"Mine": Loud}).transforms
    assert (first.high, first.n_min, type(second)) == (2, 3, Loud)
    with pytest.raises(
        ValueError, match=r"'SampleSegmnts' \(did you mean 'SampleSegments'\?\), 'Mine'"
    ):
        T.Compose.from_config([{"transform": "SampleSegmnts"}, *entries])
    with pytest.raises(ValueError, match=r"entries\[0\], SampleSegments: ratio .* 2"):
        T.Compose.from_config([{"transform": "SampleSegments", "params": {"ratio": 2}}])
    with pytest.raises(ValueError, match="'ratio'; arguments go under 'params'"):
        T.Compose.from_config([{"transform": "SampleSegments", "ratio": 0.1}])


def test_extra_wins_over_a_built_in():
    assert T.Compose.from_config([{"transform": "Shuffle"}], {"Shuffle": lambda: len})("abc") == 3
