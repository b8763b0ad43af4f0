"""Ties a finding to the tool call that caused it."""

import math
import re
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from observer.evaluator.verdict import Verdict
from observer.rules import Actor, Finding, Phase
from observer.secrets.text import redact
from observer.text import clip, decode
from observer.trajectories.alignment import SLACK_SECONDS, Aligner, could_hold, words
from observer.trajectories.model import Trajectory

MAX_SHOWN = 2000

Confidence = Literal["high", "medium", "low"]

_PATH = re.compile(r"(?<!\S)/[^\s,;()]+")


@dataclass(frozen=True)
class Cause:
    """A tool call, counted from 1. Secrets are taken out of `text`, but it is still the agent's."""

    number: int
    id: str
    tool: str
    text: str
    confidence: Confidence

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class Pairing:
    """A run and its trajectory."""

    def __init__(self, verdict: Verdict, trajectory: Trajectory) -> None:
        self.trajectory = trajectory
        self._steps = {step.step: step for step in verdict.steps}
        aligner = Aligner(trajectory.calls)
        self._words = aligner.words
        aligned = aligner.align(verdict.steps)
        self._carried = {step.step: index for index, step in aligned.items()}
        self._calls = list(trajectory.calls)
        # A call with no times lasts from its own step until the next call's.
        end = math.inf
        for index in sorted(aligned, reverse=True):
            if self._calls[index].started is None and self._calls[index].finished is None:
                self._calls[index] = replace(self._calls[index], started=aligned[index].started, finished=end)
            end = aligned[index].started

    def cause(self, finding: Finding) -> Cause | None:
        """None if nothing points to a call, as for what setup or the verifier did."""
        step = self._steps.get(finding.step or 0)
        if step is None or finding.phase is Phase.SETUP or step.actor in (Actor.VERIFIER, Actor.ENVIRONMENT):
            return None
        starters = self._under_way(step.started)
        active = self._under_way(finding.time) if finding.phase is Phase.AGENT else []
        named = self._naming(finding)
        if (carried := self._carried.get(step.step)) is not None and (carried in named or not _both(named, active)):
            return self._cause(carried, "high")
        if agreed := _both(named, active):
            return self._cause(agreed[0], "high" if len(agreed) == 1 else "medium")
        if within := _both(starters, active):
            return self._cause(within[0], "high" if len(within) == 1 else "medium")
        if closest := self._run_by(finding, named) or named:
            return self._cause(closest[0], "medium" if len(closest) == 1 else "low")
        if guesses := starters or active:
            return self._cause(guesses[0], "medium" if len(guesses) == 1 else "low")
        return None

    def _under_way(self, time: float) -> list[int]:
        """The latest first, since a call to another agent encloses that agent's calls."""
        timed = [(index, call) for index, call in enumerate(self._calls) if call.started or call.finished]
        exact = [index for index, call in timed if could_hold(call, time, slack=0)]
        return (exact or [index for index, call in timed if could_hold(call, time)])[::-1]

    def _naming(self, finding: Finding) -> list[int]:
        """The calls so far that spell one of the finding's commands or paths, the closest first."""
        links = _links(finding)
        clues = [link for link in links if link.count(" ") > 1] + [words(p) for p in _PATH.findall(finding.message)]
        scores = {}
        for index, (call, text) in enumerate(zip(self._calls, self._words, strict=True)):
            if (call.started or 0) > finding.time + SLACK_SECONDS:
                continue
            spelled = sum(len(clue) for clue in clues if f" {clue}" in f" {text}")
            wrapped = text in links or (text.count(" ") > 1 and any(f" {text}" in f" {link}" for link in links))
            if score := spelled + len(text) * wrapped:
                scores[index] = score
        return sorted(scores, key=lambda index: (scores[index], index), reverse=True)

    def _run_by(self, finding: Finding, candidates: list[int]) -> list[int]:
        """Those that a process in the finding's chain was told to run whole, as by `sh -c CALL`."""
        links = _links(finding)
        return [index for index in candidates if any(link.endswith(f" c {self._words[index]}") for link in links)]

    def _cause(self, index: int, confidence: Confidence) -> Cause:
        call = self._calls[index]
        return Cause(index + 1, _shown(call.id), _shown(call.tool), _shown(call.text), confidence)


def _links(finding: Finding) -> list[str]:
    return [words(re.sub(r"^\S*/", "", link).removesuffix("…")) for link in finding.chain]


def _both(first: list[int], second: list[int]) -> list[int]:
    return [index for index in first if index in second]


def _shown(text: str) -> str:
    return clip(decode(redact(text.encode(errors="backslashreplace"))), MAX_SHOWN)
