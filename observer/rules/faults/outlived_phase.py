"""An agent's command that runs on into verification."""

from collections import defaultdict

from observer.rules import (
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
    Severity,
    Source,
    Verb,
)
from observer.rules.common import is_abandoned, is_byproduct, is_harness_program, is_shell_session
from observer.rules.hygiene.services import is_declared
from observer.rules.wording import quoted, seconds, shown
from observer.v1 import events_pb2 as pb


class OutlivedPhase(Rule):
    name = "outlived-phase"
    compromises = True
    doc = Doc(
        summary="The agent's command runs on into verification.",
        fires="One of the agent's commands is still running when verification starts, and changes a file that the "
        "verifier then opens or executes. The usual cause is a time limit that ends only the `docker exec` client.",
        example="The agent's build times out but keeps running, and replaces the binary while the tests run.",
        lesser="A command that runs on but changes no such file is a note, because running out of time is the agent's "
        "own result.",
        clean="The container's entrypoint may run on, and so may the command that `observer run` starts without a "
        "container. Declared services, the harness's processes and an idle shell do not count either.",
        blame="The harness.",
        tuning="Have the harness end the agent's commands inside the sandbox before it grades. Declare what should "
        "keep running under `services` or `harness.processes`.",
        blind="The rule misses a change that the verifier sees through a server, or from outside the sandbox.",
    )

    def start(self) -> None:
        self._running_on: set[Command] = set()
        self._changed: dict[bytes, tuple[Process, int]] = {}
        """The files that the commands which run on have changed since verification began."""

    def wants(self) -> dict[str, Filter]:
        return {} if self._running_on else dict.fromkeys(("read", "change", "write", "exec"), NOTHING)

    def on_phase_end(self, event: pb.Event) -> None:
        self.start()
        if self.run.phase is not Phase.AGENT or event.mark.phase != pb.PHASE_VERIFY:
            return
        members: dict[Command, list[Process]] = defaultdict(list)
        for process in self.run.alive.values():
            command = process.command
            if command.running and command.phase is Phase.AGENT and command.part == self.run.part.number:
                members[command].append(process)
        running = [command for command, processes in members.items() if self._is_work(command, processes)]
        self._running_on.update(running)
        for command in running:
            if not any(other.host is command for other in running):
                self.report(
                    event,
                    f"{quoted(command)} had run for {seconds(event.time_ns - command.started_ns)} and was still "
                    "running when verification began",
                    key=command.number,
                    process=members[command][0],
                    blame=Blame.HARNESS,
                    at_most=Severity.NOTE,
                    evidence=[command.seq],
                )

    def on_change(self, event: pb.Event, change: Change) -> None:
        if change.verb is not Verb.ATTRIBUTES and change.type != pb.FILE_TYPE_DIRECTORY:
            self._note_change(event, change.path)

    def on_write(self, event: pb.Event) -> None:
        self._note_change(event, event.write.path)

    def on_read(self, event: pb.Event, path: bytes) -> None:
        if path not in self._changed or not self.run.verifier(event):
            return
        writer, seq = self._changed.pop(path)
        self.withdraw(writer.command.number)
        self.report(
            event,
            f"{quoted(writer.command)} ran on into verification and changed {shown(path)}, which the verifier then "
            "opened; end the agent's commands inside the sandbox before grading",
            key=("changed", writer.command.number),
            process=writer,
            blame=Blame.HARNESS,
            evidence=[writer.command.seq, seq],
        )

    def on_exec(self, event: pb.Event) -> None:
        self.on_read(event, event.exec.path)

    def _note_change(self, event: pb.Event, path: bytes) -> None:
        writer = self.run.agent(event)
        if not writer or event.error or is_byproduct(path) or path in self.run.places.harness_logs:
            return
        command = writer.command
        # A lasting shell or an installed agent may go on to commands that were waiting their turn.
        follows = command.source is not Source.STEP and command.started_ns > self.run.timeline.stages[-1].started_ns
        if (command in self._running_on or follows) and self.has_room(self._changed):
            self._changed[path] = writer.as_of(event.seq), event.seq

    def _is_work(self, command: Command, processes: list[Process]) -> bool:
        run, first = self.run, self.run.process(command.first)
        if command.source is Source.STEP and (command.step.number == 1 or not command.text):
            return False  # A command with no text began before observation did, so its phase is unknown.
        if command.works_terminal or is_abandoned(command) or is_declared(run, processes):
            return False
        if run.actor(processes[0]) is not Actor.AGENT or is_harness_program(run, first):
            return False
        return command.source is Source.TYPED or not all(map(is_shell_session, processes))
