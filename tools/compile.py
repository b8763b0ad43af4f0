"""Compiles the probes and the C library into observer/capture/. Needs only the standard library."""

import argparse
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from toolchain import INSTALL_TOOLS, BuildError, checked_clang, newest

ROOT = Path(__file__).resolve().parent.parent
CAPTURE = Path("observer/capture")
ARCHITECTURES = {"x86_64": "x86", "aarch64": "arm64"}
# The prefix map keeps the checkout's place out of the result.
COMMON_FLAGS = [
    "-O2",
    "-Wall",
    "-Wextra",
    "-Wno-unused-parameter",
    "-Werror",
    "-Iprobes",
    f"-ffile-prefix-map={ROOT}=.",
]


def run(*command: str | Path) -> None:
    try:
        subprocess.run(command, cwd=ROOT, check=True)
    except OSError as error:
        raise BuildError(f"cannot run {command[0]}: {error.strerror}; {INSTALL_TOOLS}") from None
    except subprocess.CalledProcessError:
        raise BuildError(f"{Path(command[0]).name} failed; its messages are above") from None


def compile_probes(output: Path, architecture: str) -> None:
    clang = checked_clang()
    flags = [
        *COMMON_FLAGS,
        "-g",
        "-target",
        "bpf",
        "-mcpu=v3",
        "-fno-strict-aliasing",
        f"-D__TARGET_ARCH_{architecture}",
    ]
    run(clang, *flags, "-fdebug-compilation-dir=.", "-c", "probes/observer.bpf.c", "-o", output)
    if strip := newest("llvm-strip"):
        run(strip, "--strip-debug", output)  # BTF stays: it is not DWARF.


def compile_library(output: Path, sources: list[Path]) -> None:
    compiler = shlex.split(os.environ.get("CC") or shutil.which("cc") or newest("clang") or "cc")
    run(*compiler, *COMMON_FLAGS, "-shared", "-fPIC", *(source.relative_to(ROOT) for source in sources), "-o", output)


def build(folder: Path, architecture: str | None) -> None:
    machine = platform.machine()
    if sys.platform != "linux" or machine not in ARCHITECTURES:
        raise BuildError(f"cannot build on {sys.platform} {machine}: the probes need Linux on x86-64 or arm64")
    folder.mkdir(parents=True, exist_ok=True)
    # A running observer may have the old files mapped, so they are replaced and never rewritten.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".build-") as name:
        scratch = Path(name)
        compile_probes(scratch / "observer.bpf.o", architecture or ARCHITECTURES[machine])
        if sources := sorted((ROOT / CAPTURE).glob("*.c")):
            compile_library(scratch / "libobserver.so", sources)
        for output in scratch.iterdir():
            output.replace(folder / output.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / CAPTURE, help="another folder for the results")
    parser.add_argument("--arch", choices=ARCHITECTURES.values(), help="compile the probes for another architecture")
    arguments = parser.parse_args()
    try:
        build(arguments.out.resolve(), arguments.arch)
    except BuildError as error:
        sys.exit(f"sandbox-observer: {error}")


if __name__ == "__main__":
    main()
