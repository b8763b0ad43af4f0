"""A lock or a port that an earlier command never gave back."""

from dataclasses import dataclass

from observer.bounded import forget_oldest
from observer.events.messages import detached
from observer.linux import errno
from observer.rules import Blame, Change, Command, Doc, Filter, Phase, Process, Rule, Verb
from observer.rules.common import failed, open_descriptors
from observer.rules.hygiene.lock_files import LOCK_ENDINGS, LockFiles
from observer.rules.wording import quoted, shown
from observer.v1 import events_pb2 as pb

_ERESTARTSYS = 512  # The kernel returns this when a signal interrupts a wait, which is how `flock -w` times out.
_LOCK_REFUSALS = (errno.EAGAIN, errno.EACCES, errno.EINTR, _ERESTARTSYS)
_MAX_TRACKED = 10_000


@dataclass(frozen=True, slots=True)
class _Claim:
    """The last time that a command took a resource."""

    process: Process
    command: Command
    blame: Blame
    seq: int
    exclusive: bool = True


class _Conflict(Rule):
    """The base of the rules on a resource, a lock or a port, that an earlier command still holds.

    System calls show who took the resource and who was refused it. Closing makes no event, so only samples show who
    still holds it.
    """

    compromises = True

    def start(self) -> None:
        self._claims: dict[int, dict[int, _Claim]] = {}
        """The claims on each resource, by its inode or port and then by the command's number."""
        self._unexplained: dict[tuple[int, int], tuple[pb.Event, str]] = {}

    def on_sample(self, event: pb.Event) -> None:
        for (_, resource), (refusal, what) in self._unexplained.items():
            self._explain(refusal, resource, what)
        self._unexplained.clear()

    def _holds(self, descriptor: pb.Descriptor, resource: int) -> bool:
        raise NotImplementedError

    def _claim(self, event: pb.Event, resource: int, *, exclusive: bool = True) -> None:
        process = self.run.process(event.process)
        claims = self._claims[resource] = self._claims.pop(resource, {})
        claims.pop(process.command.number, None)
        claims[process.command.number] = _Claim(
            process, process.command, Blame.of(self.run.actor(process)), event.seq, exclusive
        )
        for table in (claims, self._claims):
            forget_oldest(table, _MAX_TRACKED)

    def _refuse(self, event: pb.Event, resource: int, what: str) -> None:
        """Looks for the holder now and at the next sample, since it may be unsampled now, or gone by then."""
        key = (event.process, resource)
        if (
            key not in self._unexplained
            and not self._explain(event, resource, what)
            and self.has_room(self._unexplained)
        ):
            self._unexplained[key] = detached(event), what

    def _explain(self, refusal: pb.Event, resource: int, what: str) -> bool:
        """Reports the refusal if a process of an earlier, finished command holds the resource.

        Returns whether it did.
        """
        victim = self.run.process(refusal.process)
        claims = self._claims.get(resource, {})
        # The last process to take the resource is the one in the way, unless that is the victim itself.
        claim = next((c for c in reversed(claims.values()) if c.process is not victim and c.seq < refusal.seq), None)
        if claim is None or claim.command.number >= victim.command.number:
            return False
        command = claim.command
        if not 0 < (command.finished_ns or 0) <= refusal.time_ns or not self._obstructs(claim, claims, victim):
            return False
        for holder in self.run.alive.values():
            if holder.command is command and any(
                self._holds(descriptor, resource) for descriptor in open_descriptors(holder)
            ):
                self.report(
                    refusal,
                    f"{quoted(victim)} {what}, which {quoted(holder)} has held since {quoted(command)} finished; "
                    "stop that process first",
                    key=self._key(victim, resource),
                    blame=claim.blame,
                    evidence=[claim.seq],
                    compromises=self.run.phase is not Phase.SETUP,
                )
                return True
        return False

    def _obstructs(self, claim: _Claim, claims: dict[int, _Claim], victim: Process) -> bool:
        return True

    def _key(self, victim: Process, resource: int) -> tuple[int, int]:
        return 0, resource


class StaleLock(_Conflict):
    name = "stale-lock"
    doc = Doc(
        summary="A lock from an earlier command blocks a later one.",
        fires="A process is refused a file lock (`flock` or `fcntl`), or waits for one, because a process of an "
        "earlier, finished command still holds it. The rule also fires if a process fails on a lock file whose maker "
        "has ended.",
        example="A `git commit` is killed and leaves `.git/index.lock`, so the next `git add` fails.",
        clean="Processes may contend within one command, or with a command that is still running. They may share a "
        "file by locking parts of it, as SQLite's do, unless a writer shuts the other out for good. The finding for a "
        "lock file is withdrawn once the file is removed.",
        blame="The party that took the lock. The harness is blamed if it killed the maker of a lock file, and the "
        "environment if a lock file in `.git` came with the image.",
        tuning="Stop the process that holds the lock, or remove the lock file.",
        blind="The rule misses a lock file that a program only looks for, or whose name does not end in `lock`, `LOCK` "
        "or `.lck`. It misses a wait that falls between two samples.",
    )

    def start(self) -> None:
        super().start()
        self._files = LockFiles(self.run)

    def wants(self) -> dict[str, Filter]:
        return dict.fromkeys(("change", "read"), Filter(ends=LOCK_ENDINGS, unplaced=False))

    def on_read(self, event: pb.Event, path: bytes) -> None:
        """git opens its lock files for reading as well as writing, so its refusals arrive as reads."""
        if event.error == errno.EEXIST:
            self._files.note_refusal(event, path)

    def on_change(self, event: pb.Event, change: Change) -> None:
        if event.error == errno.EEXIST:
            self._files.note_refusal(event, change.path)
        elif not event.error and change.verb in (Verb.DELETE, Verb.MOVE):
            self._files.note_removal(change.path)
            self.withdraw(change.path)
        elif not event.error and change.verb in (Verb.CREATE, Verb.LINK):
            self._files.note_making(event, change.path)

    def on_signal(self, event: pb.Event) -> None:
        self._files.note_signal(event)

    def on_exit(self, event: pb.Event) -> None:
        victim = self.run.process(event.process)
        if (stale := self._files.refused(victim)) and failed(victim):
            self.report(
                event,
                f"{quoted(victim)} failed on the lock file {shown(stale.path)}, which {stale.origin}; remove it",
                key=stale.path,
                blame=stale.blame,
                evidence=stale.evidence,
                compromises=self.run.phase is not Phase.SETUP,
            )

    def on_lock(self, event: pb.Event) -> None:
        lock = event.lock
        if event.error in _LOCK_REFUSALS:
            self._refuse(event, lock.inode, f"was refused the lock on {shown(lock.path)}")
        elif not event.error and lock.mode != pb.Lock.MODE_UNLOCK:
            exclusive = lock.mode == pb.Lock.MODE_EXCLUSIVE
            self._claim(event, lock.inode, exclusive=exclusive)
            if exclusive:
                self.withdraw((event.process, lock.inode))

    def on_process_sample(self, event: pb.Event) -> None:
        if event.process_sample.blocked_in in ("flock", "fcntl"):
            for file in event.process_sample.waits_for:
                self._refuse(event, file.inode, f"waited for the lock on {shown(file.origin)}")

    def _holds(self, descriptor: pb.Descriptor, resource: int) -> bool:
        return descriptor.locked and descriptor.inode == resource

    def _obstructs(self, claim: _Claim, claims: dict[int, _Claim], victim: Process) -> bool:
        """A command with its own lock on the file expects readers, so only an exclusive lock obstructs it."""
        return claim.exclusive or victim.command.number not in claims

    def _key(self, victim: Process, resource: int) -> tuple[int, int]:
        """A process that shares the file gets a finding of its own, which is withdrawn if it later gets the lock."""
        return victim.number if victim.command.number in self._claims[resource] else 0, resource


class PortConflict(_Conflict):
    name = "port-conflict"
    doc = Doc(
        summary="A server from an earlier command still holds a port.",
        fires="A process cannot bind a port, because a process of an earlier, finished command still listens on it.",
        example="The agent starts its server in the background, edits the code, and starts the server again without "
        "stopping the first.",
        clean="A conflict does not count within one command, or with a command that is still running. Nor does a port "
        "that is in TIME_WAIT, or that is taken outside the sandbox.",
        blame="The party that first bound the port.",
        tuning="Stop the earlier process before starting the next.",
        blind="The rule misses Unix sockets, and a TCP socket that is bound but does not listen.",
    )

    def on_bind(self, event: pb.Event) -> None:
        self._take(event, event.bind)

    def on_listen(self, event: pb.Event) -> None:
        """The kernel may have chosen the port, and with SO_REUSEADDR the refusal may come only now."""
        self._take(event, event.listen)

    def _take(self, event: pb.Event, call: pb.Endpoint) -> None:
        port = call.protocol << 16 | call.port  # TCP and UDP have separate port numbers.
        if call.port and event.error == errno.EADDRINUSE:
            self._refuse(event, port, f"could not bind port {call.port}")
        elif call.port and not event.error:
            self._claim(event, port)

    def _holds(self, descriptor: pb.Descriptor, resource: int) -> bool:
        return descriptor.port == resource & 0xFFFF
