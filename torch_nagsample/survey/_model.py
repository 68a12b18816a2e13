"""A trained model and its file. The file is stored user data, which every later release opens."""

import dataclasses
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..data.nag import NAG
from ..io._codes import Pairs
from ..io._files import reading, writing
from ..transforms._presets import EDITION
from ._features import GEOMETRY_COLUMNS, SENSORS, Scaling, described
from ._network import Network, repeatable

FORMAT = 1


@dataclasses.dataclass(frozen=True)
class Design:
    """All that a model's file holds besides the weights."""

    preset: str
    edition: int  # That of the presets, so a release that changes them can tell older models.
    settings: dict[str, Any]  # All of the preset's, with the size of a voxel that was used.
    features: dict[str, Scaling]
    label: str | None
    remap: Pairs | None
    classes: list[int]  # The class of each logit. Without a remapping, it is the code.
    density: list[float] | None = None  # The range that it learned from, in points a square metre.

    def network(self) -> Network:
        columns = GEOMETRY_COLUMNS + sum(SENSORS[name] for name in self.features)
        return Network(columns, len(self.classes), self.settings["ground_scale"])

    def codes_of(self, number: int) -> list[int]:
        return [code for code, new in self.remap if new == number] if self.remap else [number]


def save_dict(path: Path, content: dict[str, Any]) -> None:
    with writing(path) as file:
        torch.save({"nagsample_format": FORMAT, **content}, file)


@contextmanager
def loaded_dict(path: Path, what: str) -> Iterator[dict[str, Any]]:
    """What `save_dict` wrote. Any error in the block is raised with the file's name."""
    with reading(path, what):
        if not zipfile.is_zipfile(path):
            raise ValueError("it is cut short, or nagsample train did not write it")
        with zipfile.ZipFile(path) as archive:  # torch.load skips the checksums.
            if archive.testzip():
                raise ValueError("it is damaged, as a checksum in it is wrong")
        try:
            content = torch.load(path, "cpu", weights_only=True)
        except pickle.UnpicklingError:  # PyTorch's message would advise running the file's code.
            content = None
        if not isinstance(content, dict) or "nagsample_format" not in content:
            raise ValueError("nagsample train did not write it")
        if (version := content["nagsample_format"]) > FORMAT:
            raise ValueError(
                f"its format {version} is newer than {FORMAT}; upgrade torch_nagsample"
            )
        try:
            yield content
        except KeyError as error:
            raise ValueError(f"it has no {error}") from None


@dataclasses.dataclass(frozen=True)
class Model:
    design: Design
    network: Network

    def save(self, path: Path) -> None:
        features = {name: own._asdict() for name, own in self.design.features.items()}
        weights = {name: own.cpu() for name, own in self.network.state_dict().items()}
        save_dict(path, vars(self.design) | {"features": features, "weights": weights})

    @staticmethod
    def load(path: Path) -> "Model":
        with loaded_dict(path, "a model") as content, repeatable(0):
            if "optimizer" in content:
                raise ValueError("its training is unfinished; repeat that command to finish it")
            if content["edition"] > EDITION:
                raise ValueError("its preset is of a newer version; upgrade torch_nagsample")
            content.setdefault("density", None)
            parts = {field.name: content[field.name] for field in dataclasses.fields(Design)}
            parts["features"] = {name: Scaling(**own) for name, own in parts["features"].items()}
            design = Design(**parts)
            network = design.network()
            network.load_state_dict(content["weights"])
        return Model(design, network.eval())

    @torch.no_grad()
    def classify(self, nag: NAG) -> tuple[Tensor, Tensor]:
        """Each voxel's class, and its probability."""
        device = next(self.network.parameters()).device
        with repeatable(0):
            logits = self.network(described(nag, self.design.features).to(device))[0]
            confidence, best = logits.softmax(1).cpu().max(1)
        return torch.tensor(self.design.classes)[best], confidence
