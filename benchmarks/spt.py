"""python -m benchmarks.spt FOLDER SCAN: Superpoint Transformer's own steps, stock and accelerated.

FOLDER holds its `src` and `configs`, and it must run in this environment. SCAN is a labelled aerial
file, which goes through the lists of the DALES experiment.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import torch_nagsample as ns
from torch_nagsample.spt import accelerate
from torch_nagsample.spt._importing import import_spt
from torch_nagsample.spt._without_gpu import stay_on_the_cpu

ROUNDS = 7
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def median_seconds(work: Callable[[], Any], rounds: int) -> tuple[float, Any]:
    times = []
    for seed in range(rounds):
        torch.manual_seed(seed)
        start = time.perf_counter()
        result = work()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def settings_of(folder: Path, overrides: list[str]) -> Any:
    import hydra
    from omegaconf import OmegaConf

    OmegaConf.register_new_resolver("eval", eval, replace=True)  # As SPT's own scripts do.
    with hydra.initialize_config_dir(str(folder.resolve() / "configs"), version_base="1.2"):
        settings = hydra.compose("train.yaml", overrides)
    for step in settings.datamodule.pre_transform:
        if step.get("params", {}).get("device") == "cuda":
            step.params.device = DEVICE
    return settings


def measure(src: Any, settings: Any, cloud: ns.Data, path: Path) -> dict[str, float]:
    """Batches are made of the first hierarchy that was saved in `path`."""
    lists = src.transforms.instantiate_datamodule_transforms(settings)
    classes = cloud.y.unique(return_inverse=True)[1].clamp(max=settings.num_classes)
    intensity = cloud.intensity / cloud.intensity.max()
    raw = src.data.Data(pos=cloud.pos.float().clone(), y=classes, intensity=intensity)
    seconds, nag = median_seconds(lambda: lists["pre_transform"](raw), 1)
    if not path.exists():
        nag.save(str(path), fp_dtype=torch.half)
    counts = nag[1].y[:, : settings.num_classes]
    figures = {
        "Preprocessing, s": seconds,
        "Superpoints of level 1": len(counts),
        "Points in their superpoint's class, %": float(100 * counts.amax(1).sum() / counts.sum()),
    }

    def batch(stage: str) -> Any:
        keys = {"keys_low": settings.point_load_keys, "keys": settings.segment_load_keys}
        items = src.data.NAGBatch.from_nag_list([src.data.NAG.load(str(path), **keys)])
        return lists[f"on_device_{stage}_transform"](items.to(DEVICE))

    for stage, name in [("train", "training"), ("val", "validation")]:
        seconds = median_seconds(lambda stage=stage: batch(stage), ROUNDS)[0]
        figures[f"From its file to a {name} batch, s"] = seconds
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    sys.path.insert(0, str(options.folder))
    src = import_spt()
    stay_on_the_cpu()
    settings = settings_of(options.folder, ["experiment=semantic/dales"]).datamodule
    cloud = ns.read_cloud(options.scan, ["y", "intensity"])
    with tempfile.TemporaryDirectory() as scratch:
        stock = measure(src, settings, cloud, Path(scratch, "nag.h5"))
        accelerate(partition=True)
        ours = measure(src, settings, cloud, Path(scratch, "nag.h5"))
    print("| | Stock | Accelerated | Ratio |\n|---|---|---|---|")
    for name in stock:
        cells = (f"{x:,}" if isinstance(x, int) else f"{x:.3g}" for x in (stock[name], ours[name]))
        print(f"| {name} | {' | '.join(cells)} | {stock[name] / ours[name]:.2f} |")


if __name__ == "__main__":
    main()
