"""The model of one run, as its events have shown it so far."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from observer.events.messages import detached
from observer.linux import errno
from observer.policy import Policy
from observer.rules.model.changes import UNPLACED, Change, changes_in
from observer.rules.model.command_lines import TERMINAL_SERVERS
from observer.rules.model.contents import Contents
from observer.rules.model.files import AgentFiles
from observer.rules.model.gaps import Gaps
from observer.rules.model.lineage import Lineage
from observer.rules.model.places import Places, is_this_host
from observer.rules.model.process_table import ProcessTable
from observer.rules.model.processes import Actor, Phase, Process, Step
from observer.rules.model.programs import INITS, Program
from observer.rules.model.timeline import Timeline, TrialPart
from observer.rules.model.tools import tool_of
from observer.v1 import events_pb2 as pb

MAX_OPEN_FOR_UPDATE = 100_000
_SETUP, _VERIFY, _AGENT = Phase.SETUP, Phase.VERIFY, Actor.AGENT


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
        self.gaps = Gaps()
        self.timeline = Timeline(Phase(policy.phase), self.gaps)
        self.places = Places(policy)
        self.processes = ProcessTable(self.timeline, self.gaps, self.places)
        self.commands = self.processes.commands
        self.steps, self.alive, self.parts = self.processes.steps, self.processes.alive, self.timeline.parts
        self.is_service = False
        """Whether this is a service container, in which no agent runs."""
        self.filters_stale = False
        """Set when the model has changed in a way that the rules' filters depend on."""
        self.traced: set[int] = set()
        """The processes whose every read the model needs, whatever the rules ask for. They are the agent's tools."""
        self.only_init_ran: bool | None = None
        """Whether only the container's init has run. None until some program has started."""
        self.files = AgentFiles(self.gaps)
        self.contents = Contents(self.gaps)
        self.lineage = Lineage()
        """Empty unless the rule `lineage` follows the run."""
        self._open_for_update: set[tuple[int, int]] = set()
        self._agents_ports: set[int] = set()

    @property
    def phase(self) -> Phase:
        return self.timeline.phase

    @property
    def part(self) -> TrialPart:
        return self.timeline.part

    @property
    def marked(self) -> bool:
        return self.timeline.marked

    def process(self, number: int) -> Process:
        """The process with this number. A blank process stands in for number 0, and for one that exited long ago."""
        return self.processes.known.get(number) or Process(number, Step())

    def actor(self, process: Process) -> Actor:
        """Who the process acts for at this moment."""
        if self._is_agent(process):
            return _AGENT
        if self.is_service or process.step.health_check:
            return Actor.ENVIRONMENT
        return Actor.VERIFIER if process.step.phase is _VERIFY and self.phase is not _SETUP else Actor.HARNESS

    def agent(self, event: pb.Event) -> Process | None:
        """The event's process, if it acts for the agent."""
        process = self.process(event.process)
        return process if process.number and self._is_agent(process) else None

    def verifier(self, event: pb.Event) -> Process | None:
        """The event's process, if it acts for the verifier."""
        process = self.process(event.process)
        return process if self.actor(process) is Actor.VERIFIER else None

    def _is_agent(self, process: Process) -> bool:
        step = process.step
        return not (
            self.is_service
            or step.health_check
            or (self.timeline.phase is _SETUP and not self.is_left_over(process))
            or step.phase is _VERIFY
            or process.harness
        )

    def is_left_over(self, process: Process) -> bool:
        """Whether the agent of an earlier trial started it. A lasting shell works for whoever types into it."""
        command = process.command
        if command.part == self.timeline.part.number or command.phase is not Phase.AGENT or not command.number:
            return False
        return not (command.is_entrypoint or process.home or process.program.real_name in TERMINAL_SERVERS)

    def part_of(self, process: Process) -> int:
        """The number of the trial that answers for what the process does now."""
        return process.command.part if self.is_left_over(process) else self.timeline.part.number

    def take_write(self, call: pb.Write) -> bool:
        """Takes in a write, and returns whether to treat it as a change.

        Most writes are not, because their open counted as the change. The exception is a file that the agent opened for
        both reading and writing. A write through a descriptor that another actor opened never counts.
        """
        file = (call.device, call.inode)
        self.files.identities.empty.discard(file)
        return file in self._open_for_update

    def changes(self, event: pb.Event, kind: str, call: Any) -> Sequence[Change]:
        changes = changes_in(kind, call)
        if kind != "open":
            return changes
        if self.files.identities.guarded and call.hard_linked and self.agent(event):
            self.files.note_hard_link(call)
        for_update = not changes and call.type == pb.FILE_TYPE_FILE and self.agent(event)
        if for_update and self.gaps.has_room(self._open_for_update, MAX_OPEN_FOR_UPDATE, "files open for update"):
            self._open_for_update.add((call.device, call.inode))
        return changes

    def apply(self, event: pb.Event, kind: str, changes: Sequence[Change]) -> None:
        process = self.processes.known.get(event.process) or self.process(event.process)
        agent = process if process.number and self._is_agent(process) else None
        if event.error:
            if agent and kind == "rename" and event.error == errno.EXDEV:
                agent.moving = (event.rename.path, event.rename.new_path)
            return
        process.command.changed_ns = event.time_ns
        if process.command.tends_tools:
            self.commands.take_change(process, changes[0])
        part = self.timeline.part.number and self.part_of(process)
        if kind == "rename":
            self.files.rename(event.rename, agent, event.seq, part)
        elif (change := changes[0]).source in UNPLACED:
            return
        elif agent:
            self.files.apply(change, agent, event, part)
        else:
            self.files.note_foreign_change(change)

    def adopt(self, policy: Policy) -> None:
        """Goes by this policy from now on, as when a mark names the task."""
        self.policy, start = policy, self.start
        self.places.adopt(policy)
        names = (start.name, start.labels.get("com.docker.compose.service", start.name))
        self.is_service = start.labels.get("observer.role") == "service" or any(
            fnmatchcase(name, glob) for name in names for glob in policy.harness.service_containers
        )

    def take_read(self, process: int, call: pb.Open) -> None:
        """Takes in an open for reading by one of the `traced` processes, before any rule receives it."""
        reader = self.process(process)
        if reader.tool and call.read and call.type == pb.FILE_TYPE_FILE:
            self.files.note_read(reader.tool, reader.program, call)

    def on_run_start(self, event: pb.Event) -> None:
        self.start = start = detached(event.run_start)
        self.started_ns = event.time_ns
        self.timeline.start(event)
        self.processes.start(start)
        self.adopt(self.policy)
        self.places.add_workdir(start.workdir)

    def on_run_end(self, event: pb.Event) -> None:
        self.ended_ns = event.time_ns
        stopped = event.run_end.reason == pb.RunEnd.REASON_OBSERVER_STOPPED
        if stopped and not any(reason == "observer_stopped" for reason, _ in self.gaps.blinding):
            self.add_gap(event, "observer_stopped", "the observer stopped while the sandbox was still running")

    def add_gap(self, event: pb.Event, reason: str, detail: str, *, blinding: bool = True) -> None:
        """Notes a gap that this event shows, with the event's process and time."""
        program = self.process(event.process).program if event.process else None
        line = program.command if program and program.seq else None
        self.gaps.add(reason, detail, event.seq, blinding=blinding, process=line, time=event.time_ns / 1e9)

    def on_environment(self, event: pb.Event) -> None:
        self.environment = detached(event.environment)

    def on_alias(self, event: pb.Event) -> None:
        if event.alias.target:
            self.places.add_alias(event.alias.path, event.alias.target)
        elif event.alias.inode:
            self.files.identities.add_alias(event.alias)

    def on_mark(self, event: pb.Event) -> None:
        part = self.part
        self.timeline.mark(event, self.processes.entered)
        if self.part is not part:
            self.contents.forget_files()
        self.places.set_oracle(self.part.meta.get("agent") == "oracle")

    def ends_phase(self, mark: pb.Mark) -> bool:
        return self.timeline.ends_phase(mark, self.processes.entered)

    def admit_verifier(self, event: pb.Event) -> bool:
        """Whether this exec begins verification.

        Only a step's first exec can, since the agent may choose the others.
        """
        if not (commands := self.policy.harness.verifier_commands):
            return False
        process = self.process(event.process)
        if event.error or process.step.command or self.phase is not Phase.AGENT:
            return False
        if not any(command.encode().split() == event.exec.argv[:] for command in commands):
            return False
        process.phase = process.step.phase = Phase.VERIFY
        return True

    def on_step_start(self, event: pb.Event) -> None:
        self.processes.start_step(event)

    def on_fork(self, event: pb.Event) -> None:
        if self.processes.fork(event).tool and event.fork.parent in self.traced:
            self._trace(event.process)

    def on_exec(self, event: pb.Event) -> None:
        if event.error:
            return
        call, process = event.exec, self.process(event.process)
        argv, step = call.argv[:], process.step
        program = Program.of(call, argv, event.seq, self.files.by_agent)
        self.only_init_ran = self.only_init_ran is not False and step.entrypoint and program.name in INITS
        if not step.command:
            self.places.add_workdir(call.cwd)
        process.harness = self._is_declared(process, program, call.filename)
        process.tool, process.moving = tool_of(program, process.program, process.tool), None
        self.processes.execute(event, program)
        if process.tool and not process.tool.steered and self.agent(event):
            self._trace(process.number)
        else:
            self.traced.discard(process.number)

    def _trace(self, number: int) -> None:
        if number in self.alive:
            self.traced.add(number)

    def _is_declared(self, process: Process, program: Program, filename: bytes) -> bool:
        declared = self.places.harness
        if not declared or not any(
            path in declared and not self.files.touch(path) for path in (program.path, program.script, filename)
        ):
            return False
        under_init = process.step.entrypoint and process.depth == 1 and process.program.name in INITS
        return Phase.SETUP in (self.phase, process.phase) or process.number == process.step.first or under_init

    def on_exit(self, event: pb.Event) -> None:
        self.processes.exit(event)
        self.traced.discard(event.process)

    def on_listen(self, event: pb.Event) -> None:
        if event.listen.port and not event.error and self.agent(event):
            self._agents_ports.add(event.listen.port)

    def on_connect(self, event: pb.Event) -> None:
        """A tool that fetches from the agent's own server is steered, because the agent decides what it gets."""
        peer, tool = event.connect, self.process(event.process).tool
        if tool and peer.port in self._agents_ports and is_this_host(peer.address):
            tool.steered = True

    def on_file_content(self, event: pb.Event) -> None:
        self.contents.add(event)

    def on_reparent(self, event: pb.Event) -> None:
        self.process(event.process).parent = event.reparent.parent

    def on_sample(self, event: pb.Event) -> None:
        self.sample = detached(event.sample)
        self.commands.pass_time(event)

    def on_process_sample(self, event: pb.Event) -> None:
        self.process(event.process).sample = detached(event.process_sample)

    def on_shell_input(self, event: pb.Event) -> None:
        self.commands.take_input(self.process(event.process), event)

    def on_shell_error(self, event: pb.Event) -> None:
        self.commands.take_error(self.process(event.process), event)

    def on_descriptors(self, event: pb.Event) -> None:
        if event.descriptors.cause == pb.Descriptors.CAUSE_SAMPLE:
            self.process(event.process).descriptors = detached(event.descriptors)
