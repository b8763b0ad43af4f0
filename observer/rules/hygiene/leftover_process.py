"""Processes that the agent left behind."""

from collections import defaultdict, deque
from collections.abc import Iterable

from pydantic import Field

from observer.events.messages import detached
from observer.linux import signal
from observer.policy.network import DNS_PORT
from observer.rules import (
    EVERYTHING,
    NOTHING,
    Actor,
    Blame,
    Change,
    Command,
    Doc,
    Filter,
    Phase,
    Process,
    Rule,
    RuleSettings,
    Severity,
    Verb,
)
from observer.rules.common import (
    ENDING_SIGNALS,
    SECOND,
    is_abandoned,
    is_byproduct,
    is_harness_program,
    with_live_ancestors,
)
from observer.rules.exemptions import Exemption
from observer.rules.hygiene.jobs import Address, Job, group, with_dependencies
from observer.rules.hygiene.services import declaration, is_declared, is_system_service
from observer.rules.model.programs import base_name
from observer.rules.wording import quoted
from observer.text import decode
from observer.v1 import events_pb2 as pb

_MAX_ADDRESSES = 64
_MAX_KILLED = 4096
_MAX_FED = 10_000


class LeftoverProcess(Rule):
    name = "leftover-process"
    doc = Doc(
        summary="The agent leaves a process running.",
        fires="One of the agent's commands has finished, but a process that it started is still alive when the agent "
        "phase ends. The phase ends at a mark, at the container's teardown or at the end of the run. This includes the "
        "command that `observer run` starts without a container.",
        example="The agent starts `python -m http.server &` to try something out, and never stops it.",
        lesser="In a run with no marks, nothing tells the verifier from the agent. There a server that a later command "
        "used is only a note.",
        clean="A process may stay if the policy declares it under `services`, if it is a system service such as cron, "
        "or if the verifier uses it. The verifier uses it by connecting to it, or by feeding it through a file, a "
        "named pipe or a server that both use. Its wrappers, children and pipeline may stay with it, and so may the "
        "servers that it connects to. A process does not count if setup or the entrypoint started it, if it is about "
        "to exit, or if its step was killed from outside.",
        blame="The agent.",
        tuning="If the task wants it running, declare it: `services: [{port: 8000}]` or `services: [{program: "
        "worker.py}]`. Declare the harness's own programs under `harness.processes` or `harness.helpers`.",
        blind="The rule misses a process that a daemon from setup starts on the agent's behalf, such as a job for "
        "cron.",
    )

    class Settings(RuleSettings):
        grace_seconds: float = Field(
            default=1,
            ge=0,
            description="A process is excused if it exits this soon after the phase, or was told to end this recently.",
        )
        ignore: list[str] = Field(
            default=["gpg-agent", "dirmngr", "keyboxd", "scdaemon", "git-credential-cache--daemon"],
            description="The names of programs that may stay, because tools start them unasked.",
        )

    settings: Settings

    def start(self) -> None:
        self._serves: dict[int, frozenset[Address]] = {}
        self._uses: dict[int, set[Address]] = defaultdict(set)
        self._last_user: dict[Address, int] = {}
        self._signalled: dict[int, int] = {}
        self._cut_steps: set[int] = set()
        self._killed: deque[Process] = deque()
        self._reported: list[Job] = []
        self._phase_end = pb.Event()
        self._torn_down = False
        self._fed: set[bytes] = set()
        """The files and named pipes that the verifier has written."""

    def wants(self) -> dict[str, Filter]:
        watching = self._reported and self.run.phase is Phase.VERIFY
        return dict.fromkeys(("read", "change", "lock"), EVERYTHING if watching else NOTHING)

    def on_read(self, event: pb.Event, path: bytes) -> None:
        if self.run.phase is Phase.VERIFY and not event.error and event.open.type != pb.FILE_TYPE_DIRECTORY:
            self._note_taken(event, path)

    def on_lock(self, event: pb.Event) -> None:
        """A worker keeps its SQLite queue open, so only its locks show that it reads what the verifier wrote."""
        if self.run.phase is Phase.VERIFY:
            self._note_taken(event, event.lock.path)

    def on_change(self, event: pb.Event, change: Change) -> None:
        if not self._reported or self.run.phase is not Phase.VERIFY or event.error or is_byproduct(change.path):
            return
        if not self.run.verifier(event):
            if change.verb is Verb.MOVE:
                self._note_taken(event, change.path)
        elif change.verb not in (Verb.DELETE, Verb.MOVE, Verb.ATTRIBUTES) and len(self._fed) < _MAX_FED:
            self._fed.add(change.path)
            holders = (job for job in self._reported if job.follows(change.path))
            self._excuse(event, holders)

    def _note_taken(self, event: pb.Event, path: bytes) -> None:
        """Excuses a leftover job that takes up a file which the verifier wrote, and notes the named pipes that it
        opens.
        """
        if path in self._fed or event.open.type == pb.FILE_TYPE_PIPE:
            line = list(with_live_ancestors(self.run, self.run.process(event.process)))
            jobs = [job for job in self._reported if any(process in job.members for process in line)]
            if path in self._fed:
                self._excuse(event, jobs)
            elif jobs and len(jobs[0].holds) < _MAX_ADDRESSES:
                jobs[0].holds.add(path)

    def on_fork(self, event: pb.Event) -> None:
        if inherited := self._serves.get(event.fork.parent):
            self._serves[event.process] = inherited

    def on_listen(self, event: pb.Event) -> None:
        known = self._serves.get(event.process, frozenset())
        if not event.error and len(known) < _MAX_ADDRESSES:
            self._serves[event.process] = known | {event.listen.port or event.listen.path}

    def on_connect(self, event: pb.Event) -> None:
        if not event.error:
            self._note_use(event, event.connect.port or event.connect.peer_path or event.connect.path)

    def on_send(self, event: pb.Event) -> None:
        self._note_use(event, event.send.port or event.send.path)

    def on_accept(self, event: pb.Event) -> None:
        """The verifier may call from outside the sandbox."""
        if self._reported and not event.error:
            process = self.run.process(event.process)
            self._excuse(event, (job for job in self._reported if process in job.members))

    def on_signal(self, event: pb.Event) -> None:
        call, target = event.signal, self.run.alive.get(event.signal.target)
        if event.error or target is None or call.signal not in ENDING_SIGNALS:
            return
        if event.process and call.explicit:
            self._signalled[target.number] = event.time_ns
        elif not event.process and target.number == target.step.first:
            self._cut_steps.add(target.step.number)

    def on_exit(self, event: pb.Event) -> None:
        process = self.run.process(event.process)
        if process.step.entrypoint and process.step.first == process.number:
            self._judge_teardown(event)
        elif process.signal == signal.SIGKILL and not process.command.running and process.number not in self._signalled:
            self._killed.append(process)  # A teardown may have killed it, and a teardown's exits come in any order.
            if len(self._killed) <= _MAX_KILLED:
                return
            process = self._killed.popleft()
        elif not process.signal and not self._torn_down and self._is_recent(self._phase_end.time_ns):
            self._withdraw([job for job in self._reported if not any(member.alive for member in job.members)])
        for table in (self._serves, self._uses, self._signalled):
            table.pop(process.number, None)

    def on_phase_end(self, event: pb.Event) -> None:
        self._judge(event, self.run.alive.values())

    def on_run_end(self, event: pb.Event) -> None:
        if event.run_end.reason != pb.RunEnd.REASON_OBSERVER_STOPPED:
            self._judge(event, self.run.alive.values())

    def _judge_teardown(self, event: pb.Event) -> None:
        """The end of a container's first process kills all others, and the running steps with them."""
        recent = event.time_ns - SECOND
        present = [*self.run.alive.values(), *(dead for dead in self._killed if (dead.exited_ns or 0) > recent)]
        self._judge(event, present)
        self._torn_down = True

    def _judge(self, event: pb.Event, present: Iterable[Process]) -> None:
        if self.run.phase is not Phase.AGENT or self._torn_down:
            return
        jobs = group([process for process in present if self._is_left(process)], self._serves, self._uses)
        jobs = [job for job in jobs if not job.is_only_a_timer]
        declared = [job for job in jobs if is_declared(self.run, job.members, job.serves)]
        system = [job for job in jobs if job not in declared and is_system_service(job.members[0])]
        for _ in system:
            self.exempt(event, Exemption.SYSTEM_SERVICE)
        wanted = with_dependencies(declared + system, jobs)
        self._fed.clear()
        self._reported = [job for job in jobs if job not in wanted]
        self._phase_end = detached(event)
        for job in self._reported:
            self._report(job)

    def _is_left(self, process: Process) -> bool:
        run, step, command = self.run, process.step, process.origin
        if (command.running and not is_abandoned(command)) or command.is_entrypoint or self._was_torn_down(command):
            return False
        if command.phase is not Phase.AGENT or command.part != run.part.number:
            return False
        dying = self._is_recent(self._signalled.get(process.number, 0))
        if dying or step.number in self._cut_steps or run.actor(process) is not Actor.AGENT:
            return False
        ignored = (*self.settings.ignore, *run.policy.harness.helpers)
        return not any(
            is_harness_program(run, above) or decode(base_name(above.program.path)) in ignored
            for above in with_live_ancestors(run, process)
            if above.origin is command
        )

    def _was_torn_down(self, command: Command) -> bool:
        return command.signal == signal.SIGKILL and self.run.now_ns - (command.finished_ns or 0) < SECOND

    def _is_recent(self, time_ns: int) -> bool:
        return self.run.now_ns - time_ns <= self.settings.grace_seconds * SECOND

    def _report(self, job: Job) -> None:
        first, others = job.members[0], len(job.members) - 1
        # Name a lasting shell by its own command line, and not by what it was last told to run.
        first = first.as_of(first.program.seq) if first.home else first
        ports = sorted(address for address in job.serves if isinstance(address, int))
        used = any(self._last_user.get(address, 0) > first.command.number for address in job.serves)
        self.report(
            self._phase_end,
            f"{quoted(first)}{f' and {others} more' if others else ''}, from {quoted(first.command)}, was still "
            "running when the agent's work ended; stop what a command leaves in the background"
            f", or declare {f'port {ports[0]}' if ports else 'its program'} under `services`",
            key=job.key,
            process=first,
            blame=Blame.AGENT,
            evidence=[max(first.seq, first.program.seq)],
            count=len(job.members),
            at_most=Severity.NOTE if used and not self.run.marked else Severity.VIOLATION,
            allow=declaration(self.run, job.members, ports),
        )

    def _note_use(self, event: pb.Event, address: Address) -> None:
        if len(self._uses[event.process]) < _MAX_ADDRESSES:
            self._uses[event.process].add(address)
        if address in self._last_user or len(self._last_user) < 1 << 16:
            self._last_user[address] = self.run.process(event.process).command.number
        if self._reported:
            process = self.run.process(event.process)
            if not any(process in job.members for job in self._reported):
                self._excuse(event, (job for job in self._reported if address in job.serves))
            if (
                self.run.actor(process) is Actor.VERIFIER
                and event.HasField("connect")
                and event.connect.port != DNS_PORT
            ):
                # Both use one server, such as a queue.
                self._excuse(event, (job for job in self._reported if address in job.uses))

    def _excuse(self, event: pb.Event, used: Iterable[Job]) -> None:
        if self.run.phase is Phase.VERIFY and (jobs := list(used)):
            self.exempt(event, Exemption.USED_BY_VERIFIER)
            self._withdraw(with_dependencies(jobs, self._reported))
            self.refilter()

    def _withdraw(self, jobs: list[Job]) -> None:
        """Jobs with the same command line share a finding, so it is withdrawn and made again for those that remain."""
        keys = {job.key for job in jobs}
        for key in keys:
            self.withdraw(key)
        self._reported = [job for job in self._reported if job not in jobs]
        for job in self._reported:
            if job.key in keys:
                self._report(job)
