"""Running a conversion on many files, in this process or on Ray."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..io._files import require

Outcome = tuple[bool, str]
Work = Callable[[Path, Path], Outcome]
Jobs = Sequence[tuple[Path, Path]]


def _on_ray(work: Work, jobs: Jobs, address: str) -> Iterator[tuple[Path, Outcome]]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    options = {}
    if address == "local":
        # Ray's switch for instances that other machines may join; off, it uses loopback.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        options["include_dashboard"] = False
    ray = require("ray", "ray")
    ray.init(address, logging_level=logging.ERROR, **options)
    try:
        task = ray.remote(lambda source, target: work(source, target))
        sources = {
            task.remote(source.absolute(), target.absolute()): source for source, target in jobs
        }
        while sources:
            [done], _ = ray.wait(list(sources))
            try:
                outcome = ray.get(done)
            except ray.exceptions.RayError as error:
                outcome = False, str(error).strip().splitlines()[-1]
            yield sources.pop(done), outcome
    finally:
        ray.shutdown()


def run(work: Work, jobs: Jobs, ray_address: str | None) -> Iterator[tuple[Path, Outcome]]:
    """Gives each source with its outcome, as they finish."""
    if ray_address is None or not jobs:
        return ((source, work(source, target)) for source, target in jobs)
    return _on_ray(work, jobs, ray_address)
