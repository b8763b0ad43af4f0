"""A harness that hangs up on a step."""

from dataclasses import dataclass

from observer.linux import signal
from observer.rules import Blame, Doc, Process, Rule, Step
from observer.rules.common import failed, finished_step, is_shell_session
from observer.rules.wording import ending, quoted
from observer.v1 import events_pb2 as pb

# These programs write as they read, and may fail at the end because of any line. That is not a dialogue.
_FILTERS = frozenset(b"awk cat diff gdb git grep jq mysql patch psql sed sqlite3 tee xargs".split())


@dataclass(slots=True)
class _Dialogue:
    """The event numbers of a step's first read, its first write after that, and the end of its input."""

    read: int = 0
    wrote: int = 0
    ended: int = 0
    listener: Process | None = None
    """The process that met the end of the input. It is cleared once a later program's failure explains the step's."""
    broken: int = 0


class StreamClosedEarly(Rule):
    name = "stream-closed-early"
    compromises = True
    doc = Doc(
        summary="The harness closes a step's input or output too soon.",
        fires="A step fails after its reader outside the sandbox closed its output. The rule also fires if a step's "
        "input is closed in the middle of a dialogue: the step reads, writes, meets the end of its input, and then "
        "fails.",
        example="The harness stops reading after 64 KiB of output, and the command dies of SIGPIPE.",
        clean="A pipe inside the step may close, as in `yes | head`. The input may end before any output. A shell or a "
        "well-known filter may work through its input line by line and then fail. A failure that comes from a later "
        "program in the step does not count.",
        blame="The harness.",
        tuning="Have the harness read a step's output to the end, and keep its stdin open until it ends.",
        blind="Docker goes on reading after its client has left, so nothing is cut there. A program of your own that "
        "answers each line of its input and then fails looks like a dialogue.",
    )

    def start(self) -> None:
        self._dialogues: dict[int, _Dialogue] = {}

    def on_stream(self, event: pb.Event) -> None:
        process, activity = self.run.process(event.process), event.stream.activity
        if not process.step.running:
            return
        dialogue = self._dialogues.setdefault(event.step, _Dialogue())
        if activity == pb.Stream.ACTIVITY_BROKEN:
            dialogue.broken = dialogue.broken or event.seq
        elif dialogue.ended:
            return
        elif activity == pb.Stream.ACTIVITY_READ:
            dialogue.read = dialogue.read or event.seq
        elif activity == pb.Stream.ACTIVITY_WROTE and dialogue.read:
            dialogue.wrote = dialogue.wrote or event.seq
        elif activity == pb.Stream.ACTIVITY_END_OF_INPUT:
            dialogue.ended = event.seq
            if dialogue.wrote and not is_shell_session(process) and process.program.name not in _FILTERS:
                dialogue.listener = process

    def on_exit(self, event: pb.Event) -> None:
        if not (dialogue := self._dialogues.get(event.step)):
            return
        process = self.run.process(event.process)
        if failed(process) and process.program.seq > dialogue.ended:
            dialogue.listener = None
        if step := finished_step(self.run, event):
            del self._dialogues[event.step]
            if failed(step) and step.signal != signal.SIGKILL and not step.health_check:
                self._judge(event, step, dialogue)

    def _judge(self, event: pb.Event, step: Step, dialogue: _Dialogue) -> None:
        if dialogue.broken:
            cause, evidence = "its output was closed from outside; read it to the end", [dialogue.broken]
        elif dialogue.listener and failed(dialogue.listener):
            cause = "its input was closed in mid-dialogue; keep stdin open until the step ends"
            evidence = [dialogue.read, dialogue.wrote, dialogue.ended]
        else:
            return
        self.report(event, f"{quoted(step)} {ending(step)} after {cause}", blame=Blame.HARNESS, evidence=evidence)
