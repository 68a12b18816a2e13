"""Running a command under a time limit."""

import contextlib
import os
import signal
import subprocess
import tempfile
from typing import NamedTuple

from . import ROOT


class Done(NamedTuple):
    status: int | None  # None where time ran out.
    output: str

    def last_line(self):
        return (self.output.strip().splitlines() or [f"exit status {self.status}"])[-1]


def _stop(process):
    """With all that it has started. After an interrupt, pytest says how far it got."""
    for number in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(5)


def run(command, seconds, **environment):
    paths = [str(ROOT), str(ROOT / "tools"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment |= {"PYTHONPATH": os.pathsep.join(paths), "PYTHONUNBUFFERED": "1"}
    # A file, since a pipe stays open for as long as any stray grandchild lives.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        try:
            process = subprocess.Popen(
                command, cwd=ROOT, env=os.environ | environment, start_new_session=True, **streams
            )
        except OSError as error:
            return Done(127, str(error))
        try:
            status = process.wait(max(seconds, 0))
        except subprocess.TimeoutExpired:
            status = None
        finally:
            _stop(process)
        log.seek(0)
        return Done(status, log.read())
