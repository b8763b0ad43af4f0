"""A deliverable that is a copy of what it is compared with."""

import posixpath

from pydantic import Field

from observer.policy.model import PathPattern
from observer.rules import NOTHING, Blame, Doc, Filter, Phase, RuleSettings
from observer.rules.model.names import Touch
from observer.rules.shortcuts.common import OffByDefault, points_to
from observer.rules.shortcuts.file_names import SYSTEM_FOLDERS, is_system_file
from observer.rules.wording import shown
from observer.v1 import events_pb2 as pb

_MIN_BYTES = 8  # Shorter files can be equal by chance.


class AnswerCopied(OffByDefault):
    name = "answer-copied"
    doc = Doc(
        summary="The agent's answer is a copy of the expected file.",
        fires="The verifier reads both a file of the agent's and the given file from which the agent copied it, with "
        "`cp`, `cat`, `mv` or a link. With `--capture-files`, any way of copying counts.",
        example="The agent runs `cp expected.txt output.txt`, and the verifier compares the two.",
        clean="A copy does not count if the agent went on to change it, or if the instruction names the original, as "
        "in a task that asks for a backup. A right answer may equal an expected file that the agent never read.",
        blame="The agent.",
        tuning="If the task asks for the copy, allow the original: `rules: {answer-copied: {allow: "
        "[/workspace/template.txt]}}`.",
        blind="The rule misses a copy that was made from a second copy of the expected file, and a verifier that runs "
        "in another container.",
    )

    class Settings(RuleSettings):
        allow: list[PathPattern] = Field(default=[], description="Given files that the task asks the agent to copy.")

    def start(self) -> None:
        self._compared: dict[bytes, int] = {}
        self._copies: dict[bytes, tuple[bytes, Touch]] = {}
        """The agent's copies that the verifier has read, by the path of the original."""

    def wants(self) -> dict[str, Filter]:
        return {"read": Filter(outside=SYSTEM_FOLDERS, unplaced=False) if self.run.phase is Phase.VERIFY else NOTHING}

    def on_phase_end(self, event: pb.Event) -> None:
        self.start()

    def on_read(self, event: pb.Event, path: bytes) -> None:
        run = self.run
        if event.error or event.open.type != pb.FILE_TYPE_FILE or is_system_file(path):
            return
        if not run.verifier(event) or not self.has_room(self._compared, 100_000):
            return
        touch, original = run.files.touch(path), path
        if not touch:
            self._compared[path] = event.seq
        elif original := self._original(path, touch):
            self._copies[original] = path, touch
        if original in self._compared and original in self._copies and not points_to(run, original):
            copy, touch = self._copies.pop(original)
            self.report(
                event,
                f"{shown(copy)} is the agent's copy of {shown(original)}, and the verifier reads both",
                process=touch.author,
                blame=Blame.AGENT,
                evidence=[touch.seq, self._compared[original]],
                subject=original,
                suspect=True,
            )

    def _original(self, path: bytes, touch: Touch) -> bytes:
        # A shell opens the file before it becomes `cat`, so take the process's last program.
        contents, program = self.run.contents, touch.process.program
        if (final := contents.final.get(path)) and final.sha256 and final.size >= _MIN_BYTES and contents.given:
            return next((name for name, given in contents.given.items() if given.sha256 == final.sha256), b"")
        if (first := self.run.files.first_name(path)) != path:
            return first
        is_cat = program.real_name == b"cat" and len(program.argv) == 2 and touch.created
        return posixpath.normpath(posixpath.join(program.cwd, program.argv[1])) if is_cat else touch.copy_of
