"""Finding and running compilers, with work skipped where its inputs have not changed."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# For a tool that only answers a question. With a broken driver, nvidia-smi never returns.
QUERY_SECONDS = 60


class BuildError(RuntimeError):
    """A compiler is missing or has failed."""


def compiler(variable: str, default: str) -> list[str]:
    """The command in the environment variable, or the default one."""
    command = shlex.split(os.environ.get(variable) or default)
    if shutil.which(command[0]) is None:
        raise BuildError(
            f"torch_nagsample needs the compiler {command[0]!r}, which is not installed. Install "
            f"gcc and g++ (on Debian or Ubuntu: apt-get install build-essential), or set {variable}"
        )
    return command


def strict() -> bool:
    """Whether warnings are errors, as they are in development but not for users."""
    return os.environ.get("NAGSAMPLE_WERROR") == "1"


def warning_flags() -> list[str]:
    return ["-Wall", "-Wextra", *(["-Werror"] if strict() else [])]


def kernel_flags() -> list[str]:
    # Contraction into fused multiply-adds would change results from one processor to the next.
    # The two -fno flags change no value; they let floor and sqrt vectorise.
    arithmetic = ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
    return ["-fPIC", "-fvisibility=hidden", *arithmetic, *warning_flags()]


def say(message: str) -> None:
    print(f"torch_nagsample: {message}", file=sys.stderr, flush=True)


def run(
    command: Sequence[str | Path],
    seconds: float | None = None,
    environment: Mapping[str, str] | None = None,
) -> str:
    """Gives all that the command printed."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, capture_output=True, text=True, errors="replace", timeout=seconds, env=environment
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BuildError(f"{words[0]} does not run: {error}") from None
    output = done.stdout + done.stderr
    if done.returncode:
        # The first line must stand alone, as it is all that is kept of a failed CUDA build.
        lines = output.strip().splitlines() or [f"exit status {done.returncode}"]
        cause = next((line for line in lines if re.search("error|fatal", line)), lines[0])
        raise BuildError(f"{words[0]} failed: {cause.strip()}\n{shlex.join(words)}\n{output}")
    return output


def digest(files: Iterable[Path], *words: str) -> str:
    state = hashlib.sha256("\0".join(words).encode())
    for file in files:
        state.update(file.read_bytes() if file.exists() else b"missing")
    return state.hexdigest()[:16]


def compile_object(command: Sequence[str | Path], target: Path) -> Path:
    """Runs `command -c`, unless it and all the files that it read last time are unchanged."""
    rule, stamp = target.with_suffix(".d"), target.with_suffix(".stamp")

    def inputs() -> str:
        names = shlex.split(rule.read_text().replace("\\\n", " ").partition(": ")[2])
        return digest(map(Path, names), *map(str, command))

    if not (target.exists() and stamp.exists() and stamp.read_text() == inputs()):
        target.parent.mkdir(parents=True, exist_ok=True)
        stamp.unlink(missing_ok=True)
        run([*command, "-c", "-MMD", "-MF", rule, "-o", target])
        stamp.write_text(inputs())
    return target


def join_sources(sources: Iterable[Path], root: Path, unit: Path) -> Path:
    unit.parent.mkdir(parents=True, exist_ok=True)
    unit.write_text("".join(f'#include "{source.relative_to(root)}"\n' for source in sources))
    return unit


def jobs() -> int:
    return int(os.environ.get("MAX_JOBS") or len(os.sched_getaffinity(0)))


def compile_all(commands: Mapping[Path, Sequence[str | Path]]) -> list[Path]:
    with ThreadPoolExecutor(jobs()) as pool:
        return list(pool.map(compile_object, commands.values(), commands))


def link_library(command: Sequence[str | Path], target: Path) -> Path:
    """Replaces the target whole, so that no process ever maps half a library."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")
    run([*command, "-shared", "-Xlinker", f"-soname={target.name}", "-o", partial])
    partial.replace(target)
    return target
