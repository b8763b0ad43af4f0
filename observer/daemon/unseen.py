"""Why the probes cannot see a container, and what to do about it."""

import os
from contextlib import suppress
from pathlib import Path

from observer.capture.gaps import gap
from observer.sandboxes import cgroups
from observer.sandboxes.sandbox import Sandbox
from observer.v1.events_pb2 import Event, Gap

_OWN_KERNEL_RUNTIMES = ("runsc", "gvisor", "kata", "firecracker", "krun")
# How the processes of such runtimes name themselves, whatever their files and their engine call them.
_OWN_KERNEL_PROCESSES = ("runsc-", "containerd-shim-kata", "qemu-system-", "cloud-hypervisor", "firecracker")


def has_own_kernel(sandbox: Sandbox) -> bool:
    """Whether the runtime's name, as the engine gives it, shows that the container has a kernel of its own."""
    return any(name in sandbox.environment.runtime.lower() for name in _OWN_KERNEL_RUNTIMES)


def own_kernel(sandbox: Sandbox) -> Event | None:
    """Explains a container in which the probes saw no program. Only then can its processes' names be trusted."""
    runtime = sandbox.environment.runtime
    if not has_own_kernel(sandbox):
        first = _first_process(sandbox.cgroup) if sandbox.cgroup else ""
        if not (known := [name for name in _OWN_KERNEL_PROCESSES if first.startswith(name)]):
            return None
        runtime = f"{runtime} {known[0].rstrip('-')}".lstrip()
    return _unseen(f"its runtime ({runtime}) has a kernel of its own; use runc or crun")


def never_met(sandbox: Sandbox) -> Event:
    runtime = sandbox.environment.runtime or "unknown"
    if sandbox.cgroup:
        return _unseen(f"no program started in its cgroup, so its runtime ({runtime}) may use a VM; use runc or crun")
    return _unseen(
        f"it has no cgroup v2 here, so its engine or its runtime ({runtime}) uses a VM or only cgroup v1; "
        "run the observer on the engine's own kernel, with cgroup v2 and runc or crun"
    )


def _first_process(cgroup: Path) -> str:
    for pid in sorted(filter(None, cgroups.pids(cgroup)))[:1]:
        with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as arguments:
            return os.path.basename(os.fsdecode(arguments.read(4096).partition(b"\0")[0]))
    return ""


def _unseen(cause: str) -> Event:
    return gap(Gap.REASON_UNSUPPORTED_RUNTIME, f"The probes cannot see this container: {cause}.")
