"""One run as its events have shown it so far."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from observer.events.messages import detached
from observer.policy import Policy
from observer.rules.model.changes import Change, changes_in
from observer.rules.model.files import Files
from observer.rules.model.gaps import Gaps
from observer.rules.model.packages import is_package_manager
from observer.rules.model.places import Places
from observer.rules.model.processes import Actor, Phase, Process, Step
from observer.rules.model.programs import INITS, Program, base_name
from observer.v1 import events_pb2 as pb

MAX_ALIVE = 65_536
MAX_STEPS = 100_000
MAX_PARTS = 10_000
MAX_OPEN_FOR_UPDATE = 100_000
KEPT_AFTER_EXIT = 4096
_PHASES = {pb.PHASE_SETUP: Phase.SETUP, pb.PHASE_AGENT: Phase.AGENT, pb.PHASE_VERIFY: Phase.VERIFY}


@dataclass(eq=False)
class Part:
    """The stretch of a run that belongs to one trial. A reused sandbox has several."""

    number: int = 0
    trial: str = ""
    seq: int = 1
    started_ns: int = 0
    completion: float | None = None
    meta: dict[str, str] = field(default_factory=dict)
    left_setup: bool = False
    named_by_mark: bool = False


class Run:
    """Rules read this and never change it. The `on_` methods are the evaluator's."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.start = pb.RunStart()
        self.environment = pb.Environment()
        self.sample = pb.Sample()
        self.started_ns = 0
        self.now_ns = 0
        self.ended_ns: int | None = None
        self.phase = Phase(policy.phase)
        self.part = Part()
        self.parts = [self.part]
        self.is_service = False
        """No agent runs in this container: it serves those of the trial that have one."""
        self.marked = False
        self.steps: dict[int, Step] = {}
        self.alive: dict[int, Process] = {}
        self.exited_cpu_ns = 0
        self.process_count = 0
        self.only_init_ran: bool | None = None
        """None until some program has started."""
        self.gaps = Gaps()
        self.files = Files(self.gaps)
        self.places = Places(policy)
        self._known: dict[int, Process] = {}
        self._exited: deque[int] = deque()
        self._step_name: str | None = None
        self._open_for_update: set[tuple[int, int]] = set()

    def process(self, number: int) -> Process:
        """A blank one stands in for no process, and for one that exited long ago."""
        return self._known.get(number) or Process(number, Step())

    def actor(self, process: Process) -> Actor:
        """Who the process acts for at this moment."""
        if self.is_service or process.step.health_check:
            return Actor.ENVIRONMENT
        if self.phase is Phase.SETUP:
            return Actor.HARNESS
        if process.step.phase is Phase.VERIFY:
            return Actor.VERIFIER
        return Actor.HARNESS if process.harness else Actor.AGENT

    def agent(self, event: pb.Event) -> Process | None:
        """The event's process, if it acts for the agent."""
        process = self.process(event.process)
        return process if process.number and self.actor(process) is Actor.AGENT else None

    def changes(self, event: pb.Event, kind: str) -> Sequence[Change]:
        """A write counts where its open did not, and never through a descriptor that others opened."""
        if kind == "write" and (event.write.device, event.write.inode) not in self._open_for_update:
            return ()
        changes = changes_in(event, kind)
        for_update = not changes and event.open.type == pb.FILE_TYPE_FILE and self.agent(event)
        if for_update and self.gaps.has_room(self._open_for_update, MAX_OPEN_FOR_UPDATE, "files open for update"):
            self._open_for_update.add((event.open.device, event.open.inode))
        return changes

    def apply(self, event: pb.Event, kind: str, changes: Sequence[Change]) -> None:
        if event.error:
            return
        if kind == "rename":
            self.files.rename(event.rename, self.agent(event), event.seq, self.part.number)
        elif changes[0].placed:
            self.files.apply(changes[0], self.agent(event), event.seq, self.part.number)

    def on_run_start(self, event: pb.Event) -> None:
        self.start = start = detached(event.run_start)
        self.started_ns = self.part.started_ns = event.time_ns
        self.phase = _PHASES.get(start.phase, self.phase)
        self.part.trial = start.trial
        self.part.left_setup = self.phase is not Phase.SETUP
        names = (start.name, start.labels.get("com.docker.compose.service", start.name))
        self.is_service = start.labels.get("observer.role") == "service" or any(
            fnmatchcase(name, glob) for name in names for glob in self.policy.harness.service_containers
        )
        self.places.add_workdir(start.workdir)

    def on_run_end(self, event: pb.Event) -> None:
        self.ended_ns = event.time_ns
        stopped = event.run_end.reason == pb.RunEnd.REASON_OBSERVER_STOPPED
        if stopped and not any(reason == "observer_stopped" for reason, _ in self.gaps.blinding):
            self.gaps.add("observer_stopped", "the observer stopped while the sandbox was still running", event.seq)

    def on_environment(self, event: pb.Event) -> None:
        self.environment = detached(event.environment)

    def on_alias(self, event: pb.Event) -> None:
        if event.alias.target:
            self.places.add_alias(event.alias.path, event.alias.target)

    def on_mark(self, event: pb.Event) -> None:
        mark = event.mark
        self.marked = True
        self.phase = _PHASES.get(mark.phase, self.phase)
        if mark.trial:
            if self._begins_part(mark) and self.gaps.has_room(self.parts, MAX_PARTS, "trials"):
                self.part = Part(len(self.parts), seq=event.seq, started_ns=event.time_ns, meta=dict(self.part.meta))
                self.parts.append(self.part)
            self.part.trial, self.part.named_by_mark = mark.trial, True
        self.part.left_setup |= self.phase is not Phase.SETUP
        self.part.meta.update(mark.meta)
        self.places.set_oracle(self.part.meta.get("agent") == "oracle")
        if mark.HasField("completion") and 0 <= mark.completion <= 1:
            self.part.completion = mark.completion
        if mark.HasField("step_name"):
            self._step_name = mark.step_name or None

    def ends_phase(self, mark: pb.Mark) -> bool:
        return _PHASES.get(mark.phase, self.phase) is not self.phase or self._begins_part(mark)

    def admit_verifier(self, event: pb.Event) -> bool:
        """Whether this exec begins verification. Only a step's first can, since the harness chooses that one."""
        commands, process = self.policy.harness.verifier_commands, self.process(event.process)
        if not commands or event.error or process.step.command or self.phase is not Phase.AGENT:
            return False
        if not any(command.encode().split() == event.exec.argv[:] for command in commands):
            return False
        process.phase = process.step.phase = Phase.VERIFY
        return True

    def _begins_part(self, mark: pb.Mark) -> bool:
        """Otherwise the mark only gives a name to the trial that is under way."""
        if mark.trial in ("", self.part.trial) or not self.part.left_setup:
            return False
        if self.part.named_by_mark:
            return True
        used = any(not step.entrypoint and not step.health_check for step in self.steps.values())
        return used and mark.phase in (pb.PHASE_SETUP, pb.PHASE_AGENT) and bool(self.part.trial)

    def on_step_start(self, event: pb.Event) -> None:
        step = Step(event.step, event.process, self.phase, self.part.number, self._step_name)
        step.seq, step.started_ns = event.seq, event.time_ns
        step.streams = tuple(map(detached, event.step_start.streams))
        step.entrypoint = event.step == 1 and bool(self.start.container_id)
        if self.gaps.has_room(self.steps, MAX_STEPS, "steps"):
            self.steps[step.number] = step
        self._admit(event, step, event.step_start.sandbox_pid)

    def on_fork(self, event: pb.Event) -> None:
        parent = self.process(event.fork.parent)
        child = self._admit(event, self.steps.get(event.step, parent.step), event.fork.sandbox_pid)
        child.parent, child.depth = parent.number, parent.depth + 1
        child.program, child.ancestors = parent.program, parent.ancestors
        child.harness, child.package_manager = parent.harness, parent.package_manager

    def _admit(self, event: pb.Event, step: Step, sandbox_pid: int) -> Process:
        process = Process(event.process, step, event.pid, sandbox_pid, phase=self.phase, part=self.part.number)
        process.seq, process.started_ns = event.seq, event.time_ns
        self.process_count += 1
        if self.gaps.has_room(self.alive, MAX_ALIVE, "live processes"):
            self.alive[process.number] = self._known[process.number] = process
        return process

    def on_exec(self, event: pb.Event) -> None:
        if event.error:
            return
        call, process = event.exec, self.process(event.process)
        argv, step = call.argv[:], process.step
        program = Program.of(call, argv, event.seq)
        self.only_init_ran = self.only_init_ran is not False and step.entrypoint and program.name in INITS
        if not step.command:
            step.command = program.command
            step.health_check = not step.entrypoint and self._is_health_check(call, argv)
            self.places.add_workdir(call.cwd)
        process.harness = self._is_declared(process, program, call.filename)
        process.package_manager = process.package_manager or is_package_manager(program, argv, call.cwd, self.files)
        process.become(program)

    def _is_health_check(self, call: pb.Exec, argv: list[bytes]) -> bool:
        check = self.start.health_check[:]
        if check and call.script:
            return base_name(check[0]) == base_name(call.filename) and argv[len(argv) - len(check) + 1 :] == check[1:]
        return bool(check) and argv == check

    def _is_declared(self, process: Process, program: Program, filename: bytes) -> bool:
        declared = self.places.harness
        if not any(
            path in declared and not self.files.touch(path) for path in (program.path, program.script, filename)
        ):
            return False
        under_init = process.step.entrypoint and process.depth == 1 and process.program.name in INITS
        return Phase.SETUP in (self.phase, process.phase) or process.number == process.step.first or under_init

    def on_exit(self, event: pb.Event) -> None:
        process, status = self.process(event.process), event.exit
        process.exited_ns = event.time_ns
        process.code, process.signal = (None, status.signal) if status.signal else (status.code, None)
        self.exited_cpu_ns += status.cpu_ns
        if (step := process.step).first == process.number:
            step.finished_ns, step.code, step.signal = event.time_ns, process.code, process.signal
        if self.alive.pop(process.number, None):
            self._exited.append(process.number)
        if len(self._exited) > KEPT_AFTER_EXIT:
            self._known.pop(self._exited.popleft(), None)

    def on_reparent(self, event: pb.Event) -> None:
        self.process(event.process).parent = event.reparent.parent

    def on_sample(self, event: pb.Event) -> None:
        self.sample = detached(event.sample)

    def on_process_sample(self, event: pb.Event) -> None:
        self.process(event.process).sample = detached(event.process_sample)

    def on_descriptors(self, event: pb.Event) -> None:
        if event.descriptors.cause == pb.Descriptors.CAUSE_SAMPLE:
            self.process(event.process).descriptors = detached(event.descriptors)
