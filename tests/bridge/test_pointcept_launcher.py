"""The launcher, on a small program that is laid out as Pointcept is."""

import os
import subprocess
import sys
import textwrap

from inputs import child_environment

FILES = {
    "pointcept/registry.py": """
        class Registry:
            def __init__(self):
                self.module_dict = {}
                self.get = self.module_dict.get
                self.build_func = lambda type, **options: self.get(type)(**options)

            def register_module(self, name=None, force=False, module=None):
                self.module_dict[name or module.__name__] = module
        """,
    "pointcept/datasets/transform.py": """
        from pointcept.registry import Registry

        class Base:
            def __init__(self, **options):
                vars(self).update(options)

            def __call__(self, data):
                return data | {"stock": [*data["stock"], type(self).__name__]}

        class Compose:
            def __init__(self, steps):
                self.transforms = [TRANSFORMS.build_func(**step) for step in steps]

        TRANSFORMS = Registry()
        for name in "CenterShift", "RandomFlip", "RandomScale", "SphereCrop":
            globals()[name] = type(name, (Base,), {})
            TRANSFORMS.register_module(module=globals()[name])
        """,
    "pointcept/datasets/builder.py": """
        import numpy as np
        from pointcept.datasets.transform import Compose, Registry

        class Rooms:
            def __init__(self, split, transform):
                self.split, self.transform = split, Compose(transform)

            def __getitem__(self, _):
                data = {"coord": np.array([[1.0, 1, 1], [3, 3, 3]]), "stock": []}
                for step in self.transform.transforms:
                    data = step(data)
                return data

        DATASETS = Registry()
        DATASETS.register_module(module=Rooms)
        """,
    "pointcept/models/utils/serialization/default.py": "def encode(): ...",
    "pointcept/models/utils/structure.py": """
        from pointcept.models.utils.serialization.default import encode

        class Point:
            def serialization(self): ...
        """,
    "pointcept/models/point_transformer_v3/point_transformer_v3m1_base.py": """
        from pointcept.models.utils.structure import Point

        class SerializedPooling: ...
        """,
    "torch_geometric/nn/pool.py": """
        def voxel_grid(pos, size):
            raise ImportError("'voxel_grid' requires 'pyg-lib'")
        """,
    "torch_geometric/__init__.py": """
        import sys

        HAS_SCATTER = "torch_scatter" in sys.modules
        """,
    "tools/train.py": """
        import sys

        import pointops
        import torch
        import torch_geometric
        from torch_cluster import knn
        from torch_geometric.nn.pool import voxel_grid
        from torch_scatter import segment_csr
        from torch_nagsample.pointcept import _accelerating, accelerate

        # Here every definition counts as released, but for one that has been edited.
        _accelerating.is_as_released = lambda x: getattr(x, "__name__", "") != "RandomScale"
        accelerate()

        from pointcept.datasets import builder, transform
        from pointcept.models.point_transformer_v3 import point_transformer_v3m1_base as model

        class OwnFlip(transform.RandomFlip): ...

        transform.TRANSFORMS.register_module("RandomFlip", True, OwnFlip)

        def describe(item):
            functions = model.Point.serialization, model.SerializedPooling.forward
            return item["coord"].tolist(), item["stock"], {x.__module__ for x in functions}

        if __name__ == "__main__":
            assert not torch_geometric.HAS_SCATTER
            assert voxel_grid(pos=torch.tensor([[0.5], [2.5]]), size=1, start=0).tolist() == [0, 2]
            steps = [dict(type="CenterShift", apply_z=True), dict(type="SphereCrop", mode="given")]
            steps += [dict(type="RandomScale"), dict(type="RandomFlip")]
            rooms = builder.DATASETS.build_func("Rooms", split=sys.argv[1], transform=steps)
            workers = dict(num_workers=1, multiprocessing_context="spawn", collate_fn=describe)
            print(*torch.utils.data.DataLoader(rooms, None, sampler=[0], **workers))
            try:
                pointops.ball_query
            except AttributeError as error:
                print(error)
        """,
}


def test_a_spawned_worker_is_accelerated_and_the_report_says_what_is_not(tmp_path):
    """As in Pointcept's train.sh, PYTHONPATH names a copy of the code in the working folder."""
    copy = tmp_path / "code"
    for name, code in FILES.items():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_text(textwrap.dedent(code))
    for package in copy.glob("pointcept/**/"):
        (package / "__init__.py").touch()
    for broken in ("pointops", "torch_scatter", "torch_cluster"):
        (copy / f"{broken}.py").write_text("raise OSError('built for another torch')")
    (tmp_path / "pointcept.py").write_text("raise ImportError('this is not the copy')")
    environment = child_environment()
    environment["PYTHONPATH"] += f"{os.pathsep}code"
    command = [sys.executable, "-m", "torch_nagsample.pointcept", "code/tools/train.py", "val"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    item, refusal = done.stdout.splitlines()
    coord, stock = [[-1.0, -1.0, 0.0], [1.0, 1.0, 2.0]], ["SphereCrop", "RandomScale", "OwnFlip"]
    assert item == str((coord, stock, {"torch_nagsample.pointcept._models"}))
    assert "for ball_query, build Pointcept's libs/pointops" in refusal
    assert done.stderr.count("torch_nagsample takes over") == 1
    for line in [
        "Rooms, val: 1 of 4 steps; Pointcept keeps SphereCrop, RandomScale, OwnFlip",
        "modules that cannot be imported: pointops, torch_scatter, torch_cluster",
        "Pointcept keeps what is edited, or from an unknown release: RandomScale",
        "in the models: PyG's voxel_grid, encode, Point.serialization, SerializedPooling",
    ]:
        assert line in done.stderr
