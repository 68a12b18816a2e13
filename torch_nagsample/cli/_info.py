"""`nagsample info` and `nagsample build-ext`."""

from argparse import Namespace
from typing import Any

import torch
from torch import Tensor

from .. import _C
from .._library import library_path, why_no_cuda
from ..data.data import Data
from ..io.cloud import is_cloud_file, read_cloud
from ..survey import summarize
from ..survey._report import sizes
from . import _files

_MOST_POINTS_TO_LOAD = 10_000_000


def build_binding(options: Namespace) -> None:
    """Prints the binding's path. Importing the package has already built it."""
    print(library_path())


def _describe_build() -> None:
    gpus = [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())]
    facts = {
        "torch_nagsample": _C.version(),
        "torch": torch.__version__,
        "operator library": library_path(),
        "vector instructions": _C.vector_instructions(),
        "CUDA kernels": f"none: {why}"
        if (why := why_no_cuda())
        else ", ".join(_C.cuda_architectures()),
        "threads": torch.get_num_threads(),
        "GPUs": ", ".join(gpus) or "none",
    }
    for name, fact in facts.items():
        print(f"{name:21}{fact}")


def _describe_value(key: str, value: Any) -> str:
    if key == "las_header" and isinstance(value, dict) and "version" in value:
        crs = "with" if value["crs_records"] else "without"
        units = ", pos converted from the file's units" * ("pos_factors" in value)
        return f"LAS {value['version']} format {value['point_format']}, {crs} CRS{units}"
    if not isinstance(value, Tensor):
        return repr(value)[:70]
    text = f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)}"
    if value.is_complex() or not value.numel():
        return text
    if key == "pos" and value.dim() == 2:
        spans = zip(value.amin(0).tolist(), value.amax(0).tolist())
        return f"{text:24}" + ", ".join(f"{low:.6g} to {high:.6g}" for low, high in spans)
    if value.numel() <= 3:
        return f"{text:24}" + ", ".join(f"{entry:.10g}" for entry in value.reshape(-1).tolist())
    low, high = value.double().aminmax()
    return f"{text:24}{low:.6g} to {high:.6g}"


def _describe_level(title: str, data: Data) -> None:
    print(f"{title}: {data.num_nodes:,} nodes, {data.num_edges:,} edges")
    for key, value in data.items():
        print(f"  {key:21} {data.kind(key):7}{_describe_value(key, value)}")


def run(options: Namespace) -> int:
    path = options.input
    if path is None:
        _describe_build()
        return 0
    if path.is_dir():
        summary = summarize(path)
        print(f"{path}: {summary.files} files", summary, sep="\n")
        return _files.report_failures(summary.failed)
    if is_cloud_file(path):
        summary = summarize(path)
        print(path, summary, sep="\n")
        if summary.points <= _MOST_POINTS_TO_LOAD:
            _describe_level("as a Data", read_cloud(path))
    elif isinstance(content := _files.read(path), Data):
        _describe_level(str(path), content)
    else:
        print(f"{path}: a {type(content).__name__} of {sizes(content)} nodes")
        for i in content.level_range:
            _describe_level(f"level {i}", content[i])
    return 0
