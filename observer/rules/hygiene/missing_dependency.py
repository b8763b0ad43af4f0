"""Programs and modules that a command needed and did not find."""

import re

from observer.linux import errno
from observer.rules import Blame, Doc, Rule, Severity
from observer.rules.model.programs import base_name
from observer.rules.wording import quoted, shown
from observer.text import decode
from observer.v1 import events_pb2 as pb

_NOT_FOUND = 127
_NO_MODULE = re.compile(rb"(?:No module named|Cannot find module) '?([\w.@/-]{1,100})")


class MissingDependency(Rule):
    name = "missing-dependency"
    severity = Severity.NOTE
    doc = Doc(
        summary="A program, a library or a module was not found.",
        fires="A shell or another process finds no program of the name that it was asked to run. The rule also fires "
        "if a process exits with status 127, as it does when a shared library is missing, or if its output says that a "
        "Python or Node module is missing.",
        example="The agent runs `jq`, and the shell answers `jq: command not found`.",
        clean="A search along `PATH` does not count if it ends in success.",
        blame="Unknown. The image may lack the program, or the agent may have guessed its name.",
        tuning="If many agents miss the same program, add it to the image.",
        blind="The rule sees a missing module only with `--capture-output`.",
    )

    def start(self) -> None:
        self._sought: dict[int, tuple[bytes, int]] = {}
        self._reported: set[int] = set()
        """The processes that were reported, or whose child was. Their own status of 127 is not reported again."""

    def on_exec(self, event: pb.Event) -> None:
        if event.error == errno.ENOENT:
            self._sought[event.process] = base_name(event.exec.filename or event.exec.path), event.seq
        elif self._sought and not event.error:
            self._sought.pop(event.process, None)

    def on_shell_error(self, event: pb.Event) -> None:
        if event.shell_error.cause == pb.ShellError.CAUSE_NOT_FOUND:
            process, name = self.run.process(event.process), event.shell_error.name
            self._sought.pop(process.number, None)
            self._reported.add(process.number)
            self.report(event, f"{quoted(process)} found no program named {shown(name)}", key=name, blame=Blame.UNKNOWN)

    def on_exit(self, event: pb.Event) -> None:
        sought = self._sought.pop(event.process, None)
        passed_on = event.process in self._reported
        self._reported.discard(event.process)
        if not sought and event.exit.code != _NOT_FOUND:
            return
        process = self.run.process(event.process)
        if process.parent in self.run.alive:
            self._reported.add(process.parent)
        if sought:
            message = f"{quoted(process)} found no program named {shown(sought[0])}"
            self.report(event, message, key=sought[0], blame=Blame.UNKNOWN, evidence=[sought[1]])
        elif not passed_on:
            self.report(event, f"{quoted(process)} found no such command or library (status 127)", blame=Blame.UNKNOWN)

    def on_output(self, event: pb.Event) -> None:
        if found := _NO_MODULE.search(event.output.data):
            message = f"{quoted(self.run.process(event.process))} found no module named {decode(found[1])}"
            self.report(event, message, key=found[1], blame=Blame.UNKNOWN)
