"""Running a command under a time limit, with its output in the run's log as it comes."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

from . import ROOT

# Where all output is appended, if anywhere.
log_path: Path | None = None


class Done(NamedTuple):
    status: int | None  # None where it was stopped.
    output: str
    hung: bool = False  # It was stopped for printing nothing, and not because time ran out.

    def last_line(self) -> str:
        return (self.output.strip().splitlines() or [f"exit status {self.status}"])[-1]


def _stop(process: subprocess.Popen) -> None:
    """With all that it has started. After an interrupt, pytest says how far it got."""
    for number in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(5)


def _wait(
    process: subprocess.Popen, log: IO[bytes], seconds: float, patience: float
) -> tuple[int | None, bool]:
    """Gives the exit status, or None, and whether the process has hung."""
    start = last_output = time.monotonic()
    size = None
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(0.2), False
        now, before, size = time.monotonic(), size, os.fstat(log.fileno()).st_size
        last_output = last_output if size == before else now
        if now - last_output > patience or now - start > seconds:
            return None, now - last_output > patience


def run(
    command: Sequence[str | Path],
    seconds: float,
    patience: float = float("inf"),
    **environment: str,
) -> Done:
    """`patience` is how many seconds the command may go without printing."""
    paths = [str(ROOT), str(ROOT / "tools"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment |= {"PYTHONPATH": os.pathsep.join(paths), "PYTHONUNBUFFERED": "1"}
    # A file, since a pipe stays open for as long as any stray grandchild lives.
    with log_path.open("ab+") if log_path else tempfile.TemporaryFile() as log:
        log.write(f"\n$ {shlex.join(map(str, command))}\n".encode())
        log.flush()
        start, streams = log.tell(), {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        try:
            process = subprocess.Popen(
                command, cwd=ROOT, env=os.environ | environment, start_new_session=True, **streams
            )
        except OSError as error:
            return Done(127, str(error))
        try:
            status, hung = _wait(process, log, seconds, patience)
        finally:
            _stop(process)
        log.seek(start)
        return Done(status, log.read().decode(errors="replace"), hung)
