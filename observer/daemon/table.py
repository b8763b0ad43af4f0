"""The table of sandboxes. Only the supervisor's thread changes it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum, auto

from observer.capture.files.root import Root
from observer.sandboxes.sandbox import Sandbox
from observer.v1.events_pb2 import Event


class SandboxState(Enum):
    IDENTIFYING = auto()
    """The probes see a new container before its engine reports it, so its records wait until the engine names it."""
    RECORDING = auto()
    """The sandbox is selected, and a worker has its run."""
    ENDING = auto()
    """The sandbox is no longer observed, and its worker is finishing the run."""
    UNSAVED = auto()
    """The run has a verdict, and its worker is waiting for room on the disk."""
    GONE = auto()
    """The sandbox has left the table: it was not selected, or its run is stored or given up."""


@dataclass(eq=False)
class SandboxEntry:
    cgroup_id: int
    """The key by which the probes know the sandbox. It is 0 for a container that they cannot see."""
    container_id: str
    began_at: int
    state: SandboxState = SandboxState.IDENTIFYING
    identified: threading.Event = field(default_factory=threading.Event)
    sandbox: Sandbox | None = None
    """Set once the sandbox is known to be selected."""
    has_room: bool = True
    """False if the observer had no descriptors left for the sandbox."""
    root: Root = field(default_factory=Root)
    held: list[bytes | list[Event]] = field(default_factory=list)
    """Records and events that came while it was being identified."""
    held_bytes: int = 0
    lost: int = 0
    """The kernel's count of its lost records, as last reported."""

    @property
    def run_id(self) -> str:
        return self.sandbox.start.run_id if self.sandbox else ""


class SandboxTable:
    def __init__(self) -> None:
        self.observed: dict[int, SandboxEntry] = {}
        """The sandboxes that are being identified or recorded, by cgroup id."""
        self.by_run: dict[str, SandboxEntry] = {}
        """The sandboxes whose run a worker has, by run id."""
        self._closer = ThreadPoolExecutor(1, "closer")

    def entries(self) -> list[SandboxEntry]:
        return list({*self.observed.values(), *self.by_run.values()})

    def add(self, entry: SandboxEntry) -> SandboxEntry:
        self._place(entry)
        return entry

    def move(self, entry: SandboxEntry, state: SandboxState) -> None:
        """Every change of state goes through here."""
        if self.observed.get(entry.cgroup_id) is entry:
            del self.observed[entry.cgroup_id]
        self.by_run.pop(entry.run_id, None)
        entry.state = state
        self._place(entry)
        if state in (SandboxState.UNSAVED, SandboxState.GONE):
            # Closing the last hold on a removed container's root unmounts it, which waits for the disk.
            self._closer.submit(entry.root.close)
        entry.identified.set()

    def _place(self, entry: SandboxEntry) -> None:
        if entry.cgroup_id and entry.state in (SandboxState.IDENTIFYING, SandboxState.RECORDING):
            self.observed[entry.cgroup_id] = entry
        if entry.state in (SandboxState.RECORDING, SandboxState.ENDING, SandboxState.UNSAVED):
            self.by_run[entry.run_id] = entry
