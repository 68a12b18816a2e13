"""`nn.SuperpointTransformer`, against the logits of the real Superpoint Transformer."""

import copy
import os
import runpy
import subprocess
import sys

import pytest
import torch
from inputs import FIXTURES

import torch_nagsample as ns

RECORDER = FIXTURES / "record_spt_model.py"
weights_of = runpy.run_path(RECORDER)["weights_of"]
RECORDED = torch.load(FIXTURES / "spt_model.pt", weights_only=True)


def batch_of(case):
    return ns.collate([ns.NAG([ns.Data(**level) for level in item]) for item in case["items"]])


def model_of(case, **options):
    voxels, segments = case["items"][0][:2]
    options["segment_features"] = segments["x"].shape[1] if "x" in segments else 0
    model = ns.nn.SuperpointTransformer(voxels["x"].shape[1], case["logits"][0].shape[1], **options)
    others = dict.fromkeys(case["others"], torch.ones(1))
    model.load_spt_weights(weights_of(case["shapes"]) | others)
    return model


def assert_gives_the_logits(case):
    device = torch.empty(0).device
    with torch.device("cpu"):
        model, batch = model_of(case), batch_of(case)
    logits = model.to(device)(batch.to(device))
    assert list(logits) == [1, 2]
    for ours, theirs in zip(logits.values(), case["logits"], strict=True):
        assert (ours.cpu() - theirs).abs().max() < 5e-4 < theirs.std()


@pytest.mark.unchecked
@pytest.mark.parametrize("name", RECORDED)
def test_recorded_logits(backend, name):
    assert_gives_the_logits(RECORDED[name])


def test_logits_of_a_checkout(tmp_path):
    if "SPT" not in os.environ:
        pytest.skip("SPT does not name a checkout of Superpoint Transformer")
    python = os.environ.get("SPT_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import hydra, torch_scatter"]).returncode:
        pytest.skip("SPT_PYTHON does not name a Python in which stock Superpoint Transformer runs")
    subprocess.check_call([python, "-B", RECORDER, os.environ["SPT"], tmp_path / "cases.pt"])
    for case in torch.load(tmp_path / "cases.pt", weights_only=True).values():
        assert_gives_the_logits(case)


def test_other_weights_are_refused_by_name():
    model, weights = model_of(RECORDED["dales"]), weights_of(RECORDED["dales"]["shapes"])
    ffn = "net.down_stages.0.transformer_blocks.0.ffn_norm.weight"
    for given, words in [
        (
            weights_of(RECORDED["s3dis"]["shapes"]),
            r"net.first_stage.in_mlp.mlp.0.weight is \[32, 12",
        ),
        (weights | {ffn: torch.ones(64)}, "ffn_norm.weight is of a layer that"),
        ({k: v for k, v in weights.items() if k[0] != "h"}, "no weights for heads.0.weight"),
        ({"state_dict": weights}, "pass its 'state_dict'"),
    ]:
        with pytest.raises(ValueError, match=words):
            model.load_spt_weights(given)


@pytest.mark.parametrize(
    ("level", "key", "words"),
    [(0, "x", "NAGAddKeysTo"), (2, "node_size", "NodeSize"), (1, "edge_attr", "OnTheFly")],
)
def test_a_missing_input_is_named(level, key, words):
    batch = batch_of(RECORDED["dales"])
    del batch[level][key]
    with pytest.raises(ValueError, match=f"level {level} has no {key}; {words}"):
        model_of(RECORDED["dales"])(batch)


def test_stored_statistics_are_those_of_the_batch_and_then_stay():
    case = RECORDED["dales"]
    model, batch = model_of(case, statistics="stored"), batch_of(case)
    in_training = model(batch)[1]
    model.calibrate(batch)
    assert not model.training
    torch.testing.assert_close(model(batch)[1], in_training, atol=1e-3, rtol=0)
    alone = copy.deepcopy(model)(batch.to_nag_list()[0])[1]
    torch.testing.assert_close(alone, in_training[: len(alone)], atol=1e-3, rtol=0)
    with pytest.raises(ValueError, match="stored"):
        model_of(case).calibrate(batch)


def gradients(model, call, batch):
    model.zero_grad()
    sum(logits.square().mean() for logits in call(batch).values()).backward()
    return [own.grad for own in model.parameters()]


@pytest.mark.thorough
def test_it_compiles():
    model, batch = model_of(RECORDED["dales"]), batch_of(RECORDED["dales"])
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    expected = gradients(model, model, batch)
    torch.testing.assert_close(gradients(model, compiled, batch), expected, atol=1e-4, rtol=1e-3)
