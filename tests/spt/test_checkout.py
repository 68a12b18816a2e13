"""The real Superpoint Transformer, where the variable SPT names a checkout and the extra `spt` is
installed. It runs in other processes, since the other tests have a `src` of their own.
"""

import ast
import csv
import os
import subprocess
import sys
from pathlib import Path

import inputs
import numpy as np
import pytest
import torch

import torch_nagsample as ns

pytestmark = pytest.mark.skipif("SPT" not in os.environ, reason="SPT names no checkout")
SPT = Path(os.environ.get("SPT", "")).resolve()
# The classes of `example_scene`, as DALES and as LAS number them.
DALES_CODES, LAS_CODES = np.array([1, 1, 8, 8, 2]), torch.tensor([2, 2, 6, 6, 5])
SETTINGS = ["experiment=semantic/dales", "datamodule.voxel=0.3"]
SMALL = [
    "logger=csv",
    "datamodule.mini=True",
    "datamodule.xy_tiling=1",
    "datamodule.dataloader.num_workers=0",
    "datamodule.dataloader.persistent_workers=False",
    "datamodule.sample_graph_k=1",
]


def launch(*arguments):
    command = inputs.on_loopback_only([sys.executable, "-m", "torch_nagsample.spt", *arguments])
    environment = inputs.child_environment(PYTHONDONTWRITEBYTECODE="1", CUDA_VISIBLE_DEVICES="")
    done = subprocess.run(
        command, cwd=SPT, env=environment, capture_output=True, text=True, timeout=1200
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stderr


def test_inside_the_launcher():
    launch(Path(__file__).with_name("inside_the_launcher.py"))


def lay_out_as_dales(folder):
    """Six generated tiles, of which one is too small for the experiment's three levels."""
    from plyfile import PlyData, PlyElement

    body = ast.parse((SPT / "src/datasets/dales_config.py").read_text()).body
    (names,) = (n.value for n in body if isinstance(n, ast.Assign) and n.targets[0].id == "TILES")
    stages = ast.literal_eval(names).items()
    for seed, (stage, name) in enumerate((s, name) for s, tiles in stages for name in tiles[:2]):
        scene = ns.example_scene(8000, seed)
        rows = (scene.pos - scene.pos[0]).norm(dim=1).argsort()[: 40 if seed == 0 else None]
        codes = DALES_CODES[scene.y[rows]]
        columns = [*scene.pos[rows].numpy().T, 0 * codes, codes, codes]
        fields = ["x", "y", "z", "intensity", "sem_class", "ins_class"]
        tile = np.rec.fromarrays(columns, [(field, "f4") for field in fields])
        path = folder / ("test" if stage == "test" else "train") / f"{name}.ply"
        path.parent.mkdir(parents=True, exist_ok=True)
        PlyData([PlyElement.describe(tile, "testing")]).write(path)


def test_two_processes_train_a_model_that_labels_a_scan(tmp_path):
    lay_out_as_dales(tmp_path / "data/dales/raw")
    run = [f"paths.root_dir='{tmp_path}'", f"hydra.run.dir='{tmp_path}/run'", "seed=1"]
    run += ["trainer=ddp_sim", "trainer.strategy=ddp", "test=False"]
    run += [
        "trainer.max_epochs=40",
        "trainer.check_val_every_n_epoch=40",
        "model.optimizer.lr=0.01",
    ]
    launch("--partition", "src/train.py", *SETTINGS, *SMALL, *run)
    checkpoint = tmp_path / "run/checkpoints/last.ckpt"
    with next(tmp_path.rglob("metrics.csv")).open() as file:
        assert max(float(row["val/oa"] or 0) for row in csv.DictReader(file)) > 80

    scene, scan, labelled = ns.example_scene(16_000, 9), tmp_path / "a.laz", tmp_path / "b.laz"
    ns.write_cloud(scan, ns.Data(pos=scene.pos))
    options = ["--points", "9000", "--codes", *["2", "5", "1", "1", "14", "1", "15", "6"]]
    example = inputs.ROOT / "examples/label_with_spt.py"
    # Without --partition, it is the checkpoint that chooses our solver.
    assert "superpoints: ours" in launch(example, checkpoint, scan, labelled, *SETTINGS, *options)
    before, after = ns.read_cloud(scan), ns.read_cloud(labelled)
    assert after.pos.equal(before.pos) and (after.y == LAS_CODES[scene.y]).float().mean() > 0.8
