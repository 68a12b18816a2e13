"""Checks torch_nagsample on a GPU and writes a report. Only correctness decides the exit status."""

import argparse
import signal
import sys
import time
from pathlib import Path

from . import ROOT, child, machine
from .parts import PARTS, WHOLE_SECONDS, Setup, run_parts
from .report import Report

parser = argparse.ArgumentParser(prog="gpu_check", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; the build always runs")
parser.add_argument("--report", type=Path, default=ROOT / "build/gpu-check.txt")
parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses")
parser.add_argument("--size", type=int, default=4_000_000, help="of the inputs that are timed")
parser.add_argument("--seconds", type=float, default=WHOLE_SECONDS, help="for the whole run")
options = parser.parse_args()
end = time.monotonic() + options.seconds
if unknown := [name for name in options.parts if name not in PARTS]:
    parser.error(f"there is no part {unknown[0]!r}; the parts are {', '.join(PARTS)}")

# As an exit, so that the running child is stopped too.
signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
report = Report(options.report, options.device)
child.log_path = options.report.parent / f"{options.report.name}.log"
try:
    report.write()
    child.log_path.write_text("")
except OSError as error:
    parser.error(f"cannot write the report: {error}")
report.facts = machine.describe()
setup = Setup(options.device, options.size, report.facts)
run_parts(options.parts or list(PARTS), setup, report, end)
print(f"\n{report.verdicts()}\nPlease send back {report.path}. All output is in {child.log_path}")
sys.exit(report.exit_status())
