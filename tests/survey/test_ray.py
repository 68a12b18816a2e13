"""What a run on Ray does when a worker dies, or does not share the output folder."""

import subprocess
import sys
from pathlib import Path

import pytest
from inputs import child_environment, on_loopback_only

ON_RAY = """
import os, pathlib
from torch_nagsample.survey._runners import Runner

def die():
    with open("tries", "a") as file:
        file.write("x")
    os._exit(9)

runner, here = Runner(1, "local"), pathlib.Path()
with runner.writing_to(here), open("said", "w") as said:
    results, errors = runner.run({"dies": die, "lives": lambda: 7}, "file")
    print(results, errors["dies"], pathlib.Path("tries").read_text(), sep="\\n", file=said)
    # As a worker with a disk of its own would find it.
    next(here.glob(".*.partial")).unlink()
    try:
        runner.run({"writes": lambda: open("lost", "w").close()}, "file")
    except OSError as error:
        print(error, os.path.exists("lost"), file=said)
"""


@pytest.mark.thorough
def test_tries_are_few_and_a_folder_must_be_shared(tmp_path):
    pytest.importorskip("ray")
    command = on_loopback_only([sys.executable, "-c", ON_RAY])
    subprocess.check_call(command, env=child_environment(), timeout=300)
    results, error, tries, unshared = Path("said").read_text().splitlines()
    assert (results, tries) == ("{'lives': 7}", "xxx")
    assert error.startswith("it failed on Ray in try 3: The worker died")
    assert f"does not see {tmp_path}" in unshared and unshared.endswith("False")
