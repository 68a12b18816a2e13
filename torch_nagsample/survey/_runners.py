"""Running jobs in this process, in processes of their own, or on Ray."""

import logging
import multiprocessing
import os
import signal
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch

from .._errors import USER_ERRORS, one_line
from .._optional import require
from ..io._files import partial_file
from ..transforms import _check
from ._memory import ADVICE
from ._signals import ENDING, end_if_signalled, postponed

# Ray would try a task that runs out of memory for ever, unless it is allowed no second try at all.
_TRIES_ON_RAY = 3

Job = Callable[[], Any]
Name = TypeVar("Name")


class _Outcome(NamedTuple):
    value: Any
    error: Exception | None
    warnings: list[str]


_Outcomes = Generator[tuple[Any, _Outcome], None, None]


def cores() -> int:
    return len(os.sched_getaffinity(0))


def progress_bar(total: int, unit: str, **options: Any) -> Any:
    # A log gets a line a minute.
    pace = {} if sys.stderr.isatty() else {"delay": 60, "mininterval": 60, "maxinterval": 60}
    return require("tqdm", "files").tqdm(total=total, unit=unit, leave=False, **pace, **options)


def _is_plain(kind: type) -> bool:
    return kind in USER_ERRORS or kind.__module__.startswith(__package__)


def _attempt(job: Job) -> _Outcome:
    """Runs a job and catches its error, as one bad file must not stop the others."""
    value = error = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            value = job()
        except USER_ERRORS as raised:
            # As a plain error, which can be sent and keeps no frames with their tensors alive.
            kind = next(kind for kind in type(raised).__mro__ if _is_plain(kind))
            error = kind(one_line(raised))
    return _Outcome(
        value, error, [str(own.message) for own in caught if own.category is UserWarning]
    )


def _in_a_child(job: Job, sender: Any) -> None:
    # The parent decides when the work ends.
    for number in ENDING:
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING)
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
                with sender, postponed():
                    process.start()
            for receiver in wait(list(running)):  # type: ignore[assignment]
                name, process = running[receiver]
                try:
                    outcome = receiver.recv()
                except EOFError:
                    process.join()
                    text = f"its worker died with status {process.exitcode}"
                    advice = f"if for memory, use fewer --workers, or {ADVICE}"
                    outcome = _Outcome(None, RuntimeError(f"{text}; {advice}"), [])
                process.join()
                del running[receiver]
                yield name, outcome
    finally:
        for _, process in running.values():
            if process.pid:
                process.kill()
                process.join()


def _on_a_worker(folder: Path, probe: Path, job: Job) -> _Outcome:
    """Runs a job on Ray, if the worker sees `probe`, a new file beside the outputs."""
    if not (folder.is_dir() and probe.exists()):
        unseen = probe.parent if folder.is_dir() else folder
        text = f"Ray's worker on {os.uname().nodename} does not see {unseen}"
        return _Outcome(None, Unshared(f"{text}; all nodes need the same shared paths"), [])
    os.chdir(folder)
    return _attempt(job)


class Unshared(OSError):
    """A worker does not see the output folder. What it wrote would be lost, so the run ends."""


def _on_ray(jobs: Mapping[Any, Job], ray: Any, probe: Path) -> _Outcomes:
    submit = partial(ray.remote(max_retries=0)(_on_a_worker).remote, Path.cwd(), probe)
    names, tries = {submit(job): name for name, job in jobs.items()}, Counter(jobs.keys())
    while names:
        [done], _ = ray.wait(list(names))
        name = names.pop(done)
        try:
            yield name, ray.get(done)
        except ray.exceptions.RayError as error:
            if tries[name] < _TRIES_ON_RAY and not isinstance(error, ray.exceptions.RayTaskError):
                tries[name] += 1
                names[submit(jobs[name])] = name
            else:
                text = f"it failed on Ray in try {tries[name]}: {one_line(error)}"
                yield name, _Outcome(None, RuntimeError(text), [])


class Runner:
    def __init__(self, workers: int | None, ray_address: str | None, by_default: int = 1) -> None:
        self._workers = None if workers is None else _check.integer("workers", workers, 1)
        self._by_default, self._ray_address = by_default, ray_address
        self._ray: Any = None
        self._probe = Path()

    @contextmanager
    def writing_to(self, folder: Path) -> Iterator[None]:
        """Jobs that write below `folder` run inside this. At its end no worker is left."""
        with ExitStack() as stack:
            if self._ray_address and not self._ray:  # An inner call shares the outer one's Ray.
                stack.callback(setattr, self, "_ray", None)
                self._probe = stack.enter_context(partial_file(folder.resolve()))[0]
                self._ray = self._start_ray(stack)
            yield

    def _start_ray(self, stack: ExitStack) -> Any:
        """Starts Ray for this run. One that the caller has started is used as it is, and left
        running."""
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        options: dict[str, Any] = {}
        if self._ray_address == "local":
            # Ray's switch for instances that other machines may join; off, it uses loopback.
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
            options = {"include_dashboard": False, "num_cpus": self._workers}
        ray = require("ray", "ray")
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            ray.init(self._ray_address, logging_level=logging.ERROR, **options)
        return ray

    def _outcomes(self, jobs: Mapping[Any, Job]) -> _Outcomes:
        workers = min(self._workers or self._by_default, len(jobs))
        if self._ray:
            return _on_ray(jobs, self._ray, self._probe)
        if workers > 1:
            return _in_processes(jobs, workers)
        return ((name, _attempt(job)) for name, job in jobs.items())

    def run(
        self, jobs: Mapping[Name, Job], unit: str, ends_all: tuple[type[Exception], ...] = ()
    ) -> tuple[dict[Name, Any], dict[Name, str]]:
        """The results and the errors, each in the order of the jobs. An error of a type in
        `ends_all` is raised at once."""
        bar, done = progress_bar(len(jobs), unit, disable=len(jobs) < 2), {}
        with bar, closing(self._outcomes(jobs)) as outcomes:
            for name, outcome in outcomes:
                end_if_signalled()
                for text in outcome.warnings:
                    warnings.warn(text, stacklevel=1)
                if outcome.error and isinstance(outcome.error, (Unshared, *ends_all)):
                    raise outcome.error
                done[name] = outcome
                bar.update()
        errors = {name: str(done[name].error) for name in jobs if done[name].error is not None}
        return {name: done[name].value for name in jobs if name not in errors}, errors

    def run_one(self, job: Job) -> Any:
        return self.run({0: job}, "file", (Exception,))[0][0] if self._ray else job()
