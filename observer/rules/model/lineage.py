"""Where the agent's deliverables came from: which commands made them, from which given files and hosts.

The kernel shows which files a process opened, but not what went through pipes and shell variables. So a file is traced
in two ways. Its *close* sources are what its writer read, and what the processes of the same command read while they
ran beside the writer, as in a pipeline. Its *possible* sources are all that its command had read by then. To be fair to
the agent, a rule uses the close sources to show that a file was used, and the possible ones to show that it was not.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from observer.rules.model.processes import Command, Process
from observer.rules.model.programs import Program
from observer.shell import SHELLS

_MAX_WORK = 1_000_000
"""How many steps one trace may take."""


@dataclass(slots=True, eq=False)
class Activity:
    """What one process did for one command."""

    process: Process
    command: Command
    began: int
    ended: float = math.inf
    """`began` and `ended` are event numbers."""
    reads: "dict[Version, int]" = field(default_factory=dict)
    """How many times the process opened each file, less the times that it read only a part."""
    folders: set[bytes] = field(default_factory=set)
    urls: set[str] = field(default_factory=set)
    programs: list[Program] = field(default_factory=list)
    last_made: "Version | None" = None
    calls_a_server: bool = False
    """Whether the process talked to a local server other than by HTTP. Data may then have come by an unseen route."""

    @property
    def is_shell(self) -> bool:
        return (self.programs[-1] if self.programs else self.process.program).real_name in SHELLS


@dataclass(slots=True, eq=False)
class Version:
    """A given file, or what one command made of a file or a service."""

    path: bytes
    seq: int
    opener: Activity | None = None
    """The activity that opened the file for writing. None for a given file."""
    writers: list[Activity] = field(default_factory=list)
    base: "Version | None" = None
    """What was there before, if the command only changed it."""
    is_service: bool = False
    until: float = math.inf
    """The event at which its opener went on to another file."""

    @property
    def makers(self) -> list[Activity]:
        """The activities that wrote the file, or else its opener. A shell often opens a file for another program."""
        return self.writers or ([self.opener] if self.opener else [])


class Reach(Enum):
    CLOSE = auto()
    LIKELY = auto()
    """Like `CLOSE`, except that what a shell writes itself may come from anything that its command had read by then."""
    POSSIBLE = auto()


@dataclass
class Sources:
    """All that one version of a file comes from, through any number of files in between."""

    given: dict[bytes, int] = field(default_factory=dict)
    """The given files that were read whole, each with the event that first opened it."""
    glimpsed: set[bytes] = field(default_factory=set)
    """The given files of which only a part was read."""
    folders: set[bytes] = field(default_factory=set)
    urls: set[str] = field(default_factory=set)
    between: list[Version] = field(default_factory=list)
    commands: dict[Command, None] = field(default_factory=dict)
    programs: list[Program] = field(default_factory=list)
    calls_a_server: bool = False
    is_complete: bool = True


class Lineage:
    """The lineage of the present trial's files. The rule `lineage` fills it."""

    def __init__(self, *, is_followed: bool = False) -> None:
        self.is_followed = is_followed
        """Whether the lineage is being recorded. It is false too once the trial has outgrown the tables."""
        self.files: dict[tuple[int, int], Version] = {}
        """The present version of each file that the agent wrote, by device and inode."""
        self.given: dict[bytes, Version] = {}
        self.services: dict[bytes, Version] = {}
        """The agent's services, by a name such as `port 80`."""
        self.activities: dict[Command, list[Activity]] = defaultdict(list)
        self.deliverables: dict[bytes, Version] = {}
        """The agent's files and services that the verifier used, by path or by the name of the service."""
        self.checked: dict[bytes, int] = {}
        """The given files that the verifier read, each with that event."""
        self.succeeded: set[bytes] = set()
        """The names of the programs that the agent ran successfully, other than those that it wrote."""

    def all_activities(self) -> Iterator[Activity]:
        return (activity for activities in self.activities.values() for activity in activities)

    def trace(self, version: Version, reach: Reach) -> Sources:
        sources, budget = Sources(), _MAX_WORK
        pending, seen, taken = [version], {version}, set[Activity]()
        while pending:
            current = pending.pop()
            budget -= sum(len(self.activities[maker.command]) for maker in current.makers[:1])
            if budget < 0:
                sources.is_complete = False
                break
            found = {current.base: 1} if current.base else {}
            for activity in self._contributors(current, reach):
                if activity not in taken:
                    taken.add(activity)
                    _add(sources, activity)
                    found |= {read: times for read, times in activity.reads.items() if times > 0 or read not in found}
            sources.commands.update((maker.command, None) for maker in current.makers)
            for source, times in found.items():
                if source.opener is None and times > 0:
                    sources.given.setdefault(source.path, source.seq)
                elif source.opener is None:
                    sources.glimpsed.add(source.path)
                elif source not in seen:
                    seen.add(source)
                    pending.append(source)
                    sources.between.append(source)
        sources.glimpsed -= sources.given.keys()
        return sources

    def _contributors(self, version: Version, reach: Reach) -> Iterator[Activity]:
        makers = version.makers
        # What an installed agent writes itself comes from its model, and not from the files that it has read.
        if not makers or (makers[0].command.hosts_others and not version.is_service):
            return
        by_shell = any(maker.is_shell for maker in makers)
        began = min(version.seq if maker.is_shell else maker.began for maker in makers)
        ended = max(version.seq if maker.is_shell else maker.ended for maker in makers)
        if reach is Reach.POSSIBLE or (reach is Reach.LIKELY and by_shell):
            began = 0
        if reach is not Reach.CLOSE and by_shell:  # Only a shell's first write to a file is an event.
            ended = math.inf if reach is Reach.POSSIBLE else max(ended, version.until)
        for activity in self.activities[makers[0].command]:
            is_check = version in activity.reads and activity not in makers
            if activity.began <= ended and activity.ended >= began and not is_check:
                yield activity


def _add(sources: Sources, activity: Activity) -> None:
    sources.folders |= activity.folders
    sources.urls |= activity.urls
    sources.programs += activity.programs
    sources.calls_a_server |= activity.calls_a_server
