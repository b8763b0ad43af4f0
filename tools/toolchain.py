"""Finds the compilers, and refuses those that are too old before they can print pages of errors."""

import os
import re
import shutil
import subprocess
from pathlib import Path

# tools/install_packages.sh has the same two, since it runs before there is a Python.
LEAST_CLANG = 14
LEAST_LIBBPF = (1, 1)

WITHOUT_A_BUILD = (
    "or install the manylinux wheel, which needs no build, or set OBSERVER_WHEEL=pure if you only review recordings"
)
INSTALL_TOOLS = (
    f"on Debian 12, Ubuntu 24.04 or later run `sudo apt-get install clang gcc libbpf-dev`, {WITHOUT_A_BUILD}"
)

# libbpf has had a header for its version since 0.6.
_VERSIONS = """
#if __has_include(<bpf/libbpf_version.h>)
#include <bpf/libbpf_version.h>
#elif __has_include(<bpf/bpf_helpers.h>)
#define LIBBPF_MAJOR_VERSION 0
#endif
"""


class BuildError(Exception):
    """A tool is missing, or it refused the sources."""


def newest(program: str) -> str | None:
    """The path of the highest `program-N` on PATH, or else of plain `program`."""
    versions = {
        int(match[1]): str(path)
        for folder in reversed(os.get_exec_path())
        for path in Path(folder).glob(f"{program}-[0-9]*")
        if (match := re.fullmatch(rf"{program}-(\d+)", path.name))
    }
    return versions[max(versions)] if versions else shutil.which(program)


def checked_clang() -> str:
    """A clang that is new enough, and that finds headers of libbpf that are new enough."""
    clang = os.environ.get("CLANG") or newest("clang")
    if not clang:
        raise _refusal("clang is not on PATH", INSTALL_TOOLS)
    command = [clang, "-target", "bpf", "-E", "-dM", "-x", "c", "-"]
    try:
        macros = subprocess.run(command, input=_VERSIONS, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        raise _refusal(f"{clang} does not run, or is not a clang that compiles for BPF", INSTALL_TOOLS) from None
    numbers = {name: int(value) for name, value in re.findall(r"^#define (\w+) (\d+)$", macros, re.MULTILINE)}
    if (version := numbers.get("__clang_major__", 0)) < LEAST_CLANG:
        cause = f"they need clang {LEAST_CLANG} or later, and {clang} is clang {version}"
        raise _refusal(cause, f"name a newer one in CLANG, {WITHOUT_A_BUILD}")
    if "LIBBPF_MAJOR_VERSION" not in numbers:
        raise _refusal("libbpf's headers are missing", INSTALL_TOOLS)
    major, minor = numbers["LIBBPF_MAJOR_VERSION"], numbers.get("LIBBPF_MINOR_VERSION")
    if (major, minor or 0) < LEAST_LIBBPF:
        found = "0.5 or older" if minor is None else f"{major}.{minor}"
        cause = "they need libbpf {}.{} or later, and this system has {}".format(*LEAST_LIBBPF, found)
        raise _refusal(cause, f"build on Debian 12, Ubuntu 24.04 or later, {WITHOUT_A_BUILD}")
    return clang


def _refusal(cause: str, remedy: str) -> BuildError:
    return BuildError(f"cannot compile the probes: {cause}; {remedy}")
