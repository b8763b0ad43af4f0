"""Groups background processes into jobs, so that a server counts as one with its wrappers, workers and loggers."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from observer.rules import Process
from observer.rules.common import open_descriptors
from observer.v1 import events_pb2 as pb

Address = int | bytes
"""A port, or a Unix socket's path."""
Addresses = Mapping[int, Iterable[Address]]
"""The addresses of each process, by its number."""


@dataclass(eq=False)
class Job:
    """A tree of processes, and the trees that pipes join to it. The oldest member is first."""

    members: list[Process] = field(default_factory=list)
    serves: set[Address] = field(default_factory=set)
    uses: set[Address] = field(default_factory=set)
    holds: set[bytes] = field(default_factory=set)
    """The named pipes that the job has open for reading."""

    @property
    def key(self) -> str:
        return self.members[0].program.command

    @property
    def is_only_a_timer(self) -> bool:
        """Busybox's `timeout` keeps time in a detached process, which ends within a second of the command."""
        return all(member.program.real_name == b"timeout" and member.program.genuine for member in self.members)

    def follows(self, path: bytes) -> bool:
        """Whether the job waits for writes to the path: it holds the named pipe, or runs `tail` on the file."""
        tails = (member.program for member in self.members if member.program.real_name == b"tail")
        return path in self.holds or any(
            posixpath.normpath(posixpath.join(tail.cwd, word)) == path for tail in tails for word in tail.argv[1:]
        )


def group(processes: list[Process], serves: Addresses, uses: Addresses) -> list[Job]:
    leaders = {process.number: process.number for process in processes}

    def leader(number: int) -> int:
        while leaders[number] != number:
            leaders[number] = leaders[leaders[number]]
            number = leaders[number]
        return number

    pipes: dict[int, int] = {}
    for process in processes:
        common = {stream.inode for stream in process.step.streams}
        own = [d.inode for d in open_descriptors(process) if d.type == pb.FILE_TYPE_PIPE and d.inode not in common]
        for other in (process.parent, *(pipes.setdefault(inode, process.number) for inode in own)):
            if other in leaders:
                leaders[leader(process.number)] = leader(other)
    jobs: dict[int, Job] = {}
    for process in sorted(processes, key=lambda process: process.number):
        job = jobs.setdefault(leader(process.number), Job())
        job.members.append(process)
        job.serves.update(serves.get(process.number, ()), (d.port for d in open_descriptors(process) if d.port))
        job.holds.update(d.origin for d in open_descriptors(process) if d.type == pb.FILE_TYPE_PIPE and d.read)
        job.uses.update(uses.get(process.number, ()))
    return list(jobs.values())


def with_dependencies(wanted: list[Job], jobs: list[Job]) -> list[Job]:
    """Adds the jobs that the wanted ones connect to, directly or not."""
    found = list(wanted)
    for job in found:  # The list grows during the loop, which follows indirect connections too.
        found += [other for other in jobs if job.uses & other.serves and other not in found]
    return found
