"""A dataset for Superpoint Transformer, made of two folders of classified LAS or LAZ files."""

from pathlib import Path
from typing import Any

import torch
from src.data import Data
from src.datamodules.base import BaseDataModule
from src.datasets import DALES

import torch_nagsample as ns

NAMES = ["Ground", "Vegetation", "Buildings", "Unknown"]
CLASS_OF_CODE = {2: 0, 3: 1, 4: 1, 5: 1, 6: 2}
BRIGHTEST = 2000


class Survey(DALES):
    """The experiment validates on the test files."""

    class_names, num_classes, stuff_classes = NAMES, len(NAMES) - 1, (0, 1)

    def __init__(self, *args: Any, seen: str, unseen: str, **kwargs: Any) -> None:
        self.seen, self.unseen = sorted(Path(seen).iterdir()), sorted(Path(unseen).iterdir())
        super().__init__(*args, **kwargs)

    @property
    def all_base_cloud_ids(self) -> dict[str, list[str]]:
        seen, unseen = ([path.stem for path in paths] for paths in (self.seen, self.unseen))
        return {"train": seen, "val": [], "test": unseen}

    def download(self) -> None:
        """The files are read where they lie."""

    def read_single_raw_cloud(self, path: str) -> Data:
        (file,) = (file for file in self.seen + self.unseen if file.stem == Path(path).stem)
        cloud = ns.read_cloud(file, ["y", "intensity"])
        classes = torch.tensor([CLASS_OF_CODE.get(code, self.num_classes) for code in range(256)])
        intensity = (cloud.intensity / BRIGHTEST).clamp(max=1)
        return Data(pos=cloud.pos, y=classes[cloud.y], intensity=intensity)


class SurveyModule(BaseDataModule):
    _DATASET_CLASS = Survey
