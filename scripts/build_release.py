"""Builds an sdist and manylinux wheels in dist, and runs the demo from each outside the checkout.

A wheel fits the running Python, and carries the binding for the installed torch.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"
# A process must have one copy of these, which is torch's.
FROM_TORCH = ["libc10.so", "libtorch_cpu.so"]


def run(*command: str | Path, cwd: Path, **variables: str) -> None:
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    # auditwheel looks for patchelf there.
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]])
    subprocess.run(command, cwd=cwd, env=environment | variables, check=True)


def only(folder: Path, pattern: str) -> Path:
    [found] = folder.glob(pattern)
    return found


def build_wheel(sdist: Path, kind: str, scratch: Path) -> Path:
    raw, done = scratch / kind, DIST / kind
    pip = [sys.executable, "-m", "pip", "wheel", "-q", "--no-cache-dir", "--no-build-isolation"]
    run(*pip, "--no-deps", "-w", raw, sdist, cwd=scratch, NAGSAMPLE_CUDA=str(int(kind == "cuda")))
    repair = [sys.executable, "-m", "auditwheel", "repair", *(f"--exclude={x}" for x in FROM_TORCH)]
    run(*repair, "-w", done, only(raw, "*.whl"), cwd=scratch)
    return only(done, "*manylinux*.whl")


def try_each(packages: list[Path], scratch: Path) -> None:
    programs = scratch / "environment/bin"
    run(sys.executable, "-m", "venv", programs.parent, cwd=scratch)
    torch = f"torch=={version('torch')}"
    for package in packages:
        settings = {"NAGSAMPLE_CACHE": str(scratch / "cache"), "NAGSAMPLE_CUDA": "0"}
        if package.suffix == ".whl":
            # A wheel must not need a compiler.
            settings |= {"CC": "false", "CXX": "false"}
        install = ["install", "-q", "--no-compile", torch, f"{package}[files,plot]"]
        run(programs / "pip", *install, cwd=scratch, **settings)
        run(programs / "nagsample", "demo", "--force", cwd=scratch, **settings)
        run(programs / "pip", "uninstall", "-q", "-y", "torch_nagsample", cwd=scratch)
        print(f"{package.relative_to(ROOT)} installs and runs the demo", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", action="store_true", help="also a wheel with the CUDA kernels")
    kinds = ["cpu", "cuda"] if parser.parse_args().cuda else ["cpu"]
    shutil.rmtree(DIST, ignore_errors=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run(sys.executable, "-m", "build", "-q", "--sdist", "-o", DIST, ROOT, cwd=scratch)
        sdist = only(DIST, "*.tar.gz")
        try_each([*(build_wheel(sdist, kind, scratch) for kind in kinds), sdist], scratch)


if __name__ == "__main__":
    main()
