"""Each private interface of PyTorch still does what the package needs of it."""

import tempfile

import pytest
import torch

from torch_nagsample import _torch_private as private


def test_mark_as_random():
    from torch._functorch.compile_utils import fx_graph_cse
    from torch.fx.experimental.proxy_tensor import make_fx

    @torch.library.custom_op("nagsample_tests::draw", mutates_args=())
    def draw(x: torch.Tensor) -> torch.Tensor:
        return torch.rand_like(x)

    graph = make_fx(lambda x: draw(x) - draw(x))(torch.ones(2)).graph
    assert len(fx_graph_cse(graph).nodes) == len(graph.nodes) - 1
    private.mark_as_random(torch.ops.nagsample_tests.draw)
    assert len(fx_graph_cse(graph).nodes) == len(graph.nodes)


def test_assert_when_run():
    private.assert_when_run(True)
    with pytest.raises(RuntimeError):
        private.assert_when_run(False)


def test_is_known_when_traced():
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    size = ShapeEnv().create_unbacked_symint()
    assert private.is_known_when_traced(size == size)
    assert not private.is_known_when_traced(size == 3)


def test_is_view():
    whole = torch.ones(4)
    assert private.is_view(whole[1:]) and not private.is_view(whole)


def test_map_shared_file():
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(b"abc")
        storage = private.map_shared_file(file.fileno(), 3)
        storage[0] = ord("x")
        file.seek(0)
        assert storage.is_shared() and file.read() == b"xbc"


def test_cuda_architectures():
    found = private.cuda_architectures()
    assert bool(found) == bool(torch.version.cuda)
    assert all(name.startswith(("sm_", "compute_")) for name in found)


@pytest.mark.parametrize("kind", ["forward", "forward_pre", "full_backward", "full_backward_pre"])
def test_has_hooks(kind):
    module = torch.nn.ReLU()
    on_every_module = getattr(torch.nn.modules.module, f"register_module_{kind}_hook")
    for register in getattr(module, f"register_{kind}_hook"), on_every_module:
        with register(print):
            assert private.has_hooks(module)
        assert not private.has_hooks(module)
