"""Drawing a scene from above, and a sample of it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.data import Data
from ..data.nag import NAG
from ..io._fields import as_colours
from ..io._files import require, writing
from ..ops.sample import random_subset
from . import _files

_MOST_POINTS = 400_000
_MOST_LEGEND_ENTRIES = 20
_PANEL_INCHES = 7

Legend = dict[str, Any]


def check_output(path: Path, force: bool) -> None:
    if path.suffix.lower() != ".png":
        raise ValueError(f"{path} must end in .png")
    _files.check_free(path, force)
    require("matplotlib", "plot")


def _lowest(content: Data | NAG) -> Data:
    data = content if isinstance(content, Data) else content[content.start_i_level]
    if data.pos is None or data.pos.dim() != 2 or data.pos.shape[1] < 2:
        raise ValueError("there is nothing to draw without x and y in pos")
    return data


def _by_category(values: np.ndarray, name: str | None) -> tuple[np.ndarray, Legend]:
    """With a name, each value gets a legend entry while they are few."""
    colormaps = require("matplotlib", "plot").colormaps
    distinct, ranks = np.unique(values, return_inverse=True)
    if name is None or len(distinct) > _MOST_LEGEND_ENTRIES:
        return np.random.default_rng(0).uniform(0.15, 0.95, (len(distinct), 3))[ranks], {}
    # The strong shades first.
    palette = np.array(colormaps["tab20"].colors)[[*range(0, 20, 2), *range(1, 20, 2)]]
    return palette[ranks], {f"{name} {value}": colour for value, colour in zip(distinct, palette)}


def _colours(content: Data | NAG, by: str, level: int) -> tuple[np.ndarray, Legend]:
    data = _lowest(content)
    if by == "height":
        height = np.nan_to_num(data.pos[:, -1].double().numpy(), posinf=0, neginf=0)
        low, high = np.percentile(height, [1, 99]) if len(height) else (0, 1)
        return require("matplotlib", "plot").colormaps["viridis"](
            (height - low) / (high - low or 1)
        ), {}
    if by == "segment":
        if not isinstance(content, NAG):
            raise ValueError("a cloud has no segments; `nagsample build` makes a NAG of it")
        return _by_category(content.get_super_index(level, content.start_i_level).numpy(), None)
    values = data.y if by == "label" else data.rgb
    if values is None:
        raise ValueError(f"the scene has no {by}s; choose another --by")
    if by != "label":
        return as_colours(
            values.double().numpy() if values.is_floating_point() else values.numpy()
        ) / 255, {}
    is_histogram = values.dim() == 2 and values.shape[1] > 1
    return _by_category(
        (values.double().argmax(1) if is_histogram else values.reshape(-1)).numpy(), "label"
    )


def _scatter(axes: Any, data: Data, colours: Any, legend: Legend, density: int) -> None:
    """Higher points cover lower ones. `density` is how many points would fill the panel."""
    shown = random_subset(data.num_nodes, _MOST_POINTS, seed=0)
    shown = shown[data.pos[shown, -1].argsort()]
    x, y = data.pos[shown, :2].double().unbind(1)
    area = np.clip(4e5 / max(min(density, _MOST_POINTS), 1), 1, 30)
    if isinstance(colours, str):
        axes.scatter(x, y, s=area, color=colours, linewidths=0)
    else:
        axes.scatter(x, y, s=area, c=colours[shown.numpy()], linewidths=0)
    patch = require("matplotlib.patches", "plot").Patch
    if legend:
        handles = [patch(color=colour, label=label) for label, colour in legend.items()]
        axes.legend(
            handles=handles, loc="upper center", bbox_to_anchor=(0.5, -0.09), ncols=5, frameon=False
        )


def draw(
    path: Path,
    title: str,
    scene: Data | NAG,
    sample: Data | NAG | None,
    by: str | None = None,
    level: int = 1,
) -> None:
    points = _lowest(scene)
    has_colours = points.rgb is not None and bool((points.rgb != 0).any())
    by = by or ("colour" if has_colours else "label" if points.y is not None else "height")
    count = 1 if sample is None else 2
    figure = require("matplotlib.figure", "plot").Figure(
        (_PANEL_INCHES * count, _PANEL_INCHES + 0.6), dpi=120, layout="constrained"
    )
    panels = figure.subplots(1, count, sharex=True, sharey=True, squeeze=False)[0]
    # A file's name is text, though it may hold dollar signs.
    figure.suptitle(title.encode(errors="replace").decode(), parse_math=False)

    _scatter(panels[0], points, *_colours(scene, by, level), points.num_nodes)
    panels[0].set_title(f"{_files.sizes(scene)} nodes, by {by}")
    if sample is not None:
        kept = _lowest(sample)
        items = torch.zeros(kept.num_nodes, dtype=torch.long) if kept.batch is None else kept.batch
        colours, legend = _by_category(items.numpy(), "item")
        _scatter(panels[1], points, "0.87", {}, points.num_nodes)
        _scatter(panels[1], kept, colours, legend if len(legend) > 1 else {}, points.num_nodes)
        panels[1].set_title(f"the sample: {_files.sizes(sample)} nodes")
    offset = torch.as_tensor(points._values.get("pos_offset", [0, 0])).reshape(-1).tolist()
    for panel in panels:
        panel.set_aspect("equal")
        for label, axis, shift in zip((panel.set_xlabel, panel.set_ylabel), "xy", offset):
            label(f"{axis}, from {shift:.10g}" if shift and len(offset) <= 3 else axis)
    with writing(path) as file:
        figure.savefig(file, format="png", bbox_inches="tight")
