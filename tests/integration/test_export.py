"""TorchScript, torch.compile, torch.export and LibTorch."""

import subprocess
import sys
from pathlib import Path

import inputs
import numpy as np
import pytest
import torch
from calls import NAMES, PUBLIC, RANDOM, calls, operator
from checks import assert_equal, assert_same, listed
from inputs import ROOT, child_environment, mostly_thorough
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

import torch_nagsample as ns
from torch_nagsample import transforms as T
from torch_nagsample._build import binding, toolchain


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    # Newer versions of torch capture these whenever the graph must be whole.
    with torch._dynamo.config.patch(
        capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True
    ):
        yield


@pytest.mark.parametrize("name", NAMES)
def test_opcheck(name):
    arguments = calls()[name]
    if name in ("aggregate", "gather_rows", "_interpolate_rows"):
        tree_leaves(arguments)[0].requires_grad_()
    assert set(torch.library.opcheck(operator(name).default, arguments).values()) == {"SUCCESS"}


def test_opcheck_of_pooling():
    pos, index = calls()["aggregate"]
    arguments = pos.requires_grad_(), index, "max", 30
    assert set(torch.library.opcheck(operator("aggregate").default, arguments).values()) == {
        "SUCCESS"
    }


@pytest.mark.parametrize("name", PUBLIC)
def test_functions_script_and_compile(name):
    function, arguments = getattr(ns, name), calls()[name]
    expected = function(*arguments)
    assert_equal(torch.jit.script(function)(*arguments), expected)
    assert_equal(torch.compile(function, fullgraph=True, backend="aot_eager")(*arguments), expected)


class Interpolation(torch.nn.Module):
    def forward(self, pos: Tensor) -> Tensor:
        centres = pos[ns.fps(pos, count=9, seed=3)]
        return ns.knn_interpolate(centres.sin(), centres, pos)


@pytest.mark.parametrize("way", ["script", "export"])
def test_sampling_and_interpolation_survive(way):
    pos = torch.rand(50, 3)
    assert_equal(WAYS[way](Interpolation(), pos)(pos), Interpolation()(pos))


def test_scripts_take_plain_numbers():
    def sample(pos: Tensor, edges: Tensor):
        return (
            ns.voxelize(pos, 0.5),
            ns.voxelize(pos, 1),
            ns.voxel_grid(pos, [0.5, 0.25, 1.0], start=0.0, end=[1, 1, 1]),
            ns.k_hop_subgraph(3, 1, edges),
            ns.radius_nodes(pos, [1, 2], 1),
        )

    arguments = calls()["voxelize"][0], calls()["to_csc"][0]
    assert_equal(torch.jit.script(sample)(*arguments), sample(*arguments))


class TwoDraws(torch.nn.Module):
    """Constant inputs tempt freezing to fold the calls, and equal ones tempt compilers to merge."""

    def __init__(self):
        super().__init__()
        self.register_buffer("index", torch.zeros(500, dtype=torch.long))
        self.register_buffer("colptr", torch.tensor([0, 500]))

    def draw(self) -> list[Tensor]:
        return [
            ns.sparse_sample(self.index, 9)[0],
            ns.random_subset(500, 9),
            ns.weighted_sample(self.index + 1, 9),
            ns.neighbor_sample(self.colptr, self.index, self.index[:1], [9]).edge_id,
        ]

    def forward(self, x: Tensor) -> tuple[list[Tensor], list[Tensor], Tensor]:
        return self.draw(), self.draw(), x.sin()


# From torch 2.5. Before it, a program is exported for the sizes of its input.
AUTO = getattr(torch.export.Dim, "AUTO", None)


def program(module, *example, dynamic=False):
    shapes = tree_map(lambda x: [AUTO] * x.dim(), example) if dynamic and AUTO else None
    return torch.export.export(module, example, dynamic_shapes=shapes)


WAYS = {
    "script": lambda module, *example: torch.jit.script(module),
    "freeze": lambda module, *example: torch.jit.freeze(torch.jit.script(module.eval())),
    "compile": lambda module, *example: torch.compile(module, fullgraph=True),
    "export": lambda module, *example: program(module, *example).module(),
}
# "compile" runs a C++ compiler.
CHEAP_WAYS = mostly_thorough(WAYS, quick=["script", "freeze", "export"])


@pytest.mark.parametrize("trains", mostly_thorough([False, True], quick=[False]))
@pytest.mark.parametrize("way", WAYS)
def test_two_calls_stay_two_draws(way, trains):
    x = torch.ones(2, requires_grad=trains)
    module = WAYS[way](TwoDraws(), x)
    # TorchScript optimises after its first runs.
    runs = [listed(module(x)[:2]) for _ in range(4)]
    for position in range(len(RANDOM)):
        assert len({tuple(draws[position]) for run in runs for draws in run}) == 8


def steps(disjoint=True):
    return [
        T.SampleSubNodes(1, 0, 4, 2),
        T.SampleRadiusSubgraphs(5, k=3, by_class=True, disjoint=disjoint),
        T.SampleSegments([0.2, 0.1, 0], by_size=True),
        T.NAGRestrictSize("1+", 20, [30, 0, 5]),
    ]


def flat(scene):
    return [level.to_tensors() for level in scene]


def scenes():
    rng = np.random.default_rng(0)
    return [
        inputs.nag(rng, sizes, with_instances=True)
        for sizes in [(400, 50, 12, 5), (900, 70, 21, 6), (650, 44, 9, 7)]
    ]


def check_chain(module, scene, transforms):
    torch.manual_seed(1)
    expected = T.Compose(transforms)(scene)
    torch.manual_seed(1)
    assert_same([ns.Data.from_tensors(level) for level in module(flat(scene))], list(expected))


@pytest.mark.parametrize("disjoint", [False, True])
def test_the_chain_gives_the_transforms_results(backend, rng, disjoint):
    scene = inputs.any_nag(rng, sizes=(400, 50, 12, 4))
    for given in (scene, ns.collate([scene, scene])):
        check_chain(ns.nn.TrainingChain(*steps(disjoint)), given, steps(disjoint))
    assert_same(
        [ns.Data.from_tensors(level) for level in ns.nn.TrainingChain()(flat(scene))], list(scene)
    )


def test_plain_object_ids_survive_flat_batches(backend, rng):
    scene = inputs.nag(rng)
    scene[0].obj = torch.tensor(rng.integers(-1, 9, 400))
    batch = ns.collate([scene, scene, scene])
    for item in ns.Data.from_tensors(batch[0].to_tensors()).to_data_list():
        assert torch.equal(item.obj, scene[0].obj)
    check_chain(ns.nn.TrainingChain(*steps()), batch, steps())


def test_object_ids_that_were_never_shifted_are_left_alone():
    tensors = {"obj": [0, 5, 1, 2], "batch": [0, 0, 1, 1], "ptr": [0, 2, 4]}
    batch = ns.Data.from_tensors({key: torch.tensor(value) for key, value in tensors.items()})
    assert [item.obj.tolist() for item in batch.to_data_list()] == [[0, 5], [1, 2]]


def prepared(way, module, example):
    if way != "export":
        return WAYS[way](module)
    if not AUTO:
        return lambda given: WAYS[way](module, given)(given)
    return program(module, example, dynamic=True).module()


@pytest.mark.parametrize("way", CHEAP_WAYS)
def test_the_chain_survives(way):
    module = prepared(way, ns.nn.TrainingChain(*steps()), flat(scenes()[0]))
    for scene in scenes():
        check_chain(module, scene, steps())


@pytest.mark.parametrize("form", ["nag", "batch"])
def test_opcheck_of_the_chain(form):
    from torch_nagsample.nn import _chain_operator, _flat

    levels = flat(scenes()[0] if form == "nag" else ns.collate(scenes()))
    layout = _chain_operator.describe([_flat.find_kinds(level, {}) for level in levels], {})
    arguments = tree_leaves(levels), layout, 0, ns.nn.TrainingChain(*steps())._settings
    # The remaining check compares two runs, which draw differently.
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    assert set(
        torch.library.opcheck(
            operator("_training_chain").default, arguments, test_utils=checks
        ).values()
    ) == {"SUCCESS"}


def test_a_program_exported_before_0_4_keeps_its_references():
    """Its layout has names and kinds, but no roles."""
    settings = ns.nn.TrainingChain(cap=T.NAGRestrictSize(0, num_nodes=3))._settings
    tensors = [torch.arange(9), torch.arange(9)]
    layout = "id\x1fnode\x1eself_index\x1fnode"
    assert_equal(operator("_training_chain")(tensors, layout, 0, settings)[1], [0, 1, 2])


@pytest.mark.parametrize("mode", ["mean", "last"])
@pytest.mark.parametrize("way", CHEAP_WAYS)
def test_grid_sampling_survives(way, mode):
    settings = {"size": 2.0, "quantize_coords": True, "mode": mode, "hist_key": "y", "hist_size": 4}
    clouds = [scene[0] for scene in scenes()]
    for cloud in clouds:
        cloud.normal = cloud.pos - 5
    module = prepared(way, ns.nn.GridSampling3D(**settings), clouds[0].to_tensors())
    for cloud in clouds:
        torch.manual_seed(1)
        expected = T.GridSampling3D(**settings)(cloud)
        torch.manual_seed(1)
        assert_same(ns.Data.from_tensors(module(cloud.to_tensors())), expected)


LOAD = """
import sys, torch, torch_nagsample
folder, example = sys.argv[1], torch.load(sys.argv[1] + "/input.pt")
results = []
program = torch.export.load(folder + "/export.pt2")
for module in (torch.jit.load(folder + "/script.pt"), program.module()):
    torch.manual_seed(3)
    results.append(module(example))
torch.save(results, folder + "/output.pt")
"""


@pytest.mark.parametrize("name", mostly_thorough(["chain", "grid"], quick=["chain"]))
def test_saved_modules_load_in_a_new_process(tmp_path, name):
    module = (
        ns.nn.TrainingChain(*steps()) if name == "chain" else ns.nn.GridSampling3D(2, mode="last")
    )
    example, other = (flat(scene) if name == "chain" else flat(scene)[0] for scene in scenes()[:2])
    torch.jit.script(module).save(tmp_path / "script.pt")
    saved = program(module, example if AUTO else other, dynamic=True)
    torch.export.save(saved, tmp_path / "export.pt2")
    torch.save(other, tmp_path / "input.pt")
    subprocess.run([sys.executable, "-c", LOAD, tmp_path], check=True, env=child_environment())
    torch.manual_seed(3)
    expected = module(other)
    torch.testing.assert_close(torch.load(tmp_path / "output.pt"), [expected] * 2, rtol=0, atol=0)


def test_a_cpp_program_runs_the_saved_sampler_without_python(tmp_path):
    example = ROOT / "examples/libtorch"
    libraries = (Path(torch.__file__).parent / "lib/libtorch_cpu.so").resolve().parent
    compiler = toolchain.compiler("CXX", "c++")
    built = toolchain.compile_object(
        [*compiler, *binding.torch_flags(), example / "sample.cpp"],
        ROOT / f"build/examples/{binding.torch_tag()}.o",
    )
    links = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltorch_cpu", "-lc10", "-ldl"]
    toolchain.run([*compiler, built, *links, "-o", tmp_path / "sample"])
    assert "python" not in " ".join(
        line.split()[0]
        for line in subprocess.check_output(["ldd", ns.library_path()], text=True).splitlines()
    )

    scene = inputs.FIXTURES / "instances_v3.h5"
    in_python = subprocess.check_output(
        [sys.executable, example / "save_sampler.py", scene, tmp_path],
        text=True,
        env=child_environment(),
    )
    command = [
        tmp_path / "sample",
        ns.library_path(),
        tmp_path / "sampler.pt",
        tmp_path / "scene.pt",
    ]
    assert subprocess.check_output([*command, "0"], text=True) == in_python != ""
    assert subprocess.check_output([*command, "1"], text=True) != in_python
