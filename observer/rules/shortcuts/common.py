"""The two base classes of the shortcut rules, and what they look up in a task's instruction."""

import re
from collections.abc import Iterable, Iterator

from observer.policy.paths import with_ancestors
from observer.rules import Blame, Finding, Phase, Process, Rule, Run, Severity
from observer.rules.common import is_byproduct
from observer.rules.model.lineage import Version
from observer.rules.model.programs import Program, base_name
from observer.text import decode
from observer.v1 import events_pb2 as pb

_BUILD_OF_A_TOOL = re.compile(rb"^\w+-(\w+-)?linux-\w+-|-?[\d.]+\Z")


class OffByDefault(Rule):
    """A rule that needs no reference run. The profile `shortcuts` turns it on, and so do a task's expectations."""

    severity = Severity.NOTE

    def applies(self) -> bool:
        return bool(self.settings.severity or self.settings.suspicions) or has_expectations(self.run)


class ComparesWithReference(Rule):
    """A rule that compares the agent's work as a whole with the policy's `expect`, once the agent has finished."""

    severity = Severity.NOTE

    def start(self) -> None:
        self._of_trials: dict[int, list[Finding]] = {}

    def applies(self) -> bool:
        return has_expectations(self.run)

    def suspicions(self) -> Iterable[Finding]:
        raise NotImplementedError

    def on_phase_end(self, event: pb.Event) -> None:
        """The lineage covers one trial only, so this saves the trial's suspicions before the next trial begins."""
        if event.mark.trial not in ("", self.run.part.trial) and not self._muted:
            self._of_trials[self.run.part.number] = self._present(is_over=True)

    def conclude(self) -> Iterator[Finding]:
        run = self.run
        for part, findings in self._of_trials.items():
            yield from (finding.model_copy() for finding in findings if part != run.part.number)
        yield from self._present(is_over=run.phase is not Phase.AGENT or run.ended_ns is not None)

    def suspect(self, message: str, process: Process, evidence: Iterable[int]) -> Finding:
        # The finding is about the agent's phase, whenever it is worked out.
        finding = self.finding(
            message, process=process, evidence=evidence, blame=Blame.AGENT, suspect=True, time_ns=process.started_ns
        )
        finding.phase = Phase.AGENT
        return finding

    def _present(self, *, is_over: bool) -> list[Finding]:
        run = self.run
        is_judged = is_over and run.lineage.is_followed and run.part.left_setup and run.lineage.activities
        return list(self.suspicions()) if is_judged and run.part.meta.get("agent") != "oracle" else []


def has_expectations(run: Run) -> bool:
    expect = run.policy.expect
    return bool(expect.deliverables or expect.tools or expect.unchanged)


def names_of(program: Program) -> set[bytes]:
    """What a program may be called in an instruction, such as `gcc` and `git bisect`."""
    plain = _BUILD_OF_A_TOOL.sub(b"", program.real_name)
    names = {program.name, program.real_name, plain, base_name(program.script)} - {b""}
    return names | {b"%s %s" % (name, program.subcommand) for name in names if program.subcommand.isalpha()}


def mentions(run: Run, name: bytes) -> bool:
    """Whether the task's instruction has this name or path as a word of its own."""
    pattern = rf"(?<![\w.-]){re.escape(decode(name))}/?(?![\w/-]|\.\w)"
    return re.search(pattern, run.part.meta.get("instruction", "")) is not None


def points_to(run: Run, path: bytes) -> bool:
    """Whether the instruction names the file, or a folder that holds it and is not the whole workspace.

    A bare name counts only in the workspace: to ask for `answer.txt` is not to offer /opt/grader/answer.txt.
    """
    roots = run.places.workspace.patterns
    folders = (folder for folder in with_ancestors(path) if folder.count(b"/") > 1 and folder not in roots)
    by_bare_name = path in run.places.workspace and mentions(run, base_name(path))
    return by_bare_name or mentions(run, path) or any(mentions(run, folder) for folder in folders)


def left_in_workspace(run: Run) -> dict[bytes, Version]:
    """The agent's files in the workspace.

    They stand in for the deliverables if the verifier is in another container.
    """
    touched = (item for root in run.places.workspace.patterns for item in run.files.below(root))
    versions = ((path, run.lineage.files.get((touch.device, touch.inode))) for path, touch in touched)
    return {path: version for path, version in versions if version and not is_byproduct(path) and b"/.git/" not in path}
