"""Edge features and loops, against stock PyTorch."""

import pytest
import torch
from checks import assert_equal, assert_same
from inputs import FLOAT_TYPES, LOGS, described_nag, t

import torch_nagsample as ns
from torch_nagsample import transforms as T


def unit(vectors):
    return (vectors / vectors.norm(dim=1, keepdim=True)).nan_to_num(0).clamp(-1, 1)


def angle(a, b):
    return (a * b).sum(1, keepdim=True).abs()


def between(sources, i, targets, j):
    a, b = (
        {k: level[k][at].double() for k in ["pos", "normal", *LOGS]}
        for level, at in [(sources, i), (targets, j)]
    )
    gap = b["pos"] - a["pos"]
    return {
        "normal_angle": angle(a["normal"], b["normal"]),
        **{key: a[key] - b[key] for key in LOGS},
        "centroid_dir": unit(gap),
        "centroid_dist": gap.norm(dim=1, keepdim=True).sqrt(),
    }


def horizontal_twin(level, legacy):
    i, j = torch.cat([level.edge_index, level.edge_index.flip(0)], 1)
    offset, deviation, distance = level.edge_attr.double().repeat(2, 1).split([3, 3, 1], 1)
    offset = torch.cat([offset.chunk(2)[0], -offset.chunk(2)[0]])
    first, second = level.edge_index.repeat(1, 2) if legacy else (i, j)
    return {
        "mean_off": offset,
        "std_off": deviation,
        "mean_dist": distance,
        "angle_source": angle(unit(offset), level.normal[first]),
        "angle_target": angle(unit(offset), level.normal[second]),
        **between(level, i, level, j),
    }


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_horizontal_features(backend, rng, dtype):
    nag, legacy = described_nag(rng, dtype), bool(rng.integers(2))
    names = list(horizontal_twin(nag[1], legacy))
    for keys in None, [str(key) for key in rng.choice(names, 3)]:
        out = T.OnTheFlyHorizontalEdgeFeatures(keys, legacy=legacy)(nag)
        assert_same(out[0], nag[0])
        for level, given in zip(out[1:], nag[1:]):
            columns = [v for k, v in horizontal_twin(given, legacy).items() if k in (keys or names)]
            torch.testing.assert_close(level.edge_attr, torch.cat(columns, 1).float())
            assert_equal(
                level.edge_index, torch.cat([given.edge_index, given.edge_index.flip(0)], 1)
            )


def test_vertical_features(backend, rng):
    nag = described_nag(rng)
    out = T.OnTheFlyVerticalEdgeFeatures()(nag)
    assert "v_edge_attr" not in out[-1]
    for i in range(len(nag) - 1):
        own = between(nag[i], slice(None), nag[i + 1], nag[i].super_index)
        columns = [own[key] for key in ("centroid_dir", "centroid_dist", "normal_angle")]
        expected = torch.cat(columns + [-own[key] for key in LOGS], 1)
        torch.testing.assert_close(out[i].v_edge_attr, expected.float())


def pair(**attributes):
    return ns.NAG([ns.Data(edge_index=t([[0], [1]]), **attributes)], 1)


def test_map_coordinates_keep_their_centimetres(backend):
    nag = pair(pos=t([[5e6, 0, 0], [5e6 + 0.01, 0, 0]], dtype=torch.float64))
    out = T.OnTheFlyHorizontalEdgeFeatures("centroid_dist")(nag)[1]
    torch.testing.assert_close(out.edge_attr, t([[0.1], [0.1]]))


def test_levels_without_edges(backend):
    nag = pair(pos=torch.ones(2, 3), normal=torch.ones(2, 3))
    nag[1].edge_index = nag[1].edge_index[:, :0]
    steps = T.Compose(
        [T.OnTheFlyHorizontalEdgeFeatures(["mean_off", "normal_angle"]), T.NAGAddSelfLoops()]
    )
    assert_equal(steps(nag)[1].edge_attr, [[0] * 4] * 2)
    del nag[1].edge_index
    assert_same(steps(nag), nag)


def test_loops(backend):
    out = T.NAGAddSelfLoops()(pair(num_nodes=3, edge_attr=t([[7.0]])))[1]
    assert_equal(
        [out.edge_index, out.edge_attr[:, 0]], [[[0, 0, 1, 2], [1, 0, 1, 2]], [7, 0, 0, 0]]
    )


@pytest.mark.parametrize(
    ("step", "attributes", "words"),
    [
        (
            T.OnTheFlyHorizontalEdgeFeatures("log_size"),
            {},
            "'log_size' needs 'log_size', which level 1",
        ),
        (T.OnTheFlyHorizontalEdgeFeatures("mean_off"), {}, "'mean_off' needs 'edge_attr'"),
        (T.OnTheFlyHorizontalEdgeFeatures("normal_angle", True), {}, "needs 'mean_normal'"),
        (
            T.OnTheFlyHorizontalEdgeFeatures("mean_off"),
            {"edge_attr": torch.ones(1, 2)},
            "7 columns",
        ),
        (
            T.OnTheFlyHorizontalEdgeFeatures("centroid_dir"),
            {"pos": torch.ones(1, 3)},
            "is 1, which is outside",
        ),
        (T.OnTheFlyHorizontalEdgeFeatures([]), {"edge_weight": torch.ones(1)}, "no 'edge_weight'"),
        (T.NAGAddSelfLoops(), {"edge_weight": torch.ones(1)}, "no 'edge_weight'"),
    ],
)
def test_bad_input_names_the_step(backend, step, attributes, words):
    nag = pair(**{"pos": torch.ones(2, 3), **attributes})
    before = nag.clone()
    for call in step, T.Compose([step, T.SampleEdges(n_min=-1)]):
        with pytest.raises(
            (IndexError, ValueError), match=f"^{type(step).__name__}: [^:]*:? ?[^:]*{words}"
        ):
            call(nag)
    assert_same(nag, before)


def test_wrong_settings():
    with pytest.raises(ValueError, match="not 'mean_off'"):
        T.OnTheFlyVerticalEdgeFeatures("mean_off")
    assert_same(T.OnTheFlyInstanceGraph(-1)(pair(num_nodes=2)), pair(num_nodes=2))
