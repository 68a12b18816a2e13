"""Drawing a scene from above, and a sample of it."""

import colorsys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._optional import require
from .._selection._roles import is_histogram
from ..data._crs import frame_in
from ..data._survey import absolute_positions, header_of
from ..data.data import Data
from ..data.nag import NAG
from ..io._colors import as_colours
from ..io._columns import to_array
from ..io._files import writing
from ..ops.sample import random_subset
from ..survey._report import sizes

_MOST_POINTS = 400_000
_MOST_LEGEND_ENTRIES = 20
_PANEL_INCHES = 7

# For LAS's codes, these suggest ground, vegetation, buildings, noise, water and wires.
_CLASS_COLOURS = (
    "#4e79a7", "#8c8c8c", "#c8a165", "#b5e061", "#4daf4a", "#1b6b35", "#d62728", "#e377c2",
    "#ffd92f", "#1f9bf0", "#6b3e26", "#404040", "#9edae5", "#ff7f0e", "#9467bd", "#3f007d",
)  # fmt: skip

Window = list[float] | None  # The least x and y, and the greatest.


def _lowest(content: Data | NAG) -> Data:
    data = content if isinstance(content, Data) else content[content.start_i_level]
    if data.pos is None or data.pos.dim() != 2 or data.pos.shape[1] < 2:
        raise ValueError("there is nothing to draw without x and y in pos")
    return data


def _in_the_file(data: Data) -> Tensor:
    """The file's coordinates, also where a preset has converted them to metres."""
    pos = absolute_positions(data)
    return pos / pos.new_tensor(header_of(data).get("pos_factors", 1))


class _Paint(NamedTuple):
    colours: Any  # For each point: a colour, or a number for the colour bar.
    legend: dict[str, Any] = {}  # noqa: RUF012
    bar: str | None = None


def _class_colour(code: int) -> tuple[float, ...]:
    """A class's colour, which is the same in every picture."""
    if code < 0:
        return 0.75, 0.75, 0.75
    # Steps of the golden angle keep neighbouring codes apart.
    spare = colorsys.hsv_to_rgb(code * 0.618034 % 1, 0.55 + code % 3 * 0.2, 0.9 - code % 2 * 0.25)
    to_rgb = require("matplotlib.colors", "plot").to_rgb
    return to_rgb(_CLASS_COLOURS[code]) if code < len(_CLASS_COLOURS) else spare


def _by_class(values: np.ndarray, name: str) -> _Paint:
    """Paints the points by class. The commonest classes get an entry in the legend."""
    codes, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
    palette = np.array([_class_colour(int(code)) for code in codes]).reshape(-1, 3)
    listed = sorted(np.argsort(-counts)[:_MOST_LEGEND_ENTRIES])
    return _Paint(palette[ranks], {f"{name} {codes[i]}": palette[i] for i in listed})


def _paint(content: Data | NAG, by: str, level: int) -> _Paint:
    data = _lowest(content)
    if by == "height":
        return _Paint(_in_the_file(data)[:, -1].numpy(), bar="height")
    if by == "segment":
        if not isinstance(content, NAG):
            raise ValueError("a cloud has no segments; `nagsample build` makes a NAG of it")
        palette = np.random.default_rng(0).uniform(0.15, 0.95, (content[level].num_nodes, 3))
        segments = content.get_super_index(level, content.start_i_level).numpy()
        return _Paint(palette[segments], {f"a colour for each segment of level {level}": "0.5"})
    values = data.y if by == "label" else data.rgb
    if values is None:
        raise ValueError(f"the scene has no {by}s; choose another --by")
    if by != "label":
        return _Paint(as_colours(to_array(values)) / 255)
    if is_histogram(values):
        values = values.double().argmax(1)
    labels = to_array(values).reshape(-1)
    return _Paint(labels, bar="label") if values.is_floating_point() else _by_class(labels, "label")


def _scatter(axes: Any, pos: Tensor, paint: _Paint, window: Window, density: int) -> None:
    """Higher points cover lower ones. `density` is how many points would fill the panel."""
    shown = _inside(pos, window)
    shown = shown[random_subset(len(shown), _MOST_POINTS, seed=0)]
    shown = shown[pos[shown, -1].argsort()]
    x, y = pos[shown, :2].unbind(1)
    style = {"s": np.clip(4e5 / max(min(density, _MOST_POINTS), 1), 1, 30), "linewidths": 0}
    if isinstance(paint.colours, str):
        axes.scatter(x, y, color=paint.colours, **style)
        return
    colours = paint.colours[shown.numpy()]
    if paint.bar and len(finite := colours[np.isfinite(colours)]):
        style["vmin"], style["vmax"] = np.percentile(finite, [1, 99])
    drawn = axes.scatter(x, y, c=colours, **style)
    if paint.bar:
        axes.figure.colorbar(drawn, ax=axes, label=paint.bar, shrink=0.6)
    patch = require("matplotlib.patches", "plot").Patch
    if handles := [patch(color=colour, label=label) for label, colour in paint.legend.items()]:
        # The gap is in lines of text, so it clears the axis's labels under a flat panel too.
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 3.5}
        axes.legend(handles=handles, ncols=5, frameon=False, **below)


def _inside(pos: Tensor, window: Window) -> Tensor:
    if window is None:
        return torch.arange(len(pos))
    low, high = pos.new_tensor(window).view(2, 2)
    return ((low <= pos[:, :2]) & (pos[:, :2] <= high)).all(1).nonzero()[:, 0]


def _add_scale(axes: Any, unit: str) -> None:
    """A bar of 1, 2 or 5 times a power of ten, and at most a quarter of the width."""
    quarter = abs(np.diff(axes.get_xlim())[0]) / 4
    power = 10.0 ** np.floor(np.log10(quarter))
    length = max(digit * power for digit in (1, 2, 5) if digit == 1 or digit * power <= quarter)
    bar = require("mpl_toolkits.axes_grid1.anchored_artists", "plot").AnchoredSizeBar(
        axes.transData,
        length,
        f"{length:g} {unit}".strip(),
        "lower right",
        0.4,
        0.6,
        size_vertical=length / 40,
    )
    bar.txt_label.get_children()[0].set_parse_math(False)
    axes.add_artist(bar)


def _unit(data: Data) -> str:
    return str(frame_in(header_of(data)).unit or "")


def _panel_height(pos: Tensor, window: Window) -> float:
    """A panel's height. A wide scene gets a flat one, or it would float far below its title."""
    corners = pos[:, :2] if window is None else pos.new_tensor(window).view(2, 2)
    if len(corners) == 0:
        return _PANEL_INCHES
    width, height = corners.amax(0) - corners.amin(0)
    return _PANEL_INCHES * float((height / width).nan_to_num(1).clamp(0.4, 1))


def draw(
    path: Path,
    title: str,
    scene: Data | NAG,
    sample: Data | NAG | None,
    by: str | None = None,
    level: int = 1,
    window: Window = None,
    labelled: Data | None = None,
) -> None:
    points = _lowest(scene)
    pos = _in_the_file(points)
    density = len(_inside(pos, window))
    if window and not density:
        low, high = (", ".join(f"{x:.10g}" for x in end[:2].tolist()) for end in pos.aminmax(dim=0))
        raise ValueError(f"the window holds no points, which lie from {low} to {high}")
    has_colours = points.rgb is not None and bool((points.rgb != 0).any())
    by = by or ("colour" if has_colours else "label" if points.y is not None else "height")
    count = 1 + (sample is not None) + (labelled is not None)
    figure = require("matplotlib.figure", "plot").Figure(
        (_PANEL_INCHES * count, _panel_height(pos, window) + 0.6), dpi=120, layout="constrained"
    )
    panels = figure.subplots(1, count, sharex=True, sharey=True, squeeze=False)[0]
    # A file's name is text, though it may hold dollar signs.
    figure.suptitle(title.encode(errors="replace").decode(), parse_math=False)

    _scatter(panels[0], pos, _paint(scene, by, level), window, density)
    panels[0].set_title(f"{sizes(scene)} nodes, by {by}")
    if sample is not None:
        kept = _lowest(sample)
        items = torch.zeros(kept.num_nodes, dtype=torch.long) if kept.batch is None else kept.batch
        _scatter(panels[1], pos, _Paint("0.87"), window, density)
        paint = _by_class(items.numpy(), "item")
        _scatter(panels[1], _in_the_file(kept), paint, window, density)
        panels[1].set_title(f"the sample: {sizes(sample)} nodes")
    if labelled is not None:
        _scatter(panels[-1], _in_the_file(labelled), _paint(labelled, "label", 0), window, density)
        panels[-1].set_title("the predicted labels")
    for panel in panels:
        panel.set(aspect="equal", xlabel="x", ylabel="y")
        panel.ticklabel_format(useOffset=False, style="plain")
        panel.locator_params(nbins=6)
        if window:
            panel.set(xlim=window[::2], ylim=window[1::2])
        _add_scale(panel, _unit(points))
    with writing(path) as file:
        figure.savefig(file, format="png", bbox_inches="tight")
