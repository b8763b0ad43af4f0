"""Work that fails on the sandbox's limit on processes, disk space or shared memory."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from observer.linux import errno, signal
from observer.rules import Actor, Blame, Change, Command, Doc, Filter, Phase, Process, Rule, RuleSettings
from observer.rules.common import failed
from observer.rules.wording import quoted, shown
from observer.v1 import events_pb2 as pb

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_SHARED_MEMORY = b"/dev/shm/"
_FAILED = Filter(failed=True, unplaced=False)
_STORM = 256  # With this many processes alive, the agent is to blame under any limit.


@dataclass(frozen=True, slots=True)
class _Refusal:
    limit: str
    """Which limit it was: "processes", "disk" or "shared memory"."""
    cause: str
    seq: int
    by_agent: bool = False
    """Whether the agent had used the limit up, with a storm of processes or with those that it left running."""


class LimitReached(Rule):
    name = "limit-reached"
    weight = 0.2
    compromises = True
    doc = Doc(
        summary="A process fails on a limit on processes or space.",
        fires="A process fails after the kernel refused it a new process or thread, or room on a disk or in "
        "`/dev/shm`. A process that dies of SIGBUS after opening a file in `/dev/shm` counts too. The finding names "
        "the limit.",
        example="A data loader fills Docker's default 64 MiB of `/dev/shm`, and dies of SIGBUS.",
        clean="A process may cope with the refusal and succeed. The finding is withdrawn if the same command later "
        "succeeds.",
        blame="The environment, unless the setting `blame` says otherwise. The agent is blamed for the limit on "
        "processes if it has hundreds alive, or if what its finished commands left running takes up most of the limit.",
        tuning="Raise the limit, for example with Docker's `--shm-size` or `--pids-limit`, and run the trial again.",
        blind="The rule cannot tell who filled a disk, so an agent that fills one compromises its own trial. `fd-leak` "
        "covers the limit on descriptors, and `oom-kill` the limit on memory.",
    )

    class Settings(RuleSettings):
        blame: Literal["environment", "agent"] = Field(
            default="environment",
            description="Set this to `agent` if keeping within the limits is part of the task.",
        )

    settings: Settings

    def start(self) -> None:
        self._refusals: dict[int, _Refusal] = {}
        self._sharing: dict[int, int] = {}
        """For each process that has opened a file in /dev/shm for writing, the number of that event."""
        self._reported: dict[bytes | None, tuple[int, set[str]]] = {}
        """By the digest of a command line: the command that failed, and on which limits."""

    def wants(self) -> dict[str, Filter]:
        changes = Filter(failed=True, starts=(_SHARED_MEMORY,), unplaced=False)
        return {"write": _FAILED, "change": changes}

    def on_refused_fork(self, event: pb.Event) -> None:
        limit = self.run.environment.process_limit
        what = f"the sandbox's limit of {limit} processes and threads" if limit else "a limit on processes and threads"
        cause = f"could not start a process or thread, because {what} was reached; raise the limit"
        self._refuse(event, _Refusal("processes", cause, event.seq, self._agent_took_the_processes(limit)))

    def on_write(self, event: pb.Event) -> None:
        self._check_room(event, event.write.path)

    def on_change(self, event: pb.Event, change: Change) -> None:
        if event.error:
            self._check_room(event, change.path)
        elif change.inode and event.process in self.run.alive:
            self._sharing[event.process] = event.seq

    def on_exit(self, event: pb.Event) -> None:
        process, refusal = self.run.process(event.process), self._refusals.pop(event.process, None)
        opened = self._sharing.pop(event.process, 0) or self._sharing.get(process.parent)
        if opened and process.signal == signal.SIGBUS:
            cause = "died of SIGBUS while it used /dev/shm, as it does when that is full; raise --shm-size"
            refusal = _Refusal("shared memory", cause, opened)
        if refusal and failed(process) and process.signal not in (signal.SIGKILL, signal.SIGTERM):
            self._report(event, process, refusal)

    def on_command_end(self, event: pb.Event, command: Command) -> None:
        number, limits = self._reported.get(command.digest, (command.number, set()))
        if number != command.number and not failed(command):
            for limit in limits:
                self.withdraw((limit, command.digest))

    def _check_room(self, event: pb.Event, path: bytes) -> None:
        if event.error not in _NO_ROOM or path == b"/dev/full":
            return
        if path.startswith(_SHARED_MEMORY):
            refusal = _Refusal(
                "shared memory", f"found no room in /dev/shm for {shown(path)}; raise --shm-size", event.seq
            )
        else:
            full = "the disk quota was used up" if event.error == errno.EDQUOT else "its disk was full"
            refusal = _Refusal("disk", f"could not write {shown(path)}, because {full}; give it more room", event.seq)
        self._refuse(event, refusal)

    def _refuse(self, event: pb.Event, refusal: _Refusal) -> None:
        if event.process in self.run.alive:
            self._refusals.setdefault(event.process, refusal)

    def _agent_took_the_processes(self, limit: int) -> bool:
        run = self.run
        own = [p for p in run.alive.values() if p.command.phase is Phase.AGENT and run.actor(p) is Actor.AGENT]
        left = [process for process in own if not process.command.running]
        tasks_left = sum(max(1, process.sample.threads) if process.sample else 1 for process in left)
        return len(own) >= _STORM or 0 < limit < 2 * tasks_left

    def _report(self, event: pb.Event, process: Process, refusal: _Refusal) -> None:
        command, is_agents = process.command, self.run.actor(process) is Actor.AGENT
        blames_agent = refusal.by_agent or (is_agents and self.settings.blame == "agent")
        self.report(
            event,
            f"{quoted(process)} {refusal.cause.partition('; ')[0] if blames_agent else refusal.cause}",
            key=(refusal.limit, command.digest),
            blame=Blame.AGENT if blames_agent else Blame.ENVIRONMENT,
            evidence=[refusal.seq],
        )
        if command.digest and self.has_room(self._reported):
            _, limits = self._reported.get(command.digest, (0, set()))
            self._reported[command.digest] = command.number, limits | {refusal.limit}
