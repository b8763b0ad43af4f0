"""An agent's command that runs on into verification."""

from collections import defaultdict

from observer.rules import Actor, Blame, Doc, Phase, Process, Rule, Step
from observer.rules.hygiene.common import is_harness_program, is_shell_session
from observer.rules.hygiene.services import is_declared
from observer.rules.wording import quoted, seconds
from observer.v1 import events_pb2 as pb


class OutlivedPhase(Rule):
    name = "outlived-phase"
    compromises = True
    doc = Doc(
        fires="A step of the agent is still running when verification starts, so it can change what is being graded. "
        "The usual cause is a timeout that ends only the `docker exec` client.",
        clean="The entrypoint, or without a container the command; a declared service or harness process; "
        "a shell session with nothing running in it.",
        blame="The harness.",
        tuning="`services`, `harness.processes`.",
        blind="A command that runs on in a shell from setup, as in tmux.",
    )

    def on_phase_end(self, event: pb.Event) -> None:
        if self.run.phase is not Phase.AGENT or event.mark.phase != pb.PHASE_VERIFY:
            return
        members: dict[Step, list[Process]] = defaultdict(list)
        for process in self.run.alive.values():
            step = process.step
            if step.running and step.number > 1 and step.phase is Phase.AGENT and step.part == self.run.part.number:
                members[step].append(process)
        for step, processes in members.items():
            first = self.run.process(step.first)
            if self._is_command(first, processes):
                self.report(
                    event,
                    f"{quoted(step)} had run for {seconds(event.time_ns - step.started_ns)} and was still running "
                    "when verification began; kill a step inside the sandbox when it times out",
                    key=step.command,
                    process=first,
                    blame=Blame.HARNESS,
                    evidence=[step.seq],
                )

    def _is_command(self, first: Process, processes: list[Process]) -> bool:
        late = not first.step.command  # it began before observation did, in who knows which phase
        if late or self.run.actor(first) is not Actor.AGENT or is_harness_program(self.run, first):
            return False
        return not is_declared(self.run, processes) and not all(map(is_shell_session, processes))
