"""`make gpu-check`: builds, tests and times the package on a GPU, and writes a report to send back.

All the work is done in child processes, so the report outlives any crash or hang.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
