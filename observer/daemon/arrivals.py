"""Sees to it that every selected container gets a run, also one that the kernel does not meet by itself."""

import time

from observer.bounded import forget_oldest
from observer.capture.gaps import gap
from observer.daemon.admission import Admission, has_own_kernel
from observer.daemon.roster import Roster
from observer.sandboxes import cgroups
from observer.sandboxes.sandbox import Sandbox
from observer.v1.events_pb2 import Event, Gap

UNSEEN_SECONDS = 10  # how long after its start a container may still not have reached its first exec
_REMEMBERED = 4096


class Arrivals:
    def __init__(self, admission: Admission) -> None:
        self.admission = admission
        self.met: dict[str, None] = {}  # containers that have had a run
        self.expected: dict[str, float] = {}  # containers that have started, and when to give up on the kernel

    def identify(self, container: str) -> Sandbox | None:
        """For a container that the kernel has met. Under gVisor or Kata, what it met is only the runtime."""
        sandbox = self.admission.identify(container)
        if not sandbox or has_own_kernel(sandbox):
            return None
        self._note(container)
        return sandbox

    def check(self, roster: Roster, *, patient: bool = True) -> None:
        now = time.monotonic()
        for container in self.admission.discovery.take_started():
            if container not in self.met and (sandbox := self.admission.identify(container)):
                self.expected[container] = 0 if sandbox.late or has_own_kernel(sandbox) else now + UNSEEN_SECONDS
        for container, deadline in list(self.expected.items()):
            if patient and container not in self.met and deadline > now:
                continue
            del self.expected[container]
            if container in self.met or any(container in self.met for _ in roster.identified()):
                continue
            if sandbox := self.admission.identify(container):
                self._take_up(sandbox, roster)

    def _take_up(self, sandbox: Sandbox, roster: Roster) -> None:
        if has_own_kernel(sandbox):
            roster.add_unseen(sandbox, _unsupported(sandbox, "has a kernel of its own"))
        elif sandbox.late and sandbox.cgroup:
            roster.add(sandbox, min(cgroups.pids(sandbox.cgroup), default=0))
        elif sandbox.cgroup or not self.admission.parent:
            roster.add_unseen(sandbox, _unsupported(sandbox, "ran nothing in a cgroup v2 of its own"))
        else:
            return  # it lies outside --cgroup-parent
        self._note(sandbox.start.container_id)

    def _note(self, container: str) -> None:
        self.met[container] = None
        forget_oldest(self.met, _REMEMBERED)


def _unsupported(sandbox: Sandbox, cause: str) -> Event:
    runtime = sandbox.environment.runtime or "unknown"
    detail = f"The probes cannot see this container: its runtime ({runtime}) {cause}; use runc or crun."
    return gap(Gap.REASON_UNSUPPORTED_RUNTIME, detail)
