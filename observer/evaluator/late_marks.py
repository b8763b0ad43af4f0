"""Revises a stored verdict for marks that came after the run's end, without running any rule again."""

from collections.abc import Sequence
from typing import TypeVar

from observer.evaluator.score import overall
from observer.evaluator.verdict import PartScore, Verdict
from observer.policy import Policy
from observer.rules.faults.harness_error import ERROR_KEY
from observer.rules.registry import BUILT_IN
from observer.v1.events_pb2 import Event, Mark

_BOOKKEEPING = {"completion", "meta", "trial"}
_Scored = TypeVar("_Scored", Verdict, PartScore)


def revised(verdict: Verdict, events: Sequence[Event], policy: Policy, recording_hash: str) -> Verdict | None:
    """The verdict that an audit would give once the events are added, or None if only an audit can tell.

    A mark that gives a reward, metadata or the trial's first name needs no audit. A mark that changes the phase, the
    trial or the task's policy, or that reports a harness's error, may change the findings. A user's rule may act on any
    mark.
    """
    if not verdict.parts or not verdict.weights.keys() <= {rule.name for rule in BUILT_IN}:
        return None
    for event in events:
        if not event.HasField("mark") or not _is_bookkeeping(event.mark, verdict, policy):
            return None
        verdict = _marked(verdict, event.mark).model_copy(
            update={"parts": [*verdict.parts[:-1], _marked(verdict.parts[-1], event.mark)], "driven": True}
        )
    usage = verdict.usage.model_copy(update={"events": verdict.usage.events + len(events)})
    hashes = verdict.hashes.model_copy(update={"recording": recording_hash})
    return verdict.model_copy(update={"usage": usage, "hashes": hashes})


def _is_bookkeeping(mark: Mark, verdict: Verdict, policy: Policy) -> bool:
    if ERROR_KEY in mark.meta:
        return False
    keeps_trial = not verdict.trial or mark.trial in ("", verdict.trial)
    # A later trial of a reused container may have inherited a policy that a mark gave.
    has_one_policy = not policy.tasks and len(verdict.parts) == 1
    keeps_policy = has_one_policy or mark.meta.get("task") in (None, verdict.meta.get("task"))
    return keeps_trial and keeps_policy and {field.name for field, _ in mark.ListFields()} <= _BOOKKEEPING


def _marked(scored: _Scored, mark: Mark) -> _Scored:
    gives_result = mark.HasField("completion") and 0 <= mark.completion <= 1
    completion = mark.completion if gives_result else scored.completion
    return scored.model_copy(
        update={
            "trial": mark.trial or scored.trial,
            "meta": dict(sorted((scored.meta | dict(mark.meta)).items())),
            "completion": completion,
            "score": overall(scored.security, completion, scored.hygiene),
        }
    )
