"""The estimate for many cores, on clocks that the tests move."""

import itertools

import backends
import pytest
import torch
from inputs import ROOT

import torch_nagsample as ns


@pytest.fixture
def simulated(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import simulated_threads

    return simulated_threads


def test_each_range_goes_to_the_thread_that_is_free_first(simulated):
    elapsed, costs, takers = [100.0], [5, 1, 2, 1, 3], []

    def run_range(job, thread):
        if not costs:
            return False
        elapsed[0] += costs.pop(0)
        takers.append(thread)
        return True

    threads = simulated.SimulatedThreads(3, lambda: elapsed[0])
    start = threads.now()
    elapsed[0] += 7
    threads.parallel_for(3, run_range, 0)
    elapsed[0] += 10
    costs += [4, 4, 4]
    threads.parallel_for(2, run_range, 0)
    assert takers == [0, 1, 2, 1, 1, 0, 1, 0]
    seconds = 7 + 5 + 10 + 8 + 2 * simulated.FORK_SECONDS
    assert threads.now().since(start) == pytest.approx((seconds, 17), abs=1e-9)


def test_kernels_run_on_the_simulated_threads_only_meanwhile(simulated):
    index, ticks = torch.randint(1000, (400_000,)), itertools.count()
    expected = ns.group_by(index)
    with simulated.SimulatedThreads(16, lambda: next(ticks)):
        assert all(map(torch.equal, ns.group_by(index), expected))
    assert next(ticks) > 2 * 16
    with backends.measured(threads=2) as hooks:
        ns.group_by(index)
        assert hooks.threads_seen == 0b11


def test_the_table_has_each_step_and_the_whole_job(simulated):
    from benchmarks import cores

    for job in cores.SCAN_JOBS.values():
        table = cores.table(job, ns.example_scene(2000), [16], rounds=1)
        assert all(f"| {name} |" in table for name in ("Gain on 16", "KNN", cores.WHOLE))
