"""Finds what compiling a probe needs: the distribution's BCC, and the kernel's headers."""

import os
import platform
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from observer.errors import ObserverError

# Distributions package BCC for their own Python alone. Isolated, so that root imports nothing from a user's folders.
PYTHON = ("/usr/bin/python3", "-I")

_MODULES = Path("/lib/modules")
_BUILT_IN_HEADERS = Path("/sys/kernel/kheaders.tar.xz")


class Toolchain(NamedTuple):
    version: str
    headers: Path
    matches: bool  # the headers are the running kernel's

    def __str__(self) -> str:
        caveat = "" if self.matches else " (another kernel's, so a probe that reads kernel structs would misread them)"
        return f"BCC {self.version} with the headers in {self.headers}{caveat}"


def find() -> Toolchain:
    version, headers = _version(), _headers()
    return Toolchain(version, headers, _matches(headers))


def environment() -> dict[str, str]:
    return {"PATH": os.defpath} | {name: value for name, value in os.environ.items() if name.startswith("BCC_")}


def _version() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        command = [*PYTHON, "-c", "from bcc import BPF, __version__; print(__version__)"]
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, env=environment(), text=True).strip()
    raise ObserverError(
        f"--probe needs BCC, which {PYTHON[0]} cannot import; "
        "install the distribution's (Debian and Ubuntu: apt install python3-bpfcc), and never `bcc` from PyPI"
    )


def _headers() -> Path:
    """Finds the headers where BCC will look. If BCC found none, it would load a kernel module in search of them."""
    if chosen := os.environ.get("BCC_KERNEL_SOURCE"):
        if _holds_headers(Path(chosen)):
            return Path(chosen)
        raise ObserverError(f"BCC_KERNEL_SOURCE={chosen} holds no kernel headers; correct it, or unset it")
    modules = _MODULES / platform.release()
    if _holds_headers(modules / "source") or _holds_headers(modules / "build"):
        return modules / "build"
    if _BUILT_IN_HEADERS.exists():
        return _BUILT_IN_HEADERS
    raise ObserverError(
        f"--probe needs the kernel's headers, which are not in {modules}; "
        f"install them (Debian and Ubuntu: apt install linux-headers-{platform.release()}), or set BCC_KERNEL_SOURCE"
    )


def _holds_headers(folder: Path) -> bool:
    return os.path.isfile(folder / "include/linux/kconfig.h")


def _matches(headers: Path) -> bool:
    try:
        return f'"{platform.release()}"'.encode() in (headers / "include/generated/utsrelease.h").read_bytes()
    except OSError:
        return headers == _BUILT_IN_HEADERS
