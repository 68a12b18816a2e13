"""A network in plain PyTorch with the classes, methods and attributes that the fused layers use."""

import itertools

import torch
from torch import nn
from torch_geometric.nn import GraphNorm
from torch_geometric.utils import scatter, softmax

WIDTH, HEADS, EDGE_COLUMNS = 8, 2, 3


def build_qk_scale_func(by_degree):
    def f(asking):
        return asking.bincount()[asking].double().rsqrt()[:, None, None] if by_degree else 0.5

    return f


class MLP(nn.Module):
    def __init__(self, *widths):
        super().__init__()
        self.mlp = nn.ModuleList()
        for inputs, outputs in itertools.pairwise(widths):
            self.mlp += [nn.Linear(inputs, outputs, bias=False), GraphNorm(outputs), nn.LeakyReLU()]

    def forward(self, x, batch=None):
        for module in self.mlp:
            x = module(x, batch) if isinstance(module, GraphNorm) else module(x)
        return x


class MaxPool(nn.Module):
    def __call__(self, x_child, x_parent, index, edge_attr=None, num_pool=None):
        return scatter(x_child, index, 0, num_pool, "max")


class UnitSphereNorm(nn.Module):
    log_diameter = True

    def forward(self, pos, idx, w=None, num_super=None):
        high, low, mean = (scatter(pos, idx, 0, num_super, how) for how in ("max", "min", "mean"))
        diameter = (high - low).amax(1, keepdim=True)
        return (pos - mean[idx]) / (diameter[idx] + 0.01), diameter.log1p()


class SelfAttentionBlock(nn.Module):
    def __init__(self, encoded="qkv", by_degree=True, dropout=None, **flags):
        super().__init__()
        self.dim, self.num_heads, self.qk_dim = WIDTH, HEADS, WIDTH // HEADS
        self.qk_scale = build_qk_scale_func(by_degree)
        for flag in "heads_share_rpe", "qk_share_rpe", "q_on_minus_rpe":
            setattr(self, flag, flags.get(flag, False))
        self.in_proj = self.out_drop = self.q_delta_rpe = self.k_delta_rpe = None
        self.attn_drop = dropout and nn.Dropout(dropout)
        self.qkv, self.out_proj = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        width = self.qk_dim if self.heads_share_rpe else WIDTH
        for name in "qkv":
            setattr(
                self, f"{name}_rpe", nn.Linear(EDGE_COLUMNS, width) if name in encoded else None
            )

    def forward(self, x, edge_index, edge_attr=None):
        def encode(encoder, sign=1):
            return encoder(sign * edge_attr).unflatten(1, (-1, self.qk_dim)) if encoder else 0

        asking, answering = edge_index
        q, k, v = self.qkv(x).unflatten(1, (3, HEADS, -1)).unbind(1)
        of_query = self.k_rpe if self.qk_share_rpe else self.q_rpe
        q = q[asking] * self.qk_scale(asking) + encode(of_query, -1 if self.q_on_minus_rpe else 1)
        shares = softmax((q * (k[answering] + encode(self.k_rpe))).sum(2), asking)
        shares = self.attn_drop(shares) if self.attn_drop else shares
        messages = shares[..., None] * (v[answering] + encode(self.v_rpe))
        return self.out_proj(scatter(messages.flatten(1), asking, 0, len(x)))


class TransformerBlock(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.norm, self.sa = GraphNorm(WIDTH), SelfAttentionBlock(**options)

    def forward(self, x, batch, edge_index, edge_attr):
        return x + self.sa(self._forward_norm(self.norm, x, batch), edge_index, edge_attr=edge_attr)

    @staticmethod
    def _forward_norm(norm, x, norm_index):
        return norm(x, norm_index)


class PointStage(nn.Module):
    def __init__(self):
        super().__init__()
        self.pos_norm, self.in_mlp, self.out_mlp = UnitSphereNorm(), MLP(4, 5, WIDTH), None

    def forward(self, scene):
        pos, diameter = self.pos_norm(scene.pos, scene.parents)
        x = torch.cat([pos, diameter[scene.parents]], 1)
        return self.in_mlp(x, batch=scene.batch[scene.parents])


class DownNFuseStage(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.down_pool_block = MaxPool()
        self.blocks = nn.ModuleList(TransformerBlock(**options) for _ in range(2))

    def forward(self, x, scene):
        x = self.down_pool_block(x, None, scene.parents, num_pool=len(scene.batch))
        for block in self.blocks:
            x = block(x, scene.batch, scene.edge_index, scene.edge_attr)
        return x


class SPT(nn.Module):
    norm_mode = "graph"

    def __init__(self, **options):
        super().__init__()
        self.first_stage, self.down_stages = (
            PointStage(),
            nn.ModuleList([DownNFuseStage(**options)]),
        )

    def forward(self, nag):
        return self.down_stages[0](self.first_stage(nag), nag)
