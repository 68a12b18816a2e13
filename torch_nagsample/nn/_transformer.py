"""The semantic network of Superpoint Transformer."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ..data.nag import NAG
from ..ops.attention import sort_edges
from ..ops.group import aggregate, group_by
from ..ops.segment import unit_sphere
from ..ops.select import gather_rows
from ..transforms import _check
from ._layers import ENCODED_WIDTH, MLP, Graph, Items, Norm, Stage, linear
from ._spt_weights import renamed

_POINT_WIDTHS = [32, 64, 128]
_PLACE_WIDTH = 4
_LEVELS = (1, 2)
_MAKERS = {
    "x": "NAGAddKeysTo",
    "node_size": "NodeSize",
    "edge_attr": "OnTheFlyHorizontalEdgeFeatures",
}


def _needed(nag: NAG, level: int, key: str, columns: int | None = None) -> Tensor:
    if key not in nag[level]:
        advice = f"; {_MAKERS[key]} makes it" if key in _MAKERS else ""
        raise ValueError(f"level {level} has no {key}{advice}")
    values = nag[level][key]
    if columns is not None and values.shape[1:] != (columns,):
        raise ValueError(
            f"the model takes {columns} columns of {key} on level {level}, but it is "
            f"{list(values.shape)}"
        )
    return values


def _places(nag: NAG, level: int) -> Tensor:
    """For each node, its parent's diameter and its place in the parent's unit sphere."""
    pos = _needed(nag, level, "pos", 3)
    sizes = _needed(nag, level, "node_size") if level or "node_size" in nag[0] else None
    if level == nag.end_i_level:
        pos, diameters = unit_sphere(pos, None, sizes)
        return torch.cat([diameters.expand(len(pos), 1), pos], 1)
    parents = _needed(nag, level, "super_index")
    pos, diameters = unit_sphere(pos, parents, sizes, nag[level + 1].num_nodes)
    return torch.cat([gather_rows([diameters], parents)[0], pos], 1)


class SuperpointTransformer(nn.Module):
    """Classifies superpoints, with the network of Robert, Raguet and Landrieu, "Efficient 3D
    Semantic Segmentation with Superpoint Transformer" (ICCV 2023). The defaults are its sizes.

    It takes a NAG or a batch with at least levels 0 to 2. All need `pos`, and level 0 needs `x`.
    Levels 1 and 2 need `node_size`, and edges in both directions with their `edge_attr`.

    Args:
        point_features: The columns of `x` on level 0.
        classes: The count of classes.
        segment_features: The columns of `x` on levels 1 and 2. With 0 it is not read.
        edge_features: The columns of `edge_attr`.
        width: The width of a superpoint's embedding.
        heads: The count of attention heads, which must divide `width`.
        statistics: What the norms take their means and variances of. With "item" it is each batch
            item, as in the paper. With "stored" it is the whole batch in training, and what
            `calibrate` stored in evaluation mode. A node's logits then depend only on its
            surroundings, and not on what else its tile holds.

    Returns:
        A call gives a dict with the logits of levels 1 and 2, each `[nodes, classes]`.

    >>> nag = ns.NAG.from_cloud(ns.example_scene(5000), "aerial")
    >>> prepare = T.Compose([
    ...     T.NAGAddKeysTo(0, ["planarity", "verticality", "elevation"]),
    ...     T.NodeSize(),
    ...     T.OnTheFlyHorizontalEdgeFeatures(),
    ...     T.NAGAddSelfLoops(),
    ... ])
    >>> logits = ns.nn.SuperpointTransformer(point_features=3, classes=5)(prepare(nag))
    >>> logits[1].shape == (nag[1].num_nodes, 5)
    True
    """

    def __init__(
        self,
        point_features: int,
        classes: int,
        *,
        segment_features: int = 0,
        edge_features: int = 18,
        width: int = 64,
        heads: int = 16,
        statistics: str = "item",
    ) -> None:
        super().__init__()
        self.point_features = _check.integer("point_features", point_features, 1)
        self.segment_features = _check.integer("segment_features", segment_features, 0)
        self.edge_features = _check.integer("edge_features", edge_features, 1)
        self.statistics = _check.choice("statistics", statistics, ("item", "stored"))
        _check.integer("classes", classes, 1)
        if _check.integer("width", width, 1) % _check.integer("heads", heads, 1):
            raise ValueError(f"heads must divide width, but they are {heads} and {width}")
        self._value_width, stores = width // heads, statistics == "stored"

        def encoders(inputs: int) -> nn.ModuleList:
            widths = [inputs, ENCODED_WIDTH, ENCODED_WIDTH]
            return nn.ModuleList(MLP(widths, stores) for _ in _LEVELS if inputs)

        shared = _PLACE_WIDTH + ENCODED_WIDTH * bool(segment_features)
        self.point_mlp = MLP([_PLACE_WIDTH + point_features, *_POINT_WIDTHS], stores)
        self.segment_mlps, self.edge_mlps = encoders(segment_features), encoders(edge_features)
        self.down_stages = nn.ModuleList(
            Stage(shared + pooled, width, heads, 3, stores) for pooled in (_POINT_WIDTHS[-1], width)
        )
        self.up_stage = Stage(shared + 2 * width, width, heads, 1, stores)
        self.heads = nn.ModuleList(linear(width, classes) for _ in _LEVELS)

    def _items(self, nag: NAG, level: int, nodes: Tensor | None = None) -> Items:
        """The batch items of a level's nodes, or of those in `nodes`, for the norms."""
        batch = nag[level].batch
        if batch is None or self.statistics == "stored":
            return None
        return group_by(batch if nodes is None else batch[nodes], len(nag[level].ptr) - 1)

    def _graph(self, nag: NAG, level: int) -> Graph:
        items, edge_index = self._items(nag, level), _needed(nag, level, "edge_index")
        edge_attr = _needed(nag, level, "edge_attr", self.edge_features)
        encoded = self.edge_mlps[level - 1](edge_attr, self._items(nag, level, edge_index[0]))
        features = []
        if self.segment_features:
            x = _needed(nag, level, "x", self.segment_features)
            features.append(self.segment_mlps[level - 1](x, items))
        edges = sort_edges(edge_index, nag[level].num_nodes)
        scale = (self._value_width * edges.pointers.diff()).to(encoded.dtype).rsqrt()
        return Graph(
            items, _places(nag, level).to(edge_attr.dtype), features, edges, encoded, scale
        )

    def embed(self, nag: NAG) -> dict[int, Tensor]:
        """Runs the network up to its classifiers, for a head of your own.

        Args:
            nag: As for a call.

        Returns:
            For each of the levels 1 and 2, `[nodes, width]`.
        """
        if not isinstance(nag, NAG):
            raise TypeError(f"the model takes a NAG, not {type(nag).__name__}")
        if nag.start_i_level > 0 or nag.end_i_level < 2:
            raise ValueError(f"the model needs levels 0 to 2, but there are {[*nag.level_range]}")
        x = _needed(nag, 0, "x", self.point_features)
        x = torch.cat([_places(nag, 0).to(x.dtype), x], 1)
        x = self.point_mlp(x, self._items(nag, 0), nag[0].super_index, nag[1].num_nodes)
        fine, coarse, parents = self._graph(nag, 1), self._graph(nag, 2), nag[1].super_index
        first = self.down_stages[0]([*fine.features, x], fine)
        pooled = aggregate(first, parents, "max", nag[2].num_nodes)
        second = self.down_stages[1]([*coarse.features, pooled], coarse)
        inputs = [first, *fine.features, gather_rows([second], parents)[0]]
        return {1: self.up_stage(inputs, fine), 2: second}

    def forward(self, nag: NAG) -> dict[int, Tensor]:
        """Gives the logits of `nag`, by level."""
        return {level: self.heads[level - 1](x) for level, x in self.embed(nag).items()}

    @torch.no_grad()
    def calibrate(self, nag: NAG) -> None:
        """Stores the norms' statistics, and puts the model in evaluation mode. With
        `statistics="stored"`, call it after training.

        Args:
            nag: A large batch that is drawn as those for training were.
        """
        if self.statistics != "stored":
            raise ValueError('only a model with statistics="stored" can be calibrated')
        norms = [module for module in self.eval().modules() if isinstance(module, Norm)]
        try:
            for norm in norms:
                norm.is_calibrating = True
            self.embed(nag)
        finally:
            for norm in norms:
                norm.is_calibrating = False

    def load_spt_weights(self, state_dict: Mapping[str, Tensor]) -> None:
        """Loads the weights of a semantic model that Superpoint Transformer 2 or 3 has trained.

        Its configuration must be `spt-2`, as for S3DIS and DALES. Put its `point_hf` into `x` in
        the same order.

        Args:
            state_dict: That of its Lightning module, which is a checkpoint's `"state_dict"`.

        Raises:
            ValueError: The weights are of other layers or sizes. The message names the first.
        """
        self.load_state_dict(renamed(state_dict, dict(self.named_parameters())), strict=False)
