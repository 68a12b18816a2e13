"""Selecting across the levels of a NAG, and gathering rows."""

import backends
import inputs
import numpy as np
import pytest
import torch
import twins
from checks import assert_equal
from inputs import ints, length, t

import torch_nagsample as ns
from torch_nagsample.ops.select import interpolate_rows

HALVES = [torch.float16, torch.bfloat16]


def calls(given):
    n, tables, pointers = given.n, [given.pos, given.weights], given.pointers
    links = select_arguments(inputs.nag(given.rng, (n, n // 4, n // 20)))
    return {
        "nag_select": (1, t(given.rng.permutation(n // 4)[: n // 8]), *links),
        "_nag_select_each": (1, [t([3, 1]), t([1, 0, 2])], *links),
        "gather_rows": (tables, given.index),
        "_gather_rows": (tables, given.index, False),
        "_interpolate_rows": (given.pos, given.index.view(-1, 4) - 1, given.weights.view(-1, 4)),
        "_gather_segments": (pointers, n, given.below(n // 4, n // 4)),
        "_segment_owners": (pointers, n, False),
    }


def select_arguments(scene):
    absent = ints([])
    return (
        scene.num_points,
        [absent if level.super_index is None else level.super_index for level in scene],
        [level.sub.pointers for level in scene],
        [level.sub.points for level in scene],
        [absent if level.edge_index is None else level.edge_index for level in scene],
    )


# Twins


def twin_nag_select(chosen, idx, parents, children, edges):
    """`parents`, `children` and `edges` have a list for each level."""
    nodes = {chosen: list(idx)}
    for i in range(chosen, 0, -1):
        nodes[i - 1] = sorted(child for node in nodes[i] for child in children[i][node])
    for i in range(chosen + 1, len(children)):
        nodes[i] = sorted({parents[i - 1][node] for node in nodes[i - 1]})
    names = {i: {node: new for new, node in enumerate(kept)} for i, kept in nodes.items()}
    levels = []
    for i in range(len(children)):
        up = [names[i + 1][parents[i][node]] for node in nodes[i]] if i + 1 in names else []
        down = [children[i][node] for node in nodes[i]]
        if i > 0:
            down = [[names[i - 1][child] for child in own if child in names[i - 1]] for own in down]
        kept = [e for e, (a, b) in enumerate(edges[i]) if a in names[i] and b in names[i]]
        ends = [[names[i][edges[i][e][side]] for e in kept] for side in (0, 1)]
        levels.append(
            (
                nodes[i],
                kept,
                up,
                *twins.csr([sorted(own) for own in down] if i > chosen else down),
                ends,
            )
        )
    return [list(column) for column in zip(*levels)]


def twin_interpolate_rows(x, index, squares):
    """Step by step. A missing neighbour reads a spare row, and adds to a spare target."""
    count = len(index)
    owners = torch.arange(count)[:, None].masked_fill(index < 0, count).flatten()
    weights = squares.flatten().clamp(min=1e-16).reciprocal()
    shares = weights / ns.aggregate(weights, owners, "sum", count + 1)[owners]
    shares = shares.float().to(x.dtype) if x.dtype in [*HALVES, torch.float32] else shares
    (rows,) = ns.gather_rows([torch.cat([torch.zeros_like(x[:1]), x])], index.flatten() + 1)
    terms = rows * shares[:, None]
    return ns.aggregate(terms, owners, "sum", count + 1)[:count]


# Tests


def test_nag_select_equals_its_twin(backend, rng):
    scene = inputs.any_nag(rng)
    arguments = select_arguments(scene)
    parents = [link.tolist() for link in arguments[1]]
    children = [
        [own.tolist() for own in level.sub.points.split(level.sub.sizes.tolist())]
        for level in scene
    ]
    edges = [list(zip(*link.tolist())) for link in arguments[4]]
    for chosen, size in enumerate(scene.num_points):
        for count in (0, 1, size // 2, size):
            idx = rng.permutation(size)[:count].tolist()
            assert_equal(
                ns.nag_select(chosen, ints(idx), *arguments),
                twin_nag_select(chosen, idx, parents, children, edges),
            )


@pytest.mark.parametrize(
    ("link", "level", "value", "chosen", "kind", "words"),
    [
        (1, 0, 50, 0, IndexError, r"super_index\[0\]\[3\] is 50"),
        (2, 1, -1, 1, ValueError, r"sub_pointers\[1\] must ascend"),
        (3, 1, 400, 2, IndexError, r"sub_points\[1\]\[3\] is 400"),
        (3, 2, None, 2, ValueError, r"sub_points\[2\] holds \d+ more than once"),
        (4, 2, 12, 0, IndexError, r"edge_index\[2\]\[0\]\[3\] is 12"),
    ],
)
def test_a_malformed_link_is_named(backend, link, level, value, chosen, kind, words):
    arguments = select_arguments(inputs.nag(np.random.default_rng(0)))
    flat = arguments[link][level].view(-1)
    flat[3] = flat[4] if value is None else value
    with pytest.raises(kind, match=words):
        ns.nag_select(chosen, torch.arange(arguments[0][chosen]), *arguments)


@pytest.mark.parametrize("chosen", range(4))
def test_nag_select_waits_once(chosen):
    arguments = select_arguments(inputs.nag(np.random.default_rng(0), point_edges=True))
    with backends.on_host(), backends.WaitCounter() as waits:
        ns.nag_select(chosen, ints([2, 0]), *arguments)
    assert waits.count == 1


def test_gather_rows_of_every_width_and_layout(backend, rng):
    n = length(rng)
    pool = t(rng.integers(256, size=(n, 300)).astype(np.uint8))
    tensors = [
        pool[:, :width].contiguous()
        for width in [*range(18), 31, 32, 33, 63, 64, 65, 127, 128, 300]
    ]
    tensors += [
        pool[:, 3:11],
        pool[:, ::2],
        pool[:1].expand(n, -1),
        pool[:, 0] > 9,
        pool.view(n, 5, 60).double(),
    ]
    tensors += [pool[:, :4].to(torch.complex64).conj(), pool.float()[:, 1:5]]
    for idx in (t(rng.integers(n, size=2 * n)), t(np.flatnonzero(rng.random(n) < 0.98))):
        for gathered, tensor in zip(ns.gather_rows(tensors, idx), tensors):
            assert gathered.dtype == tensor.dtype and torch.equal(gathered, tensor[idx])


@pytest.mark.unchecked
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_gather_rows_gradient(backend, dtype):
    src, labels = torch.rand(4, 2, dtype=dtype, requires_grad=True), torch.arange(4)
    assert torch.autograd.gradcheck(lambda x: ns.gather_rows([labels, x], ints([3, 0, 3]))[1], src)


@pytest.mark.parametrize("dtype", [*HALVES, torch.float32, torch.float64, torch.int16])
@pytest.mark.parametrize(("k", "columns"), [(1, 1), (3, 259), (600, 2)])
def test_interpolation_has_the_bits_of_its_steps(backend, rng, dtype, k, columns):
    x = t(rng.normal(size=(20, columns)) * 50).to(dtype).requires_grad_(dtype.is_floating_point)
    index = t(rng.integers(20, size=(9, k)))
    index[torch.arange(k) >= t([0, k, *rng.integers(k + 1, size=7)])[:, None]] = -1
    squares = t(rng.random((9, k)) * (rng.random((9, k)) * k > 0.2))
    for distances in (squares, squares.float()):
        actual, expected = (
            f(x, index, distances) for f in (interpolate_rows, twin_interpolate_rows)
        )
        assert backends.same_bits(actual.detach(), expected.detach())
        if x.requires_grad:
            slopes = t(rng.normal(size=actual.shape)).to(dtype)
            assert_equal(*(torch.autograd.grad(out, x, slopes) for out in (actual, expected)))


def test_interpolation_checks_its_rows(backend):
    with pytest.raises(IndexError, match=r"index\[3\] is 2, which is outside \[0, 2\)"):
        interpolate_rows(torch.ones(2), ints([[0, -1], [1, 2]]), torch.ones(2, 2))
    with pytest.raises(TypeError, match="x must hold real numbers, not complex"):
        interpolate_rows(torch.ones(2, dtype=torch.complex64), ints([[0]]), torch.ones(1, 1))
