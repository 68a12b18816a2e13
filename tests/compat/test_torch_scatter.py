"""torch_scatter's functions, against loops over each line of the input."""

import math

import numpy as np
import pytest
import torch
from checks import assert_equal
from inputs import ints, mostly_thorough, t

from torch_nagsample.compat import torch_scatter as ts

SHAPE, GROUPS = (4, 6, 3), 5
# The dimension to reduce, and the shape of the index.
LAYOUTS = [(0, (4,)), (-3, (4,)), (1, (6,)), (-1, (3,)), (1, (4, 6)), (1, (1, 6, 3)), (0, SHAPE)]
TWINS = {
    "sum": np.sum,
    "mul": np.prod,
    "mean": lambda own: own.mean() if len(own) else 0,
    "min": lambda own: min(own, default=0),
    "max": lambda own: max(own, default=0),
    "std": lambda own: (
        math.sqrt(own.var() * len(own) / (len(own) - 1 + 1e-6)) if own[1:].size else 0
    ),
    "logsumexp": lambda own: np.logaddexp.reduce(own) if len(own) else 0,
}


def by_lines(reduce, src, index, dim, groups=GROUPS):
    """The plain twin. `reduce` gets one line of `src`, and the positions of one group in it."""
    src, index = src.cpu().numpy(), index.cpu().numpy()
    shape = [1] * (dim % src.ndim if index.ndim == 1 else 0) + list(index.shape)
    index = np.broadcast_to(index.reshape(shape + [1] * (src.ndim - len(shape))), src.shape)
    src, index = np.moveaxis(src, dim, -1), np.moveaxis(index, dim, -1)
    out = np.zeros((*src.shape[:-1], groups))
    for *line, group in np.ndindex(out.shape):
        out[(*line, group)] = reduce(src[tuple(line)], np.flatnonzero(index[tuple(line)] == group))
    return t(np.moveaxis(out, -1, dim))


def reduced(how, *arguments):
    return by_lines(lambda line, own: TWINS[how](line[own]), *arguments)


def values_of(result):
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize("how", TWINS)
def test_reductions(backend, rng, how):
    for dim, shape in LAYOUTS:
        src, index = t(rng.normal(size=SHAPE)), t(rng.integers(GROUPS, size=shape))
        result = values_of(getattr(ts, f"scatter_{how}")(src, index, dim, dim_size=GROUPS))
        torch.testing.assert_close(result, reduced(how, src, index, dim))
        assert result.is_contiguous()


@pytest.mark.parametrize(("how", "find"), [("min", np.argmin), ("max", np.argmax)])
def test_a_position_is_the_first_of_a_tie_or_past_the_end(backend, rng, how, find):
    def twin(line, own):
        return own[find(line[own])] if len(own) else len(line)

    for dim, shape in LAYOUTS:
        src, index = t(rng.integers(3, size=SHAPE)), t(rng.integers(3, size=shape))
        positions = getattr(ts, f"scatter_{how}")(src, index, dim)[1]
        assert_equal(positions, by_lines(twin, src, index, dim, int(index.max()) + 1))


def test_softmax(backend, rng):
    for dim, shape in LAYOUTS:
        src, index = t(rng.normal(size=SHAPE) + 1000), t(rng.integers(GROUPS, size=shape))
        full = ts.utils.broadcast(index, src, dim)
        expected = src - reduced("logsumexp", src, index, dim).gather(dim, full)
        torch.testing.assert_close(ts.scatter_log_softmax(src, full, dim), expected)
        torch.testing.assert_close(ts.scatter_softmax(src, index, dim), expected.exp())


@pytest.mark.parametrize("how", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("lines", [(), (4,)])
def test_segments(backend, rng, how, lines):
    """The pointers leave out the first element and the last."""
    src = t(rng.normal(size=(*lines, 9, 2)))
    pointers = t(np.sort(rng.integers(1, 9, (*lines, GROUPS + 1))))
    index, dim = (torch.arange(9)[:, None] >= pointers[..., None, :]).sum(-1) - 1, len(lines)
    expected = reduced(how, src, index, dim)
    torch.testing.assert_close(ts.segment_csr(src, pointers, reduce=how), expected)
    by_pointers = getattr(ts, f"segment_{how}_csr")(src, pointers)
    by_index = getattr(ts, f"segment_{how}_coo")(src, index + 1, dim_size=GROUPS + 2)
    for one, other in zip(*(x if how in ("min", "max") else [x] for x in (by_pointers, by_index))):
        assert_equal(one, other.narrow(dim, 1, GROUPS))
    assert_equal(values_of(by_index), ts.segment_coo(src, index + 1, None, GROUPS + 2, how))

    inside = index.clamp(0, GROUPS - 1)
    gathered = expected.gather(dim, inside[..., None].expand_as(src))
    assert_equal(ts.gather_coo(expected, inside), gathered)
    is_inside = (index == inside)[..., None]
    assert_equal(ts.gather_csr(expected, pointers, src.clone()), gathered.where(is_inside, src))
    whole = gathered.where(is_inside, 0).narrow(dim, 0, int(pointers.max()))
    assert_equal(ts.gather_csr(expected, pointers), whole)


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("sum", [9, 3, 4]),
        ("mul", [24, 3, 3]),
        ("mean", [4.5, 3, 4]),
        ("min", [2, 3, 1]),
        ("max", [4, 3, 3]),
        ("std", np.sqrt([5, 3, 3])),
        ("logsumexp", [np.logaddexp.reduce([2, 3, 4]), 3, np.logaddexp(1, 3)]),
    ],
)
def test_out_takes_part(backend, how, expected):
    out = torch.full((3,), 3.0)
    result = getattr(ts, f"scatter_{how}")(t([4.0, 2, 1]), ints([0, 0, 2]), out=out)
    assert values_of(result) is out
    torch.testing.assert_close(out, t(expected).float())
    if how == "max":
        assert_equal(result[1], [0, 3, 3])


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.float16, torch.bfloat16])
def test_results_keep_the_type(backend, dtype):
    src, index = t([-4, -3, 5], dtype=dtype), t([0, 0, 2], dtype=torch.int32)
    mean = -3.5 if dtype.is_floating_point else -4
    for how, first in {"add": -7, "mean": mean, "min": -4, "max": -3}.items():
        result = ts.scatter(src, index, reduce=how)
        assert result.dtype == dtype and result.tolist() == [first, 0, 5]


def test_complex_sums(backend):
    assert_equal(ts.scatter_sum(t([1j, 2, 3j]).conj(), ints([0, 0, 1])), [2 - 1j, -3j])


def test_half_sums_do_not_stall(backend):
    ones, index = torch.ones(4096, dtype=torch.bfloat16), torch.zeros(4096, dtype=torch.long)
    assert ts.scatter_sum(ones, index).item() == 4096
    assert ts.scatter_softmax(ones, index).unique().item() == 2**-12


@pytest.mark.unchecked
@pytest.mark.parametrize("how", [*TWINS, "softmax", "log_softmax"])
@pytest.mark.parametrize(("dim", "shape"), [(0, (4,)), (1, (4, 6))])
def test_gradients(backend, how, dim, shape):
    src = torch.rand(SHAPE, dtype=torch.float64, requires_grad=True)
    index, function = torch.randint(GROUPS, shape), getattr(ts, f"scatter_{how}")
    assert torch.autograd.gradcheck(lambda x: function(x, index, dim), src, fast_mode=True)


@pytest.mark.unchecked
@pytest.mark.parametrize("how", TWINS)
def test_gradients_reach_out(backend, how):
    src, out = (torch.rand(size, 2, dtype=torch.float64, requires_grad=True) for size in (5, 4))
    index, function = ints([3, 0, 3, 1, 0]), getattr(ts, f"scatter_{how}")
    assert torch.autograd.gradcheck(lambda x, y: function(x, index, 0, y.clone()), (src, out))


@pytest.mark.unchecked
def test_gradients_of_segments(backend):
    src, pointers = torch.rand(6, 2, dtype=torch.float64, requires_grad=True), ints([1, 3, 3, 5])

    def there_and_back(x):
        return ts.gather_csr(ts.segment_max_csr(x, pointers)[0], pointers)

    assert torch.autograd.gradcheck(there_and_back, src)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_the_gradient_of_a_mean_counts_members_that_the_type_cannot(backend, dtype):
    src = torch.ones(2049, dtype=dtype, requires_grad=True)
    ts.scatter_mean(src, torch.zeros(2049, dtype=torch.long)).backward()
    assert src.grad.unique() == t(1 / 2049).to(dtype)


@pytest.mark.parametrize("how", TWINS)
def test_no_elements(backend, how):
    function = getattr(ts, f"scatter_{how}")
    for shape, index in [((0, 2), ints([])), ((0, 2), ints([]).view(0, 2)), ((1, 0), ints([1]))]:
        src = torch.rand(shape, requires_grad=True)
        result = values_of(function(src, index, 0, dim_size=2))
        assert_equal(result, torch.full((2, shape[1]), float(how == "mul")))
        result.sum().backward()
        assert src.grad.shape == shape
    assert values_of(function(torch.rand(0, 2), ints([]), 0)).shape == (0, 2)


def test_no_pointers_and_no_columns(backend):
    src = torch.rand(0, 0, 3)
    assert ts.segment_csr(src, ints([])).shape == ts.gather_csr(src, ints([])).shape == src.shape


@pytest.mark.parametrize("name", mostly_thorough(ts.__all__, ["scatter", "segment_max_csr"]))
def test_torchscript(name):
    function, src = getattr(ts, name), torch.rand(2, 3)
    index = ints([[0, 1, 1, 3], [0, 2, 3, 3]] if "csr" in name else [[0, 0, 2], [1, 1, 2]])
    assert_equal(torch.jit.script(function)(src, index), function(src, index))


ERRORS = {
    "dim is 2, but src has 2": lambda x: ts.scatter(x, ints([0, 0]), 2),
    "index has 3 dimensions": lambda x: ts.scatter(x, ints([[[0]]])),
    r"shape \[3\], which does not broadcast": lambda x: ts.scatter(x, ints([0, 0, 0]), 0),
    r"index\[1\] is 2": lambda x: ts.scatter(x, ints([0, 2]), 0, dim_size=2),
    r"index holds 2, which is outside \[0, 2\)": lambda x: ts.scatter(x, x.long() * 2, dim_size=2),
    "index holds -1": lambda x: ts.scatter(x, -x.long()),
    "index must hold integers": lambda x: ts.scatter(x, x),
    "reduce must be one of .* not 'vote'": lambda x: ts.scatter(x, x.long(), reduce="vote"),
    "out must have the type of src": lambda x: ts.scatter(x, x.long(), out=x.double()),
    r"out has the shape \[3, 2\]": lambda x: ts.scatter(x, x.long(), out=torch.ones(3, 2)),
    "src must hold floats": lambda x: ts.scatter_softmax(x.long(), x.long()),
    "indptr must not fall": lambda x: ts.segment_csr(x, ints([0, 2, 1])),
    r"must stay within \[0, 2\]": lambda x: ts.segment_csr(x, ints([0, 3])),
    "indptr must hold integers": lambda x: ts.segment_csr(x, x),
    "indptr has 1 segments, but src has 2": lambda x: ts.gather_csr(x, ints([0, 2])),
    "index must have 1 to 2 dimensions": lambda x: ts.gather_coo(x, ints([[[0]]])),
}


@pytest.mark.parametrize("message", ERRORS)
def test_bad_input(backend, message):
    with pytest.raises((IndexError, TypeError, ValueError), match=message):
        ERRORS[message](torch.ones(2, 2))
