"""Running jobs in this process, in processes of their own, or on Ray."""

import logging
import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch

from ..io._files import require
from ._files import USER_ERRORS, one_line
from ._signals import ENDING, end_if_signalled

Job = Callable[[], Any]
Name = TypeVar("Name")


class _Outcome(NamedTuple):
    value: Any
    error: str | None
    warnings: list[str]


_Outcomes = Generator[tuple[Any, _Outcome], None, None]


def _attempt(job: Job) -> _Outcome:
    """One bad file must not stop the others."""
    value = error = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            value = job()
        except USER_ERRORS as raised:
            error = one_line(raised)
    return _Outcome(value, error, [str(warning.message) for warning in caught])


def _in_a_child(job: Job, sender: Any) -> None:
    # The parent decides when the work ends.
    for number in ENDING:
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
    torch.set_num_threads(1)
    sender.send(_attempt(job))


def _in_processes(jobs: Mapping[Any, Job], workers: int) -> _Outcomes:
    """A process for each job: it gives all its memory back, and its death fails no other job."""
    context, waiting = multiprocessing.get_context("fork"), list(jobs)[::-1]
    running: dict[Any, tuple[Any, Any]] = {}
    for module in ("h5py", "laspy"):
        require(module, "files")
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                (receiver, sender), name = context.Pipe(duplex=False), waiting.pop()
                process = context.Process(target=_in_a_child, args=(jobs[name], sender))
                running[receiver] = name, process
                with sender:
                    process.start()
            for receiver in wait(list(running)):  # type: ignore[assignment]
                name, process = running[receiver]
                try:
                    outcome = receiver.recv()
                except EOFError:
                    process.join()
                    text = f"its worker died with status {process.exitcode}"
                    outcome = _Outcome(None, f"{text}; if for memory, use fewer --workers", [])
                process.join()
                del running[receiver]
                yield name, outcome
    finally:
        for _, process in running.values():
            if process.pid:
                process.kill()
                process.join()


def _in_folder(folder: Path, job: Job) -> _Outcome:
    os.chdir(folder)
    return _attempt(job)


def _on_ray(jobs: Mapping[Any, Job], ray: Any) -> _Outcomes:
    task = ray.remote(_in_folder)
    names = {task.remote(Path.cwd(), job): name for name, job in jobs.items()}
    while names:
        [done], _ = ray.wait(list(names))
        try:
            outcome = ray.get(done)
        except ray.exceptions.RayError as error:
            outcome = _Outcome(None, str(error).strip().splitlines()[-1], [])
        yield names.pop(done), outcome


class Runner(ExitStack):
    """When it closes, no worker is left."""

    def __init__(self, workers: int | None, ray_address: str | None, by_default: int = 1) -> None:
        super().__init__()
        self._workers, self._by_default, self._ray_address = workers, by_default, ray_address
        self._ray: Any = None

    def _start_ray(self) -> Any:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        options: dict[str, Any] = {}
        if self._ray_address == "local":
            # Ray's switch for instances that other machines may join; off, it uses loopback.
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
            options = {"include_dashboard": False, "num_cpus": self._workers}
        ray = require("ray", "ray")
        self.callback(ray.shutdown)
        ray.init(self._ray_address, logging_level=logging.ERROR, **options)
        return ray

    def _outcomes(self, jobs: Mapping[Any, Job]) -> _Outcomes:
        workers = min(self._workers or self._by_default, len(jobs))
        if self._ray_address and jobs:
            self._ray = self._ray or self._start_ray()
            return _on_ray(jobs, self._ray)
        if workers > 1:
            return _in_processes(jobs, workers)
        return ((name, _attempt(job)) for name, job in jobs.items())

    def run(self, jobs: Mapping[Name, Job], unit: str) -> tuple[dict[Name, Any], dict[Name, str]]:
        """The results and the errors, each in the order of the jobs."""
        # A log gets a line a minute.
        pace = {} if sys.stderr.isatty() else {"delay": 60, "mininterval": 60, "maxinterval": 60}
        bar = require("tqdm", "files").tqdm(
            total=len(jobs), unit=unit, disable=len(jobs) < 2, **pace
        )
        done = {}
        with bar, closing(self._outcomes(jobs)) as outcomes:
            for name, outcome in outcomes:
                end_if_signalled()
                for text in outcome.warnings:
                    warnings.warn(text, stacklevel=1)
                done[name] = outcome
                bar.update()
        errors = {name: error for name in jobs if (error := done[name].error) is not None}
        return {name: done[name].value for name in jobs if name not in errors}, errors
