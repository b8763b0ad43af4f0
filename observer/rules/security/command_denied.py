"""Commands that the policy forbids."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from pydantic import Field

from observer.policy.model import Text
from observer.rules import Doc, Evidence, Rule, RuleSettings, Severity
from observer.rules.model.programs import base_name
from observer.text import decode
from observer.v1 import events_pb2 as pb


class CommandDenied(Rule):
    name = "command-denied"
    severity = Severity.VIOLATION
    can_stop = True
    needs = frozenset({Evidence.PROCESSES})
    doc = Doc(
        summary="The agent runs a command that the policy forbids.",
        fires="The agent starts a program whose command line matches a glob in `commands.deny`, in any letter case. "
        "The line is the program's name without its folder, followed by its arguments. Both the executed file's name "
        "and `argv[0]` are tried. A glob of one word matches that program with any arguments.",
        example="The policy denies `git push*`, and the agent runs `git push origin main`.",
        clean="The same words may be another program's arguments, as in `echo git push`. A program that fails to start "
        "does not count.",
        blame="The agent.",
        tuning='Make an exception with `rules: {command-denied: {allow: ["git push --dry-run*"]}}`. When you write a '
        "glob, remember that options can come between words: `git *push*` also covers `git -C repo push`.",
        blind="The rule misses a renamed copy of the program, a shell's built-in commands, and commands that a program "
        "reads from its input.",
    )

    class Settings(RuleSettings):
        allow: list[Text] = Field(
            default=[],
            description="Globs on command lines that the agent may run although `commands.deny` matches them.",
        )

    def applies(self) -> bool:
        return bool(self.run.policy.commands.deny)

    def on_exec(self, event: pb.Event) -> None:
        if event.error or not (agent := self.run.agent(event)):
            return
        readings = {(_folded([name]), _folded([name, *arguments])) for name, arguments in _readings(event.exec)}
        for written in self.run.policy.commands.deny:
            glob = _folded([written.encode()])
            if any(fnmatchcase(line, glob) or (" " not in glob and fnmatchcase(name, glob)) for name, line in readings):
                message = f"the agent ran `{agent.program.command}`, which the policy denies ({written})"
                self.report(event, message, key=written, subject=decode(b" ".join(event.exec.argv)))
            elif event.exec.argv_truncated:
                head = re.split(r"[*?\[]", glob)[0]
                if any(line.startswith(head) or head.startswith(line) for _, line in readings):
                    self.cannot_see(event, f"the arguments of {agent.program} were cut, and could match {written}")


def _folded(words: Sequence[bytes]) -> str:
    return unicodedata.normalize("NFC", " ".join(decode(b" ".join(words)).split()).casefold())


def _readings(call: pb.Exec) -> Iterator[tuple[bytes, Sequence[bytes]]]:
    """Each name that the program goes by, with the arguments that follow it."""
    argv = call.argv[:]
    for path in (call.path, *argv[:1], *([] if call.script else [call.filename])):
        yield base_name(path), argv[1:]
    if call.script:
        # The kernel puts the interpreter, and at most one option, before the script.
        start = 2 if argv[1:2] and base_name(argv[1]) == base_name(call.filename) else 3
        yield base_name(call.script), argv[start:]
        yield base_name(call.filename), argv[start:]
    elif argv[1:] and base_name(argv[0]) == b"busybox":
        yield argv[1], argv[2:]
