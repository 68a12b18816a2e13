"""Putting the fused layers into SPT's classes."""

import functools
from collections.abc import Callable
from typing import Any

from .._bridge.patching import wrap
from .._bridge.report import report
from . import _layers
from ._layers import ForwardPass, Stock, current_pass, is_plain
from ._versions import is_as_released, spt_class


def _released(module: str, name: str) -> Any:
    """A definition of SPT, or None if it is missing or has been edited."""
    found = spt_class(module, name)
    return found if found and is_as_released(found) else None


class Model:
    """Holds the fused layers in SPT's classes, where they work while `is_on`."""

    def __init__(self) -> None:
        self.is_on, self.has_reported = True, False
        self.network = _released("models.components", "SPT")
        self.point_stage = _released("nn", "PointStage")
        self.down_stage = _released("nn", "DownNFuseStage")
        self.mlp, self.pool = _released("nn", "MLP"), _released("nn", "MaxPool")
        knows_scales = _released("utils.nn", "build_qk_scale_func")
        self.attention = knows_scales and _released("nn", "SelfAttentionBlock")

        self._replace(self.attention, "forward", _layers.attend)
        self._replace(_released("nn", "TransformerBlock"), "_forward_norm", _layers.normalize)
        self._replace(self.mlp, "forward", _layers.run_mlp)
        self._replace(self.pool, "__call__", functools.partial(_layers.max_pool, self.pool))
        self._replace(_released("nn", "UnitSphereNorm"), "forward", _layers.to_unit_sphere)
        self._replace(self.network, "forward", self._run_network)

    def _replace(self, kind: type | None, name: str, fused: Callable[..., Any]) -> None:
        def run(stock: Stock, *arguments: Any, **options: Any) -> Any:
            if self.is_on:
                return fused(stock, *arguments, **options)
            return stock(*arguments, **options)

        if kind is not None:
            wrap(kind, name, run)

    def _pooled_mlp(self, net: Any) -> Any:
        """The MLP of the points, if nothing but the first max pool reads its result."""
        first, stages = net.first_stage, net.down_stages
        # Norms by node would split a pooled group between items.
        if type(net) is not self.network or not stages or net.norm_mode == "node":
            return None
        is_direct = (
            is_plain(first, self.point_stage)
            and is_plain(first.in_mlp, self.mlp)
            and is_plain(stages[0], self.down_stage)
            and is_plain(stages[0].down_pool_block, self.pool)
        )
        joins_cnn = getattr(first, "cnn_blocks", False) and not first.point_mlp_on_cnn_feats
        return first.in_mlp if is_direct and not joins_cnn and first.out_mlp is None else None

    def _run_network(self, stock: Stock, net: Any, nag: Any) -> Any:
        if not self.has_reported:
            self.has_reported = True
            report([self._describe(net)])
        token = current_pass.set(ForwardPass(self._pooled_mlp(net)))
        try:
            return stock(net, nag)
        finally:
            current_pass.reset(token)

    def _describe(self, net: Any) -> str:
        def share(name: str, released: Any, can_fuse: Callable[[Any], bool]) -> str:
            found = [module for module in net.modules() if type(module) is spt_class("nn", name)]
            return f"{sum(map(can_fuse, found)) if released else 0} of {len(found)}"

        attention = share("SelfAttentionBlock", self.attention, _layers.can_fuse_attention)
        mlps = share("MLP", self.mlp, _layers.can_fuse_mlp)
        return f"model: {attention} attention blocks, {mlps} MLPs"
