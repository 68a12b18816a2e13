"""What an attribute's role is, and that every operation goes by it."""

import io
import pickle
import warnings

import inputs
import pytest
import torch
from checks import assert_equal, assert_same
from inputs import FIXTURES, t

import torch_nagsample as ns
from torch_nagsample import transforms as T

INTEGERS, FRACTIONS = t([0, 1, 1]), t([0.5, 1, 2])
DEFAULTS = {
    "measure": {"x": FRACTIONS, "intensity": INTEGERS, "label_score": FRACTIONS},
    "position": {"pos": torch.ones(3, 3)},
    "direction": {"normal": torch.ones(3, 3), "mean_normal": torch.ones(3, 3)},
    "color": {"rgb": torch.ones(3, 3).byte(), "mean_rgb": torch.ones(3, 3), "nir": INTEGERS},
    "category": dict.fromkeys(
        ["y", "Label", "treeID", "sem_class", "super_index", "laps"], INTEGERS
    )
    | {"wet": INTEGERS.bool(), "ring_index": INTEGERS, "wedge_index": INTEGERS},
    "record": {"gps_time": FRACTIONS, "return_number": INTEGERS, "ScanAngleRank": INTEGERS},
    "count": {"node_size": INTEGERS, "y": torch.ones(3, 5).long()},
    "reference": {
        "neighbor_index": INTEGERS[:, None],
        "face": INTEGERS[:, None],
        "neg_edge_index": t([[0], [1]]),
    },
}


@pytest.mark.parametrize("role", DEFAULTS)
def test_default_roles(role):
    data = ns.Data(num_nodes=3, **DEFAULTS[role])
    assert {key: data.role(key) for key in DEFAULTS[role]} == dict.fromkeys(DEFAULTS[role], role)


def through_a_file(data, folder):
    data.save(folder / "a.h5")
    return ns.Data.load(folder / "a.h5")


def through_torch_save(data, _):
    torch.save(data, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize(
    "journey",
    [
        through_a_file,
        through_torch_save,
        lambda data, _: pickle.loads(pickle.dumps(data)),
        lambda data, _: data.select([2, 0]).clone(),
        lambda data, _: ns.collate([data, data]).to_data_list()[1],
        lambda data, _: T.Cast()(T.GridSampling3D(9)(data)),
    ],
)
def test_a_stated_role_travels(journey, tmp_path):
    data = ns.Data(pos=torch.rand(3, 3))
    data.set("species", t([7, 7, 1]), role="category")
    data.set("tree_id", t([3, 6, 9]), role="measure")
    out = journey(data, tmp_path)
    assert (out.role("species"), out.role("tree_id")) == ("category", "measure")


def test_roles_that_cannot_be():
    data, other = ns.Data(pos=torch.ones(3, 3)), ns.Data(pos=torch.ones(3, 3))
    with pytest.raises(ValueError, match="role must be one of .* not 'label'"):
        data.set("a", INTEGERS, role="label")
    with pytest.raises(TypeError, match="'a' must be a node or global tensor of integers"):
        data.set("a", FRACTIONS, role="reference")
    data.set("a", INTEGERS, role="count")
    other.set("a", INTEGERS, role="category")
    with pytest.raises(ValueError, match="'a' has the role 'category' in item 1"):
        ns.collate([data, other])


@pytest.mark.parametrize("module", [T, ns.nn])
def test_a_voxel_by_role(backend, module):
    values = t([40, 10, 10, 80])
    keys = {"instance": 10, "PointSourceId": 10, "intensity": 35, "node_size": 140, "gps_time": 10}
    cloud = ns.Data(pos=torch.zeros(4, 3), **dict.fromkeys(keys, values))
    sample = module.GridSampling3D(1)
    voxel = sample(cloud if module is T else cloud.to_tensors())
    assert {key: voxel[key].item() for key in keys} == keys


@pytest.mark.parametrize("module", [T, ns.nn])
@pytest.mark.parametrize("key", ["area_id", "country_code", "prediction", "species", "n_hist"])
def test_a_voxel_gets_no_integer_that_none_of_its_points_had(module, key):
    cloud = ns.Data(pos=torch.zeros(3, 3), **{key: t([1, 1, 10])})
    voxel = module.GridSampling3D(1)(cloud if module is T else cloud.to_tensors())
    assert_equal(voxel[key], [1])


@pytest.mark.parametrize("count", [50, 200])
@pytest.mark.parametrize("key", ["ring_index", "color_index"])
def test_a_name_that_ends_in_index_names_no_nodes(key, count):
    rings = torch.arange(count) + 20 & 63
    cloud = ns.Data(pos=torch.zeros(count, 3), **{key: rings})
    assert cloud.role(key) == "category"
    assert_equal(cloud.select(range(16, 20))[key], [36, 37, 38, 39])
    assert_equal(ns.collate([cloud, cloud])[key], rings.repeat(2))


def test_a_reference_beyond_the_nodes_is_refused():
    data = ns.Data(pos=torch.zeros(4, 3), face=t([[0], [1], [9]]))
    assert data.role("face") == "reference"
    with pytest.raises(IndexError, match="'face' .* holds 9, but there are 4 nodes"):
        data.select([0, 1])


@pytest.mark.parametrize("journey", [through_a_file, through_torch_save])
def test_a_role_that_was_not_stated_stays_open(journey, tmp_path):
    keys = ["species", "ring_index", "class_hist"]
    out = journey(ns.Data(pos=torch.zeros(3, 3), **dict.fromkeys(keys, INTEGERS)), tmp_path)
    assert [out.role(key) for key in keys] == ["category"] * 3
    out.species = FRACTIONS
    assert out.role("species") == "measure"


def test_a_module_takes_roles():
    cloud = {"pos": torch.zeros(3, 3), "laps": t([1, 1, 7])}
    voxels = torch.jit.script(ns.nn.GridSampling3D(1, roles={"laps": "measure"}))
    assert_equal(voxels(cloud)["laps"], [3])
    with pytest.raises(ValueError, match=r"roles\['laps'\] must be one of"):
        ns.nn.GridSampling3D(1, roles={"laps": "mean"})
    with pytest.raises(TypeError, match="the reference 'pos' must hold integers"):
        ns.nn.TrainingChain(roles={"pos": "reference"})([cloud])


def test_a_reduction_or_a_role_decides_a_voxels_value():
    cloud = ns.Data(pos=torch.zeros(3, 3), laps=t([1, 1, 7]))
    assert T.GridSampling3D(1, reduce={"laps": "max"})(cloud).laps.item() == 7
    cloud.set("laps", cloud.laps.float(), role="category")
    assert T.GridSampling3D(1)(cloud).laps.item() == 1


def mesh_of_three_voxels():
    data = ns.Data(pos=t([9.0, 0, 9, 5])[:, None] * torch.ones(3), face_uid=t([7, 8]))
    data.face = t([[0, 0], [1, 2], [3, 1]]).int()
    data.set("twin", t([3, 0, 3, -1]), role="reference")
    return data


@pytest.mark.parametrize("mode", ["mean", "last"])
def test_references_name_the_voxels_of_their_points(backend, mode):
    cloud, step = mesh_of_three_voxels(), T.GridSampling3D(1, mode=mode)
    voxels = step(cloud)
    assert_equal([voxels.face, voxels.face_uid], [[[2, 2], [0, 2], [1, 0]], [7, 8]])
    assert_equal(voxels.twin, [2, -1, 1])
    assert_same(step(ns.collate([cloud, cloud])).to_data_list(), [voxels, voxels])
    cloud.face[0, 0] = 4
    with pytest.raises(IndexError, match="'face' .* holds 4, but there are 4 nodes"):
        step(cloud)


@pytest.mark.parametrize(
    "convert",
    [torch.jit.script, lambda module: torch.compile(module, fullgraph=True, backend="aot_eager")],
)
def test_a_module_makes_references_name_voxels(convert):
    cloud, module = mesh_of_three_voxels(), ns.nn.GridSampling3D(1, roles={"twin": "reference"})
    assert_same(
        ns.Data.from_tensors(convert(module)(cloud.to_tensors())), T.GridSampling3D(1)(cloud)
    )


def mesh(rng, n, first=0):
    """`uid` names each node, and `face_uid` each face, wherever they go."""
    data = ns.Data(
        pos=t(rng.random((n, 3))).float(),
        uid=torch.arange(n) + first,
        face=t(rng.integers(n, size=(3, 2 * n))),
        face_uid=torch.arange(2 * n) + first,
    )
    data.set("twin_index", t(rng.integers(-1, n, (n, 2))), role="reference")
    return data


def assert_in_step(part, whole):
    kept = set(part.uid.tolist())

    def named(data, numbers):
        return torch.where(numbers < 0, -1, data.uid[numbers]).tolist()

    twins = dict(zip(whole.uid.tolist(), named(whole, whole.twin_index)))
    expected = [[u if u in kept else -1 for u in twins[uid]] for uid in part.uid.tolist()]
    assert named(part, part.twin_index) == expected
    faces = zip(whole.face_uid.tolist(), named(whole, whole.face.T))
    assert dict(zip(part.face_uid.tolist(), named(part, part.face.T))) == {
        uid: corners for uid, corners in faces if kept.issuperset(corners)
    }


def test_references_follow_selections_and_batches(backend, rng):
    items = [mesh(rng, 40), mesh(rng, 25, first=100)]
    assert_in_step(items[0].select(t(rng.permutation(40)[:30])), items[0])
    batch = ns.collate(items)
    assert_same(batch.to_data_list(), items)
    for part, whole in zip(batch.select(t(rng.permutation(65)[:50])).to_data_list(), items):
        assert_in_step(part, whole)


@pytest.mark.parametrize("way", ["transform", "script", "export"])
def test_references_follow_overlapping_crops(rng, way):
    whole, crop = mesh(rng, 60), T.SampleRadiusSubgraphs(0.7, 0, k=3, disjoint=True)
    if way == "transform":
        batch = crop(whole)
    else:
        chain = ns.nn.TrainingChain(crop=crop, roles={"twin_index": "reference"})
        levels = [whole.to_tensors()]
        chain = (
            torch.jit.script(chain)
            if way == "script"
            else torch.export.export(chain, (levels,)).module()
        )
        batch = ns.Data.from_tensors(chain(levels)[0])
        batch.set("twin_index", batch.twin_index, role="reference")
    parts = batch.to_data_list()
    assert len(parts) == 3
    for part in parts:
        assert_in_step(part, whole)


def test_a_batch_shifts_neighbours_and_keeps_their_padding():
    item = ns.Data(pos=torch.ones(200, 3), neighbor_index=t([[127, -1]] * 200, dtype=torch.int8))
    batch = ns.collate([item, item])
    assert_equal(batch.neighbor_index[[0, 200]], [[127, -1], [327, -1]])
    assert_same(batch.to_data_list(), [item, item])


def test_a_global_in_the_shape_of_one_items_is_shared():
    batch = ns.collate([ns.Data(pos=torch.ones(2, 3), pos_offset=torch.zeros(3))] * 3)
    batch.pos_offset = FRACTIONS
    assert_equal([item.pos_offset for item in batch.to_data_list()], [FRACTIONS] * 3)


@pytest.mark.parametrize("name", ["references_format_1.h5", "references_format_1.pickle"])
def test_a_batch_of_format_1_gives_back_its_items(name):
    path = FIXTURES / name
    batch = ns.Data.load(path) if path.suffix == ".h5" else pickle.loads(path.read_bytes())
    item = ns.Data(
        pos=torch.eye(4, 3),
        neighbor_index=t([[1, 2], [0, -1], [3, 1], [-1, -1]]),
        face=t([[0, 1], [1, 2], [2, 3]]),
        species_id=t([5, 5, 6, 7]),
    )
    assert_same(batch.to_data_list(), [item, item])
    assert_equal(batch.neighbor_index[5], [4, -1])
    assert batch.role("species_id") == "category"


def test_raw_points_by_id(backend, rng):
    nag = inputs.nag(rng)
    by_id = nag.get_super_index(2)[nag[0].sub.to_super_index()]
    assert_equal(nag.get_super_index(2, -1, order="id"), by_id)
    assert_equal(nag.get_super_index(2, -1), by_id)
    assert_equal(nag.get_super_index(2, -1, order="position"), by_id[nag[0].sub.points])
    mask = t(rng.random(800) < 0.3)
    idx, pointers = nag.get_sampling(2, -1, 800, 800, mask, True)
    assert_equal(idx.sort()[0], mask.nonzero()[:, 0])
    assert_equal(by_id[idx], torch.arange(12).repeat_interleave(pointers.diff()))
    thinned = T.SampleSubNodes(1, -1, 800, 800, mask, order="id")(nag)
    assert_equal(thinned[0].sub.points.sort()[0], idx.sort()[0])


def test_cast_reads_the_scale_of_colours():
    for rgb, expected in [(t([1.05, 0.5]), [1.05, 0.5]), (t([255.0, 51]), [1, 0.2])]:
        torch.testing.assert_close(T.Cast()(ns.Data(rgb=rgb)).rgb, t(expected))


def test_saving_warns_where_a_narrow_type_moves_positions(tmp_path):
    near = t([[0.01, 0.02, 0], [90.11, 80.13, 3]], dtype=torch.float64)
    with pytest.warns(UserWarning, match="moves 'pos'.*pos_offset"):
        ns.Data(pos=near + 5e6).save(tmp_path / "a.h5", pos_dtype=torch.float32)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ns.Data(pos=near).save(tmp_path / "a.h5", pos_dtype=torch.float32)


def test_an_item_pickles_without_its_batch():
    item = ns.Data(x=torch.rand(1000, 8))
    assert len(pickle.dumps(ns.collate([item] * 9).to_data_list()[4])) < 1.1 * item.x.nbytes


def test_raw_points_come_in_the_order_of_their_file():
    cloud = ns.example_scene(3000)
    nag = ns.NAG.from_cloud(cloud, "aerial")
    voxels = nag.get_super_index(0, low=-1)
    assert (nag[0].pos[voxels] - cloud.pos).norm(dim=1).max() < 0.5
    with pytest.raises(ValueError, match="order='position'"):
        ns.collate([nag, nag]).get_super_index(1, low=-1)


@pytest.mark.parametrize("key", ["red_edge_index", "edge_label_index"])
@pytest.mark.parametrize("values", [t([0.2, 0.2, 0.2]), t([2, 2, 2]), t([[2, 2]] * 3)])
def test_only_two_rows_of_integers_are_an_edge_list(key, values):
    cloud = ns.Data(pos=torch.eye(3), **{key: values})
    assert cloud.kind(key) == "node" and cloud.role(key) != "reference"
    assert_equal(cloud.select([2, 0])[key], values[:2])
    assert_equal(T.GridSampling3D(9)(cloud)[key], values[:1])
    assert_equal(ns.nn.GridSampling3D(9)(cloud.to_tensors())[key], values[:1])
    assert ns.Data(pos=torch.eye(2), **{key: t([[0], [1]])}).kind(key) == "global"


@pytest.mark.parametrize(
    ("y", "role", "expected"),
    [
        (t([[1, 2], [0, 4]]), "count", [[1, 6]]),
        (t([[1.0, 2], [0, 4]]), "measure", [[0.5, 3]]),
        (t([1.0, 2]), "measure", [1.5]),
    ],
)
def test_y_is_reduced_as_its_role_says(y, role, expected):
    cloud = ns.Data(pos=torch.eye(2), y=y)
    assert cloud.role("y") == role
    assert_equal(T.GridSampling3D(9)(cloud).y, expected)
    assert_equal(torch.jit.script(ns.nn.GridSampling3D(9))(cloud.to_tensors())["y"], expected)
    assert_equal(ns.NAG.from_grid(cloud, [9])[1].y, expected)


def test_spt_takes_the_largest_bin():
    steps = T.Compose.from_config([{"transform": "GridSampling3D", "params": {"size": 9}}])
    assert_equal(steps(ns.Data(pos=torch.eye(2), y=t([[1, 2], [0, 4]]))).y, [1])


def test_float_histograms_of_an_earlier_release_are_still_summed():
    old = ns.Data()
    old.__setstate__(vars(ns.Data(pos=torch.eye(2), y=torch.ones(2, 2))) | {"_pickle_format": 2})
    assert_equal(ns.NAG.from_grid(old, [9, 18])[2].y, [[2.0, 2.0]])
