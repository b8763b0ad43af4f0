"""What a machine needs before the probes can load, each with its remedy."""

import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from observer.capture import libbpf, native
from observer.capture.syscalls import ARCHITECTURES
from observer.errors import ObserverError

KERNEL_TYPES = Path("/sys/kernel/btf/vmlinux")
PROBES = Path(__file__).with_name("observer.bpf.o")

_CAP_SYS_ADMIN, _CAP_PERFMON, _CAP_BPF = 21, 38, 39
# CAP_DAC_OVERRIDE can stand in for CAP_DAC_READ_SEARCH.
_FOR_CONTAINERS = {"CAP_SYS_PTRACE": 1 << 19, "CAP_DAC_READ_SEARCH": 1 << 2 | 1 << 1}


class Check(NamedTuple):
    name: str
    ok: bool
    finding: str
    remedy: str


def _capabilities() -> int:
    return int(Path("/proc/self/status").read_bytes().partition(b"\nCapEff:")[2].split()[0], 16)


def _may_load_probes() -> bool:
    granted = _capabilities()
    return bool(granted >> _CAP_SYS_ADMIN & 1 or granted >> _CAP_PERFMON & granted >> _CAP_BPF & 1)


def _check(name: str, ok: bool, good: str, bad: str, remedy: str) -> Check:
    return Check(name, ok, good if ok else bad, remedy)


def machine() -> Check:
    name = f"{'macOS' if sys.platform == 'darwin' else platform.system()} on {platform.machine()}"
    supported = sys.platform == "linux" and platform.machine() in ARCHITECTURES
    remedy = "observe on Linux, on x86-64 or arm64, and bring the recordings here"
    return _check("machine", supported, name, f"this is {name}", remedy)


def checks() -> Iterator[Check]:
    """The remaining checks, for a machine whose system and architecture are supported."""
    lacking = "this is not root" if os.geteuid() else "root here lacks CAP_BPF and CAP_PERFMON"
    remedy = "run it with sudo" if os.geteuid() else "give the container or service those capabilities"
    yield _check("root", _may_load_probes(), "may load probes", lacking, remedy)
    remedy = "use a kernel built with CONFIG_DEBUG_INFO_BTF=y"
    yield _check("BTF", KERNEL_TYPES.exists(), str(KERNEL_TYPES), f"{KERNEL_TYPES} is missing", remedy)
    built = PROBES.exists() and native.LIBRARY.exists()
    lacking = f"{PROBES.parent} has no compiled probes, like the pure wheel"
    remedy = "install the manylinux wheel, which needs glibc 2.34 or later, or run `make probes` in a checkout"
    yield _check("probes", built, "compiled", lacking, remedy)
    if built:
        yield _libbpf()


def _libbpf() -> Check:
    try:
        origin = "from the wheel" if libbpf.CARRIED.exists() else "the system's"
        return Check("libbpf", True, f"{libbpf.version()}, {origin}", "")
    except (OSError, AttributeError) as error:
        remedy = (
            "install the manylinux wheel, which carries it, or on Debian 12, Ubuntu 24.04 or later the package libbpf1"
        )
        return Check("libbpf", False, f"libbpf does not load ({error})", remedy)


def require() -> None:
    for check in checks() if (first := machine()).ok else [first]:
        if not check.ok:
            raise ObserverError(f"cannot load the probes: {check.finding}; {check.remedy}")


def require_container_access() -> None:
    """Checks the capabilities for looking into containers. Without them a protected path behind a symlink is missed."""
    if missing := [name for name, bits in _FOR_CONTAINERS.items() if not _capabilities() & bits]:
        raise ObserverError(
            f"cannot look into containers: the observer lacks {' and '.join(missing)}; "
            "give its container or service the capabilities in docs/one-host.md"
        )
