"""Finds out what a container is: selected or not, where its cgroup lies, and whether it is older than the probes."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from observer.errors import ObserverError
from observer.sandboxes import cgroups
from observer.sandboxes.sandbox import Discovery, Sandbox

_OWN_KERNEL_RUNTIMES = ("runsc", "gvisor", "kata", "firecracker", "krun")
# CAP_DAC_OVERRIDE does as well as the second.
_CAPABILITIES = {"CAP_SYS_PTRACE": 1 << 19, "CAP_DAC_READ_SEARCH": 1 << 2 | 1 << 1}
_TICK_NS = 1_000_000_000 // os.sysconf("SC_CLK_TCK")


def has_own_kernel(sandbox: Sandbox) -> bool:
    return any(name in sandbox.environment.runtime.lower() for name in _OWN_KERNEL_RUNTIMES)


@dataclass(frozen=True)
class Admission:
    discovery: Discovery
    parent: Path | None
    attached_at: int

    def __post_init__(self) -> None:
        """Without these the probes still work, but a protected path behind a symlink would go unnoticed."""
        granted = int(Path("/proc/self/status").read_bytes().partition(b"\nCapEff:")[2].split()[0], 16)
        if missing := [name for name, bits in _CAPABILITIES.items() if not granted & bits]:
            raise ObserverError(
                f"cannot look into containers: the observer lacks {' and '.join(missing)}; "
                "give its container or service the capabilities in docs/one-host.md"
            )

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
        sandbox.late |= self._has_older_process(pids)
        return None if os.getpid() in pids else sandbox

    def _has_older_process(self, pids: list[int]) -> bool:
        for pid in filter(None, pids):
            with suppress(OSError):
                ticks = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
                if (ticks + 1) * _TICK_NS < self.attached_at:
                    return True
        return False
