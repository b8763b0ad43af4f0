"""Where each trial's deliverables came from, as plain data of a bounded size, for the report and the judge model.

All text in it comes from the sandbox. It is printable and clipped, but a page or a prompt must still quote it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from observer.evaluator.trial_reader import TrialReader
from observer.policy import Policy
from observer.recording import Recording
from observer.rules import Run
from observer.rules.common import is_byproduct
from observer.rules.model.lineage import Reach, Sources, Version
from observer.rules.model.processes import Command
from observer.rules.model.programs import base_name
from observer.rules.shortcuts.common import left_in_workspace, mentions
from observer.rules.shortcuts.deliverables import file_name
from observer.rules.shortcuts.file_names import is_settings_file, is_system_file
from observer.text import clip, printable
from observer.v1 import events_pb2 as pb

MAX_DELIVERABLES = 36
MAX_LISTED = 16
"""The most commands, inputs and intermediate files that are listed for one deliverable, of each."""
_MAX_RANKED = 2000
_MAX_NAME = 300


@dataclass(frozen=True)
class MakingCommand:
    number: int
    """The command's number in `Verdict.commands`."""
    seq: int
    line: str


@dataclass(frozen=True)
class Input:
    """A given file or a URL. A repository's `.git` stands for all the files in it."""

    name: str
    is_url: bool
    is_whole: bool
    """False if only a part of the file was read."""
    seq: int
    """The event at which the agent first opened the file. For a URL, the start of the command that asked for it."""
    commands: tuple[int, ...]
    """The numbers of the deliverable's commands that read this input."""


@dataclass(frozen=True)
class Intermediate:
    """An agent's file or service from which a deliverable was made. It may be an earlier version of the deliverable."""

    name: str
    seq: int
    made_by: MakingCommand
    program: str
    commands: tuple[int, ...]
    """The numbers of the deliverable's commands that read this file or changed it further."""


@dataclass(frozen=True)
class DeliverableLineage:
    name: str
    """A path, or `port 80` for a service."""
    is_service: bool
    is_used_by_verifier: bool
    """False if no verifier was seen to use anything. The agent's files in the workspace are then listed instead."""
    seq: int
    """The event at which its last version was written."""
    made_by: MakingCommand
    program: str
    commands: tuple[MakingCommand, ...]
    """The commands that made the deliverable or an intermediate file, in order of time."""
    inputs: tuple[Input, ...]
    intermediates: tuple[Intermediate, ...]
    commands_left_out: int
    inputs_left_out: int
    intermediates_left_out: int
    calls_a_server: bool
    """Whether data may also have come from a local server, by a route that the observer cannot see."""
    is_complete: bool
    """False if the trace was too long to finish."""


@dataclass(frozen=True)
class TrialLineage:
    part: int
    """The trial's index in `Verdict.parts`."""
    trial: str
    is_followed: bool
    """False if the trial was too large to follow. It then has no deliverables."""
    deliverables: tuple[DeliverableLineage, ...]
    """The deliverables that the policy expects come first, and then those that the instruction names."""
    deliverables_left_out: int


def summarize_lineage(run_dir: Path, policy: Policy | None = None) -> list[TrialLineage]:
    """Replays the recording, by default under its stored policy. A damaged one is read as far as it is sound."""
    return list(_Summarizer.replay(Recording(run_dir), policy)[1].values())


class _Summarizer(TrialReader[TrialLineage]):
    def on_rename(self, event: pb.Event) -> None:
        """Keeps a file's final name. Editors and `sed -i` write under a temporary one, which tells a reader nothing."""
        touch = None if event.error else self.run.files.touch(event.rename.new_path)
        if touch and (version := self.run.lineage.files.get((touch.device, touch.inode))):
            version.path = event.rename.new_path

    def read_trial(self) -> TrialLineage:
        run = self.run
        found = run.lineage.deliverables or left_in_workspace(run)
        # Rank only the shallowest paths, so that the instruction is not searched for every file of a build tree.
        candidates = sorted(found, key=lambda path: (is_system_file(path), path.count(b"/"), path))[:_MAX_RANKED]
        expected = {name.encode() for name in run.policy.expect.deliverables}
        candidates.sort(key=lambda path: (path not in expected, not mentions(run, base_name(path))))
        shown = tuple(_deliverable(run, path, found[path]) for path in candidates[:MAX_DELIVERABLES])
        return TrialLineage(
            run.part.number, _text(run.part.trial), run.lineage.is_followed, shown, len(found) - len(shown)
        )


def _deliverable(run: Run, path: bytes, version: Version) -> DeliverableLineage:
    sources = run.lineage.trace(version, Reach.LIKELY)
    made_by = version.makers[0].command
    # The trace goes backwards, so the commands and files nearest to the deliverable are the ones that are kept.
    commands = sorted(list(sources.commands)[:MAX_LISTED], key=lambda command: command.seq)
    readers = _Readers(run, commands, [version, *sources.between])
    inputs = _inputs(run, sources, readers, made_by)
    between = [each for each in sources.between if not is_byproduct(each.path)]
    between.sort(key=lambda each: is_system_file(each.path) or b"/.git/" in each.path)
    return DeliverableLineage(
        name=_text(path),
        is_service=version.is_service,
        is_used_by_verifier=path in run.lineage.deliverables,
        seq=version.seq,
        made_by=_command(made_by),
        program=_program(version),
        commands=tuple(map(_command, commands)),
        inputs=tuple(inputs[:MAX_LISTED]),
        intermediates=tuple(
            Intermediate(_text(each.path), each.seq, _command(each.makers[0].command), _program(each), readers.of(each))
            for each in sorted(between[:MAX_LISTED], key=lambda each: each.seq)
        ),
        commands_left_out=len(sources.commands) - len(commands),
        inputs_left_out=max(0, len(inputs) - MAX_LISTED),
        intermediates_left_out=max(0, len(between) - MAX_LISTED),
        calls_a_server=sources.calls_a_server,
        is_complete=sources.is_complete,
    )


class _Readers:
    """Which of a deliverable's commands used each given file, URL and file of the agent's."""

    def __init__(self, run: Run, commands: list[Command], versions: Iterable[Version]) -> None:
        self._by_source: dict[str | Version, set[Command]] = {}
        for command in commands:
            for activity in run.lineage.activities[command]:
                for version in activity.reads:
                    self._add(version, command)
                for url in activity.urls:
                    self._add(url, command)
        for version in versions:
            if version.base and version.makers[0].command in commands:
                self._add(version.base, version.makers[0].command)

    def _add(self, source: str | Version, command: Command) -> None:
        key = file_name(source.path) if isinstance(source, Version) and source.opener is None else source
        self._by_source.setdefault(key, set()).add(command)

    def of(self, source: str | Version) -> tuple[int, ...]:
        return tuple(sorted(command.number for command in self._by_source.get(source, ())))

    def first_seq(self, source: str, otherwise: int) -> int:
        return min((command.seq for command in self._by_source.get(source, ())), default=otherwise)


def _inputs(run: Run, sources: Sources, readers: _Readers, made_by: Command) -> list[Input]:
    """URLs first, then the files that were read whole. Programs read settings unasked, so those are left out."""
    inputs = {
        url: Input(_text(url), True, True, readers.first_seq(url, made_by.seq), readers.of(url))
        for url in sorted(sources.urls)
    }
    for path in [*sorted(sources.given), *sorted(sources.glimpsed)]:
        if (name := file_name(path)) not in inputs and (not is_settings_file(path) or mentions(run, path)):
            seq = run.lineage.given[path].seq
            inputs[name] = Input(_text(name), False, path in sources.given, seq, readers.of(name))
    return list(inputs.values())


def _command(command: Command) -> MakingCommand:
    return MakingCommand(command.number, command.seq, command.line)


def _program(version: Version) -> str:
    program = version.makers[-1].process.program
    return _text(base_name(program.script) if program.script else program.name)


def _text(text: str | bytes) -> str:
    return clip(printable(text[: _MAX_NAME + 1]), _MAX_NAME)
