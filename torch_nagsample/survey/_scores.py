"""How well a model labels NAGs that it has not learned from."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from ..data.nag import NAG
from ..ops.group import aggregate
from ._labelled import Labelled, counted_labels
from ._model import Model
from ._runners import Runner


@dataclass
class Scores:
    """A model's scores on held-out points. `str` gives the table that `nagsample train` prints.

    Attributes:
        classes: The file's codes for each class that was present or predicted.
        confusion: `[classes, classes]` of int64. It counts points, by true class in rows and by
            predicted class in columns.

    >>> scores = ns.survey.Scores({0: [2], 1: [6]}, torch.tensor([[3, 1], [0, 4]]))
    >>> scores.iou, scores.mean_iou
    ({0: 75.0, 1: 80.0}, 77.5)
    """

    classes: dict[int, list[int]]
    confusion: Tensor

    @property
    def iou(self) -> dict[int, float]:
        """Each class's intersection over union, in percent."""
        right = self.confusion.diag().double()
        union = self.confusion.sum(0) + self.confusion.sum(1) - right
        return dict(zip(self.classes, (100 * right / union).tolist()))

    @property
    def mean_iou(self) -> float:
        """The mean of `iou` over the classes."""
        return sum(self.iou.values()) / len(self.classes)

    def __str__(self) -> str:
        rows = [["class", "codes", "IoU", *(f"as {number}" for number in self.classes)]]
        for (number, iou), counts in zip(self.iou.items(), self.confusion.tolist()):
            codes = " ".join(map(str, self.classes[number]))
            rows.append([str(number), codes, f"{iou:.1f}", *(f"{count:,}" for count in counts)])
        widths = [max(map(len, column)) + 2 for column in zip(*rows)]
        lines = ["".join(map(str.rjust, row, widths)) for row in rows]
        total = f"mean IoU {self.mean_iou:.1f} on {int(self.confusion.sum()):,} held-out points"
        return "\n".join([*lines, total])


def _confusion(model: Model, path: Path, width: int) -> Tensor:
    nag = NAG.load(path)
    return aggregate(counted_labels(nag[0], width), model.classify(nag)[0], "sum", width).T


def score(model: Model, held_out: Labelled) -> Scores:
    width = max(len(held_out.counts), max(model.design.classes) + 1)
    jobs = {tile.path: partial(_confusion, model, tile.path, width) for tile in held_out.tiles}
    parts = Runner(1, None).run(jobs, "NAG", ends_all=(Exception,))[0].values()
    confusion = sum(parts, torch.zeros(width, width, dtype=torch.long))
    met = (confusion.any(0) | confusion.any(1)).nonzero()[:, 0]
    classes = {number: model.design.codes_of(number) for number in met.tolist()}
    return Scores(classes, confusion[met][:, met])
