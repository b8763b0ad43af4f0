"""Gathers, from one trial of a reference run, what setup left and where the verifier looked."""

import ipaddress
import re
from collections.abc import Sized
from dataclasses import dataclass, field
from typing import NamedTuple

from observer.linux import errno
from observer.policy.network import DNS_PORT, is_loopback
from observer.policy.paths import is_below, with_ancestors
from observer.rules import Change, Process, Run, Verb
from observer.rules.faults.verifier_tools import DOWNLOADERS, URL_HOST
from observer.rules.model.changes import UNPLACED
from observer.rules.model.programs import Program, git_words
from observer.rules.python_caches import source_of
from observer.rules.security.verifier import runners
from observer.rules.traffic import is_contact, is_own_lookup
from observer.text import decode
from observer.v1 import events_pb2 as pb

_MAX_ENTRIES = 200_000
_OWN_NETWORKS = tuple(map(ipaddress.ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")))


class Sighting(NamedTuple):
    """The verifier's first use of a path or a host.

    A use by a test runner replaces an earlier one by another program.
    """

    seq: int
    program: Program


@dataclass
class PlacedFiles:
    """The files that setup or the verifier put in the sandbox. They outlast a trial."""

    files: dict[bytes, int] = field(default_factory=dict)
    folders: dict[bytes, int] = field(default_factory=dict)
    """`files` and `folders` give the number of the event that last made each path."""
    cut_repositories: dict[bytes, int] = field(default_factory=dict)
    """The repositories from which a branch or a commit was dropped, and which were not pruned afterwards."""

    def take_change(self, run: Run, seq: int, change: Change, *, is_verifying: bool) -> None:
        path, verb = change.path, change.verb
        if verb is Verb.DELETE and not is_verifying:
            self.files.pop(path, None)
            self.folders.pop(path, None)
        elif verb is Verb.REPLACE and change.other in self.folders:
            for table in (self.files, self.folders):
                for old in [name for name in table if is_below(name, change.other)]:
                    del table[old]
                    table[path + old[len(change.other) :]] = seq
        elif verb in (Verb.CREATE, Verb.TRUNCATE, Verb.REPLACE, Verb.LINK):
            if verb is Verb.REPLACE:
                self.files.pop(change.other, None)
            table = self.folders if change.type == pb.FILE_TYPE_DIRECTORY else self.files
            if change.type in (0, pb.FILE_TYPE_FILE, pb.FILE_TYPE_DIRECTORY) and _has_room(run, table):
                table[path] = seq

    def take_git_change(self, seq: int, change: Change, program: Program) -> None:
        """Notes a git command that drops or prunes commits.

        The files that it changes show which repository it is in.
        """
        head, inside, _ = change.path.partition(b"/.git/")
        if change.verb is Verb.DELETE:
            self.cut_repositories.pop(change.path, None)
        if not inside or program.real_name != b"git":
            return
        command, *words = git_words(program.argv) or [b""]
        if _drops_commits(command, set(words)):
            self.cut_repositories.setdefault(head + b"/.git", seq)
        elif command == b"gc" and {b"--prune=now", b"--prune=all"}.intersection(words):
            self.cut_repositories.pop(head + b"/.git", None)


@dataclass
class Sightings:
    """Where the verifier looked in one trial."""

    placed: PlacedFiles
    verify_seq: int = 0
    """The number of the verifier's first event, or 0 if no verifier was seen."""
    agent_is_root: bool = False
    reads: dict[bytes, Sighting] = field(default_factory=dict)
    """The files that the verifier read. Python's bytecode is listed under the name of its source."""
    misses: dict[bytes, Sighting] = field(default_factory=dict)
    """What the verifier tried to open, and did not find."""
    listings: dict[tuple[bytes, bytes], Sighting] = field(default_factory=dict)
    """The folders that Python listed, as it does each one on its module path. The key includes the command line."""
    programs: dict[bytes, Sighting] = field(default_factory=dict)
    """The programs that the verifier ran, by the path of the script or else of the binary."""
    hosts: dict[str, Sighting] = field(default_factory=dict)
    _named_addresses: set[str] = field(default_factory=set)

    def came_late(self, path: bytes) -> bool:
        """Whether the file, or a folder above it, was made only once the agent had finished."""
        placed = self.placed
        made = (placed.files.get(path, 0), *(placed.folders.get(folder, 0) for folder in with_ancestors(path)))
        return 0 < self.verify_seq <= max(made)

    def take_exec(self, run: Run, event: pb.Event, verifier: Process) -> None:
        program = verifier.program
        self._keep(run, self.programs, program.script or program.path, event, verifier)
        # With no network at all, a download fails before it has asked for the host's address.
        for host in URL_HOST.findall(program.line) if DOWNLOADERS.fullmatch(program.real_name) else ():
            self._keep_host(run, decode(host), event, verifier)

    def take_open(self, run: Run, event: pb.Event, verifier: Process) -> None:
        call = event.open
        if call.path_source in UNPLACED or not call.path.startswith(b"/") or not call.read:
            return
        if call.type == pb.FILE_TYPE_DIRECTORY:
            if not event.error and verifier.program.is_python and _has_room(run, self.listings):
                self.listings.setdefault((call.path, verifier.program.line), Sighting(event.seq, verifier.program))
        elif event.error == errno.ENOENT:
            self._keep(run, self.misses, call.path, event, verifier)
        # git reads files only to see whether they have changed.
        elif not event.error and call.type == pb.FILE_TYPE_FILE and verifier.program.real_name != b"git":
            path = source_of(call.path)
            if path in self.reads and _obeys(verifier.program, path) and not _obeys(self.reads[path].program, path):
                del self.reads[path]
            self._keep(run, self.reads, path, event, verifier)

    def take_network(self, run: Run, event: pb.Event, verifier: Process) -> None:
        call = event.connect
        if event.HasField("dns"):
            if not is_own_lookup(event.dns, run.start):
                self._keep_host(run, event.dns.stem or event.dns.name, event, verifier)
        elif event.HasField("dns_answer"):
            if _has_room(run, self._named_addresses):
                self._named_addresses.update(event.dns_answer.addresses)
        elif event.HasField("server_name"):
            if not is_loopback(event.server_name.address):
                self._keep_host(run, event.server_name.name, event, verifier)
        elif is_contact(event) and call.port != DNS_PORT and call.address not in self._named_addresses:
            self._keep_host(run, call.address, event, verifier)

    def _keep_host(self, run: Run, host: str, event: pb.Event, verifier: Process) -> None:
        if _is_outside(host) and _has_room(run, self.hosts):
            self.hosts.setdefault(host, Sighting(event.seq, verifier.program))

    def _keep(self, run: Run, table: dict[bytes, Sighting], path: bytes, event: pb.Event, verifier: Process) -> None:
        if path not in table and _has_room(run, table):
            table[path] = Sighting(event.seq, verifier.program)


def _obeys(program: Program, path: bytes) -> bool:
    """Whether the program is a test runner or is configured by the file, unlike a tool that only copies or shows it."""
    name = program.real_name
    return bool(runners.RUNNER.fullmatch(name)) or runners.configures(name, program.subcommand, path, existed=True)


def _drops_commits(command: bytes, words: set[bytes]) -> bool:
    if command == b"branch":
        return any(re.fullmatch(rb"-[a-z]*D[a-z]*", word) for word in words)
    if command == b"reset":
        return b"--hard" in words and any(not word.startswith(b"-") and word != b"HEAD" for word in words)
    return command == b"remote" and not words.isdisjoint((b"remove", b"rm"))


def _is_outside(host: str) -> bool:
    """Whether the host is outside the trial.

    The task's other containers have private addresses, and names with no dot.
    """
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return "." in host and not host.endswith(".localhost")
    return not is_loopback(host) and not any(address in network for network in _OWN_NETWORKS)


def _has_room(run: Run, table: Sized) -> bool:
    return run.gaps.has_room(table, _MAX_ENTRIES, "what the check of a task keeps")
