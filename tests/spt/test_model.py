"""The fused layers, inside a small network that has the interface of SPT's."""

import collections
import functools
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from torch_nagsample.spt import _layers, _model

pytest.importorskip("torch_geometric")
OPERATORS = "graph_attention", "graph_norm", "graph_mlp", "unit_sphere", "aggregate", "sort_edges"
ALL_FUSED = {
    "graph_attention": 2,
    "graph_norm": 2,
    "graph_mlp": 1,
    "unit_sphere": 1,
    "sort_edges": 1,
}


@pytest.fixture
def spt(monkeypatch):
    """Fresh classes. Those named in `edited` are not taken for released ones."""
    found = SimpleNamespace(**runpy.run_path(Path(__file__).parent / "small_network.py"))
    found.edited, found.calls = [], collections.Counter()
    monkeypatch.setattr(_model, "spt_class", lambda _, name: getattr(found, name))
    monkeypatch.setattr(_model, "is_as_released", lambda kind: kind.__name__ not in found.edited)

    def counted(name, operator, *arguments):
        found.calls[name] += 1
        return operator(*arguments)

    for name in OPERATORS:
        monkeypatch.setattr(_layers, name, functools.partial(counted, name, vars(_layers)[name]))
    return found


def network_of(spt, **options):
    torch.manual_seed(0)
    network = spt.SPT(**options).double()
    for parameter in network.parameters():
        parameter.data += 0.5 * torch.randn_like(parameter)
    return network


def logits_and_gradients(network):
    torch.manual_seed(1)
    scene = SimpleNamespace(
        pos=torch.rand(200, 3).double(),
        parents=torch.randperm(200) % 20,
        batch=torch.randperm(20) % 3,
        edge_index=torch.randint(19, (2, 90)),
        edge_attr=torch.randn(90, 3).double(),
    )
    logits = network(scene)
    return logits, *torch.autograd.grad(logits.sin().sum(), list(network.parameters()))


def fused_calls(spt, network):
    """The counts of calls to our operators, in a pass that gives what it gave before."""
    expected, keys = logits_and_gradients(network), list(network.state_dict())
    _model.Model()
    torch.testing.assert_close(logits_and_gradients(network), expected)
    assert list(network.state_dict()) == keys
    return dict(spt.calls)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by_degree": False, "encoded": "k"},
        {"heads_share_rpe": True},
        {"encoded": "kv", "qk_share_rpe": True, "q_on_minus_rpe": True},
    ],
)
def test_the_whole_network_is_fused_and_sorts_its_edges_once(spt, options, capsys):
    assert fused_calls(spt, network_of(spt, **options)) == ALL_FUSED
    assert "model: 2 of 2 attention blocks, 1 of 1 MLPs" in capsys.readouterr().err


def test_attention_dropout_stays_stock_while_training(spt, capsys):
    assert "graph_attention" not in fused_calls(spt, network_of(spt, dropout=0.5))
    assert "model: 0 of 2 attention blocks" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("edited", "operator"),
    [
        ("SelfAttentionBlock", "graph_attention"),
        ("build_qk_scale_func", "graph_attention"),
        ("TransformerBlock", "graph_norm"),
        ("MLP", "graph_mlp"),
        ("UnitSphereNorm", "unit_sphere"),
    ],
)
def test_edited_code_stays_stock(spt, edited, operator):
    spt.edited.append(edited)
    assert operator not in fused_calls(spt, network_of(spt))


@pytest.mark.parametrize(
    "name", ["first_stage", "first_stage.in_mlp", "first_stage.in_mlp.mlp.3", "down_stages.0"]
)
def test_a_hook_sees_tensors(spt, name):
    network, seen = network_of(spt), []
    network.get_submodule(name).register_forward_hook(lambda _, __, result: seen.append(result))
    assert fused_calls(spt, network)["aggregate"] == 1
    torch.testing.assert_close(seen[1], seen[0])


def test_it_can_be_turned_off(spt):
    _model.Model().is_on = False
    logits_and_gradients(network_of(spt))
    assert not spt.calls
