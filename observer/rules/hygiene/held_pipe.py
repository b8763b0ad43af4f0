"""A background process that stalls whoever reads a finished command's output."""

from pydantic import Field

from observer.rules import Doc, Phase, Process, Rule, RuleSettings
from observer.rules.common import SECOND, is_harness_program, open_descriptors, with_live_ancestors
from observer.rules.wording import quoted
from observer.v1 import events_pb2 as pb


class HeldPipe(Rule):
    name = "held-pipe"
    compromises = True
    doc = Doc(
        summary="A background job blocks the reader of a finished command.",
        fires="A command has exited, but its background child still holds the command's output pipe. Whoever reads "
        "that pipe goes on waiting for it to close.",
        example="`start.sh` puts a server in the background and exits, so `./start.sh | tee log` hangs.",
        clean="A reader may wait for a command that is still running. A whole pipeline may run in the background, as "
        "in `server | tee log &`. A server may collect its children's output.",
        blame="The party for which the background child works.",
        tuning="Redirect the background job's output and errors, as in `server >log 2>&1 &`.",
        blind="The rule misses a reader outside the sandbox, such as `docker exec`, and output that goes through a "
        "socket pair.",
    )

    class Settings(RuleSettings):
        seconds: float = Field(
            default=3, ge=0, description="How long the reader must have waited since the command exited."
        )

    settings: Settings

    def start(self) -> None:
        self._makers: dict[int, Process] = {}
        self._waits: dict[int, dict[int, int]] = {}
        """For each reader: the pipes that it waits for, and since when."""
        self._reported: set[int] = set()

    def on_fork(self, event: pb.Event) -> None:
        self._makers[event.process] = self.run.process(event.fork.parent)

    def on_exit(self, event: pb.Event) -> None:
        self._makers.pop(event.process, None)
        self._waits.pop(event.process, None)
        self._reported.discard(event.process)

    def on_process_sample(self, event: pb.Event) -> None:
        earlier = self._waits.pop(event.process, {})
        pipes = [d.inode for d in event.process_sample.waits_for if d.type == pb.FILE_TYPE_PIPE and d.read]
        if pipes:
            self._waits[event.process] = {pipe: earlier.get(pipe, event.time_ns) for pipe in pipes}

    def on_sample(self, event: pb.Event) -> None:
        deadline = event.time_ns - self.settings.seconds * SECOND
        readers = {
            pipe: self.run.process(number)
            for number, pipes in self._waits.items()
            for pipe, since in pipes.items()
            if since <= deadline and number not in self._reported
        }
        writers: dict[int, list[Process]] = {}
        for process in self.run.alive.values() if readers else ():
            for pipe in {d.inode for d in open_descriptors(process) if d.fd in (1, 2) and d.type == pb.FILE_TYPE_PIPE}:
                if pipe in readers:
                    writers.setdefault(pipe, []).append(process)
        for pipe, holders in writers.items():
            self._judge(event, readers[pipe], holders, deadline)

    def _judge(self, event: pb.Event, reader: Process, holders: list[Process], deadline: float) -> None:
        if reader.number in self._reported or self._dead_maker(reader):
            return
        if is_harness_program(self.run, reader) or any(descriptor.port for descriptor in open_descriptors(reader)):
            return
        commands = [self._finished_command(holder) for holder in holders]
        own = self._finished_command(reader)
        if all(command and command is not own and (command.exited_ns or 0) <= deadline for command in commands):
            self._reported.add(reader.number)
            holder = holders[0]
            self.report(
                event,
                f"{quoted(holder)} kept a finished command's output open, so {quoted(reader)} went on waiting; "
                "redirect a background job's output and errors",
                key=holder.program.command,
                process=holder,
                evidence=[max(holder.seq, holder.program.seq)],
                compromises=self.run.phase is not Phase.SETUP,
            )

    def _dead_maker(self, process: Process) -> Process | None:
        maker = self._makers.get(process.number)
        return maker if maker and not maker.alive else None

    def _finished_command(self, process: Process) -> Process | None:
        """The nearest ancestor that has exited and left the process running."""
        return next(filter(None, map(self._dead_maker, with_live_ancestors(self.run, process))), None)
