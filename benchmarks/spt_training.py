"""python -m benchmarks.spt_training SPT SEEN UNSEEN: whole runs of SPT's train.py.

SPT is the checkout of Superpoint Transformer. SEEN and UNSEEN are folders of classified aerial
scans, to train and to validate on. Each run starts a new process, preprocesses the files, trains
the DALES experiment and validates once. For a fair baseline, run it where SPT's compiled packages
are installed.
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .report import markdown

PROGRAMS = {
    "stock": ["benchmarks.spt_stock"],
    "accelerated": ["torch_nagsample.spt", "--no-partition"],
    "partition": ["torch_nagsample.spt", "--partition"],
}
# The experiment's own tiles and crops are for files of 500 m.
SETTINGS = [
    "experiment=semantic/dales",
    "trainer=cpu",
    "logger=csv",
    "test=False",
    "datamodule._target_=benchmarks.spt_dataset.SurveyModule",
    "datamodule.num_classes=3",
    "datamodule.xy_tiling=1",
    "datamodule.sample_graph_r=18",
    "datamodule.sample_graph_k=8",
    "datamodule.dataloader.num_workers=0",
    "datamodule.dataloader.persistent_workers=False",
]


def cpu_seconds() -> float:
    """Those of all child processes that have ended."""
    times = os.times()
    return times.children_user + times.children_system


def run(program: str, seed: int, folder: Path, options: argparse.Namespace) -> dict[str, float]:
    folder.mkdir()
    command = [sys.executable, "-m", *PROGRAMS[program], options.spt / "src/train.py"]
    command += [*SETTINGS, f"seed={seed}", f"trainer.max_epochs={options.epochs}"]
    command += [f"trainer.check_val_every_n_epoch={options.epochs}"]
    command += [f"+datamodule.seen='{options.seen.resolve()}'"]
    command += [f"+datamodule.unseen='{options.unseen.resolve()}'"]
    command += [f"paths.root_dir='{folder}'", f"hydra.run.dir='{folder}/run'"]
    # SPT 3 orders its features through a set, so a seed repeats only with a fixed hash.
    fixed = {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": str(options.threads)}
    start, cpu_start = time.perf_counter(), cpu_seconds()
    subprocess.run(command, env=os.environ | fixed, stdout=sys.stderr, check=True)
    times = {"Whole run, s": time.perf_counter() - start, "CPU time, s": cpu_seconds() - cpu_start}
    with next(folder.rglob("metrics.csv")).open() as file:
        score = next(row["val/miou"] for row in csv.DictReader(file) if row["val/miou"])
    return {"Mean IoU": float(score), **times}


def summary(values: list[float]) -> str:
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for folder in "spt", "seen", "unseen":
        parser.add_argument(folder, type=Path)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--epochs", type=int, default=300, help="of one step for each four files")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=Path, default="build", help="gets a new folder for the runs")
    options, rows = parser.parse_args(), []
    options.runs.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="spt_", dir=options.runs)).resolve()
    for program in options.programs:
        runs = [run(program, seed, folder / f"{program}_{seed}", options) for seed in options.seeds]
        cells = {key: summary([one[key] for one in runs]) for key in runs[0]}
        rows.append({"Program": program, **cells})
    print(markdown(rows))


if __name__ == "__main__":
    main()
