"""Finds out what a container is: selected or not, where its cgroup lies, and whether it is older than the probes."""

import os
from dataclasses import dataclass
from pathlib import Path

from observer.capture import prerequisites
from observer.capture.sampling.procfs import started_before
from observer.sandboxes import cgroups
from observer.sandboxes.sandbox import Discovery, Sandbox

_OWN_KERNEL_RUNTIMES = ("runsc", "gvisor", "kata", "firecracker", "krun")


def has_own_kernel(sandbox: Sandbox) -> bool:
    return any(name in sandbox.environment.runtime.lower() for name in _OWN_KERNEL_RUNTIMES)


@dataclass(frozen=True)
class Admission:
    discovery: Discovery
    parent: Path | None
    attached_at: int

    def __post_init__(self) -> None:
        prerequisites.require_container_access()

    @property
    def top(self) -> Path:
        return self.parent or cgroups.root()

    def identify(self, container_id: str) -> Sandbox | None:
        """A selected container, with its cgroup if that is still there. Never the observer's own."""
        sandbox = self.discovery.describe(container_id)
        if not sandbox:
            return None
        sandbox.cgroup = cgroups.of_container(container_id, self.top)
        pids = cgroups.pids(sandbox.cgroup) if sandbox.cgroup else []
        sandbox.late |= any(started_before(pid, self.attached_at) for pid in pids if pid)
        return None if os.getpid() in pids else sandbox
