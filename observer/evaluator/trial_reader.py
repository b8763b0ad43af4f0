"""Replays a recording and follows its lineage, to learn things about each trial that the verdict does not hold."""

from collections.abc import Iterable
from typing import Generic, Self, TypeVar

from observer.errors import InputError
from observer.evaluator.evaluator import Evaluator
from observer.evaluator.offline import replay, stored_policy
from observer.evaluator.verdict import Verdict
from observer.policy import Policy
from observer.recording import Recording
from observer.rules import Rule
from observer.rules.shortcuts.lineage import FollowLineage
from observer.v1 import events_pb2 as pb

_T = TypeVar("_T")


class TrialReader(FollowLineage, Generic[_T]):
    """The base of such readers. It has its own name, so that it also runs under a policy that turns `lineage` off."""

    name = "trial-reader"

    def read_trial(self) -> _T:
        """Called when a trial is over, while `self.run` still describes it."""
        raise NotImplementedError

    @classmethod
    def replay(
        cls: type[Self], recording: Recording, policy: Policy | None = None, rules: Iterable[type[Rule]] = ()
    ) -> tuple[Verdict, dict[int, _T]]:
        """The verdict of `rules` alone, and what was read of each trial, by the number of its part of the run."""
        others = [rule for rule in rules if rule is not FollowLineage]
        verdict = replay(recording, Evaluator(policy or stored_policy(recording), [cls, *others]))
        if cls.name not in verdict.facts:
            cause = next(gap.detail for gap in verdict.coverage.gaps if cls.name in gap.detail)
            raise InputError(f"cannot follow {recording.path}: {cause}; please report this")
        return verdict, verdict.facts[cls.name]

    def applies(self) -> bool:
        return True

    def start(self) -> None:
        super().start()
        self._of_trials: dict[int, _T] = {}

    def on_phase_end(self, event: pb.Event) -> None:
        if event.mark.trial not in ("", self.run.part.trial):
            self._of_trials[self.run.part.number] = self.read_trial()

    def facts(self) -> dict[int, _T]:
        return self._of_trials | {self.run.part.number: self.read_trial()}
