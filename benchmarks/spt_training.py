"""python -m benchmarks.spt_training ROOM: Superpoint Transformer's whole job, in three ways.

Its checkout must be on PYTHONPATH, and it must run in this environment. ROOM is a saved hierarchy
with colours and S3DIS's classes. Each run preprocesses its points, trains the S3DIS experiment on
three quarters of them, and validates on the rest.
"""

import argparse
import contextlib
import functools
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from src.data import Data
from src.datamodules.base import BaseDataModule
from src.datasets import S3DIS
from src.train import train

import torch_nagsample as ns
from torch_nagsample.spt import accelerate

from .report import markdown
from .spt import DEVICE, settings_of

# Each adds to the one before, as `accelerate` cannot be undone.
PROGRAMS = {
    "Stock": lambda: None,
    "Accelerated": accelerate,
    "With `--partition`": functools.partial(accelerate, partition=True),
}
# The experiment's own crops and learning rate are for whole floors.
FOR_ONE_ROOM = ["datamodule.sample_graph_r=2", "model.optimizer.lr=0.01"]


class Room(S3DIS):
    """The experiment validates on the test cloud, which is the quarter with the least x."""

    def __init__(self, *args: Any, room: str, **kwargs: Any) -> None:
        self.room = room
        super().__init__(*args, **kwargs)

    @property
    def all_base_cloud_ids(self) -> dict[str, list[str]]:
        return {"train": ["seen"], "val": [], "test": ["unseen"]}

    def download(self) -> None:
        """The room is read where it lies."""

    def read_single_raw_cloud(self, path: str) -> Data:
        points = ns.NAG.load(self.room, rgb_to_float=True)[0]
        # The other end of SPT's demo room has its only wall, which training must see.
        is_unseen = points.pos[:, 0] < points.pos[:, 0].quantile(0.25)
        rows = is_unseen if Path(path).name == "unseen" else ~is_unseen
        return Data(pos=points.pos[rows], rgb=points.rgb[rows], y=points.y[rows].argmax(1))


class RoomModule(BaseDataModule):
    _DATASET_CLASS = Room


def run(room: Path, seed: int, epochs: int) -> dict[str, float]:
    folder = Path(sys.modules["src"].__file__).parents[1]
    overrides = [
        "experiment=semantic/s3dis",
        *FOR_ONE_ROOM,
        f"seed={seed}",
        f"trainer.max_epochs={epochs}",
        f"trainer.check_val_every_n_epoch={epochs}",
        f"model.track_val_every_n_epoch={epochs}",
        f"trainer.accelerator={DEVICE}",
        f"model.scheduler.num_warmup={epochs // 5}",
        "datamodule._target_=benchmarks.spt_training.RoomModule",
        "+datamodule.room=null",
        "datamodule.dataloader.num_workers=0",
        "datamodule.dataloader.persistent_workers=False",
        f"datamodule.dataloader.pin_memory={DEVICE == 'cuda'}",
        "+trainer.enable_progress_bar=False",
        "logger=csv",
        "~logger.wandb",
        "callbacks=none",
        "~extras",
        "test=False",
    ]
    settings = settings_of(folder, overrides)
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        settings.datamodule.room = str(room.resolve())
        settings.paths.root_dir = settings.paths.output_dir = scratch
        start = time.perf_counter()
        train(settings)
        seconds = time.perf_counter() - start
        log = pd.read_csv(next(Path(scratch).rglob("metrics.csv")))
    return {
        "Training loss": log["train/loss"].dropna().tail(epochs // 4).mean(),
        "Validation loss": log["val/loss"].dropna().iloc[-1],
        "Validation mIoU": log["val/miou"].dropna().iloc[-1],
        "Whole run, s": seconds,
    }


def summary(values: list[float]) -> str:
    mean = statistics.mean(values)
    decimals = 3 if mean < 10 else 1
    return f"{mean:.{decimals}f} ± {statistics.stdev(values):.{decimals}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("room", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=100, help="of one batch each")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if options.seeds < 2 or options.epochs < 5:
        parser.error("it takes at least 2 seeds and 5 epochs")
    torch.set_num_threads(options.threads)
    rows = []
    for name, switch_on in PROGRAMS.items():
        switch_on()
        run(options.room, 1, 5)  # Numba compiles on first use.
        runs = [run(options.room, seed + 1, options.epochs) for seed in range(options.seeds)]
        cells = {key: summary([one[key] for one in runs]) for key in runs[0]}
        rows.append({"Program": name, **cells})
    print(markdown(rows))


if __name__ == "__main__":
    main()
