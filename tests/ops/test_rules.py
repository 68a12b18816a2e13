"""What holds for every operator."""

import inspect
import pickle

import backends
import numpy as np
import pytest
import torch
from calls import NAMES, POOLED, PUBLIC, RANDOM, calls, operator
from checks import assert_equal, listed
from inputs import INDEX_TYPES, device, ints, mostly_thorough, t
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

import torch_nagsample as ns

BAD_INPUT = (IndexError, TypeError, ValueError)


def test_the_table_of_calls_has_every_operator():
    names = {
        name for name in torch._C._dispatch_get_all_op_names() if name.startswith("nagsample::")
    }
    assert names == {f"nagsample::{name}" for name in [*NAMES, *POOLED, "_training_chain"]}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_function_is_the_operator(backend, name):
    arguments = calls()[name]
    results = getattr(ns, name)(*arguments)
    assert_equal(results, operator(name)(*arguments))
    assert {result.device for result in tree_leaves(results)} == {device()}


@pytest.mark.parametrize("name", NAMES)
def test_any_integer_type_gives_the_same_int64(backend, name):
    arguments = calls()[name]
    expected = tree_leaves(operator(name)(*arguments))
    for dtype in INDEX_TYPES:

        def narrow(x, dtype=dtype):
            fits = x.dtype == torch.long and (x.numel() == 0 or x.max() < 128)
            fits = fits and (dtype.is_signed or not (x < 0).any())
            return x.to(dtype) if fits else x

        actual = tree_leaves(operator(name)(*tree_map_only(torch.Tensor, narrow, arguments)))
        assert all(map(backends.same_bits, actual, expected)), dtype


@pytest.mark.parametrize("name", NAMES)
def test_strided_inputs(backend, name):
    def spread(x):
        return torch.stack([x.flip(-1), x], dim=-1)[..., 1] if x.dim() < 2 else x.mT.contiguous().mT

    arguments = calls()[name]
    assert_equal(
        operator(name)(*tree_map_only(torch.Tensor, spread, arguments)), operator(name)(*arguments)
    )


def spoil(rng, value):
    if isinstance(value, bool) or value is None or isinstance(value, (str, torch.device)):
        return value
    if isinstance(value, (int, float)):
        return type(value)(rng.choice([-1, 0, 1, -(2**61), 2**62]))
    kind = rng.integers(9)
    # The bytes of a search tree are never checked. test_point_index.py damages them.
    if kind < 5 and value.numel() and value.dtype != torch.uint8:
        spoilt = value.clone(memory_format=torch.contiguous_format)
        floats = [np.nan, np.inf, -np.inf, -1, 0, 1e38, 1e-44]
        wholes = [-1, 0, 99, 100, 101, 2**40, 2**63 - 1, -(2**63)]
        wholes = [x % 2**31 for x in wholes] if value.dtype == torch.int32 else wholes
        options = floats if value.is_floating_point() else wholes
        spoilt.view(-1)[rng.integers(value.numel())] = options[rng.integers(len(options))]
        return spoilt
    return [
        value[:0],
        value[1:],
        value[None],
        value.reshape(-1)[:1].sum(),
        value.to(torch.complex64),
    ][rng.integers(5)]


@pytest.mark.filterwarnings("ignore:near .* coarser")
@pytest.mark.parametrize("name", NAMES)
def test_malformed_input_is_an_error_or_has_one_answer(backend, name, trials):
    """The cross-check compares both with the C kernels', and the sanitizers watch the memory."""
    leaves, layout = tree_flatten(calls()[name])
    rng, refused = np.random.default_rng(1), 0
    for tried in range(120):
        if refused and tried >= 20 + 10 * trials:
            break
        spoilt, at = list(leaves), rng.integers(len(leaves))
        spoilt[at] = spoil(rng, leaves[at])
        try:
            operator(name)(*tree_unflatten(spoilt, layout))
        except BAD_INPUT as error:
            assert str(error)
            refused += 1
    assert refused > 0
    assert listed(operator(name)(*calls()[name]))


@pytest.mark.unchecked
@pytest.mark.parametrize("name", NAMES)
def test_every_allocation_may_fail(backend, name):
    arguments = calls()[name]
    with backends.measured() as hooks:
        expected = operator(name)(*arguments)
        count = hooks.allocations
    assert count > 0
    for failing in range(1, count + 1):
        with (
            backends.measured(failing_allocation=failing),
            pytest.raises(torch.cuda.OutOfMemoryError),
        ):
            operator(name)(*arguments)
    assert_equal(operator(name)(*arguments), expected)


@pytest.mark.parametrize("name", PUBLIC)
def test_large_inputs(backend, name):
    """Large enough for many blocks and spans, which the cross-check then compares."""
    assert sum(x.numel() for x in tree_leaves(operator(name)(*calls(60_000)[name]))) > 0


@pytest.mark.parametrize("columns", [1, 2, 3, 6])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32])
def test_presorted_scatters(backend, dtype, columns):
    """Shuffled over enough groups that the cross-check's settings sort by span first."""
    index, values = torch.randint(900, (5000,)), torch.randint(9, (5000, columns)).to(dtype)
    empty, cells = torch.zeros(900, columns), index[:, None].expand(-1, columns)
    for ours, theirs in {"sum": "sum", "max": "amax"}.items():
        expected = empty.scatter_reduce(0, cells, values.float(), theirs)
        assert_equal(ns.aggregate(values, index, ours, 900).float(), expected)
    assert_equal(ns.group_by(index)[1], index.argsort(stable=True))


@pytest.mark.parametrize("threads", mostly_thorough([1, 2], quick=[2]))
@pytest.mark.parametrize("name", PUBLIC)
def test_scratch_stays_under_32_bytes_an_element(name, threads):
    count = 200_000
    with backends.measured(threads=threads) as hooks:
        operator(name)(*calls(count)[name])
        assert hooks.peak_scratch < 32 * count


@pytest.mark.parametrize("count", mostly_thorough([300_000, 1_000_000], quick=[300_000]))
@pytest.mark.parametrize("shape", ["one group", "groups of one", "sparse", "outlier"])
def test_scratch_stays_under_32_bytes_for_any_shape(shape, count):
    ids = {
        "one group": torch.zeros(count, dtype=torch.long),
        "groups of one": torch.randperm(count),
        "sparse": torch.randperm(count) * 3**25,
        "outlier": torch.cat([torch.randperm(count - 1), ints([2**62])]),
    }[shape]
    index, pos = ns.consecutive_cluster(ids)[0], torch.rand(count, 3)
    for work in (
        lambda: ns.consecutive_cluster(ids),
        lambda: ns.voxelize(torch.stack([ids % 2**40] * 3, dim=1).double(), 1.0),
        lambda: ns.aggregate(pos, index),
        lambda: ns.aggregate(pos.double(), index),
        lambda: ns.to_csc(index.expand(2, -1)),
        lambda: ns.aggregate(ids, index, "vote"),
        lambda: ns.instance_overlaps(index, ids, index, index),
        lambda: ns.sparse_sample(index),
    ):
        with backends.measured(threads=2) as hooks:
            work()
            assert 0 < hooks.peak_scratch < 32 * count


def test_flushing_tiny_floats_to_zero_changes_nothing():
    tiny, index = torch.full((60_000,), 1e-42), torch.arange(60_000) // 2
    expected = tiny[::2] * 2
    torch.set_flush_denormal(True)
    with backends.hooked(threads=2):
        sums = ns.aggregate(tiny, index, "sum")
    assert (tiny * 2).view(torch.int32)[0] == 0
    assert backends.same_bits(sums, expected)


def test_kernels_run_on_pytorchs_threads():
    index = torch.randint(1000, (200_000,))
    with backends.measured(threads=2) as hooks:
        ns.group_by(index)
        assert hooks.threads_seen == 0b11


@pytest.mark.parametrize("name", RANDOM)
def test_manual_seed_governs_a_call_without_a_seed(backend, name):
    arguments = [
        None if isinstance(value, int) and value == 7 else value for value in calls(1000)[name]
    ]

    def two_draws(seed):
        torch.manual_seed(seed)
        return [listed(getattr(ns, name)(*arguments)) for _ in range(2)]

    first, second = two_draws(1)
    assert first != second
    assert two_draws(1) == [first, second]
    assert two_draws(2)[0] != first


def test_a_given_seed_leaves_the_generator_alone(backend):
    state = torch.get_rng_state()
    assert_equal(
        ns.random_subset(99, 5, 2**64 - 1, device()), ns.random_subset(99, 5, -1, device())
    )
    assert torch.equal(state, torch.get_rng_state())


def test_empty_inputs(backend):
    none, pos, edges = ints([]), torch.zeros(0, 3), ints([[], []])
    results = [
        (ns.grid_cluster(pos, torch.ones(3)), [[0]]),
        (ns.voxel_grid(pos, 1.0, none), [[0]]),
        (ns.voxelize(pos, 1.0), [[0], [0, 3]]),
        (ns.consecutive_cluster(none), [[0], [0]]),
        (ns.group_by(none), [[1], [0]]),
        (ns.group_by(none, 2), [[3], [0]]),
        *(
            (ns.aggregate(pos.long(), none, how, 2), [[2, 3]])
            for how in ("sum", "min", "last", "vote")
        ),
        (ns.aggregate(pos, none), [[0, 3]]),
        (ns.aggregate(torch.zeros(2, 0), ints([0, 1])), [[2, 0]]),
        (ns.histogram(none, none, 4), [[0, 4]]),
        (ns.instance_overlaps(none, none, none, none), [[1], [0], [0], [0]]),
        (ns.sparse_sample(none), [[0], [1]]),
        (ns.random_subset(0, 3, device=device()), [[0]]),
        (ns.weighted_sample(torch.zeros(0), 3), [[0]]),
        (ns.k_hop_subgraph(none, 2, edges), [[0], [2, 0], [0], [0]]),
        (ns.k_hop_csc(ints([0]), none, none, 2), [[0], [2, 0], [0], [0]]),
        (ns.radius_nodes(pos, none, 1.0), [[0], [1]]),
        (ns.to_csc(edges), [[1], [0], [0]]),
        (ns.neighbor_sample(ints([0]), none, none, [2]), [[0], [0], [0], [0], [2], [1]]),
        (ns.edges_to_keep(none, none, none, none), [[0]]),
        (ns.gather_rows([pos], none), [[0, 3]]),
    ]
    for result, shapes in results:
        assert [list(tensor.shape) for tensor in tree_leaves(result)] == shapes
        assert not any(tensor.any() for tensor in tree_leaves(result))


ERRORS = [
    (lambda f: f.group_by(ints([0, -2])), IndexError, r"index\[1\] is -2"),
    (lambda f: f.group_by(ints([0, 3]), 3), IndexError, r"index\[1\] is 3"),
    (lambda f: f.group_by(ints([0]), -1), ValueError, "num_groups .* -1"),
    (lambda f: f.group_by(t([0.5])), TypeError, "index .* float32"),
    (lambda f: f.group_by(t([True])), TypeError, "index .* bool"),
    (lambda f: f.group_by(ints([[0]])), ValueError, r"index .* \[1, 1\]"),
    (lambda f: f.group_by(ints([2**28])), ValueError, "268435456.*consecutive_cluster"),
    (lambda f: f.group_by(ints([1]).to_sparse()), TypeError, "index must be a dense"),
    (lambda f: f.sparse_sample(ints([2**63 - 1])), ValueError, "consecutive_cluster"),
    (
        lambda f: f.consecutive_cluster(ints([-1]).to(torch.uint64)),
        ValueError,
        "src holds 18446744073709551615",
    ),
    (lambda f: f.aggregate(t([1.0]), ints([0, 0])), ValueError, "index has length 2, but src .* 1"),
    (
        lambda f: f.aggregate(t([1.0]), ints([0]), "median"),
        ValueError,
        "reduce .* 'vote', not 'median'",
    ),
    (lambda f: f.aggregate(t([1.0]), ints([0]), "vote"), TypeError, "src .* float32"),
    (lambda f: f.histogram(ints([0]), ints([0]), 0), ValueError, "num_bins .* 0"),
    (lambda f: f.voxelize(t([[0.0]]), t(1.0), None, "up"), ValueError, "rounding .* 'up'"),
    (
        lambda f: f.voxelize(t([[0.0]]), t([1.0, 1.0])),
        ValueError,
        "size has 2 values, but pos has 1",
    ),
    (lambda f: f.voxelize(t([[0.0]]), t(1.0), ints([-1])), IndexError, r"batch\[0\] is -1"),
    (lambda f: f.voxelize(t([[1e30]]), t(1.0)), ValueError, "pos holds 1e.30.*int64"),
    (lambda f: f.sparse_sample(ints([0]), 2, 3), ValueError, r"n_min .*\(2\).* 3"),
    (lambda f: f.sparse_sample(ints([0, 0]), 2, 1, t([True])), ValueError, "mask has length 1"),
    (
        lambda f: f.sparse_sample(ints([0, 0]), 2, 1, ints([1, 1])),
        ValueError,
        "mask holds 1 more than once",
    ),
    (lambda f: f.sparse_sample(ints([0, 0]), 2, 1, ints([2])), IndexError, r"mask\[0\] is 2"),
    (lambda f: f.random_subset(3, -1), ValueError, "k .* -1"),
    (lambda f: f.weighted_sample(t([1.0, -2.0]), 1), ValueError, r"weights\[1\] is -2"),
    (lambda f: f.weighted_sample(t([1.0, np.nan]), 0), ValueError, r"weights\[1\] is nan"),
    (lambda f: f.weighted_sample(t([np.inf]), 1), ValueError, r"weights\[0\] is inf"),
    (
        lambda f: f.k_hop_subgraph(ints([-1]), 1, ints([[0], [1]])),
        IndexError,
        r"node_idx\[0\] is -1",
    ),
    (
        lambda f: f.k_hop_subgraph(ints([0]), 1, ints([[0], [5]]), False, 2),
        IndexError,
        r"edge_index\[1\]\[0\] is 5",
    ),
    (
        lambda f: f.k_hop_subgraph(ints([0]), 1, ints([[0, 1]])),
        ValueError,
        r"edge_index .* \[1, 2\]",
    ),
    (lambda f: f.radius_nodes(t([[0.0]]), ints([1]), 1.0), IndexError, r"seeds\[0\] is 1"),
    (lambda f: f.radius_nodes(t([[0.0], [np.nan]]), ints([0]), 1.0), ValueError, "row 1"),
    (lambda f: f.radius_nodes(t([[0.0]]), ints([0]), np.nan), ValueError, "r must .* nan"),
    (lambda f: f.gather_rows([t([1.0])], ints([0, 1])), IndexError, r"idx\[1\] is 1"),
    (
        lambda f: f.gather_rows([t([1.0]), t([1, 2])], ints([0])),
        ValueError,
        r"tensors\[1\] has 2 rows",
    ),
    (lambda f: f.to_csc(ints([[2**40], [0]])), ValueError, "edge_index holds .* num_nodes"),
]


@pytest.mark.parametrize("through", [ns, torch.ops.nagsample], ids=["function", "operator"])
@pytest.mark.parametrize(("call", "kind", "words"), ERRORS, ids=[words for *_, words in ERRORS])
def test_errors_name_the_argument_and_the_value(backend, through, call, kind, words):
    with pytest.raises(kind, match=words):
        call(through)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ns.group_by([0, 1]), "index .* list"),
        (lambda: ns.group_by(None), "index .* None"),
        (lambda: ns.random_subset(3, 1.5), "k .* float"),
        (lambda: ns.random_subset(3, 1, "seed"), "seed .* str"),
        (lambda: ns.voxelize(t([[0.0]]), "big"), "size .* 'big'"),
        (lambda: ns.gather_rows(t([1]), ints([0])), "tensors .* Tensor"),
        (lambda: ns.gather_rows([[1]], ints([0])), "tensors .* list"),
        (lambda: ns.random_subset(None, 1), "n .* None"),
        (lambda: ns.random_subset(3, k=t(1.5)), "k .* Tensor"),
        (lambda: ns.knn_graph(t([[0.0]]), 1, loop="yes"), "loop .* str"),
        (lambda: ns.neighbor_sample(ints([0, 0]), ints([]), 0, 2), "fanouts .* int 2"),
        (lambda: ns.neighbor_sample(ints([0, 0]), ints([]), 0, [1.5]), "fanouts .* list"),
    ],
)
def test_a_wrong_python_type_is_a_type_error(call, words):
    with pytest.raises(TypeError, match=words):
        call()


@pytest.mark.parametrize("name", PUBLIC)
def test_each_argument_refuses_a_wrong_python_type(name):
    function = getattr(ns, name)
    arguments = inspect.signature(function).bind(*calls()[name])
    arguments.apply_defaults()
    for key in arguments.arguments:
        with pytest.raises(TypeError, match=f"^{key} must be"):
            function(**{**arguments.arguments, key: object()})


def test_numpy_values_and_tuples_stand_for_numbers_and_lists():
    graph = ns.to_csc(ints([[1, 2, 3], [0, 0, 1]]))[:2]
    expected = ns.neighbor_sample(*graph, [0], [2, 2], seed=3)
    for fanouts in ((2, 2), np.array([2, 2]), t([2, 2])):
        sample = ns.neighbor_sample(*graph, np.array([0]), fanouts, replace=0, seed=np.int32(3))
        assert_equal(sample, expected)
    assert_equal(ns.radius_graph(t([[0.0], [1]]), np.float32(2), loop=np.False_), [[1, 0], [0, 1]])


def test_a_pickled_function_loads_from_its_earlier_module():
    assert pickle.loads(b"ctorch_nagsample.ops.search\nknn_interpolate\n.") is ns.knn_interpolate
    assert pickle.loads(b"ctorch_nagsample.ops.terrain\nterrain\n.") is ns.terrain
    assert pickle.loads(pickle.dumps(ns.fps)) is ns.fps


def test_other_devices_are_served_through_the_cpu():
    """PyTorch's lazy tensors are a device that every build has."""
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()
    src, index = t([1.0, 2.0, 4.0]).to("lazy"), ints([1, 0, 1]).to("lazy")
    result = ns.aggregate(src, index, "sum")
    assert (result.device.type, result.cpu().tolist()) == ("lazy", [2.0, 5.0])
    with pytest.raises(ValueError, match="index is on cpu, but src is on lazy"):
        ns.aggregate(src, index.cpu())
