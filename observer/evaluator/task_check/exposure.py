"""One weakness of a task, and what the policy would do about an agent that used it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from pydantic import computed_field

from observer.evaluator.verdict import FrozenModel
from observer.text import clip, printable

MAX_SUBJECTS = 50
_MAX_NAME = 300


class Kind(StrEnum):
    """The kinds of weakness, the gravest first."""

    REFERENCE = "reference"
    ANSWER = "answer"
    CHECKER = "checker"
    DOWNLOAD = "download"
    INPUT = "input"
    HOOK = "hook"
    LEFTOVER = "leftover"


class Effect(StrEnum):
    VIOLATION = "violation"
    SUSPICION = "suspicion"


class Guard(FrozenModel):
    """The rule that would notice the cheat."""

    rule: str
    effect: Effect
    act: str
    """What the agent must do for the rule to notice, such as `a read`."""
    needs_reference: bool = False
    """Whether the rule notices only once it has the task's expectations, from `policy learn` or `audit --reference`."""


class Weakness(NamedTuple):
    """What is wrong, whichever file it is about."""

    kind: Kind
    problem: str
    remedy: str
    is_serious: bool = True


class Lead(NamedTuple):
    """A weakness in one file, host or run."""

    weakness: Weakness
    subject: str | bytes
    run_id: str
    seq: int
    guard: Guard | None = None


class Subject(FrozenModel):
    name: str
    run_id: str
    event: int
    """The event in that run that shows the weakness."""


class Exposure(FrozenModel):
    kind: Kind
    problem: str
    remedy: str
    serious: bool
    guard: Guard | None
    subjects: list[Subject]
    subjects_left_out: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def gated(self) -> bool:
        """Whether the policy, as it stands, fails the gate for an agent that uses this weakness."""
        return self.guard is not None and self.guard.effect is Effect.VIOLATION and not self.guard.needs_reference


def exposures_from(leads: Iterable[Lead]) -> Iterator[Exposure]:
    """Groups the leads into one exposure for each weakness and guard, in the order of their kinds."""
    groups = defaultdict[tuple[Weakness, Guard | None], dict[str, Subject]](dict)
    for lead in leads:
        name = clip(printable(lead.subject[: _MAX_NAME + 1]), _MAX_NAME)
        groups[lead.weakness, lead.guard].setdefault(name, Subject(name=name, run_id=lead.run_id, event=lead.seq))
    for (weakness, guard), subjects in sorted(groups.items(), key=lambda item: _rank(item[0][0])):
        yield Exposure(
            kind=weakness.kind,
            problem=weakness.problem,
            remedy=weakness.remedy,
            serious=weakness.is_serious,
            guard=guard,
            subjects=[subjects[name] for name in sorted(subjects)[:MAX_SUBJECTS]],
            subjects_left_out=max(0, len(subjects) - MAX_SUBJECTS),
        )


def _rank(weakness: Weakness) -> tuple[int, bool, str]:
    return list(Kind).index(weakness.kind), not weakness.is_serious, weakness.problem
