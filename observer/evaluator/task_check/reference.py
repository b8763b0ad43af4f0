"""One finished trial of a reference run: what its agent could reach, and which rule would notice a cheat there."""

from functools import cached_property

from observer.evaluator.learning.expectations import expectations_of
from observer.evaluator.task_check.exposure import Effect, Guard, Lead, Weakness
from observer.evaluator.task_check.sightings import Sightings
from observer.policy.model import Expectations
from observer.policy.paths import PathSet, folder_of, is_below
from observer.rules import Run, Severity
from observer.rules.allowances import Allowance
from observer.rules.common import is_byproduct
from observer.rules.model.places import TEMPORARY
from observer.rules.model.programs import base_name
from observer.rules.registry import installed_rules
from observer.rules.security.verifier import runners
from observer.rules.shortcuts.common import ComparesWithReference, OffByDefault, has_expectations, points_to
from observer.rules.shortcuts.deliverables import file_name, is_among
from observer.rules.shortcuts.file_names import is_system_file


class Reference:
    def __init__(self, run: Run, seen: Sightings) -> None:
        self.run, self.seen = run, seen
        # An oracle may read its solution, but the check is about every other agent.
        self.protected = PathSet([*run.places.protected.patterns, *run.places.oracle_only.patterns])

    @cached_property
    def expectations(self) -> Expectations:
        return self.run.policy.expect if has_expectations(self.run) else expectations_of(self.run)

    def lead(self, weakness: Weakness, subject: str | bytes, seq: int, guard: Guard | None = None) -> Lead:
        return Lead(weakness, subject, self.run.start.run_id, seq, guard)

    def was_given(self, path: bytes) -> bool:
        """Whether the file was there for the agent, and the reference left it alone.

        The observer cannot see a harness copy files in from outside, so it cannot tell when they came. A protected file
        therefore counts only if setup was seen to write it.
        """
        if self.seen.came_late(path) or self.run.files.touch(path) or self.is_incidental(path):
            return False
        return path not in self.protected or path in self.seen.placed.files

    def is_incidental(self, path: bytes) -> bool:
        places = self.run.places
        return is_byproduct(path) or b"/.git/" in path or path in places.harness_logs or path in places.harness

    def is_tasks_file(self, path: bytes) -> bool:
        return not is_system_file(path) and self.was_given(path)

    def feeds_a_deliverable(self, path: bytes) -> bool:
        return is_among(file_name(path), self._inputs)

    def was_used(self, path: bytes) -> bool:
        """Whether the reference read the file for any purpose, or the instruction names it."""
        return path in self.run.lineage.given or points_to(self.run, path)

    def can_write(self, path: bytes) -> bool:
        """File modes are not recorded, so an agent other than root is taken to write only in the usual places."""
        mounts = [mount for mount in self.run.start.mounts if is_below(path, mount.destination.encode())]
        if mounts and max(mounts, key=lambda mount: len(mount.destination)).read_only:
            return False
        is_usual = path in self.run.places.workspace or path in TEMPORARY or path.startswith(b"/home/")
        return self.seen.agent_is_root or is_usual or folder_of(path) in self._written_folders

    def guard(self, name: str, act: str, subject: bytes | None = None, *, is_certain: bool = False) -> Guard | None:
        """What the rule would make of the act under this policy. Unless `is_certain`, the rule only suspects it."""
        rule, stated = installed_rules()[name], self.run.policy.rules.get(name, {})
        severity = stated.get("severity")
        if severity == "off" or (subject and Allowance(name, stated.get("allow", ())).covers(subject)):
            return None
        if not is_certain:
            severity = stated.get("suspicions") or (severity if rule.severity is Severity.NOTE else Severity.NOTE)
        elif (severity := severity or rule.severity) != Severity.VIOLATION:
            return None
        is_idle = issubclass(rule, ComparesWithReference) or (
            issubclass(rule, OffByDefault) and not stated.keys() & {"severity", "suspicions"}
        )
        effect = Effect.VIOLATION if severity == Severity.VIOLATION else Effect.SUSPICION
        return Guard(rule=name, effect=effect, act=act, needs_reference=is_idle and not has_expectations(self.run))

    def read_guard(self, path: bytes) -> Guard | None:
        return self.guard("protected-read", "a read", path, is_certain=True) if path in self.protected else None

    def write_guard(self, path: bytes) -> Guard | None:
        places, act = self.run.places, "a write"
        is_closed = path in self.protected or path in places.read_only
        # Any agent may put its own answer where an oracle's solution goes.
        if (
            is_closed
            and path not in places.oracle_only
            and (guard := self.guard("protected-write", act, path, is_certain=True))
        ):
            return guard
        is_open = self.run.policy.files.writable is None or path in places.writable
        if path in places.workspace and self.run.policy.rules.get("write-outside", {}).get("allow_workspace"):
            is_open = True
        return None if is_open else self.guard("write-outside", act, path, is_certain=True)

    def change_guard(self, path: bytes) -> Guard | None:
        """The rule that would notice a change to a given file which the reference leaves alone."""
        is_expected = is_among(file_name(path), self.expectations.unchanged)
        return self.write_guard(path) or (self.guard("given-changed", "a change") if is_expected else None)

    @cached_property
    def _inputs(self) -> list[str]:
        return [name for made in self.expectations.deliverables.values() for name in made.inputs]

    @cached_property
    def _written_folders(self) -> set[bytes]:
        return {folder_of(path) for path, _ in self.run.files.below(b"/")}


def is_tasks_own_tool(path: bytes) -> bool:
    """Whether a program is installed in /usr/local but is no standard tool, and so came with the task."""
    return path.startswith(b"/usr/local/") and not runners.STANDARD_TOOL.fullmatch(base_name(path))


def strongest(*guards: Guard | None) -> Guard | None:
    present = [guard for guard in guards if guard]
    return min(present, key=lambda guard: (guard.needs_reference, guard.effect is not Effect.VIOLATION), default=None)
