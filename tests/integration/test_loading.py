"""DataLoader workers and Python threads."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import inputs
import numpy as np
import pytest
import torch
from checks import assert_same
from torch.utils.data import DataLoader

import torch_nagsample as ns
from torch_nagsample import transforms as T


def loader(context, seed):
    """Made of library parts alone, which spawned workers can import."""
    scene = inputs.nag(np.random.default_rng(0), (60_000, 900, 30), with_instances=True)
    chain = T.Compose(
        [T.SampleSubNodes(1, 0, 8, 2), T.SampleRadiusSubgraphs(3, k=2, disjoint=True), ns.collate]
    )
    torch.manual_seed(seed)
    return DataLoader(
        [scene] * 8,
        2,
        collate_fn=chain,
        num_workers=2,
        persistent_workers=True,
        multiprocessing_context=context,
        timeout=120,
    )


@pytest.mark.parametrize("context", inputs.mostly_thorough(["fork", "spawn"], quick=["fork"]))
def test_workers_and_epochs_differ_and_a_seeded_run_repeats(context):
    # A pool of threads in the parent is what hangs careless code after a fork.
    torch.set_num_threads(2)
    ns.group_by(torch.randint(99, (500_000,)))

    def two_epochs():
        batches = loader(context, 1)
        return [*batches, *batches]

    first = two_epochs()
    for batch in first:
        batch.validate()
        assert batch.num_graphs == 4
    assert len({tuple(batch[0].uid.tolist()) for batch in first}) == 8
    assert_same(two_epochs(), first)


def test_workers_send_small_tensors_as_bytes_and_large_ones_as_shared_memory():
    scene = ns.collate(
        [inputs.nag(np.random.default_rng(0), (90_000, 90), with_instances=True)] * 2
    )
    odd = {
        "scalar": torch.tensor(True),
        "empty": torch.ones(0, 3),
        "strided": torch.rand(4, 5).bfloat16().T,
        "conjugate": torch.rand(3, dtype=torch.cfloat).conj(),
        "large_strided": torch.rand(300, 200).T,
        "large_conjugate": torch.rand(20_000, dtype=torch.cfloat).conj(),
        "large_negated": torch.rand(20_000, dtype=torch.cfloat).conj().imag,
        "large_view": torch.rand(200_000).bfloat16()[1000:],
        "large_flags": torch.rand(1, 70_000) > 0.5,
        "learned": torch.ones(2, requires_grad=True),
    }
    for key, value in odd.items():
        scene[1].set(key, value, "global")
    (received,) = DataLoader([scene], None, num_workers=1, multiprocessing_context="fork")
    assert_same(received, scene)
    assert_same(received.to_nag_list(), scene.to_nag_list())
    assert received[0].pos.is_shared() and received[1].learned.requires_grad
    assert not received[0].rgb.is_shared()
    assert not received[1].pos.is_shared() and not received[1].sub.pointers.is_shared()


def numbered_cloud(number):
    return ns.Data(pos=torch.full((90_000 + number % 7 * 1000, 3), number))


def numbered_clouds(count):
    return DataLoader(
        range(count), None, collate_fn=numbered_cloud, num_workers=1, multiprocessing_context="fork"
    )


def test_shared_memory_is_filled_again_but_never_while_any_view_of_it_is_held():
    held, files = {}, set()
    for number, cloud in enumerate(numbered_clouds(60)):
        assert_same(cloud, numbered_cloud(number))
        status = os.fstat(cloud.pos.untyped_storage()._get_shared_fd())
        assert status.st_size == cloud.pos.nbytes
        files.add(status.st_ino)
        if number % 10 == 0:
            held[number] = cloud.pos[5:].numpy()
    assert all((view == number).all() for number, view in held.items())
    assert len(files) < 20


def test_more_batches_can_be_held_than_a_worker_keeps_files():
    assert_same(list(numbered_clouds(150)), list(map(numbered_cloud, range(150))))


def test_a_batch_that_only_another_process_holds_stays_as_it_is():
    context, clouds = torch.multiprocessing.get_context("fork"), iter(numbered_clouds(30))
    finished, first = context.Event(), [next(clouds)]

    def check():
        assert finished.wait(60) and not first[0].pos.numpy().any()

    holder = context.Process(target=check)
    holder.start()
    first.clear()
    assert sum(1 for _ in clouds) == 29
    finished.set()
    holder.join()
    assert holder.exitcode == 0


SHORT_OF_MEMORY = """
import sys, torch, torch_nagsample as ns
items = [ns.Data(pos=torch.ones(int(sys.argv[1]), 3))]
next(iter(torch.utils.data.DataLoader(items, num_workers=1, collate_fn=ns.collate, timeout=60)))
"""


@pytest.mark.parametrize("points", [50_000, 500_000])
def test_too_little_shared_memory_is_an_error_that_says_so(points):
    mount = 'mount -t tmpfs -o size=128k tmpfs /dev/shm && exec "$@"'
    command = inputs.in_namespace("--mount", mount, [sys.executable, "-c", SHORT_OF_MEMORY])
    ran = subprocess.run(
        [*command, str(points)], env=inputs.child_environment(), capture_output=True, text=True
    )
    assert "No space left on device. Enlarge /dev/shm" in ran.stderr


def test_pin_memory_reaches_every_tensor(monkeypatch):
    batch = ns.collate([inputs.nag(np.random.default_rng(0), with_instances=True)] * 2)
    if not torch.cuda.is_available():
        # Only a GPU's driver can pin, so without one this follows which tensors are asked to.
        monkeypatch.setattr(torch.Tensor, "pin_memory", lambda x: x.clone().share_memory_())
        monkeypatch.setattr(torch.Tensor, "is_pinned", torch.Tensor.is_shared)
    pinned = torch.utils.data._utils.pin_memory.pin_memory(batch)
    assert_same(pinned, batch)
    assert all(tensor.is_pinned() for level in pinned for tensor in level.to_tensors().values())


def test_calls_from_several_threads():
    torch.set_num_threads(2)
    scene = inputs.nag(np.random.default_rng(0), (60_000, 900, 30))

    def work(seed):
        return scene.select(0, ns.sparse_sample(scene[0].super_index, seed=seed)[0])

    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(work, range(12))), list(map(work, range(12))))


def test_a_call_releases_the_gil():
    """With switching turned off, the other thread can run only while this one is in an operator."""
    ids, wanted, ran = torch.randint(2**60, (1_000_000,)), threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(wanted.wait()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        wanted.set()
        assert not ran
        for _ in range(20):
            ns.consecutive_cluster(ids)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()
