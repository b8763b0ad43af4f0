"""The processes of one sandbox that are alive, or dead and not yet reaped."""

from collections.abc import Iterator
from dataclasses import dataclass, field

MAX_PROCESSES = 100_000  # more than the kernel's table holds, so only lost exits or zombies can fill it


@dataclass(slots=True)
class LiveProcess:
    number: int
    pid: int
    step: int
    parent: int
    start_ns: int  # on the boot clock; with the pid it survives pid reuse
    sandbox_pid: int = 0
    leads_step: bool = False
    exited: bool = False
    gone: bool = False  # a sample found it reaped with no wait call
    children: set[int] = field(default_factory=set)


class LiveProcesses:
    def __init__(self) -> None:
        self._by_number: dict[int, LiveProcess] = {}
        self._by_sandbox_pid: dict[int, LiveProcess] = {}

    def __iter__(self) -> Iterator[LiveProcess]:
        return iter(self._by_number.values())

    def __len__(self) -> int:
        return len(self._by_number)

    def get(self, number: int) -> LiveProcess | None:
        return self._by_number.get(number)

    def named(self, sandbox_pid: int) -> LiveProcess | None:
        """The process that the sandbox means by this pid."""
        return self._by_sandbox_pid.get(sandbox_pid)

    def add(self, process: LiveProcess) -> None:
        self._by_number[process.number] = process
        self._by_sandbox_pid[process.sandbox_pid] = process
        if parent := self.get(process.parent):
            parent.children.add(process.number)

    def bury(self, process: LiveProcess, heir: int) -> list[LiveProcess]:
        """Notes an exit, and returns the children that pass to `heir`."""
        process.exited = True
        orphans = [self._by_number[number] for number in sorted(process.children)]
        for orphan in orphans:
            orphan.parent = heir
        if adopter := self.get(heir):
            adopter.children |= process.children
        process.children = set()
        return orphans

    def remove(self, process: LiveProcess) -> None:
        del self._by_number[process.number]
        if self.named(process.sandbox_pid) is process:
            del self._by_sandbox_pid[process.sandbox_pid]
        if parent := self.get(process.parent):
            parent.children.discard(process.number)
