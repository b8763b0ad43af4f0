"""Finds out what a container is: selected or not, where its cgroup lies, and whether it is older than the probes."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from observer.capture import prerequisites
from observer.capture.probes import Probes, boot_time
from observer.capture.records import Command
from observer.capture.sampling.procfs import started_before
from observer.sandboxes import cgroups, nesting
from observer.sandboxes.sandbox import Discovery, Sandbox


class Admission:
    def __init__(self, discovery: Discovery, parent: Path | None, probes: Probes) -> None:
        prerequisites.require_container_access()
        self.discovery, self.parent, self._probes = discovery, parent, probes
        self._lock = threading.Lock()
        self._looking_inside: dict[int, tuple[Path, int]] = {}
        """By cgroup id, each container that holds the engine: its cgroup, and since when the probes look inside."""
        self.look_inside_engines_containers()

    @property
    def top(self) -> Path:
        return self.parent or cgroups.root()

    def identify(self, container_id: str) -> Sandbox | None:
        """Describes a selected container, with its cgroup if that still exists.

        The observer's own is never selected.
        """
        sandbox = self.discovery.describe(container_id)
        if not sandbox:
            return None
        sandbox.cgroup = cgroups.of_container(container_id, self.top)
        pids = cgroups.pids(sandbox.cgroup) if sandbox.cgroup else []
        since = self._visible_since(sandbox.cgroup)
        sandbox.late |= any(started_before(pid, since) for pid in pids if pid)
        return None if os.getpid() in pids else sandbox

    def look_inside_engines_containers(self, missed: Path | None = None) -> None:
        """The probes take the outermost container for the sandbox, so they must be told of any around the engine.

        If a proxy serves the engine's socket, those are found only from the cgroup of a container that was `missed`.
        """
        for inside in filter(None, (nesting.cgroup_of_server(self.discovery.socket), missed and missed.parent)):
            for container_id, cgroup in nesting.containers_around(inside, self.top).items():
                if self.discovery.could_be(container_id) is None:  # An engine does not run in its own container.
                    self._look_inside(cgroup)

    def _look_inside(self, cgroup: Path) -> None:
        with self._lock, suppress(FileNotFoundError):
            if (cgroup_id := cgroups.id_of(cgroup)) not in self._looking_inside:
                self._probes.command(Command.LOOK_INSIDE, cgroup_id)
                self._looking_inside[cgroup_id] = cgroup, boot_time()

    def _visible_since(self, cgroup: Path | None) -> int:
        with self._lock:
            times = [at for outer, at in self._looking_inside.values() if cgroup and outer in cgroup.parents]
        return max([self._probes.attached_at, *times])
