"""The environment variables that switch the emulator's checks on."""

from pathlib import Path

from torch_nagsample._build import toolchain


def checking_bounds() -> dict[str, str]:
    """Preloads AddressSanitizer's malloc, which runtime/memory.c asks about each global access."""
    names = "libasan.so", "libstdc++.so"
    libraries = [toolchain.run(["gcc", f"-print-file-name={name}"]).strip() for name in names]
    if not Path(libraries[0]).exists():
        raise toolchain.BuildError("gcc has no libasan, which the checks of bounds need")
    options = "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0:redzone=64"
    junk = f"malloc_fill_byte={0xA5}:max_malloc_fill_size={4 << 20}"
    return {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": f"{options}:{junk}"}


def finding_races(file: Path) -> dict[str, str]:
    """Runs blocks side by side, and lists the races in the file, which is emptied here."""
    file.write_text("")
    return {"PTX_EMULATOR_BLOCKS": "8", "PTX_EMULATOR_RACES": str(file)}
