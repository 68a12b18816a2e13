"""All of an operator's work is on the current stream.

The default stream is kept busy while the operator runs on a side stream. Work that strays onto it
is then either waited for, so that the stream ends first, or not done, so that the result is junk.
"""

import pytest
import torch
from calls import NAMES, calls, operator
from checks import listed
from torch.utils._pytree import tree_leaves, tree_map_only

pytestmark = [pytest.mark.gpu, pytest.mark.unchecked]

# From about 0.1 to 10 seconds. The longer ones are for a GPU that other processes hold up.
BUSY_CYCLES = [2 * 10**8, 2 * 10**9, 2 * 10**10]


def spoil_free_memory():
    """Else the current stream's blocks would still hold the right values from the last call."""
    torch.cuda.empty_cache()
    # PyTorch serves sizes of up to 1 MiB from blocks of their own.
    sizes = [1 << 20] * 32 + [1 << 26]
    held = [torch.full((size,), 0x5A, dtype=torch.uint8) for size in sizes]
    del held


def run_beside_a_busy_default_stream(work, arguments, cycles):
    """The results, and whether they were there while the default stream was still busy."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        spoil_free_memory()
        late = tree_map_only(torch.Tensor, torch.zeros_like, arguments)
        # A kernel's first launch may wait for every stream.
        torch.cuda._sleep(1)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.default_stream()):
            torch.cuda._sleep(cycles)
        # The inputs come late too, which catches work on a stream of the operator's own.
        torch.cuda._sleep(BUSY_CYCLES[0] // 10)
        for target, source in zip(tree_leaves(late), tree_leaves(arguments)):
            if isinstance(target, torch.Tensor):
                target.copy_(source)
        results = listed(work(*late))
        in_time = not torch.cuda.default_stream().query()
    torch.cuda.synchronize()
    return results, in_time


def check_stream(work, arguments, attempts=BUSY_CYCLES):
    expected = listed(work(*arguments))
    for cycles in attempts:
        results, in_time = run_beside_a_busy_default_stream(work, arguments, cycles)
        assert results == expected, "some work was not done in the current stream's order"
        if in_time:
            return
    raise AssertionError("it waited for the default stream")


@pytest.mark.parametrize("name", NAMES)
def test_work_is_queued_on_the_current_stream(backend, name):
    check_stream(operator(name), calls(5000)[name])


@pytest.mark.parametrize(
    ("waits", "words"), [(False, "was not done"), (True, "waited for the default stream")]
)
def test_work_on_the_default_stream_is_caught(backend, waits, words):
    """Like a random operator it reads no input, so late inputs alone would not catch it."""

    def stray():
        result = torch.empty(5000)
        with torch.cuda.stream(torch.cuda.default_stream()):
            result.fill_(1)
        if waits:
            torch.cuda.default_stream().synchronize()
        return result

    with pytest.raises(AssertionError, match=words):
        check_stream(stray, (), BUSY_CYCLES[:2] if waits else BUSY_CYCLES)
