"""The memory behind large CPU results."""

import ctypes
import subprocess
import sys

import pytest
import torch
from inputs import child_environment
from torch.utils.data import DataLoader

import torch_nagsample as ns

empty_pool = ctypes.CDLL(str(ns.library_path())).nagsample_empty_pool
empty_pool.restype = ctypes.c_size_t


def filled(value, rows):
    return ns.gather_rows([torch.full((1, 1024), value)], torch.zeros(rows, dtype=torch.long))[0]


@pytest.mark.parametrize("rows", [(64, 400), (512, 3000)])
def test_memory_is_used_again_but_never_while_it_is_held(rng, rows):
    empty_pool()
    held = {}
    for value in range(40):
        held[value] = filled(value, int(rng.integers(*rows)))
        if len(held) > 4:
            del held[rng.choice(list(held))]
        assert all(tensor.min() == tensor.max() == key for key, tensor in held.items())
    assert 0 < empty_pool() < 150e6


def test_a_pooled_tensor_is_an_ordinary_one():
    tensor = filled(3, 600).resize_(1200, 1024).share_memory_()
    assert (tensor[:600] == 3).all()


def test_small_blocks_share_a_huge_page():
    empty_pool()
    first, second = filled(1, 70), filled(2, 70)
    assert first.nbytes <= second.data_ptr() - first.data_ptr() < 1.2 * first.nbytes


def test_a_forked_worker_starts_with_an_empty_pool():
    held = filled(3, 600)
    filled(0, 600)
    options = {"num_workers": 1, "multiprocessing_context": "fork"}
    seen = DataLoader([0], collate_fn=lambda _: [empty_pool(), int(held.min())], **options)
    assert list(seen) == [[0, 3]] and empty_pool() > 0


def test_the_pool_keeps_to_its_limit():
    code = "from ops.test_memory import *; [filled(0, 1000) for _ in range(9)];print(empty_pool())"
    environment = child_environment(NAGSAMPLE_POOL_MB="21")
    assert int(subprocess.check_output([sys.executable, "-c", code], env=environment)) == 20 << 20


UNDER_A_CAP = """
import resource
from ops.test_memory import *
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (300 << 20),) * 2)
filled(0, 25_000)
torch.empty(25_000, 1024, dtype=torch.long)
"""


def test_freed_memory_is_given_back_under_a_cap_on_the_address_space():
    environment = child_environment(OMP_NUM_THREADS="1")
    assert subprocess.run([sys.executable, "-c", UNDER_A_CAP], env=environment).returncode == 0


@pytest.mark.parametrize("rows", [0, 5, 300_000])
def test_pooled_forms_of_stock_operators(rows):
    filled(7, 3000)
    values, ops = torch.randint(200, (3, rows), dtype=torch.uint8).T, torch.ops.nagsample
    for operator, arguments, expected in [
        (ops._pooled_zeros, (values.long(), [rows, 3]), torch.zeros(rows, 3).long()),
        (ops._pooled_cast, (values, torch.long), values.long()),
        (ops._pooled_cat, ([values, values[1:]] * 3,), torch.cat([values, values[1:]] * 3)),
    ]:
        torch.testing.assert_close(operator(*arguments), expected)
        torch.library.opcheck(operator.default, arguments, test_utils="test_faketensor")
